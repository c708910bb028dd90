(set-info :expect-cost 2)
(set-info :isa "aarch64")
(declare-const __origin (_ BitVec 64))
(assert (= |X0'| (bvadd __origin #x0000000000382568)))
