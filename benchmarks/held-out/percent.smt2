; A number below 10,000 divided by 100.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00002710))
(assert (= |EAX'| (bvudiv EAX #x00000064)))
