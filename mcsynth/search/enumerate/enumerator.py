"""The enumerative search of one task."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ...budget import Budget
from ...machine import Isa, Program
from ...proof import Undecided
from ...term.warm_up import Kernel
from ..practice import practice_task
from ..task import Task
from .footprint import Footprint
from .moves import Pricing

if TYPE_CHECKING:
    from .scheduler import Scheduler

PRUNERS = (
    "footprint",  # read only locations that hold something of the spec's inputs
    "duplicates",  # keep one state for each set of test values
    "lost-bits",  # drop states that agree on two tests whose goals differ
    "dead-steps",  # use the result of each of the last steps
    "out-of-range",  # drop last steps that cannot give the goal's patterns of bits
    "twins",  # keep one of the instructions that do the same
)

_SECONDS_TO_START, _TURN = 2e-3, 0.02
_WIDENING_ODDS = 4  # against code that overwrites an input and restores it


def _exercise(isa: Isa) -> None:
    search = Enumerator(task := practice_task(isa))
    while not task.counts["states"] and not search.done:
        search.run(Budget(_SECONDS_TO_START))


def kernel_for(isa: Isa) -> Kernel:
    modules = f"{__package__}.last_steps", f"{__package__}.new_states"
    return Kernel(modules, partial(_exercise, isa), isa.word)


class Enumerator:
    """Offers the task ever cheaper programs. `jobs` threads run the kernel.

    It merges states by their test values and draws constants from a pool, so running dry proves
    nothing about optimality.
    """

    def __init__(self, task: Task, pruners: Collection[str] = PRUNERS, jobs: int = 1) -> None:
        if unknown := set(pruners) - set(PRUNERS):
            raise ValueError(f"no such pruner: {', '.join(sorted(unknown))}")
        self._task, self._pruners, self._threads = task, pruners, min(jobs, os.cpu_count() or 1)
        self._pricing = Pricing(task.cost)
        self._started = False
        self._undecided = 0
        self._to_beat: tuple[Program | None, float] = (None, math.inf)

    @staticmethod
    def applies(task: Task) -> bool:
        return Footprint(task.spec).searchable

    @property
    def done(self) -> bool:
        return self._started and all(search.priority == math.inf for search in self._searches)

    @property
    def searched(self) -> str:
        """What has been exhausted; empty if nothing has."""
        search = self._searches[0] if self._started else None
        if not search or search.depth == 0:
            return ""
        scope = "cheaper programs" if self._task.best else "programs"
        if search.depth is not None:
            scope = f"programs of up to {search.depth} instruction{'s' * (search.depth > 1)}"
        registers = ", ".join(register.name.lower() for register in search.layout.registers)
        constants = len(search.constants.immediates) + len(search.constants.counts)
        unsettled = f" ({self._undecided} undecided)" if self._undecided else ""
        further = search.depth is not None and search.reach > search.depth
        longer = f", and the likeliest of up to {search.reach}" if further else ""
        return f"all {scope} on {registers} with {constants} likely constants{longer}{unsettled}"

    def run(self, budget: Budget) -> None:
        """Go on until the budget is spent or nothing is left to try."""
        if not self._started and not budget.exhausted:
            if any(budget.exhausted for _ in kernel_for(self._task.spec.isa).wait(budget)):
                return
            self._started = True
            budget.spend(_SECONDS_TO_START)
        while not budget.exhausted and not self.done:
            odds = [search.priority * _WIDENING_ODDS**i for i, search in enumerate(self._searches)]
            event = self._searches[odds.index(min(odds))].step()
            if isinstance(event, float):
                budget.spend(event)
            else:
                self._undecided += isinstance(self._task.offer(event, budget), Undecided)

    def steps(self, budget: Budget) -> Iterator[None]:
        """The same as `run`, in short turns."""
        while not self.done:
            self.run(budget.share(_TURN))
            yield

    @cached_property
    def _searches(self) -> list[Scheduler]:
        from .scheduler import Scheduler  # loads Numba

        task, footprints = self._task, [Footprint(self._task.spec)]
        # Overwriting and restoring an input takes two instructions, and some work a third.
        if footprints[0].kept and self._allowance() > 3:
            footprints.append(Footprint(task.spec, widened=True))
        settings = (self._allowance, task.counts, self._pruners, self._threads)
        return [Scheduler(f, task.forms, self._pricing, task.tests, *settings) for f in footprints]

    def _allowance(self) -> float:
        task = self._task
        if task.best and task.best.program is not self._to_beat[0]:
            self._to_beat = task.best.program, self._pricing.to_beat(task.best.program)
        return min(self._to_beat[1], task.max_bytes + 1 if self._pricing.adds_up else math.inf)
