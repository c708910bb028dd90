"""A spec, with the frame rule applied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..machine import Access, Isa, Location
from ..term import TRUE, Term, const


@dataclass(frozen=True, slots=True)
class Goal:
    """The bits of a location that are set in `care` must end as in `value`."""

    value: Term
    care: Term

    @staticmethod
    def exactly(value: Term) -> Goal:
        return Goal(value, const(-1, value.width))

    @property
    def is_free(self) -> bool:
        return self.care.is_const and not self.care.value


@dataclass(frozen=True, eq=False)
class Spec:
    """What code must do. Only `relation` speaks of the final state; all else is initial."""

    isa: Isa
    goals: Mapping[Location, Goal]  # one for every whole register and flag
    memory: Term  # what memory must end as, outside `free_bytes`
    free_bytes: tuple[tuple[Term, int], ...] = ()  # address and size
    relation: Term = TRUE  # what the assertions ask beyond the above, over primed names
    pre: Term = TRUE
    allowed: tuple[Access, ...] = ()
    stack_values: tuple[Term, ...] = ()  # the reference's, the initial and final ones included
    # --stack-scratch: address and size. Also among `free_bytes`, `allowed` and `stack_values`.
    temporaries: tuple[Term, int] | None = None

    def with_scratch(self, scratch: Iterable[Location]) -> Spec:
        """The same, except that the given locations may end with any value."""
        goals = dict(self.goals)
        for location in scratch:
            goal = goals[location.whole]
            goals[location.whole] = Goal(goal.value, goal.care & ~location.mask)
        return replace(self, goals=goals)
