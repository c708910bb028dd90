"""What a search state has to offer, as one bit for each fact.

The facts are: a store has been made; some register holds a value, or a value at a constant
distance from it; the stack pointer is at a value, or low enough for an access; the flags show a
condition, or are right in some of the places that the spec cares about.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache

from ...machine import Location
from ...spec import Spec
from ...term import Term, extract
from .cells import AccessCell, MemoryCells
from .steps import ValueStep
from .templates import truth_table
from .values import Values
from .wanted import Wanted

_MOST_FLAG_STAGES = 8


def goal_term(spec: Spec, register: Location) -> Term:
    """The part of a register's goal that the spec cares about."""
    goal = spec.goals[register]
    parts = spec.isa.parts_of(register) if goal.care.is_const else []
    covering = [register, *(part for part in parts if not goal.care.value & ~part.mask)]
    narrowest = min(covering, key=lambda place: place.width)
    return extract(goal.value, narrowest.low, narrowest.width)


class FactTable:
    def __init__(self, spec: Spec, values: Values, cells: MemoryCells, wanted: Wanted) -> None:
        self._isa, self._values, self._cells, self._wanted = spec.isa, values, cells, wanted
        self._bits: dict[Hashable, int] = {n: 1 << n for n in range(cells.count)}
        self.value = {v: self.bit("value", v) for group in wanted.by_width.values() for v in group}
        self.stack_values = [value for value in self.value if cells.may_be_stack(value)]
        self._stack = {value: self.bit("stack", value) for value in self.stack_values}
        self._conditions: dict[tuple[Term, ...], dict[int, int]] = {}
        self.flag_goal = self._pack_flags(spec, "value")
        self.flag_care = self._pack_flags(spec, "care")
        self.flag_stages = {self.flag_care: self.bit("flags", self.flag_care)}
        self.initial_flags = sum(
            values.lanes[values.of(flag.initial)] << index
            for index, flag in enumerate(spec.isa.flags)
        )
        self.held = cache(self._held)
        self.legal = cache(self._legal)
        self.shown = cache(self._shown)
        self.truth = cache(self._truth)

    def _pack_flags(self, spec: Spec, field: str) -> int:
        terms = (getattr(spec.goals[flag], field) for flag in spec.isa.flags)
        return sum(self._values.lanes[self._values.of(t)] << i for i, t in enumerate(terms))

    def bit(self, *key: Hashable) -> int:
        return self._bits.setdefault(key, 1 << len(self._bits))

    def itself(self, value: int) -> int:
        """The facts of a value, without those of its parts."""
        fact = self.value.get(value, 0)
        if fact and self._values.widths[value] >= min(32, self._isa.word):
            return fact | self.bit("family", self._values.family(value))
        return fact

    def _held(self, value: int) -> int:
        """The facts of a value in a register that has every kind of part."""
        mask, whole = 0, self._values.widths[value]
        for low, width in self._wanted.shapes:
            if low + width <= whole and width in self._wanted.by_width:
                mask |= self.itself(self._values.part(value, low, width))
        return mask

    def stack(self, value: int) -> int:
        return self._stack.get(value, 0)

    def _legal(self, cell: AccessCell) -> int | None:
        """The fact that an access needs of the stack pointer; `None` if nothing will do."""
        levels = tuple(level for level in self.stack_values if self._cells.is_legal(cell, level))
        if len(levels) == len(self.stack_values):
            return 0
        fact = self.bit("legal", levels)
        for level in levels:
            self._stack[level] |= fact
        return fact if levels else None

    def _truth(self, flags: int, condition: Term) -> int:
        unit, total = self._values.unit, 0
        for setting in truth_table(self._isa, condition):
            lanes = unit
            for index, value in setting:
                lanes &= flags >> index if value else ~flags >> index
            total |= lanes
        return total

    def condition(self, conditions: tuple[Term, ...], value: int) -> int:
        """The fact that one of `conditions` on the flags has the given value."""
        fact = self.bit("condition", conditions, value)
        known, lanes = self._conditions.setdefault(conditions, {}), self._values.lanes[value]
        if lanes not in known:
            known[lanes] = fact
            self.shown.cache_clear()
        return fact

    def _shown(self, flags: int) -> int:
        mask = 0
        for conditions, facts in self._conditions.items():
            for condition in conditions:
                mask |= facts.get(self.truth(flags, condition), 0)
        return mask

    def of_flags(self, flags: int) -> int:
        wrong = flags ^ self.flag_goal
        right = (fact for care, fact in self.flag_stages.items() if not wrong & care)
        return self.shown(flags) | sum(right)

    def find_flag_stages(self, steps: list[ValueStep]) -> None:
        """A step that sets only some flags right leaves the others to an earlier one."""
        stages = [self.flag_care]
        for care in stages:
            for step in steps:
                rest = self.leaves_to_do(step, care)
                if rest and rest not in self.flag_stages and len(stages) < _MOST_FLAG_STAGES:
                    self.flag_stages[rest] = self.bit("flags", rest)
                    stages.append(rest)

    def leaves_to_do(self, step: ValueStep, care: int) -> int | None:
        """Which of the flags in `care` must be right beforehand; `None` if the step is no help."""
        kept = step.cleared ^ step.filled
        if not care & ~kept or (step.cleared ^ self.flag_goal) & care & ~kept:
            return None
        return care & kept
