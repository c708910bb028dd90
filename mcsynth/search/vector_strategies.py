"""The strategies for a spec that may be met with vector instructions.

The scalar ones take part, on the scalar view of the spec, if it has one. Their lower bounds ignore
the vector forms, so none of those bounds reaches the task itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..budget import Budget
from ..machine import Program
from ..machine.jumps import has_jumps
from ..machine.vectors import features_of_code
from ..proof import Proved, Verdict
from ..spec import Spec
from .bounds.lower_bound import needs_code
from .settings import Settings
from .strategies import STRATEGIES, HarderProofs, Windows
from .strategy import Strategy
from .task import Task, without_dead_code

_SCALARS_FIRST = 1.0  # nominal seconds
_LONGEST_WHOLE = 24  # instructions; longer code gains more from windows


class Vectors(Strategy):
    """Search for the whole spec, by way of its lanes and the values of the original."""

    def __init__(self, task: Task, settings: Settings, whole: Budget) -> None:
        super().__init__(task, settings, whole)
        if task.cost.name in ("length", "size"):
            task.lower_bound = task.cost.least(needs_code(task))

    def steps(self, budget: Budget) -> Iterator[None]:
        from .vectors import search_vectors

        task = self.task
        guide = task.best.program if task.best and not has_jumps(task.best.program) else ()
        if guide:
            task.offer(without_dead_code(task.spec, guide), budget)
        yield from search_vectors(task, budget, guide)

    def share(self, spent: float) -> float:
        length = len(self.task.best.program) if self.task.best else 0
        return 0.5 if self._is_unlikely else 2 if length > _LONGEST_WHOLE else 12

    def delay(self) -> float:
        return _SCALARS_FIRST * self._is_unlikely

    @cached_property
    def _is_unlikely(self) -> bool:
        """Whether the spec is scalar, and neither stores nor loads several times."""
        spec, best = self.task.spec, self.task.best
        is_vector = not spec.is_scalar or (best and features_of_code(spec.isa, best.program))
        return not is_vector and sum(each.size for each in spec.allowed) <= spec.isa.word // 8


class VectorWindows(Windows):
    """Improve vector code piece by piece, the scalar instructions amid it too."""

    def steps(self, budget: Budget) -> Iterator[None]:
        from .windows import slide

        while True:
            yield from slide(self.task, budget, lambda _: iter(()))
            self._finished = self.task.best
            yield

    def share(self, spent: float) -> float:
        best = self.task.best
        is_vector = best and features_of_code(self.task.spec.isa, best.program)
        return super().share(spent) if is_vector else 0

    def delay(self) -> float:
        return 0 if self.task.is_long else 0.2


@dataclass
class _ScalarTask(Task):
    """A task that leaves the vector registers alone, and hands its answers on to the `whole`."""

    whole: Task = field(kw_only=True)

    def _try(self, program: Program, work: float, budget: Budget) -> Verdict | None:
        if isinstance(verdict := super()._try(program, work, budget), Proved):
            self.whole.offer(program, budget)
        return verdict


def gains_by_vectors(spec: Spec, original: Program | None) -> bool:
    """Whether a vector instruction could be of use: it needs a register or flags to change."""
    if not spec.is_scalar or features_of_code(spec.isa, original or ()):
        return True
    goals = spec.goals
    flags = (at for at in spec.isa.status_flags if not goals[at].is_free)
    sets_flags = any(goals[at].value is not at.initial for at in flags)
    return sets_flags or any(not goals[at].is_exact for at in spec.vectors)


def strategies_for(task: Task, settings: Settings, whole: Budget) -> list[Strategy]:
    spec = task.spec
    if not spec.has_vectors:
        return [kind(task, settings, whole) for kind in STRATEGIES]
    kinds: tuple[type[Strategy], ...] = Vectors, VectorWindows, HarderProofs
    found = [kind(task, settings, whole) for kind in kinds]
    if spec.is_scalar:
        view = spec.without_vectors()
        scalar = _ScalarTask(view, task.forms, task.cost, task.tests, task.max_bytes, whole=task)
        scalar.counts, scalar.exposed = task.counts, task.exposed
        if task.best and not features_of_code(spec.isa, task.best.program):
            scalar.best = task.best
        found[:0] = [kind(scalar, settings, whole) for kind in STRATEGIES]
    return found
