; Drop the lowest bit of the middle field of a pixel.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| ((_ zero_extend 17) (concat ((_ extract 15 11) EAX) ((_ extract 10 6) EAX) ((_ extract 4 0) EAX)))))
