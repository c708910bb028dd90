"""A spec, with the frame rule applied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from ..errors import InputError
from ..machine import Access, Cpu, Isa, Location
from ..machine.cpu import lower_of
from ..machine.references import Reference
from ..term import FALSE, TRUE, Term, all_of, const, leaves, offset, ult
from ..term.operators import ITE
from .conditions import is_impossible
from .limits import MOST_STACK_SCRATCH
from .ordered import Event, OrderedCpu


@dataclass(frozen=True, slots=True)
class Goal:
    """The bits of a location that are set in `care` must end as in `value`."""

    value: Term
    care: Term

    @staticmethod
    def exactly(value: Term) -> Goal:
        return Goal(value, const(-1, value.width))

    @property
    def is_exact(self) -> bool:
        return self.care.is_const and self.care.value == self.care.ones

    @property
    def is_free(self) -> bool:
        return self.care.is_const and not self.care.value


@dataclass(frozen=True, eq=False)
class Spec:
    """What code must do. Only `relation` speaks of the final state; all else is initial."""

    isa: Isa
    # One for every whole register and flag. Vector registers without one must be kept.
    goals: Mapping[Location, Goal]
    memory: Term  # what memory must end as, outside `free_bytes`
    free_bytes: tuple[tuple[Term, int], ...] = ()  # address and size
    relation: Term = TRUE  # what the assertions ask beyond the above, over primed names
    pre: Term = TRUE
    allowed: tuple[Access, ...] = ()
    stack_values: tuple[Term, ...] = ()  # the reference's, the initial and final ones included
    # --stack-scratch: address and size. Also among `free_bytes`, `allowed` and `stack_values`.
    temporaries: tuple[Term, int] | None = None
    # The names, unprimed, of what is mentioned but given by no equation, and is not scratch.
    undetermined: tuple[str, ...] = ()
    # In an ordered spec: the registers that point into a private frame, and all that must happen.
    frame: frozenset[Location] | None = None
    events: tuple[Event, ...] = ()
    references: frozenset[Reference] | None = None  # to symbols, in the code that it is lifted from
    has_red_zone: bool = True  # false where the target has one, but the code's system may not
    features: frozenset[str] = (
        frozenset()
    )  # the vector extensions that the input or an option shows
    may_pool: bool = False  # new code may bring a constant pool

    @property
    def red_zone(self) -> int:
        """The bytes below the stack pointer that signal handlers leave alone."""
        return self.isa.red_zone * self.has_red_zone

    def cpu(self) -> Cpu:
        """A machine in its initial state, of the kind that code is judged on."""
        if self.frame is None:
            return Cpu(self.isa)
        return OrderedCpu(self.isa, self.frame, self.temporaries)

    @property
    def has_vectors(self) -> bool:
        """Whether there are goals for the vector registers: for all of them, or else for none."""
        return bool(self.isa.vectors) and self.isa.vectors[0] in self.goals

    @property
    def vectors(self) -> tuple[Location, ...]:
        return self.isa.vectors if self.has_vectors else ()

    @property
    def is_scalar(self) -> bool:
        """Whether code that leaves the vector registers alone can meet the spec."""
        if not self.has_vectors:
            return True
        goals = {at: goal for at, goal in self.goals.items() if not goal.is_free}
        if any(goals[at].value is not at.initial for at in self.vectors if at in goals):
            return False
        scalars = (
            x for at, goal in goals.items() if not at.is_vector for x in (goal.value, goal.care)
        )
        places = (x for each in self.allowed for x in (each.address, each.guard))
        traced = (x for each in self.events for x in (each.address, each.value))
        used = set(leaves([*scalars, *places, *traced, self.memory, self.relation]))
        return used.isdisjoint(x for at in self.vectors for x in (at.initial, at.final))

    def with_vectors(self, features: Iterable[str] = ()) -> Spec:
        """Return the same spec with goals for the vector registers, which can then be freed."""
        kept = {at: Goal.exactly(at.initial) for at in self.isa.vectors if at not in self.goals}
        return replace(self, goals={**self.goals, **kept}, features=self.features.union(features))

    def without_vectors(self) -> Spec:
        """Return a spec that `is_scalar` as one in which every vector register must be kept."""
        goals = {at: goal for at, goal in self.goals.items() if not at.is_vector}
        return replace(self, goals=goals, features=frozenset())

    @property
    def is_relation(self) -> bool:
        return bool(self.undetermined)

    @property
    def goal_values(self) -> list[Term]:
        """Return the final values of the registers and flags that are not scratch."""
        return [goal.value for goal in self.goals.values() if not goal.is_free]

    @property
    def live_bits(self) -> Mapping[Location, int]:
        """Return the bits of each register and flag that may matter when the program ends."""
        mentioned, live = leaves([self.relation]), {}
        for at, goal in self.goals.items():
            related = at.final in mentioned or at is self.isa.stack_pointer
            live[at] = goal.care.value if goal.care.is_const and not related else at.mask
        return live

    def with_scratch(self, scratch: Iterable[Location]) -> Spec:
        """Return the spec in which the given locations may end with any value."""
        return self._freeing(scratch_bits(self.isa, scratch))

    def with_live_out(self, live: Iterable[Location]) -> Spec:
        """Return the spec in which all other registers and status flags are scratch."""
        return self._freeing(dead_bits(self.isa, live))

    def with_live_bits(self, live: Mapping[Location, int]) -> Spec:
        """Return the spec in which only the given bits of registers and flags count."""
        return self._freeing({at: at.mask & ~live.get(at, 0) for at in self.goals})

    def assuming(self, condition: Term) -> Spec:
        """Return the spec with `condition` added to its precondition."""
        if condition.width != 1:
            raise InputError("a precondition must be a Bool")
        finals = {
            self.isa.final_memory,
            *(at.final for at in self.isa.locations + self.isa.vectors),
        }
        if not finals.isdisjoint(leaves([condition])):
            raise InputError("a precondition cannot hold a primed name")
        if is_impossible(self.pre & condition):
            raise InputError("no state satisfies the precondition, so any code would do")
        return replace(self, pre=self.pre & condition)

    def with_stack_scratch(self, size: int, past_red_zone: bool = True) -> Spec:
        """Grant `size` bytes below the lowest stack pointer and its red zone as temporaries."""
        if not 0 <= size <= MOST_STACK_SCRATCH:
            raise InputError(f"stack scratch must be from 0 to {MOST_STACK_SCRATCH} bytes")
        if not size:
            return self
        lowest = _lowest([self.isa.stack_pointer.initial, *self.stack_values])
        level = lowest - size
        start = level - self.red_zone * past_red_zone
        pre = self.pre & all_avoid(self.allowed, (start, size))
        if is_impossible(pre):
            raise InputError("the spec itself uses the bytes that stack scratch would grant")
        return replace(
            self,
            pre=pre,
            temporaries=(start, size),
            free_bytes=(*self.free_bytes, (start, size)),
            allowed=(*self.allowed, Access(start, size, True, level)),
            stack_values=tuple(dict.fromkeys((*self.stack_values, lowest, level))),
        )

    def _freeing(self, bits: Mapping[Location, int]) -> Spec:
        goals = {at: Goal(goal.value, goal.care & ~bits[at]) for at, goal in self.goals.items()}
        return replace(self, goals=goals)


def bits_of(isa: Isa, locations: Iterable[Location]) -> dict[Location, int]:
    """Return, for each whole register and flag, the bits that `locations` cover."""
    bits = dict.fromkeys(isa.locations + isa.vectors, 0)
    for location in locations:
        bits[location.whole] |= location.mask
    return bits


def scratch_bits(isa: Isa, scratch: Iterable[Location]) -> dict[Location, int]:
    """A vector register is scratch as a whole, since writing a part may clear the rest."""
    return bits_of(isa, (at.whole if at.is_vector else at for at in scratch))


def dead_bits(isa: Isa, live: Iterable[Location]) -> dict[Location, int]:
    always = [isa.stack_pointer, *(flag for flag in isa.flags if flag not in isa.status_flags)]
    return {at: at.mask & ~bits for at, bits in bits_of(isa, [*always, *live]).items()}


def overlap(a: tuple[Term, int], b: tuple[Term, int]) -> Term:
    """Whether two spans, each an address and a size, share a byte."""
    (a_start, a_size), (b_start, b_size) = a, b
    distance = offset(a_start, b_start)
    if distance is None:
        return ult(a_start - b_start + (a_size - 1), a_size + b_size - 1)
    return TRUE if -a_size < distance < b_size else FALSE


def all_avoid(accesses: Iterable[Access], span: tuple[Term, int]) -> Term:
    """Whether none of the accesses that are made touches the span."""
    return all_of(~each.guard | ~overlap((each.address, each.size), span) for each in accesses)


def stack_values_at(level: Term) -> tuple[Term, ...]:
    """The values of the stack pointer that an access's level shows."""
    is_lower_of_two = level.op is ITE and level is lower_of(*level.args[1:])
    return level.args[1:] if is_lower_of_two else (level,)


def _lowest(values: Iterable[Term]) -> Term:
    """Return the lowest of some addresses. Settling constant distances first keeps it small."""
    candidates: list[Term] = []
    for value in values:
        related = [other for other in candidates if offset(value, other) is not None]
        candidates = [other for other in candidates if other not in related]
        candidates.append(reduce(lower_of, related, value))
    return reduce(lower_of, candidates)
