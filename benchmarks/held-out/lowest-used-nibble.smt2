; The index of the lowest nibble that is not zero.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (distinct EAX #x00000000))
(assert (= |EAX'| (ite (distinct ((_ extract 3 0) EAX) #x0) #x00000000 (ite (distinct ((_ extract 7 4) EAX) #x0) #x00000001 (ite (distinct ((_ extract 11 8) EAX) #x0) #x00000002 (ite (distinct ((_ extract 15 12) EAX) #x0) #x00000003 (ite (distinct ((_ extract 19 16) EAX) #x0) #x00000004 (ite (distinct ((_ extract 23 20) EAX) #x0) #x00000005 (ite (distinct ((_ extract 27 24) EAX) #x0) #x00000006 #x00000007)))))))))
