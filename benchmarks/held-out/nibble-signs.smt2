; The top bit of each of the four low nibbles, packed.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| ((_ zero_extend 28) (concat ((_ extract 15 15) EAX) ((_ extract 11 11) EAX) ((_ extract 7 7) EAX) ((_ extract 3 3) EAX)))))
