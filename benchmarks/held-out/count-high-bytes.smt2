; How many bytes are 128 or more.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (bvadd (ite (bvuge ((_ extract 7 0) EAX) #x80) #x00000001 #x00000000) (ite (bvuge ((_ extract 15 8) EAX) #x80) #x00000001 #x00000000) (ite (bvuge ((_ extract 23 16) EAX) #x80) #x00000001 #x00000000) (ite (bvuge ((_ extract 31 24) EAX) #x80) #x00000001 #x00000000))))
