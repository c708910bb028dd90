; Four numbers below 16 as hexadecimal digits.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (= (bvand EAX #xf0f0f0f0) #x00000000))
(assert (= |EAX'| (concat (bvadd ((_ extract 31 24) EAX) (ite (bvult ((_ extract 31 24) EAX) #x0a) #x30 #x57)) (bvadd ((_ extract 23 16) EAX) (ite (bvult ((_ extract 23 16) EAX) #x0a) #x30 #x57)) (bvadd ((_ extract 15 8) EAX) (ite (bvult ((_ extract 15 8) EAX) #x0a) #x30 #x57)) (bvadd ((_ extract 7 0) EAX) (ite (bvult ((_ extract 7 0) EAX) #x0a) #x30 #x57)))))
