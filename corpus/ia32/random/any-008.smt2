(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |Mem'| (store32 Mem (bvadd ESP #x00000018) EDX)))
(assert (may-write (bvadd ESP #x00000018) 4 ESP))
