"""The strategies for a spec that may be met with vector instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from ..budget import Budget
from ..machine import Program
from ..machine.jumps import has_jumps
from ..machine.vectors import features_of_code
from ..spec import Spec
from ..term import leaves
from .bounds.lower_bound import needs_code
from .portfolio import Portfolio
from .settings import Settings
from .strategies import STRATEGIES, HarderProofs, Windows
from .strategy import Strategy
from .task import GoodEnough, Task, without_dead_code

_SCALARS_FIRST, _VECTORS_FIRST = 0.5, 2.0  # nominal seconds
_WORK_A_RUN = 1.5
_LONGEST_UNWINDOWED = 12  # instructions
_LONGEST_WHOLE = 24  # instructions; longer code gains more from windows


class Scalars(Strategy):
    """Run the scalar strategies on the spec that leaves the vector registers alone."""

    def steps(self, budget: Budget) -> Iterator[None]:
        task = self.task
        limits = task.max_bytes, task.good_enough
        scalar = Task(task.spec.without_vectors(), task.forms, task.cost, task.tests, *limits)
        scalar.counts, scalar.exposed = task.counts, task.exposed
        scalar.best = None if _has_vector_code(task) else task.best
        # The scalar bounds know no vector forms, so they hold only for code that has none.
        shortest = task.cost.least(_fewest_with_vectors(task.spec))
        with suppress(GoodEnough):
            for _ in Portfolio(scalar, budget, self.settings).turns():
                task.lower_bound = max(task.lower_bound, min(scalar.lower_bound, shortest))
                if scalar.best:
                    task.offer(scalar.best.program, budget)
                yield
        if scalar.best:
            task.offer(scalar.best.program, budget)

    def share(self, spent: float) -> float:
        return 2 if _has_vector_code(self.task) else 12

    def delay(self) -> float:
        return _VECTORS_FIRST / 12 * _has_vector_code(self.task)


class Vectors(Strategy):
    """Search for the whole spec, by way of its lanes and the values of the best program."""

    def __init__(self, task: Task, settings: Settings, whole: Budget) -> None:
        super().__init__(task, settings, whole)
        task.lower_bound = task.cost.least(needs_code(task))
        self._is_long = bool(task.best and len(task.best.program) > _LONGEST_WHOLE)
        # Scalar work that moves no more than a word seldom gains by a trip through vectors.
        moved = sum(each.size for each in task.spec.allowed)
        is_scalar = task.spec.is_scalar and not _has_vector_code(task)
        self._is_unlikely = is_scalar and moved <= task.spec.isa.word // 8

    def steps(self, budget: Budget) -> Iterator[None]:
        from .vectors import ROUNDS, search_vectors

        task = self.task
        guide = task.best.program if task.best and not has_jumps(task.best.program) else ()
        if guide:
            task.offer(without_dead_code(task.spec, guide), budget)
        is_brief = self._is_unlikely and self.settings.timeout is None
        yield from search_vectors(task, budget, guide, ROUNDS[:1] if is_brief else ROUNDS)

    def share(self, spent: float) -> float:
        return 1 if self._is_unlikely else 2 if self._is_long else 12

    def delay(self) -> float:
        return _SCALARS_FIRST / 12 * self._is_unlikely


class VectorWindows(Windows):
    """Improve vector code piece by piece, the scalar instructions amid it too."""

    def __init__(self, task: Task, settings: Settings, whole: Budget) -> None:
        super().__init__(task, settings, whole)
        self._tried: set[object] = set()

    def steps(self, budget: Budget) -> Iterator[None]:
        from .windows import slide

        while True:
            yield from slide(self.task, budget, lambda _: self._runs(budget))
            self._finished = self.task.best
            yield

    def _runs(self, budget: Budget) -> Iterator[None]:
        """Search each run of vector code between instructions that the search cannot follow."""
        from .vectors import can_follow
        from .windows import Sweep, search_in_context

        best, isa, start = self.task.best, self.task.spec.isa, 0
        program = best.program if best and len(best.program) <= _LONGEST_WHOLE else ()
        for is_known, group in groupby(program, lambda each: can_follow(isa, (each,))):
            run = tuple(group)
            is_part = is_known and 1 < len(run) < len(program)
            if is_part and features_of_code(run) and self.task.best is best:
                sweep = Sweep(len(run), 1, _WORK_A_RUN)
                search_in_context(self.task, budget, program, start, sweep, self._tried)
                yield
            start += len(run)

    def share(self, spent: float) -> float:
        return super().share(spent) * (1 if self._is_needed else 0.2) * _has_vector_code(self.task)

    def delay(self) -> float:
        return 0 if self.task.is_long else 0.05 if self._is_needed else 0.3

    @property
    def _is_needed(self) -> bool:
        """Whether the program is more than the search of the whole can follow."""
        from .vectors import can_follow

        program = self.task.best.program if self.task.best else ()
        return len(program) > _LONGEST_UNWINDOWED or not can_follow(self.task.spec.isa, program)


def strategies_for(spec: Spec) -> Sequence[type[Strategy]]:
    if not spec.has_vectors:
        return STRATEGIES
    kinds = Vectors, VectorWindows, HarderProofs
    return (Scalars, *kinds) if spec.is_scalar else kinds


def gains_by_vectors(spec: Spec, original: Program | None) -> bool:
    """Whether a vector instruction could be of use to a spec."""
    if not spec.is_scalar or features_of_code(original or ()):
        return True
    return _fewest_with_vectors(spec) == 1 or any(
        not spec.goals[at].is_exact for at in spec.vectors
    )


def _fewest_with_vectors(spec: Spec) -> int:
    """Return the least length of code for a scalar spec in which a vector instruction is of use.

    It takes one to fill a vector register and one to read it, unless the precondition says what the
    register holds. A test of a register against itself gives most flags known values at one go.
    """
    flags = spec.isa.status_flags
    sets_flags = any(spec.goals[at].value.is_const and not spec.goals[at].is_free for at in flags)
    sets_flags |= not {at.final for at in flags}.isdisjoint(leaves([spec.relation]))
    is_known = not {at.initial for at in spec.vectors}.isdisjoint(leaves([spec.pre]))
    return 1 if is_known or sets_flags else 2


def _has_vector_code(task: Task) -> bool:
    return bool(task.best and features_of_code(task.best.program))
