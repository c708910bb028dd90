; Packed bits of an argument on the stack, added to a register.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (bvadd EAX ((_ zero_extend 28) (concat ((_ extract 24 24) (load32 Mem (bvadd ESP #x00000004))) ((_ extract 16 16) (load32 Mem (bvadd ESP #x00000004))) ((_ extract 8 8) (load32 Mem (bvadd ESP #x00000004))) ((_ extract 0 0) (load32 Mem (bvadd ESP #x00000004))))))))
