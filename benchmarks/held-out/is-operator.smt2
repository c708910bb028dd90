; Is a character one of % & * + - / < = > ?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (or (= EAX #x00000025) (= EAX #x00000026) (= EAX #x0000002a) (= EAX #x0000002b) (= EAX #x0000002d) (= EAX #x0000002f) (= EAX #x0000003c) (= EAX #x0000003d) (= EAX #x0000003e)) #x00000001 #x00000000)))
