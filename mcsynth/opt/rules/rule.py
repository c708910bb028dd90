"""A rewrite with symbolic registers, addresses and constants. `claims` says what it means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...machine import Address, ImmediateKind, Instruction, Isa, Location, MemoryKind, Program
from ...machine.operands import mapped
from ...term import TRUE, Term, all_of, var
from .constants import Expression, fits

# For some symbolic registers, the earlier one that each equals.
Merging = Mapping[Location, Location]


@dataclass(frozen=True, slots=True)
class Slot:
    """The place of a constant in a rule, with the value that the example has there."""

    variable: Term
    kind: ImmediateKind
    example: Term
    is_displacement: bool


@dataclass(frozen=True)
class Rule:
    """A rewrite of `before` to `after`, with symbolic `registers` and constant `slots`.

    Meanings treat all explicit operands alike, so a claim about `registers`, which no instruction
    here uses implicitly, holds for any others that coincide in the same way.

    Each of the `addresses` is a made-up base register that nothing writes. It stands for any
    address that keeps its value up to its last use, and so has the registers that it must not use.
    """

    isa: Isa
    before: Program
    after: Program
    slots: tuple[Slot, ...]
    filling: Mapping[Slot, Expression]  # over the variables of the slots that are free
    dead: Mapping[Location, int]  # masks
    registers: tuple[Location, ...]
    fixed: frozenset[Location]  # the registers that it uses by name, which no symbolic one may be
    may_coincide: frozenset[frozenset[Location]] = frozenset()
    results: frozenset[Location] = frozenset()  # a dead register that is also one of these lives
    conditions: tuple[Expression, ...] = ()
    addresses: Mapping[Location, frozenset[Location]] = field(default_factory=dict)
    # If given, accesses keep their order, and these must point into a private frame: see `lift`.
    frame: frozenset[Location] | None = None
    assumed: Term = TRUE
    stack_scratch: int = 0
    has_red_zone: bool = True

    @cached_property
    def free(self) -> list[Slot]:
        return [slot for slot in self.slots if self.filling[slot].term is slot.variable]

    @cached_property
    def filled(self) -> tuple[Program, Program]:
        """Return both sides, with each constant as a term over the free slots."""
        terms = {slot.variable: each.term for slot, each in self.filling.items()}
        before, after = (
            tuple(mapped(each, lambda at: at, lambda t: terms.get(t, t)) for each in side)
            for side in (self.before, self.after)
        )
        return before, after

    @property
    def constraints(self) -> list[Expression]:
        """All that is asked of the constants: that each fits its field, and the `conditions`."""
        ranges = (fits(slot.kind, slot.variable) for slot in self.free)
        return [*(each for each in ranges if each.term is not TRUE), *self.conditions]

    @property
    def given(self) -> Term:
        return all_of(each.term for each in self.constraints)

    def unencodable(self) -> list[Expression]:
        """The conditions that keep each computed constant within its field."""
        conditions = (fits(slot.kind, self.filling[slot]) for slot in self.slots)
        plain = {TRUE, *(fits(slot.kind, slot.variable).term for slot in self.free)}
        return [condition for condition in conditions if condition.term not in plain]

    def dead_bits(self, actual: Mapping[Location, Location]) -> dict[Location, int]:
        """Return what must be dead if the symbolic registers are the `actual` ones."""
        kept, dead = {actual.get(at, at) for at in self.results}, dict[Location, int]()
        for at, mask in self.dead.items():
            if (place := actual.get(at, at)) not in kept or at in self.results:
                dead[place] = dead.get(place, 0) | mask
        return dead

    def mergings(self) -> Iterator[Merging]:
        """Yield each way in which the registers may coincide, first the one in which none do."""

        def extend(groups: list[list[Location]], rest: tuple[Location, ...]) -> Iterator[Merging]:
            if not rest:
                yield {other: first for first, *others in groups for other in others}
                return
            yield from extend([*groups, [rest[0]]], rest[1:])
            for group in groups:
                if all(frozenset((rest[0], other)) in self.may_coincide for other in group):
                    grown = [[*each, rest[0]] if each is group else each for each in groups]
                    yield from extend(grown, rest[1:])

        return extend([], self.registers)


def add_slot(slots: list[Slot], kind: ImmediateKind, example: Term, is_displacement: bool) -> Slot:
    slots.append(Slot(var(f"$C{len(slots)}", kind.width), kind, example, is_displacement))
    return slots[-1]


def with_slots(program: Program, slots: list[Slot], symbols: bool = False) -> Program:
    """Replace each number but a zero displacement by a variable, and add it to `slots`."""

    def opened(kind: ImmediateKind, number: Term, is_displacement: bool) -> Term:
        if (is_displacement and not number.value) if number.is_const else not symbols:
            return number
        return add_slot(slots, kind, number, is_displacement).variable

    result = []
    for instruction in program:
        operands = []
        for kind, operand in zip(instruction.form.kinds, instruction.operands, strict=True):
            if isinstance(kind, MemoryKind) and isinstance(operand, Address):
                displacement = opened(kind.displacement, operand.displacement, True)
                operand = replace(operand, displacement=displacement)
            elif isinstance(kind, ImmediateKind) and isinstance(operand, Term):
                operand = opened(kind, operand, False)
            operands.append(operand)
        result.append(Instruction(instruction.form, tuple(operands)))
    return tuple(result)
