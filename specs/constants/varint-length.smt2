; How many groups of seven bits a number needs.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (bvult EAX #x00000080) #x00000001 (ite (bvult EAX #x00004000) #x00000002 (ite (bvult EAX #x00200000) #x00000003 (ite (bvult EAX #x10000000) #x00000004 #x00000005))))))
