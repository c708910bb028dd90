(set-info :expect-cost 1)
(set-info :isa "aarch64")
(assert (= |X1'| #x0000000000000001))
