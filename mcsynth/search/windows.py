"""Sliding a window over straight-line code, and searching for something cheaper at each place.

A window's spec has only what is live after it. In a short program, its tests are the states in
which the program reaches it, so the new code may use what is known there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from ..budget import Budget
from ..errors import InputError
from ..machine import Cpu, Program
from ..machine.jumps import has_jumps
from ..machine.liveness import Live, live_before
from ..proof import Proved, Refuted, Verdict
from ..spec import Spec
from ..spec.region import Region
from ..term import Samples, Valuation
from .enumerate import Enumerator
from .examples import examples
from .guided import QUICK, Pass, guided
from .task import Answer, Task, without_dead_code

_PER_WINDOW = 1e-3  # nominal seconds
_PER_INSTRUCTION_RUN = 2e-4
_CHANGES_PER_PROOF = 8


class Improvable(Protocol):
    """A program that a sweep changes, and which knows what may stand for each of its windows."""

    @property
    def program(self) -> Program: ...

    def improve(self, start: int, end: int, sweep: Sweep, budget: Budget) -> bool:
        """Try to replace the instructions from `start` up to `end`. True asks for another try."""


class Sweep(NamedTuple):
    """Windows of `length` instructions, `stride` apart, each given `work` nominal seconds."""

    length: int
    stride: int
    work: float
    passes: tuple[Pass, ...] = ()  # of the guided search; without any, programs are enumerated

    def over(self, code: Improvable, budget: Budget) -> Iterator[None]:
        """Visit each window from the end, since a change can make what comes before it dead."""
        end = len(code.program)
        while end > 0 and not budget.exhausted:
            start, length = max(0, end - self.length), len(code.program)
            again = code.improve(start, end, self, budget)
            end += len(code.program) - length
            end = end if again else end - self.stride if start else 0
            yield

    def search(self, task: Task, window: Program, budget: Budget) -> Program | None:
        """Return a program for `task` that is cheaper than `window`, which is known to be right."""
        task.best = old = Answer(
            window, task.spec.isa.codec.encode(window), task.cost.price(window)
        )
        if task.spec.has_vectors:
            from .vectors import search_vectors

            for _ in search_vectors(task, budget.share(self.work), window):
                pass
        elif self.passes:
            for _ in guided(task, budget.share(self.work), passes=self.passes):
                pass
        elif Enumerator.applies(task):
            Enumerator(task).run(budget.share(self.work))
        return None if task.best is old else task.best.program


class _BestProgram:
    """A task's best program during one sweep.

    Each window is searched and proved by itself, and the whole once for many changes.
    """

    def __init__(self, task: Task, budget: Budget, program: Program, tried: set[object]) -> None:
        self.task, self.budget, self.program = task, budget, program
        self._isa, self._tried, self._unproved = task.spec.isa, tried, 0
        self._start = self._end = len(program)
        self._live: Live = task.spec.live_bits  # at `_end`

    def spliced(self, replacement: Program) -> Program:
        return self.program[: self._start] + replacement + self.program[self._end :]

    def gains_by(self, replacement: Program) -> bool:
        return self.task.price(self.spliced(replacement)) < self.task.price(self.program)

    def improve(self, start: int, end: int, sweep: Sweep, budget: Budget) -> bool:
        for instruction in reversed(self.program[end : self._end]):
            self._live = live_before(self._isa, instruction, self._live)
        self._start, self._end = min(start, self._start), end  # what lies before is unchanged
        window = self.program[self._start : end]
        region = Region(self._isa, window, self._live, has_red_zone=self.task.spec.has_red_zone)
        if (key := (self.program[max(0, start - 2) : start], region.key)) in self._tried:
            return False
        self._tried.add(key)
        budget.spend(_PER_WINDOW)
        try:
            task = self._task_for(region)
        except InputError:
            return False
        if (better := sweep.search(task, window, budget)) is not None and self.gains_by(better):
            self.program, self._unproved = self.spliced(better), self._unproved + 1
            self._end = self._start + len(better)
        if self._unproved > max(_CHANGES_PER_PROOF, len(self.program) // 32) or self._is_late:
            self.offer()
        return False

    def offer(self) -> None:
        """Have the changes so far proved, as part of the whole program."""
        if self._unproved:
            self._unproved = 0
            self.task.offer(self.program, self.budget)

    @property
    def _is_late(self) -> bool:
        """Whether the budget may end before the next window."""
        left = min(self.budget.work_left, self.budget.seconds_left)
        return left < 0.2 + 4 * _PER_INSTRUCTION_RUN * len(self.program)

    def _spec_of(self, region: Region) -> Spec:
        """A window with vector code may use what the whole program may."""
        spec, whole = region.spec(), self.task.spec
        if not spec.has_vectors:
            return spec
        return replace(spec.with_vectors(whole.features), may_pool=whole.may_pool)

    def _task_for(self, region: Region) -> Task:
        task, spec = self.task, self._spec_of(region)
        return Task(spec, task.forms, task.cost, examples(spec, self.budget), counts=task.counts)


class _BestInContext(_BestProgram):
    """A window may rely on what is known there, so each change takes a proof of the whole."""

    def __init__(self, task: Task, budget: Budget, program: Program, tried: set[object]) -> None:
        super().__init__(task, budget, program, tried)
        cpu, self._states = Cpu(self._isa), []
        for instruction in program:
            self._states.append((dict(cpu.written), cpu.memory))
            cpu.run([instruction])
        self._samples = Samples(task.tests)
        budget.spend(len(program) * _PER_INSTRUCTION_RUN)

    def reached(self, states: list[Valuation] | None = None) -> list[Valuation]:
        """Return the states at the window's start, from the given initial ones or the tests."""
        samples = Samples(states) if states else self._samples
        written, memory = self._states[self._start]
        columns = {at.initial: samples[term].tolist() for at, term in written.items()}
        return [
            Valuation(
                state.values | {leaf: column[index] for leaf, column in columns.items()},
                {**state.memory, **samples[memory][index]},
                state.seed,
            )
            for index, state in enumerate(samples.states)
        ]

    def _task_for(self, region: Region) -> Task:
        task, tests, spec = (
            self.task,
            self.reached(),
            self._spec_of(replace(region, dead_bytes=None)),
        )
        return _TaskInContext(spec, task.forms, task.cost, tests, counts=task.counts, whole=self)


