"""A rewrite with symbolic registers and constants, and what it claims."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..budget import Budget
from ..errors import InputError
from ..machine import Address, Cpu, ImmediateKind, Instruction, Isa, Location, MemoryKind, Program
from ..machine.operands import mapped, renaming
from ..proof import Undecided, Verdict, prove
from ..proof.obligations import obligations
from ..spec import Goal, Spec, lift
from ..term import TRUE, Term, all_of, substitute, var
from .rule_constants import Expression, fits


@dataclass(frozen=True, slots=True)
class Slot:
    """A place for a constant, with the constant that the example has there."""

    variable: Term
    kind: ImmediateKind
    example: Term
    is_displacement: bool


@dataclass(frozen=True)
class Case:
    """A rule for one way in which its registers may coincide."""

    before: Program
    after: Program
    spec: Spec  # of the old code
    cpu: Cpu  # after the new code

    @property
    def claim(self) -> Term:
        return all_of(each.claim for each in obligations(self.spec, self.cpu))


@dataclass(frozen=True)
class Rule:
    """`after` may stand for `before`. Both have the variables of `slots` for constants.

    Meanings treat all explicit operands alike, so a claim about `registers`, which no instruction
    here uses implicitly, holds for any others that coincide in the same way.
    """

    isa: Isa
    before: Program
    after: Program
    slots: tuple[Slot, ...]
    filling: Mapping[Slot, Expression]  # over the variables of the slots that are free
    dead: Mapping[Location, int]  # masks
    registers: tuple[Location, ...]
    may_coincide: frozenset[frozenset[Location]] = frozenset()
    conditions: tuple[Expression, ...] = ()
    assumed: Term = TRUE
    stack_scratch: int = 0
    has_red_zone: bool = True

    @property
    def free(self) -> list[Slot]:
        return [slot for slot in self.slots if self.filling[slot].term is slot.variable]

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

    def case(self, merged: Mapping[Location, Location] | None = None) -> Case:
        """`merged` maps registers to those that they are the same as."""
        isa, merged = self.isa, merged or {}
        fillings = {slot.variable: each.term for slot, each in self.filling.items()}

        def filled(program: Program) -> Program:
            register = renaming(isa, merged)
            return tuple(mapped(each, register, lambda t: fillings.get(t, t)) for each in program)

        initials = {old.initial: new.initial for old, new in merged.items()}
        [assumed] = substitute([self.assumed], initials)
        before, after = filled(self.before), filled(self.after)
        spec = lift(isa, before, pre=assumed & self.given)
        dead = dict(self.dead)
        for old, new in merged.items():
            dead[new] = dead.get(new, 0) & dead.get(old, 0)
        goals = {at: Goal(g.value, g.care & ~dead.get(at, 0)) for at, g in spec.goals.items()}
        spec = replace(spec, goals=goals, has_red_zone=self.has_red_zone)
        spec = spec.with_stack_scratch(self.stack_scratch)
        return Case(before, after, spec, Cpu(isa).run(after))

    def mergings(self) -> Iterator[dict[Location, Location]]:
        """Each way in which the registers may coincide; first the one in which none do."""

        def extend(groups: list[list[Location]], rest: tuple[Location, ...]) -> _Mergings:
            if not rest:
                yield {other: first for first, *others in groups for other in others}
                return
            yield from extend([*groups, [rest[0]]], rest[1:])
            for group in groups:
                if all(frozenset((rest[0], other)) in self.may_coincide for other in group):
                    grown = [[*each, rest[0]] if each is group else each for each in groups]
                    yield from extend(grown, rest[1:])

        return extend([], self.registers)

    def verdict(self, budget: Budget, merged: Mapping[Location, Location] | None = None) -> Verdict:
        try:
            case = self.case(merged)
        except InputError as error:
            return Undecided(str(error))
        encodable = all_of(condition.term for condition in self.unencodable())
        return prove(case.claim & encodable, budget, case.spec.pre)


_Mergings = Iterator[dict[Location, Location]]


def with_slots(program: Program, slots: list[Slot]) -> Program:
    """The program with a variable for each number but a displacement of 0; adds their slots."""

    def opened(kind: ImmediateKind, number: Term, is_displacement: bool) -> Term:
        if not number.is_const or (is_displacement and not number.value):
            return number
        slots.append(Slot(var(f"$C{len(slots)}", kind.width), kind, number, is_displacement))
        return slots[-1].variable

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
