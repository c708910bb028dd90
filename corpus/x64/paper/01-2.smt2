(set-info :expect-cost 1)
(set-info :isa "x64")
(assert (= |RDI'| #x0000000000000001))
