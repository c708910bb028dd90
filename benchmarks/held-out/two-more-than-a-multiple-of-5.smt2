; A test of the remainder.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (= (bvurem EAX #x00000005) #x00000002) #x00000001 #x00000000)))
