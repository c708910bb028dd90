; Is some byte zero?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (or (= ((_ extract 7 0) EAX) #x00) (= ((_ extract 15 8) EAX) #x00) (= ((_ extract 23 16) EAX) #x00) (= ((_ extract 31 24) EAX) #x00)) #x00000001 #x00000000)))