@dataclass
class _TaskInContext(Task):
    """The task of a window. Its tests are the states in which the whole program reaches it."""

    whole: _BestInContext = field(kw_only=True)

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        price, whole = self.price(program), self.whole
        if not self.best or price >= self.best.price or not whole.gains_by(program):
            return None
        verdict = whole.task.offer(whole.spliced(program), whole.budget)
        if isinstance(verdict, Refuted):
            self.tests += whole.reached([verdict.state])
        if isinstance(verdict, Proved):
            self.best = Answer(program, self.spec.isa.codec.encode(program), price)
        return verdict


# The likeliest gain for the work comes first.
_SKIM = Sweep(6, 3, 0.1, (Pass(2, wide=True),))
_SWEEPS = (
    Sweep(8, 3, 0.1, tuple(QUICK[1:3])),
    Sweep(3, 1, 0.02),
    Sweep(20, 7, 0.1, tuple(QUICK[1:3])),
    Sweep(4, 2, 0.1),
    Sweep(5, 2, 0.3),
    Sweep(7, 3, 0.5),
    Sweep(5, 2, 4.0),
)


def slide(task: Task, budget: Budget, polish: Callable[[Budget], Iterator[None]]) -> Iterator[None]:
    """Run each sweep over the task's best program, and start over with `polish` after a gain."""
    tried = defaultdict[Sweep, set[object]](set)

    def run(sweep: Sweep) -> Iterator[None]:
        if task.best and sweep.length < len(task.best.program):
            kind = _BestProgram if task.is_long else _BestInContext
            code = kind(task, budget, task.best.program, tried[sweep])
            for _ in sweep.over(code, budget):
                yield
                if task.cost(code.program) > task.bound:  # another strategy did better
                    return
            code.offer()

    while task.best and not budget.exhausted and not has_jumps(task.best.program):
        task.offer(without_dead_code(task.spec, task.best.program), budget)
        if task.is_long:
            yield from run(_SKIM)
        yield from polish(budget.share(0.2))
        bound = task.bound
        for sweep in _SWEEPS:
            yield from run(sweep)
            if task.bound < bound:
                break
        else:
            return


def search_in_context(
    task: Task, budget: Budget, program: Program, start: int, sweep: Sweep, tried: set[object]
) -> None:
    """Search the one window of a sweep that begins at `start`."""
    _BestInContext(task, budget, program, tried).improve(start, start + sweep.length, sweep, budget)


def sweep_in_context(
    task: Task, budget: Budget, program: Program, sweep: Sweep, tried: set[object]
) -> Iterator[None]:
    """Search the windows of a program that passes the task's tests, until the task has a gain."""
    best = task.best
    for _ in sweep.over(_BestInContext(task, budget, program, tried), budget):
        yield
        if task.best is not best:
            return
