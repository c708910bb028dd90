; 0x80 in each byte that is not zero.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (concat (ite (= ((_ extract 31 24) EAX) #x00) #x00 #x80) (ite (= ((_ extract 23 16) EAX) #x00) #x00 #x80) (ite (= ((_ extract 15 8) EAX) #x00) #x00 #x80) (ite (= ((_ extract 7 0) EAX) #x00) #x00 #x80))))
