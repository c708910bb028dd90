; How many bytes a number needs; none for zero.
(set-info :isa "ppc32")
(set-info :scratch "r4 r5 r6 r7 flags")
(assert (= |R3'| (ite (bvult R3 #x00000001) #x00000000 (ite (bvult R3 #x00000100) #x00000001 (ite (bvult R3 #x00010000) #x00000002 (ite (bvult R3 #x01000000) #x00000003 #x00000004))))))
