; Four groups of seven bits, one in each byte.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (concat ((_ zero_extend 1) ((_ extract 27 21) EAX)) ((_ zero_extend 1) ((_ extract 20 14) EAX)) ((_ zero_extend 1) ((_ extract 13 7) EAX)) ((_ zero_extend 1) ((_ extract 6 0) EAX)))))
