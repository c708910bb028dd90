; Four bits in the opposite order.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000010))
(assert (= |EAX'| ((_ zero_extend 28) (concat ((_ extract 0 0) EAX) ((_ extract 1 1) EAX) ((_ extract 2 2) EAX) ((_ extract 3 3) EAX)))))
