; A byte of two decimal digits as a number.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000100))
(assert (= |EAX'| (bvadd (bvmul #x0000000a ((_ zero_extend 28) ((_ extract 7 4) EAX))) ((_ zero_extend 28) ((_ extract 3 0) EAX)))))
