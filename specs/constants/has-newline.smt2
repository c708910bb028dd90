; Is some byte a line feed?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (or (= ((_ extract 7 0) EAX) #x0a) (= ((_ extract 15 8) EAX) #x0a) (= ((_ extract 23 16) EAX) #x0a) (= ((_ extract 31 24) EAX) #x0a)) #x00000001 #x00000000)))
