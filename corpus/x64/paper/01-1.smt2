(set-info :expect-cost 1)
(set-info :isa "x64")
(assert (= |RSI'| #x000000000000009e))
