; The length of the name of each day.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000007))
(assert (= |EAX'| (ite (= EAX #x00000000) #x00000006 (ite (= EAX #x00000001) #x00000006 (ite (= EAX #x00000002) #x00000007 (ite (= EAX #x00000003) #x00000009 (ite (= EAX #x00000004) #x00000008 (ite (= EAX #x00000005) #x00000006 #x00000008))))))))
