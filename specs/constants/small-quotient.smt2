; A number below 1,000 divided by 10.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x000003e8))
(assert (= |EAX'| (bvudiv EAX #x0000000a)))
