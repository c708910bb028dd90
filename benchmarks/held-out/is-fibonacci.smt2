; Is a number below 32 a Fibonacci number?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000020))
(assert (= |EAX'| (ite (or (= EAX #x00000000) (= EAX #x00000001) (= EAX #x00000002) (= EAX #x00000003) (= EAX #x00000005) (= EAX #x00000008) (= EAX #x0000000d) (= EAX #x00000015)) #x00000001 #x00000000)))
