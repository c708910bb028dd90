"""A rewrite with symbolic registers and constants, and what it claims."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cpu, ImmediateKind, Instruction, Isa, Location, MemoryKind, Program
from ...machine.operands import mapped, renaming
from ...proof import Undecided, Verdict, prove
from ...proof.obligations import obligations
from ...spec import Goal, Spec, lift
from ...term import FALSE, TRUE, Term, all_of, leaves, substitute, var
from .constants import Expression, fits


@dataclass(frozen=True, slots=True)
class Slot:
    """The place of a constant in a rule, with the value that the example has there."""

    variable: Term
    kind: ImmediateKind
    example: Term
    is_displacement: bool


@dataclass(frozen=True)
class RuleInstance:
    """A rule for one way in which its registers may coincide."""

    before: Program
    after: Program
    spec: Spec  # of the old code
    cpu: Cpu  # after the new code

    @property
    def changed(self) -> list[Location]:
        """Return the registers and flags that either side may change."""
        goals = self.spec.goals.items()
        return [at for at, goal in goals if at in self.cpu.written or goal.value is not at.initial]

    @property
    def claim(self) -> Term:
        return all_of(each.claim for each in obligations(self.spec, self.cpu))


@dataclass(frozen=True)
class Rule:
    """A rewrite of `before` to `after`, with symbolic `registers` and constant `slots`.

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

    @cached_property
    def fixed_registers(self) -> list[Location]:
        """Return the registers that the rule uses by name, which no symbolic one may be."""
        case = self.case()
        values = [case.spec.pre, case.spec.memory, case.cpu.memory, case.claim]
        values += (access.address for access in case.spec.allowed)
        for at in case.changed:
            values += at.initial, case.spec.goals[at].value, case.cpu.peek(at)
        used = {self.isa.stack_pointer.initial, *leaves(values)}
        return [at for at in self.isa.registers if at.initial in used and at not in self.registers]

    @cached_property
    def assumptions(self) -> list[str]:
        """Return what the proof assumes of faults, memory and the stack, beside `assumed`."""
        case, scratch = self.case(), self.stack_scratch
        spec, original = case.spec, Cpu(self.isa).run(case.before)
        old, new = (
            [(x.address, x.size, x.writes) for x in c.accesses] for c in (original, case.cpu)
        )
        releases = spec.relation is TRUE and {*spec.free_bytes} - {spec.temporaries}
        zone = spec.red_zone if spec.allowed else 0
        needs = {
            "the old code raises no divide fault": original.faults is not FALSE,
            "the memory is not volatile, and no other thread uses it": old != new,
            f"the {zone} bytes below the stack pointer are safe from signal handlers": zone,
            "the stack bytes that the old code releases are dead afterwards": releases,
            f"{scratch} bytes below the stack are free, and no access reaches them": scratch,
        }
        return [text for text, is_needed in needs.items() if is_needed]

    def unencodable(self) -> list[Expression]:
        """The conditions that keep each computed constant within its field."""
        conditions = (fits(slot.kind, self.filling[slot]) for slot in self.slots)
        plain = {TRUE, *(fits(slot.kind, slot.variable).term for slot in self.free)}
        return [condition for condition in conditions if condition.term not in plain]

    def case(self, merged: Mapping[Location, Location] | None = None) -> RuleInstance:
        """Return the instance in which `merged` maps registers to those that they equal."""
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
        return RuleInstance(before, after, spec, Cpu(isa).run(after))

    def mergings(self) -> Iterator[dict[Location, Location]]:
        """Yield each way in which the registers may coincide, first the one in which none do."""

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
    """Replace each number but a zero displacement by a variable, and add it to `slots`."""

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
