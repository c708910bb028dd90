; The number of set bits in a seven-bit number.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000080))
(assert (= |EAX'| (bvadd ((_ zero_extend 31) ((_ extract 0 0) EAX)) ((_ zero_extend 31) ((_ extract 1 1) EAX)) ((_ zero_extend 31) ((_ extract 2 2) EAX)) ((_ zero_extend 31) ((_ extract 3 3) EAX)) ((_ zero_extend 31) ((_ extract 4 4) EAX)) ((_ zero_extend 31) ((_ extract 5 5) EAX)) ((_ zero_extend 31) ((_ extract 6 6) EAX)))))
