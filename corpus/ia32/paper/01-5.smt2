(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EAX'| (load32 Mem (bvadd ESP #x00000008))))
(assert (may-read (bvadd ESP #x00000008) 4 ESP))
