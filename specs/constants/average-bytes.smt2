; The average of each pair of bytes, rounded down.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (concat ((_ extract 8 1) (bvadd ((_ zero_extend 1) ((_ extract 31 24) EAX)) ((_ zero_extend 1) ((_ extract 31 24) EDX)))) ((_ extract 8 1) (bvadd ((_ zero_extend 1) ((_ extract 23 16) EAX)) ((_ zero_extend 1) ((_ extract 23 16) EDX)))) ((_ extract 8 1) (bvadd ((_ zero_extend 1) ((_ extract 15 8) EAX)) ((_ zero_extend 1) ((_ extract 15 8) EDX)))) ((_ extract 8 1) (bvadd ((_ zero_extend 1) ((_ extract 7 0) EAX)) ((_ zero_extend 1) ((_ extract 7 0) EDX)))))))
