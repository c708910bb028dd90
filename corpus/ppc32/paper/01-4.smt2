(set-info :expect-cost 1)
(set-info :isa "ppc32")
(assert (= |CR0'| (concat (ite (bvslt R9 #x00000000) #b1 #b0) (concat (ite (bvslt #x00000000 R9) #b1 #b0) (concat (ite (= R9 #x00000000) #b1 #b0) (ite SO #b1 #b0))))))
