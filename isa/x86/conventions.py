"""The calling conventions of Linux and Windows."""

from mcsynth.machine import Convention

from .registers import STATE, STATUS_FLAGS, X87, Registers


def conventions(registers: Registers) -> tuple[Convention, ...]:
    named, vectors, masks = registers.named, registers.vectors, registers.masks
    always = (*STATUS_FLAGS, *vectors, *masks, X87, STATE)
    if registers.word == 32:
        cdecl = Convention(
            "cdecl",
            arguments=vectors[:3],  # for arguments of vector types
            results=(*named("EAX EDX"), vectors[0], X87),
            clobbered=(*named("EAX ECX EDX"), *always),
            preserved=named("EBX EBP ESI EDI"),
            stack_alignment=16,
            callee_may_pop=True,
        )
        return (cdecl,)
    sysv = Convention(
        "sysv",
        arguments=(*named("RDI RSI RDX RCX R8 R9"), *vectors[:8]),
        results=(*named("RAX RDX"), *vectors[:2], X87),
        clobbered=(*named("RAX RCX RDX R8 R9 R10 R11 RSI RDI"), *always),
        preserved=named("RBX RBP R12 R13 R14 R15"),
        implicit_arguments=named("RAX"),  # how many vector registers a variadic call passes
        red_zone=128,
        stack_alignment=16,
    )
    # Only the low 128 bits of a vector register are preserved, so the whole one is clobbered.
    low_vectors = named(" ".join(f"XMM{number}" for number in range(6, 16)))
    win64 = Convention(
        "win64",
        arguments=(*named("RCX RDX R8 R9"), *vectors[:4]),
        results=(*named("RAX"), vectors[0]),
        clobbered=(*named("RAX RCX RDX R8 R9 R10 R11"), *always),
        preserved=(*named("RBX RBP RSI RDI R12 R13 R14 R15"), *low_vectors),
        home_area=32,
        stack_alignment=16,
    )
    return sysv, win64
