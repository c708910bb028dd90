"""Random instructions of any form, and states to run them in."""

from random import Random

from mcsynth.machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    Operand,
    RegisterKind,
)
from mcsynth.term import const, to_signed


def edgy(random: Random, width: int) -> int:
    """A value that is often small, or next to a power of two."""
    power = 1 << random.choice([width - 1, random.randrange(width), min(7, width - 1)])
    near = random.choice([0, power, -power]) + random.choice([0, 0, 1, -1])
    noise = random.getrandbits(width)
    return random.choice([near, near, noise, noise, random.randrange(40)]) % (1 << width)


def operand(random: Random, kind: Kind) -> Operand:
    if isinstance(kind, RegisterKind):
        return random.choice(kind.choices)
    if isinstance(kind, ImmediateKind):
        value = edgy(random, kind.bits)
        return const(to_signed(value, kind.bits) if kind.signed else value, kind.width)
    base, index = (
        None if None in parts and random.random() < 0.3 else random.choice(parts)
        for parts in (kind.bases, kind.indexes)
    )
    displacement = operand(random, kind.displacement) if kind.displacement.bits else None
    displacement = displacement or const(0, kind.displacement.width)
    return Address(
        kind.width, displacement, base, index, random.choice(kind.scales) if index else 1
    )


def instance(random: Random, form: Form) -> Instruction:
    return Instruction(form, tuple(operand(random, kind) for kind in form.kinds))
