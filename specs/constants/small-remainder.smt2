; The remainder of a number below 16 by 3.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000010))
(assert (= |EAX'| (bvurem EAX #x00000003)))
