; Four fields of two bits, the first of each nibble, summed.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (bvadd ((_ zero_extend 30) ((_ extract 1 0) EAX)) ((_ zero_extend 30) ((_ extract 5 4) EAX)) ((_ zero_extend 30) ((_ extract 9 8) EAX)) ((_ zero_extend 30) ((_ extract 13 12) EAX)))))
