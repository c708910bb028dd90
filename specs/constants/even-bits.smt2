; The even bits of a word, packed.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| ((_ zero_extend 16) (concat ((_ extract 30 30) EAX) ((_ extract 28 28) EAX) ((_ extract 26 26) EAX) ((_ extract 24 24) EAX) ((_ extract 22 22) EAX) ((_ extract 20 20) EAX) ((_ extract 18 18) EAX) ((_ extract 16 16) EAX) ((_ extract 14 14) EAX) ((_ extract 12 12) EAX) ((_ extract 10 10) EAX) ((_ extract 8 8) EAX) ((_ extract 6 6) EAX) ((_ extract 4 4) EAX) ((_ extract 2 2) EAX) ((_ extract 0 0) EAX)))))
