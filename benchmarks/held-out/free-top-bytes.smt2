; How many leading bytes of a non-zero word are zero.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (distinct EAX #x00000000))
(assert (= |EAX'| (ite (bvult EAX #x00000100) #x00000003 (ite (bvult EAX #x00010000) #x00000002 (ite (bvult EAX #x01000000) #x00000001 #x00000000)))))
