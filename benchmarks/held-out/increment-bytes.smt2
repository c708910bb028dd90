; One more in each byte, with no carry between them.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (concat (bvadd ((_ extract 31 24) EAX) #x01) (bvadd ((_ extract 23 16) EAX) #x01) (bvadd ((_ extract 15 8) EAX) #x01) (bvadd ((_ extract 7 0) EAX) #x01))))
