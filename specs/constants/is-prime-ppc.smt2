; Is a number below 32 a prime?
(set-info :isa "ppc32")
(set-info :scratch "r4 r5 r6 r7 flags")
(define-fun pre () Bool (bvult R3 #x00000020))
(assert (= |R3'| (ite (or (= R3 #x00000002) (= R3 #x00000003) (= R3 #x00000005) (= R3 #x00000007) (= R3 #x0000000b) (= R3 #x0000000d) (= R3 #x00000011) (= R3 #x00000013) (= R3 #x00000017) (= R3 #x0000001d) (= R3 #x0000001f)) #x00000001 #x00000000)))
