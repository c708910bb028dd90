; Is some byte below 32?
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (or (bvult ((_ extract 7 0) EAX) #x20) (bvult ((_ extract 15 8) EAX) #x20) (bvult ((_ extract 23 16) EAX) #x20) (bvult ((_ extract 31 24) EAX) #x20)) #x00000001 #x00000000)))
