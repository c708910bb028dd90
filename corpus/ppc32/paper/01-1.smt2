(set-info :expect-cost 1)
(set-info :isa "ppc32")
(assert (= |R1'| (bvadd R1 #x00000010)))
