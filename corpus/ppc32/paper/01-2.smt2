(set-info :expect-cost 1)
(set-info :isa "ppc32")
(assert (= |R9'| #x00000000))
