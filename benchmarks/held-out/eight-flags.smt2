; The low bit of each of eight bytes, packed.
(set-info :isa "x64")
(set-info :scratch "rcx rdx rsi rdi r8 r9 flags")
(assert (= |RAX'| ((_ zero_extend 56) (concat ((_ extract 56 56) RDI) ((_ extract 48 48) RDI) ((_ extract 40 40) RDI) ((_ extract 32 32) RDI) ((_ extract 24 24) RDI) ((_ extract 16 16) RDI) ((_ extract 8 8) RDI) ((_ extract 0 0) RDI)))))
