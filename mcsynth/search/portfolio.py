"""Sharing the work among the strategies."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..budget import Budget
from ..spec import Spec
from ..term import subterms
from .complete import Complete
from .guided import Pass, guided
from .restate import hints, with_word_accesses
from .settings import Settings, Stop
from .task import Task, computed_by
from .witness import witness

# In nominal seconds.
_TURN = 0.02
_TIE_BREAKING = 0.02
_HEAD_START = 0.4
_WINDOWS_FIRST = 1.0
_COUNTING = 0.15  # for the lower bounds that need no search

_EXHAUSTIBLE_LENGTH = 2
_ENUMERABLE_LENGTH = 6
_MOST_GUIDED_TERMS = 900
_POLISH = (Pass(2, generous=True, ties=True), Pass(16, True, True), Pass(8, True, True, ties=True))


@dataclass
class _Strategy:
    """`steps` yields now and then. `share` of the work is asked anew each time; with 0 it waits."""

    steps: Iterator[None]
    budget: Budget
    share: Callable[[Budget], float]
    debt: float  # work done, over the share; the least in debt goes next


class Portfolio:
    def __init__(self, task: Task, budget: Budget, settings: Settings) -> None:
        self._task, self._budget, self._settings = task, budget, settings
        self._strategies: list[_Strategy] = []
        self._complete: Complete | None = None
        self._enumerated: Callable[[], str] = str
        self._now = 0.0

    @property
    def floor(self) -> float:
        """Proved: no program costs less."""
        return self._complete.floor if self._complete else -math.inf

    @property
    def searched(self) -> str:
        proved = self._complete.searched if self._complete else ""
        tried = "" if self._task.bound <= self.floor else self._enumerated()
        return "; ".join(filter(None, (proved, tried)))

    def _add(
        self,
        steps: Callable[[Budget], Iterator[None]],
        share: Callable[[Budget], float],
        delay: float = 0,
    ) -> None:
        budget = self._budget.share(math.inf)
        self._strategies.append(_Strategy(steps(budget), budget, share, self._now + delay))

    def run(self) -> Stop:
        task, budget = self._task, self._budget
        self._complete = Complete(task)
        after_windows = _WINDOWS_FIRST * task.is_long
        self._add(self._follow_spec, lambda _: 0.2 if task.is_long else 1, after_windows)
        # The kernels take a while to load, which is wasted where only a long program will do.
        late = _HEAD_START * (self._aim > _ENUMERABLE_LENGTH)
        self._add(self._enumerate, self._share_of_enumeration, delay=0.012 + late)
        if task.spec.allowed:
            self._add(self._enumerate_loaded, self._share_of_enumeration, delay=0.15 + late)
        self._add(self._complete.steps, self._share_of_bounds, 0.06 + late + after_windows)
        soon = _terms(task.spec) > _MOST_GUIDED_TERMS // 5
        self._add(self._plan, lambda _: 0 if task.best else 8, delay=-1 if soon else 0.15)
        self._add(self._prove_harder, lambda _: 3 if task.hopefuls() else 0)
        answered = False
        while not budget.exhausted:
            if task.best and not answered:
                answered = True
                delay = 0 if task.is_long else 0.1 + late / 2
                self._add(self._improve, lambda _: 3 if task.is_long else 1, delay)
                if self._settings.timeout is None:
                    budget.work = budget.spent + self._settings.work_after_answer
            if task.bound <= self.floor:
                self._break_ties()
                return "optimal"
            if -math.inf < task.good_enough < self.floor or not self._take_turn():
                return "exhausted"
        return "timeout" if budget.seconds_left <= 0 else "work"

    def _take_turn(self) -> bool:
        shares = ((each.share(each.budget), each) for each in self._strategies)
        ready = [(share, strategy) for share, strategy in shares if share]
        if not ready:
            return False
        share, strategy = min(ready, key=lambda pair: pair[1].debt)
        self._now, before = max(self._now, strategy.debt), strategy.budget.spent
        if next(strategy.steps, StopIteration) is StopIteration:
            self._strategies.remove(strategy)
        strategy.debt = self._now + (strategy.budget.spent - before) / share
        return True

    @property
    def _aim(self) -> float:
        """The length of the longest program that would be progress; 0 if anything would."""
        task = self._task
        if task.cost.name == "length" and task.good_enough > -math.inf:
            return min(task.good_enough, task.bound - 1)
        return len(task.best.program) - 1 if task.best else 0

    def _share_of_enumeration(self, _: Budget) -> float:
        asked = self._task.good_enough > -math.inf
        return 5 if self._aim <= _ENUMERABLE_LENGTH * (1 if asked else 2) else 0.5

    def _share_of_bounds(self, budget: Budget) -> float:
        if self._aim > _EXHAUSTIBLE_LENGTH:
            return float(budget.spent < _COUNTING)
        return 6 if self._task.best and self._task.good_enough == -math.inf else 1

    def _prove_harder(self, budget: Budget) -> Iterator[None]:
        while True:
            self._task.try_harder(budget)
            yield

    def _break_ties(self) -> None:
        if self._task.best and self._task.best.program:
            for _ in self._polish(self._budget.share(_TIE_BREAKING), _POLISH[:1]):
                pass

    def _witnesses(self) -> Iterator[Spec]:
        """A counterexample may show that the witness of a relation is none; then try another."""
        task, tests = self._task, -1
        while len(task.tests) > tests and (explicit := explicit_spec(task)):
            tests = len(task.tests)
            yield explicit
            if task.spec.relation is explicit.relation:
                return

    def _follow_spec(self, budget: Budget) -> Iterator[None]:
        for explicit in filter(is_short, self._witnesses()):
            restated, tests = cache(partial(hints, explicit)), len(self._task.tests)
            for _ in guided(self._task, budget, explicit, restated):
                yield
                if (
                    explicit.relation is not self._task.spec.relation
                    and len(self._task.tests) > tests
                ):
                    break

    def _plan(self, budget: Budget) -> Iterator[None]:
        from .planner import planned

        for explicit in self._witnesses():
            yield from planned(self._task, budget, explicit)

    def _polish(self, budget: Budget, passes: tuple[Pass, ...] = _POLISH) -> Iterator[None]:
        """Guided search among the values that the best program computes: it places them anew."""
        task = self._task
        if task.best and (explicit := explicit_spec(task)) and is_short(explicit):
            computed = computed_by(task.spec, task.best.program)
            if len(subterms(computed)) < _MOST_GUIDED_TERMS:
                yield from guided(task, budget, explicit, lambda: computed, passes)

    def _enumerate(self, budget: Budget) -> Iterator[None]:
        from .exhaustive import Exhaustive

        if Exhaustive.applies(self._task):
            exhaustive = Exhaustive(self._task, jobs=self._settings.jobs)
            self._enumerated = lambda: exhaustive.searched
            while not exhaustive.done:
                exhaustive.run(budget.share(_TURN))
                yield

    def _enumerate_loaded(self, budget: Budget) -> Iterator[None]:
        from .loaded import enumerate_loaded

        yield from enumerate_loaded(self._task, budget, self._settings.jobs)

    def _improve(self, budget: Budget) -> Iterator[None]:
        from .windows import slide

        yield from slide(self._task, budget, self._polish)


def explicit_spec(task: Task) -> Spec | None:
    """Equations, with accesses of at most a word, that imply the task's spec on its tests."""
    explicit = witness(task.spec, task.tests)
    return explicit and with_word_accesses(explicit)


def _terms(spec: Spec) -> int:
    return len(subterms([spec.memory, *(goal.value for goal in spec.goals.values())]))


def is_short(spec: Spec) -> bool:
    return _terms(spec) < _MOST_GUIDED_TERMS
