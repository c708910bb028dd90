"""Sharing the work among the strategies."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..budget import Budget
from ..machine import Cpu
from ..spec import Spec
from ..term import Term
from .guided import QUICK, guided
from .planner import planned
from .restate import hints, with_word_accesses
from .settings import Settings, Stop
from .task import Task
from .windows import Improver, slide
from .witness import witness

_TURN = 0.02  # nominal seconds
_TIE_BREAKING = 0.01
_LONGEST_GUIDED = 120  # instructions; past this only windows are searched


@dataclass
class _Strategy:
    """`steps` yields now and then; the strategy with the least `debt` is the next to go on."""

    steps: Iterator[None]
    budget: Budget
    share: float
    delay: float

    @property
    def debt(self) -> float:
        return self.delay + self.budget.spent / self.share


class Portfolio:
    def __init__(self, task: Task, budget: Budget, settings: Settings) -> None:
        self._task, self._budget, self._settings = task, budget, settings
        self._strategies: list[_Strategy] = []
        self._reports: list[Callable[[], str]] = []
        self.floor = 0.0  # proved: no program costs less

    @property
    def searched(self) -> str:
        return "; ".join(filter(None, (report() for report in self._reports)))

    def _add(self, steps: Callable[[Budget], Iterator[None]], share: float, delay: float) -> None:
        budget = self._budget.share(math.inf)
        now = min((strategy.debt for strategy in self._strategies), default=0)
        self._strategies.append(_Strategy(steps(budget), budget, share, now + delay))

    def run(self) -> Stop:
        task, budget = self._task, self._budget
        self._add(self._follow_spec, share=1, delay=0)
        self._add(self._enumerate, share=3, delay=0.02)
        seen = None
        while self._strategies and not budget.exhausted:
            if task.best and not seen:
                self._add(self._improve, share=2, delay=0.04)
                if self._settings.timeout is None:
                    budget.work = min(budget.work, budget.spent + self._settings.work_after_answer)
            seen = task.best
            if task.bound <= self.floor:
                return self._break_ties()
            strategy = min(self._strategies, key=lambda strategy: strategy.debt)
            if next(strategy.steps, StopIteration) is StopIteration:
                self._strategies.remove(strategy)
                if task.best is not seen and not seen:
                    self._add(lambda _: iter(()), share=1, delay=0)
        if task.bound <= self.floor:
            return "optimal"
        return (
            "timeout" if budget.seconds_left <= 0 else "work" if budget.exhausted else "exhausted"
        )

    def _break_ties(self) -> Stop:
        if self._task.best:
            for _ in self._polish(self._budget.share(_TIE_BREAKING)):
                pass
        return "optimal"

    def _explicit(self) -> Spec | None:
        explicit = witness(self._task.spec, self._task.tests)
        return explicit and with_word_accesses(explicit)

    def _follow_spec(self, budget: Budget) -> Iterator[None]:
        """Guided search, and the planner if that does not soon have an answer."""
        task, tests = self._task, -1
        while len(task.tests) > tests and (explicit := self._explicit()):
            tests, restated = len(task.tests), cache(partial(hints, explicit))
            if _is_short(explicit):
                yield from guided(task, budget.share(0.4), explicit, restated, QUICK)
            if not task.best:
                self._add(partial(planned, task, spec=explicit), share=4, delay=0)
            if _is_short(explicit):
                yield from guided(task, budget, explicit, restated)
            if explicit.relation is task.spec.relation:
                return

    def _polish(self, budget: Budget) -> Iterator[None]:
        """Guided search among the values that the best program computes: it places them anew."""
        task = self._task
        assert task.best
        if len(task.best.program) <= _LONGEST_GUIDED and (explicit := self._explicit()):
            cpu, computed = Cpu(task.spec.isa), list[Term]()
            for instruction in task.best.program:
                computed += cpu.run([instruction]).written.values()
            computed = [term for term in dict.fromkeys(computed) if term.width > 1]
            passes = [each._replace(generous=True) for each in (QUICK[0], QUICK[3])]
            yield from guided(task, budget, explicit, lambda: computed, passes)

    def _enumerate(self, budget: Budget) -> Iterator[None]:
        if not (Exhaustive := _ex()):
            return
        if Exhaustive.applies(self._task):
            exhaustive = Exhaustive(self._task)
            self._reports.append(lambda: exhaustive.searched)
            while not exhaustive.done:
                exhaustive.run(budget.share(_TURN))
                yield

    def _improve(self, budget: Budget) -> Iterator[None]:
        rounds: list[tuple[int, Improver]] = [
            (8, _guided_window),
            (3, partial(_exhaustive_window, 0.02)),
            (20, _guided_window),
            (4, partial(_exhaustive_window, 0.15)),
            (5, partial(_exhaustive_window, 0.5)),
        ]
        yield from slide(self._task, budget, rounds, self._polish)


def _is_short(spec: Spec) -> bool:
    from ..term import subterms

    return len(subterms([spec.memory, *(goal.value for goal in spec.goals.values())])) < 700


def _guided_window(window: Task, budget: Budget) -> None:
    restated = partial(hints, window.spec)
    for _ in guided(window, budget.share(0.1), window.spec, restated, QUICK[1:3]):
        pass


def _exhaustive_window(work: float, window: Task, budget: Budget) -> None:
    if (Exhaustive := _ex()) and Exhaustive.applies(window):
        Exhaustive(window).run(budget.share(work))


def _ex():
    from . import exhaustive

    return getattr(exhaustive, "Exhaustive", None)
