; Eight nibbles, one in each byte.
(set-info :isa "x64")
(set-info :scratch "rcx rdx rsi rdi r8 r9 flags")
(assert (= |RAX'| (concat ((_ zero_extend 4) ((_ extract 31 28) RDI)) ((_ zero_extend 4) ((_ extract 27 24) RDI)) ((_ zero_extend 4) ((_ extract 23 20) RDI)) ((_ zero_extend 4) ((_ extract 19 16) RDI)) ((_ zero_extend 4) ((_ extract 15 12) RDI)) ((_ zero_extend 4) ((_ extract 11 8) RDI)) ((_ zero_extend 4) ((_ extract 7 4) RDI)) ((_ zero_extend 4) ((_ extract 3 0) RDI)))))
