; The top bit of each byte, packed.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| ((_ zero_extend 28) (concat ((_ extract 31 31) EAX) ((_ extract 23 23) EAX) ((_ extract 15 15) EAX) ((_ extract 7 7) EAX)))))
