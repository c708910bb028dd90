(set-info :expect-cost 2)
(set-info :isa "x64")
(assert (= |RDX'| #x0000000008000000))
(assert (= |RSI'| #x0000000000000007))
