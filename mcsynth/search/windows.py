"""Shortening the best program piece by piece, knowing what is live and what is known there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..budget import Budget
from ..errors import InputError
from ..machine import Cpu, Isa, Program
from ..machine.jumps import has_jumps
from ..machine.liveness import Live, live_before
from ..proof import Proved, Refuted, Verdict
from ..spec import Spec, lift
from ..term import Samples, Valuation
from .examples import examples
from .exhaustive import Exhaustive
from .guided import QUICK, Pass, guided
from .restate import hints
from .task import Answer, Task, without_dead_code

# Searches one window until it is done or the budget is spent.
Improver = Callable[[Task, Budget], None]

_PER_WINDOW = 1e-3  # nominal seconds
_PER_INSTRUCTION_RUN = 2e-4
_CHANGES_PER_PROOF = 8


class _Sweep:
    """One pass of a window over a program, from its end to its start.

    Each window is searched and proved by itself, and the whole once for many changes.
    """

    def __init__(self, task: Task, budget: Budget, program: Program) -> None:
        self.task, self.budget, self.program = task, budget, program
        self._isa = task.spec.isa
        self._start = self._end = len(program)

    def spliced(self, replacement: Program) -> Program:
        return self.program[: self._start] + replacement + self.program[self._end :]

    def gains_by(self, replacement: Program) -> bool:
        return self.task.price(self.spliced(replacement)) < self.task.price(self.program)

    def run(self, size: int, improve: Improver, tried: set[object]) -> Iterator[None]:
        live, changes = self.task.spec.live_bits, 0
        stride = 1 + size // 3
        while self._end > 0:
            self._start = max(0, min(self._end - size, self._start))
            window = self.program[self._start : self._end]
            context = self.program[max(0, self._start - 2) : self._start]
            key = (context, window, frozenset(live.items()))
            if key not in tried:
                tried.add(key)
                if (better := self._improved(window, live, improve)) is not None:
                    self.program = self.spliced(better)
                    self._end, changes = self._start + len(better), changes + 1
                if changes and (changes > self._changes_per_proof or self._is_late):
                    self.task.offer(self.program, self.budget)
                    changes = 0
                yield
            for instruction in reversed(self.program[max(0, self._end - stride) : self._end]):
                live = live_before(self._isa, instruction, live)
            self._end = 0 if self._start == 0 else self._end - stride
        if changes:
            self.task.offer(self.program, self.budget)

    @property
    def _changes_per_proof(self) -> int:
        return max(_CHANGES_PER_PROOF, len(self.program) // 32)

    @property
    def _is_late(self) -> bool:
        """Whether this may be the last turn."""
        left = min(self.budget.work_left, self.budget.seconds_left)
        return left < 0.2 + 4 * _PER_INSTRUCTION_RUN * len(self.program)

    def _improved(self, window: Program, live: Live, improve: Improver) -> Program | None:
        self.budget.spend(_PER_WINDOW)
        try:
            part = self._task_for(window_spec(self._isa, window, live))
        except InputError:
            return None
        part.best = old = Answer(window, self._isa.codec.encode(window), part.cost.price(window))
        improve(part, self.budget)
        new = part.best.program
        return new if part.best is not old and self.gains_by(new) else None

    def _task_for(self, spec: Spec) -> Task:
        task, spec = self.task, replace(spec, free_bytes=())  # later code may read them
        return Task(spec, task.forms, task.cost, examples(spec, self.budget), counts=task.counts)


class _KnowingSweep(_Sweep):
    """A window may rely on what is known there, so each change takes a proof of the whole."""

    def __init__(self, task: Task, budget: Budget, program: Program) -> None:
        super().__init__(task, budget, program)
        cpu, self._states = Cpu(self._isa), []
        for instruction in program:
            self._states.append((dict(cpu.written), cpu.memory))
            cpu.run([instruction])
        self._samples = Samples(task.tests)
        budget.spend(len(program) * _PER_INSTRUCTION_RUN)

    def reached(self, states: list[Valuation] | None = None) -> list[Valuation]:
        """The states at the start of the window, from the given initial ones or the tests."""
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

    def _task_for(self, spec: Spec) -> Task:
        task = self.task
        return _Window(spec, task.forms, task.cost, self.reached(), counts=task.counts, sweep=self)


@dataclass
class _Window(Task):
    """Its tests are the states in which the whole program reaches it."""

    sweep: _KnowingSweep = field(kw_only=True)

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        price, sweep = self.price(program), self.sweep
        if not self.best or price >= self.best.price or not sweep.gains_by(program):
            return None
        verdict = sweep.task.offer(sweep.spliced(program), sweep.budget)
        if isinstance(verdict, Refuted):
            self.tests += sweep.reached([verdict.state])
        if isinstance(verdict, Proved):
            self.best = Answer(program, self.spec.isa.codec.encode(program), price)
        return verdict


def window_spec(isa: Isa, window: Program, live: Live) -> Spec:
    return lift(isa, window).with_live_bits(live)


def _by_guided_search(passes: Sequence[Pass], window: Task, budget: Budget) -> None:
    for _ in guided(window, budget.share(0.1), window.spec, partial(hints, window.spec), passes):
        pass


def _by_exhaustive_search(work: float, window: Task, budget: Budget) -> None:
    if Exhaustive.applies(window):
        Exhaustive(window).run(budget.share(work))


# Window sizes and what searches them, the likeliest gain for the work first.
_Round = tuple[int, Improver]
_SKIM: _Round = (6, partial(_by_guided_search, [Pass(2, wide=True)]))
_ROUNDS: tuple[_Round, ...] = (
    (8, partial(_by_guided_search, QUICK[1:3])),
    (3, partial(_by_exhaustive_search, 0.02)),
    (20, partial(_by_guided_search, QUICK[1:3])),
    (4, partial(_by_exhaustive_search, 0.1)),
    (5, partial(_by_exhaustive_search, 0.3)),
    (7, partial(_by_exhaustive_search, 0.5)),
    (5, partial(_by_exhaustive_search, 4.0)),
)


def slide(task: Task, budget: Budget, polish: Callable[[Budget], Iterator[None]]) -> Iterator[None]:
    """Sweep with each round in turn, starting over with `polish` after any gain."""
    tried = defaultdict[_Round, set[object]](set)

    def sweep(each: _Round) -> Iterator[None]:
        if task.best and each[0] < len(task.best.program):
            sweeping = (_Sweep if task.is_long else _KnowingSweep)(task, budget, task.best.program)
            for _ in sweeping.run(*each, tried[each]):
                yield
                if task.cost(sweeping.program) > task.bound:
                    return

    while task.best and not budget.exhausted and not has_jumps(task.best.program):
        task.offer(without_dead_code(task.spec, task.best.program), budget)
        if task.is_long:
            yield from sweep(_SKIM)
        yield from polish(budget.share(0.2))
        bound = task.bound
        for each in _ROUNDS:
            yield from sweep(each)
            if task.bound < bound:
                break
        else:
            return
