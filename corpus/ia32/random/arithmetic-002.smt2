(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EDX'| (bvadd (bvmul EAX #x00000002) EAX)))
