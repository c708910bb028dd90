; An exact division.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (= (bvurem EAX #x0000000c) #x00000000))
(assert (= |EAX'| (bvudiv EAX #x0000000c)))
