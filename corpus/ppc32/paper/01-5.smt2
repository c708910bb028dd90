(set-info :expect-cost 1)
(set-info :isa "ppc32")
(assert (= |CR0'| (concat (ite (bvslt R3 #x00000000) #b1 #b0) (concat (ite (bvslt #x00000000 R3) #b1 #b0) (concat (ite (= R3 #x00000000) #b1 #b0) (ite SO #b1 #b0))))))
