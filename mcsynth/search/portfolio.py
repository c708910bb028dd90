"""Sharing the work among the strategies."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..budget import Budget
from ..machine import Cpu
from ..spec import Spec
from ..term import Term, subterms
from .complete import Complete
from .guided import QUICK, Pass, guided
from .restate import hints, with_word_accesses
from .settings import Settings, Stop
from .task import Task
from .witness import witness

# In nominal seconds.
_TURN = 0.02
_TIE_BREAKING = 0.02
_BEFORE_PLANNING = 0.3
_LOWER_BOUNDS = 0.15  # what counting takes; past it, only short programs can be shown optimal

_PROVABLE_LENGTH = 3
_MOST_GUIDED_TERMS = 900
_POLISH = (Pass(2, generous=True, ties=True), Pass(16, True, True), Pass(8, True, True, ties=True))


@dataclass
class _Strategy:
    """`steps` yields now and then; of the ready strategies, the one with least `debt` is next."""

    steps: Iterator[None]
    budget: Budget
    share: float
    delay: float
    ready: Callable[[Budget], object]

    @property
    def debt(self) -> float:
        return self.delay + self.budget.spent / self.share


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
        share: float,
        delay: float = 0,
        ready: Callable[[Budget], object] = bool,
    ) -> None:
        budget = self._budget.share(math.inf)
        self._strategies.append(_Strategy(steps(budget), budget, share, self._now + delay, ready))

    def run(self) -> Stop:
        task, budget = self._task, self._budget
        self._complete = Complete(task)
        self._add(self._follow_spec, share=1)
        self._add(self._enumerate, share=4, delay=0.012)
        self._add(self._complete.steps, share=1.5, delay=0.06, ready=self._may_prove)
        self._add(self._prove_harder, share=3, ready=lambda _: task.hopefuls())
        answered = False
        while not budget.exhausted:
            if task.best and not answered:
                answered = True
                self._add(self._improve, share=1.5, delay=0.1)
                if self._settings.timeout is None:
                    budget.work = budget.spent + self._settings.work_after_answer
            if task.bound <= self.floor:
                self._break_ties()
                return "optimal"
            ready = [strategy for strategy in self._strategies if strategy.ready(strategy.budget)]
            if not ready or -math.inf < task.good_enough < self.floor:
                return "exhausted"
            strategy = min(ready, key=lambda strategy: strategy.debt)
            self._now = max(self._now, strategy.debt)
            strategy.delay += self._now - strategy.debt  # no credit for the time spent not ready
            if next(strategy.steps, StopIteration) is StopIteration:
                self._strategies.remove(strategy)
        return "timeout" if budget.seconds_left <= 0 else "work"

    def _may_prove(self, budget: Budget) -> bool:
        best = self._task.best
        length = len(best.program) if best else 0
        if self._task.cost.name == "length" and self._task.good_enough > -math.inf:
            length = min(length, int(self._task.good_enough) + 1)
        return length <= _PROVABLE_LENGTH or budget.spent < _LOWER_BOUNDS

    def _prove_harder(self, budget: Budget) -> Iterator[None]:
        while True:
            self._task.try_harder(budget)
            yield

    def _break_ties(self) -> None:
        if self._task.best and self._task.best.program:
            for _ in self._polish(self._budget.share(_TIE_BREAKING), _POLISH[:1]):
                pass

    def _explicit(self) -> Spec | None:
        explicit = witness(self._task.spec, self._task.tests)
        return explicit and with_word_accesses(explicit)

    def _follow_spec(self, budget: Budget) -> Iterator[None]:
        """Guided search, and the planner if that does not soon have an answer."""
        task, tests = self._task, -1
        # A counterexample may show that the witness of a relation is not one.
        while len(task.tests) > tests and (explicit := self._explicit()):
            tests, restated = len(task.tests), cache(partial(hints, explicit))
            if short := _is_short(explicit):
                yield from guided(task, budget.share(_BEFORE_PLANNING), explicit, restated, QUICK)
            if not task.best:
                from .planner import planned

                self._add(partial(planned, task, spec=explicit), share=8)
                yield
            if short:
                yield from guided(task, budget, explicit, restated)
            if task.spec.relation is explicit.relation:
                return

    def _polish(self, budget: Budget, passes: tuple[Pass, ...] = _POLISH) -> Iterator[None]:
        """Guided search among the values that the best program computes: it places them anew."""
        task = self._task
        if task.best and (explicit := self._explicit()) and _is_short(explicit):
            cpu, computed = Cpu(task.spec.isa), list[Term]()
            for instruction in task.best.program:
                computed += cpu.run([instruction]).written.values()
            computed = [term for term in dict.fromkeys(computed) if term.width > 1]
            if len(subterms(computed)) < _MOST_GUIDED_TERMS:
                yield from guided(task, budget, explicit, lambda: computed, passes)

    def _enumerate(self, budget: Budget) -> Iterator[None]:
        from .exhaustive import Exhaustive

        if Exhaustive.applies(self._task):
            exhaustive = Exhaustive(self._task)
            self._enumerated = lambda: exhaustive.searched
            while not exhaustive.done:
                exhaustive.run(budget.share(_TURN))
                yield

    def _improve(self, budget: Budget) -> Iterator[None]:
        from .windows import slide

        yield from slide(self._task, budget, self._polish)


def _is_short(spec: Spec) -> bool:
    roots = [spec.memory, *(goal.value for goal in spec.goals.values())]
    return len(subterms(roots)) < _MOST_GUIDED_TERMS
