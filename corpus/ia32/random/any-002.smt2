(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |Mem'| (store32 Mem (bvadd EBP #xffffffbc) ESI)))
(assert (may-write (bvadd EBP #xffffffbc) 4 ESP))
