(set-info :expect-cost 2)
(set-info :isa "x64")
(assert (= |RSI'| #x0000000000000001))
(assert (= |RDI'| #x0000000000000228))
