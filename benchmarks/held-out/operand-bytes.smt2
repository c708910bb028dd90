; A table of four bytes.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000004))
(assert (= |EAX'| (ite (= EAX #x00000000) #x00000011 (ite (= EAX #x00000001) #x000000c4 (ite (= EAX #x00000002) #x0000007e #x00000039)))))
