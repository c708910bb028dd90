; Divisibility of a signed number.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (= (bvsrem EAX #x00000003) #x00000000) #x00000001 #x00000000)))
