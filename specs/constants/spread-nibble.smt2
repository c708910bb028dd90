; Each bit of a nibble in a byte of its own.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000010))
(assert (= |EAX'| (concat ((_ zero_extend 7) ((_ extract 3 3) EAX)) ((_ zero_extend 7) ((_ extract 2 2) EAX)) ((_ zero_extend 7) ((_ extract 1 1) EAX)) ((_ zero_extend 7) ((_ extract 0 0) EAX)))))
