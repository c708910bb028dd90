(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EBP'| #x00000001))
