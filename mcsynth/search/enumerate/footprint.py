"""The locations that a search may read and write, and the slot that each one has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from ...machine import Location
from ...machine.effects import Effects
from ...spec import Goal, Spec
from ...term import Term, const, leaves, subterms
from .shapes import traits
from .tables import FIRST_FREE_SLOT, ONE_SLOT, STATE_SLOTS, ZERO_SLOT, slot_order

_MOST_REGISTERS = 6
_MOST_RELATED = 16  # the leaves of a relation
_USUAL_REGISTERS = 3


class Footprint:
    """The locations that a spec uses. `widened` lets code write inputs and then restore them."""

    def __init__(self, spec: Spec, widened: bool = False) -> None:
        self.spec = spec
        self.changed = {p: goal for p, goal in spec.goals.items() if _changes(p, goal)}
        self.roots = [term for goal in self.changed.values() for term in (goal.value, goal.care)]
        self.terms = subterms([*self.roots, spec.relation])
        self.leaves = leaves([*self.roots, spec.relation, spec.pre])
        self.inputs = [place for place in spec.goals if place.initial in self.leaves]
        self.related = [place for place in spec.goals if place.final in self.leaves]
        self._used = {*self.changed, *self.inputs, *self.related}
        self._free = [p for p, goal in spec.goals.items() if not goal.is_exact]
        others = (*self._free, *self.changed, spec.isa.stack_pointer)
        self.kept = [place for place in self.inputs if place.width > 1 and place not in others]
        self._restored = self.kept if widened else []

    @property
    def searchable(self) -> bool:
        spec = self.spec
        return (
            spec.memory is spec.isa.initial_memory
            and all(0 < leaf.width <= spec.isa.word for leaf in self.leaves)
            and sum(place.width > 1 for place in self._used) <= _MOST_REGISTERS
            and len(spec.isa.flags) + _MOST_REGISTERS + 4 <= STATE_SLOTS
            and len(leaves([spec.relation])) <= _MOST_RELATED
        )

    def layout(self, usual: Sequence[Effects]) -> SlotLayout:
        """`usual` describes the forms that the search tries first."""
        isa = self.spec.isa
        scratch = self._scratch(usual)
        registers = [r for r in isa.registers if r in self._used or r in scratch]
        registers = registers or [isa.registers[0]]  # comparing one with itself sets flags
        places = [p for p in self.spec.goals if p.width == 1 or p in registers]
        writable = [p for p in places if p in (*self._free, *self.changed, *self._restored)]
        return SlotLayout(self, registers, writable, scratch, _seldom_tested(isa.flags, usual))

    def _scratch(self, usual: Sequence[Effects]) -> dict[Location, int]:
        """Which spare registers to use, and how many tiers later.

        Spare registers are alike unless some form names them, so short code needs only a few.
        """
        isa = self.spec.isa
        used = [place for place in self._used if place.width > 1]
        blank = sum(place not in self.inputs for place in used)
        spare = [
            r for r in isa.registers if r in self._free and r not in (*used, isa.stack_pointer)
        ]
        implicit, likely = {r for does in usual for r in does.implicit}, traits(self.terms)
        suited = (does for does in usual if does.implicit and not traits(does.terms) & ~likely)
        named = Counter(register for does in suited for register in does.implicit)
        spare.sort(key=lambda register: (not self.spec.goals[register].is_free, -named[register]))
        ranks: dict[Location, int] = {}
        for register in spare:
            if blank + len(ranks) == 0 or len(used) + len(ranks) < 2:
                ranks[register] = 0
            elif blank + len(ranks) == 1 and len(used) + len(ranks) <= _USUAL_REGISTERS:
                ranks[register] = 2
            elif register in implicit and len(used) + len(ranks) <= _MOST_REGISTERS:
                ranks[register] = 3
        return ranks


class SlotLayout:
    """The slot of each location and constant in a search. Sets of slots are bit masks."""

    def __init__(
        self,
        footprint: Footprint,
        registers: list[Location],
        writable: list[Location],
        scratch: dict[Location, int],
        minor_flags: list[Location],
    ) -> None:
        spec = footprint.spec
        self.footprint, self.isa, self.registers = footprint, spec.isa, registers
        self.slots = slot_order(spec.isa, registers)
        self.writable = sorted(self.slots[place] for place in writable)
        self.may_write = self.mask(writable)
        self.may_read = self.may_write | self.mask(footprint.inputs)
        self.known = self.mask(footprint.inputs)
        self.flags = self.mask(place for place in self.slots if place.width == 1)
        self.delays = {self.mask([register]): rank for register, rank in scratch.items() if rank}
        self.goals = {self.slots[p]: spec.goals[p] for p in writable if not spec.goals[p].is_free}
        # What the last step is judged by.
        self.watched = self.mask(footprint.related) | sum(1 << slot for slot in self.goals)
        # What tells states apart. States that differ in a minor flag nearly always differ in more.
        minor = self.mask(minor_flags) & ~self.watched
        self.hashed = [slot for slot in self.writable if not minor >> slot & 1]
        self.starts: dict[int, Term] = {slot: p.initial for p, slot in self.slots.items()}
        self._fixed = {const(0, spec.isa.word): ZERO_SLOT, const(1, spec.isa.word): ONE_SLOT}
        self.starts |= {slot: term for term, slot in self._fixed.items()}
        self.finals = {place.final: self.slots[place] for place in footprint.related}

    def fixed_slot(self, term: Term) -> int:
        """A slot that always holds the given constant, or value from the start."""
        if term not in self._fixed:
            self._fixed[term] = slot = FIRST_FREE_SLOT + len(self._fixed)
            self.starts[slot] = term
        return self._fixed[term]

    def mask(self, places: Iterable[Location]) -> int:
        return sum(1 << self.slots[place] for place in places)


def _seldom_tested(flags: Sequence[Location], forms: Sequence[Effects]) -> list[Location]:
    tests = Counter(flag for does in forms for flag in does.tested)
    return [flag for flag in flags if tests and 2 * tests[flag] < median(tests.values())]


def _changes(place: Location, goal: Goal) -> bool:
    return not goal.is_free and (goal.value is not place.initial or not goal.care.is_const)
