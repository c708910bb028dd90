(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EDX'| (load32 Mem (bvadd ESI #x00000088))))
(assert (may-read (bvadd ESI #x00000088) 4 ESP))
