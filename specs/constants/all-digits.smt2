; Are all four bytes ASCII digits?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (and (and (bvuge ((_ extract 7 0) EAX) #x30) (bvule ((_ extract 7 0) EAX) #x39)) (and (bvuge ((_ extract 15 8) EAX) #x30) (bvule ((_ extract 15 8) EAX) #x39)) (and (bvuge ((_ extract 23 16) EAX) #x30) (bvule ((_ extract 23 16) EAX) #x39)) (and (bvuge ((_ extract 31 24) EAX) #x30) (bvule ((_ extract 31 24) EAX) #x39))) #x00000001 #x00000000)))
