; Each of three bits fills one byte.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (bvult EAX #x00000008))
(assert (= |EAX'| (concat #x00 (ite (= ((_ extract 2 2) EAX) #b1) #xff #x00) (ite (= ((_ extract 1 1) EAX) #b1) #xff #x00) (ite (= ((_ extract 0 0) EAX) #b1) #xff #x00))))
