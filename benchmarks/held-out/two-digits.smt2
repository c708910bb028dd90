; Two ASCII digits as a number, the first in the low byte.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(define-fun pre () Bool (and (bvult EAX #x00010000) (and (bvuge ((_ extract 7 0) EAX) #x30) (bvule ((_ extract 7 0) EAX) #x39)) (and (bvuge ((_ extract 15 8) EAX) #x30) (bvule ((_ extract 15 8) EAX) #x39))))
(assert (= |EAX'| (bvadd (bvmul #x0000000a (bvsub ((_ zero_extend 24) ((_ extract 7 0) EAX)) #x00000030)) (bvsub ((_ zero_extend 24) ((_ extract 15 8) EAX)) #x00000030))))
