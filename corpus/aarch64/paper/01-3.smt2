(set-info :expect-cost 1)
(set-info :isa "aarch64")
(declare-const __origin (_ BitVec 64))
(assert (= |X0'| (bvadd __origin #x000000000037f000)))
