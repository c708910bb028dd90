(set-info :expect-cost 1)
(set-info :isa "ia32")
(assert (= |EAX'| (bvadd (bvadd EBX EAX) #x00000001)))
