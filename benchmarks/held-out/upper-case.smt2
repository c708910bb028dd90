; Four ASCII characters in upper case.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (= (bvand EAX #x80808080) #x00000000))
(assert (= |EAX'| (concat (ite (and (bvuge ((_ extract 31 24) EAX) #x61) (bvule ((_ extract 31 24) EAX) #x7a)) (bvsub ((_ extract 31 24) EAX) #x20) ((_ extract 31 24) EAX)) (ite (and (bvuge ((_ extract 23 16) EAX) #x61) (bvule ((_ extract 23 16) EAX) #x7a)) (bvsub ((_ extract 23 16) EAX) #x20) ((_ extract 23 16) EAX)) (ite (and (bvuge ((_ extract 15 8) EAX) #x61) (bvule ((_ extract 15 8) EAX) #x7a)) (bvsub ((_ extract 15 8) EAX) #x20) ((_ extract 15 8) EAX)) (ite (and (bvuge ((_ extract 7 0) EAX) #x61) (bvule ((_ extract 7 0) EAX) #x7a)) (bvsub ((_ extract 7 0) EAX) #x20) ((_ extract 7 0) EAX)))))
