"""Random instructions from which to breed programs, found from the meanings alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from ..machine import (
    Address,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from ..machine.dataflow import dataflow
from ..machine.effects import effects
from ..term import Samples, Term, Valuation, const

_LARGEST_CONSTANT = 100


class Operands(NamedTuple):
    """What to fill a form with: the last operand is the `source` or the `number`."""

    target: Location | Address
    source: Location
    number: int

    def fill(self, form: Form) -> Instruction | None:
        last = max(1, len(form.kinds) - 1)
        places = (self.source if at == last else self.target for at in range(len(form.kinds)))
        operands = tuple(map(self._operand, form.kinds, places))
        return Instruction(form, tuple(filter(None, operands))) if all(operands) else None

    def _operand(self, kind: Kind, place: Location | Address) -> Operand | None:
        match kind, self.target:
            case RegisterKind(choices), _:
                return place if place in choices else None
            case ImmediateKind(width, bits, signed), _:
                return const(self.number if signed else self.number % (1 << bits), width)
            case MemoryKind(0, bases), Location() as base if base in bases:
                return Address(0, const(self.number, base.width), base)
            case MemoryKind(width), Address() as address if address.width == width:
                return address if place is address else None
        return None


def random_number(random: Random) -> int:
    return random.randint(1, random.choice((3, _LARGEST_CONSTANT))) * random.choice((1, -1))


def detour(
    isa: Isa, forms: tuple[Form, ...], operands: Operands, keep_flags: bool, random: Random
) -> tuple[Instruction, Instruction] | None:
    """An instruction that changes the target, and one that undoes all of that but the flags."""
    pairs = []
    for firsts, seconds, sign, sets_flags in _inverses(isa, forms):
        there = next(filter(None, map(operands.fill, firsts)), None)
        undoing = operands._replace(number=sign * operands.number)
        back = next(filter(None, map(undoing.fill, seconds)), None)
        if there and back and not (keep_flags and sets_flags):
            pairs.append((there, back))
    return random.choice(pairs) if pairs else None


@cache
def _inverses(isa: Isa, forms: tuple[Form, ...]) -> list[tuple[list[Form], list[Form], int, bool]]:
    """Forms, those that undo them with the constant times a sign, and whether flags change."""
    target, source = [each for each in isa.registers if each is not isa.stack_pointer][-2:]
    samples = Samples([Valuation(seed=seed) for seed in range(6)])

    def changed(*program: Instruction) -> set[Location]:
        cpu = Cpu(isa).run(program)
        return {at for at in cpu.written if (samples[cpu.peek(at)] != samples[at.initial]).any()}

    def on_memory_too(form: Form) -> list[Form]:
        twins = (each for each in forms if each.meaning is form.meaning and each is not form)
        return [form, *(each for each in twins if each.kinds[1:] == form.kinds[1:])]

    alike: dict[tuple[type, ...], list[Instruction]] = {}
    for form in forms:
        there, does = Operands(target, source, 3).fill(form), effects(isa, form)
        if there and does.is_arithmetic and not does.implicit and target in changed(there):
            alike.setdefault(tuple(map(type, form.kinds)), []).append(there)
    found = []
    for group in alike.values():
        for there in group:
            for other, sign in ((each, sign) for each in (there, *group) for sign in (1, -1)):
                back = Operands(target, source, 3 * sign).fill(other.form)
                if back and (left := changed(there, back)) <= set(isa.status_flags):
                    pair = on_memory_too(there.form), on_memory_too(back.form)
                    found.append((*pair, sign, bool(left)))
                    break
    return found


def substitutes(
    isa: Isa, forms: Sequence[Form], needed: set[Term], kept: set[Term], operands: Operands
) -> Iterator[Instruction]:
    """Instructions that write all that is `needed` and none of what is to be `kept`."""
    for form in forms:
        if instruction := operands.fill(form):
            written = written_by(isa, instruction)
            if needed <= written and kept.isdisjoint(written):
                yield instruction


def written_by(isa: Isa, instruction: Instruction) -> set[Term]:
    flow = dataflow(isa, instruction)
    return {*flow.outputs, *(register for register, _, _ in flow.copies)}
