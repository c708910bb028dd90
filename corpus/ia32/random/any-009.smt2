(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EAX'| #x00000001))
