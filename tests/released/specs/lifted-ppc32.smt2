(set-info :isa "ppc32")
(assert (= |R1'| (bvadd R1 #xfffffffc)))
(assert (= |Mem'| (store32 Mem (bvadd R1 #xfffffffc) R7)))
(assert (may-write (bvadd R1 #xfffffffc) 4 (bvadd R1 #xfffffffc)))
