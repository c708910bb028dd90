"""Shortening the best program piece by piece, knowing what is live and what is known there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ..budget import Budget
from ..errors import InputError
from ..machine import Cpu, Isa, Program
from ..machine.jumps import has_jumps
from ..machine.liveness import Live, live_before
from ..proof import Proved, Refuted, Verdict, check
from ..spec import Spec, lift
from ..term import Samples, Valuation
from .exhaustive import Exhaustive
from .guided import QUICK, guided
from .restate import hints
from .task import Answer, Task, live_out

# Searches one window until it is done or the budget is spent.
Improver = Callable[[Task, Budget], None]

_PER_WINDOW = 1e-3  # nominal seconds
_PER_INSTRUCTION_RUN = 2e-4
_WHOLE_PROOFS_UP_TO = 40  # instructions; longer programs are proved once for many changes
_CHANGES_PER_PROOF = 8


@dataclass
class _Window(Task):
    """Its tests are the states in which the whole program reaches it."""

    sweep: _Sweep = field(kw_only=True)

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        price, sweep = self.price(program), self.sweep
        if not self.best or price >= self.best.price:
            return None
        whole, code = sweep.spliced(program), self.spec.isa.codec.encode(program)
        if sweep.task.price(whole) >= sweep.task.price(sweep.program):
            return None
        verdict: Verdict | None = None
        if len(whole) > _WHOLE_PROOFS_UP_TO:
            verdict = check(self.spec, code, budget)
        if isinstance(verdict, Refuted):
            self.tests.append(verdict.state)
        elif not verdict:
            verdict = sweep.task.offer(whole, sweep.budget)
            if isinstance(verdict, Refuted):
                self.tests += sweep.reached([verdict.state])
        if isinstance(verdict, Proved):
            self.best = Answer(program, code, price)
        return verdict


class _Sweep:
    """One pass of a window over a program, from its end to its start."""

    def __init__(self, task: Task, budget: Budget, program: Program) -> None:
        self.task, self.budget, self.program = task, budget, program
        self._isa = task.spec.isa
        self._start = self._end = len(program)
        cpu, self._states = Cpu(self._isa), []
        for instruction in program:
            self._states.append((dict(cpu.written), cpu.memory))
            cpu.run([instruction])
        self._samples = Samples(task.tests)
        budget.spend(len(program) * _PER_INSTRUCTION_RUN)

    def spliced(self, replacement: Program) -> Program:
        return self.program[: self._start] + replacement + self.program[self._end :]

    def reached(self, states: list[Valuation] | None = None) -> list[Valuation]:
        """The states at the start of the window, from the given initial ones or the tests."""
        samples = Samples(states) if states else self._samples
        written, memory = self._states[self._start]
        columns = {at.initial: samples[term].tolist() for at, term in written.items()}
        return [
            Valuation(
                state.values | {leaf: column[index] for leaf, column in columns.items()},
                state.memory | samples[memory][index],
                state.seed,
            )
            for index, state in enumerate(samples.states)
        ]

    def run(self, size: int, improve: Improver, tried: set[object]) -> Iterator[None]:
        live, changes = live_out(self.task.spec), 0
        stride = 1 + size // 3
        while self._end > 0 and not self.budget.exhausted:
            self._start = max(0, min(self._end - size, self._start))
            window = self.program[self._start : self._end]
            context = self.program[max(0, self._start - 2) : self._start]
            key = (context, window, frozenset(live.items()))
            if key not in tried:
                tried.add(key)
                if (better := self._improved(window, live, improve)) is not None:
                    self.program = self.spliced(better)
                    self._end, changes = self._start + len(better), changes + 1
                    if changes > max(_CHANGES_PER_PROOF, len(self.program) // 16):
                        self.task.offer(self.program, self.budget)
                        changes = 0
                yield
            for instruction in reversed(self.program[max(0, self._end - stride) : self._end]):
                live = live_before(self._isa, instruction, live)
            self._end = 0 if self._start == 0 else self._end - stride
        if changes:
            self.task.offer(self.program, self.budget)

    def _improved(self, window: Program, live: Live, improve: Improver) -> Program | None:
        self.budget.spend(_PER_WINDOW)
        try:
            spec = window_spec(self._isa, window, live)
        except InputError:
            return None
        task = self.task
        best = Answer(window, self._isa.codec.encode(window), task.cost.price(window))
        part = _Window(spec, task.forms, task.cost, self.reached(), counts=task.counts, sweep=self)
        part.best = best
        improve(part, self.budget)
        return None if part.best is best else part.best.program


def window_spec(isa: Isa, window: Program, live: Live) -> Spec:
    return lift(isa, window).with_live_bits(live)


def _by_guided_search(window: Task, budget: Budget) -> None:
    for _ in guided(
        window, budget.share(0.1), window.spec, partial(hints, window.spec), QUICK[1:3]
    ):
        pass


def _by_exhaustive_search(work: float, window: Task, budget: Budget) -> None:
    if Exhaustive.applies(window):
        Exhaustive(window).run(budget.share(work))


# Window sizes and what searches them, the likeliest gain for the work first.
_ROUNDS: tuple[tuple[int, Improver], ...] = (
    (8, _by_guided_search),
    (3, partial(_by_exhaustive_search, 0.02)),
    (20, _by_guided_search),
    (4, partial(_by_exhaustive_search, 0.1)),
    (5, partial(_by_exhaustive_search, 0.3)),
    (7, partial(_by_exhaustive_search, 0.5)),
    (5, partial(_by_exhaustive_search, 4.0)),
)


def slide(task: Task, budget: Budget, polish: Callable[[Budget], Iterator[None]]) -> Iterator[None]:
    """Sweep with each round in turn, starting over with `polish` after any gain."""
    tried: list[set[object]] = [set() for _ in _ROUNDS]
    while task.best and not budget.exhausted and not has_jumps(task.best.program):
        yield from polish(budget.share(0.2))
        bound = task.bound
        for (size, improve), seen in zip(_ROUNDS, tried, strict=True):
            if size < len(task.best.program):
                sweep = _Sweep(task, budget, task.best.program)
                for _ in sweep.run(size, improve, seen):
                    yield
                    if task.cost(sweep.program) > task.bound:
                        break
            if task.bound < bound:
                break
        else:
            return
