; Is a character white space?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (or (= EAX #x00000009) (= EAX #x0000000a) (= EAX #x0000000d) (= EAX #x00000020)) #x00000001 #x00000000)))
