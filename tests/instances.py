"""Random instructions of any form, and states to run them in."""

import os
import re
from dataclasses import dataclass, replace
from functools import cache
from random import Random

from mcsynth.machine import (
    ORIGIN,
    Address,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Kind,
    Location,
    Operand,
    RegisterKind,
    find_isa,
)
from mcsynth.machine.operands import is_encodable
from mcsynth.term import Samples, Term, Valuation, const, leaves, symbol, to_signed
from mcsynth.term.operators import UNDEFINED

INSTANCES = int(os.environ.get("MCSYNTH_TEST_INSTANCES", "2"))


def edgy(random: Random, width: int) -> int:
    """A value that is often small, or next to a power of two."""
    power = 1 << random.choice([width - 1, random.randrange(width), min(7, width - 1)])
    near = random.choice([0, power, -power]) + random.choice([0, 0, 1, -1])
    noise = random.getrandbits(width)
    return random.choice([near, near, noise, noise, random.randrange(40)]) % (1 << width)


def immediate(random: Random, kind: ImmediateKind) -> Term:
    """A constant, or for a field that holds none, a place near the code."""
    value = edgy(random, kind.bits)
    number = const(to_signed(value, kind.bits) if kind.signed else value, kind.width)
    if kind.fits(number.value):
        return number
    choices = [random.choice(each) for each in kind.ranges]
    choices += [random.choice(_masks(kind.width))] if kind.masks else []
    if not choices:
        return symbol(ORIGIN, kind.width) + 4096 * random.randrange(100, 120)
    return const(random.choice(choices), kind.width)


@cache
def _masks(width: int) -> list[int]:
    from mcsynth.isa.aarch64.immediates import bitmask_encodings

    return [*bitmask_encodings(width)]


def operand(random: Random, kind: Kind) -> Operand:
    if isinstance(kind, RegisterKind):
        return random.choice(kind.choices)
    if isinstance(kind, ImmediateKind):
        return immediate(random, kind)
    base, index = (
        None if None in parts and random.random() < 0.3 else random.choice(parts)
        for parts in (kind.bases, kind.indexes)
    )
    displacement = operand(random, kind.displacement) if kind.displacement.bits else None
    displacement = displacement or const(0, kind.displacement.width)
    scale = random.choice(kind.scales) if index else 1
    return Address(kind.width, displacement, base, index, scale, signed_index=kind.signed_index)


def instance(random: Random, form: Form) -> Instruction:
    operands = tuple(operand(random, kind) for kind in form.kinds)
    # PowerPC forbids a load to update the register that it loads.
    if re.fullmatch("l..ux?", form.mnemonic) and operands[0] is operands[1].base:
        return instance(random, form)
    made = Instruction(form, operands)
    is_refused = hasattr(form, "family") and not is_encodable(find_isa("aarch64"), (made,))
    return instance(random, form) if is_refused else made


def state_for(random: Random, isa: Isa) -> Valuation:
    values = {place.initial: edgy(random, place.width) for place in isa.registers}
    values |= {flag.initial: random.getrandbits(1) for flag in isa.flags}
    values[symbol(ORIGIN, isa.word)] = 1 << 20
    return Valuation(values, seed=random.randrange(200))


@dataclass
class Outcome:
    """What the meanings say of one run; each value comes with a mask of its defined bits."""

    values: dict[Location, tuple[int, int]]
    written: dict[int, tuple[int, int]]
    touched: set[int]
    faulted: bool

    def differences(self, values: dict[Location, int], written: dict[int, int]) -> list[str]:
        """Empty if a run that ended like this agrees."""
        wanted, got = self.values | self.written, values | written
        return [f"{place} is written" for place in written if place not in wanted] + [
            f"{place}: wanted {value:#x}, got {got.get(place, -1):#x}"
            for place, (value, defined) in wanted.items()
            if place not in got or (got[place] ^ value) & defined
        ]


def outcomes(cpu: Cpu, states: list[Valuation]) -> list[Outcome]:
    """A bit is defined if it stays the same when every undefined value is inverted."""
    finals = {location: cpu.peek(location) for location in cpu.isa.locations}
    free = [leaf for leaf in leaves([*finals.values(), cpu.memory]) if leaf.op is UNDEFINED]
    samples = Samples(
        [
            replace(state, values=state.values | {leaf: leaf.ones * inverted for leaf in free})
            for state in states
            for inverted in (0, 1)
        ]
    )
    columns = {location: samples[term].tolist() for location, term in finals.items()}
    stored, ones = samples[cpu.memory], (1 << cpu.isa.word) - 1
    return [
        Outcome(
            {at: (column[row], ~(column[row] ^ column[row + 1])) for at, column in columns.items()},
            {at: (byte, ~(byte ^ stored[row + 1][at])) for at, byte in stored[row].items()},
            {
                (int(samples[access.address][row]) + index) & ones
                for access in cpu.accesses
                for index in range(access.size)
            },
            bool(samples[cpu.faults][row]),
        )
        for row in range(0, len(samples), 2)
    ]
