; How many octal digits a word has.
(set-info :scratch "ecx edx ebx ebp esi edi flags")
(assert (= |EAX'| (ite (bvult EAX #x00000008) #x00000001 (ite (bvult EAX #x00000040) #x00000002 (ite (bvult EAX #x00000200) #x00000003 (ite (bvult EAX #x00001000) #x00000004 (ite (bvult EAX #x00008000) #x00000005 (ite (bvult EAX #x00040000) #x00000006 (ite (bvult EAX #x00200000) #x00000007 (ite (bvult EAX #x01000000) #x00000008 (ite (bvult EAX #x08000000) #x00000009 (ite (bvult EAX #x40000000) #x0000000a #x0000000b))))))))))))
