(set-info :isa "x64")
(set-info :scratch "rcx rsi rdi r8 r9 r10 r11 flags")
(assert (= |RAX'| (bvadd RSI RDI)))
