; The days of a month, counted from 1.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (and (bvuge EAX #x00000001) (bvule EAX #x0000000c)))
(assert (= |EAX'| (ite (= EAX #x00000001) #x0000001f (ite (= EAX #x00000002) #x0000001c (ite (= EAX #x00000003) #x0000001f (ite (= EAX #x00000004) #x0000001e (ite (= EAX #x00000005) #x0000001f (ite (= EAX #x00000006) #x0000001e (ite (= EAX #x00000007) #x0000001f (ite (= EAX #x00000008) #x0000001f (ite (= EAX #x00000009) #x0000001e (ite (= EAX #x0000000a) #x0000001f (ite (= EAX #x0000000b) #x0000001e #x0000001f)))))))))))))
