; The bytes of a code point in UTF-8.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00110000))
(assert (= |EAX'| (ite (bvult EAX #x00000080) #x00000001 (ite (bvult EAX #x00000800) #x00000002 (ite (bvult EAX #x00010000) #x00000003 #x00000004)))))
