; Divisibility by an even number.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (= (bvurem EAX #x00000064) #x00000000) #x00000001 #x00000000)))
