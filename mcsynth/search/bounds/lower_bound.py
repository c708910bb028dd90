"""The cost below which no program is correct, raised one length at a time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING

from ...budget import Budget
from ...machine import Form, Isa, Program
from ...machine.effects import effects
from ...proof import Undecided
from ...proof.obligations import obligations
from ...term import TRUE, Samples, subterms
from ...term.warm_up import Kernel
from ..practice import practice_task
from ..task import Task
from .candidates import Candidates
from .counting import least_length
from .holes import NoFit, Sketch, fill_holes
from .relation import Relation
from .requirements import Requirements, must_compute, observe, spec_terms, witnessed_requirements
from .shapes import InstructionShape, accessed_kinds, shape_catalog

if TYPE_CHECKING:
    from .sieve import Sieve

_FIRST_TESTS = 4

# In nominal seconds.
_TURN = 0.01
_EFFORTS = (0.1, 1.0, 8.0)  # on one sketch that the kernel cannot refute
_SECONDS_A_FORM = 2e-4
_SECONDS_A_SHAPE = 1e-4
_SECONDS_A_TERM = 1e-4
_SECONDS_A_ROW = 1e-6


def _exercise(isa: Isa) -> None:
    task = practice_task(isa)
    any(task.counts["sketches"] for _ in LowerBound(task).steps(Budget()))


def kernel_for(isa: Isa) -> Kernel:
    return Kernel((f"{__package__}.kernel",), partial(_exercise, isa))


class LowerBound:
    """Proves that no program of the task's forms, with any operands, costs less than `cost`."""

    def __init__(self, task: Task, longest: int = 2) -> None:
        """`longest` is the greatest length of which every program may be tried."""
        self._task, self._longest = task, longest
        self.length: float = int(needs_code(task))  # no correct program is shorter
        self._computes = task.cost.name == "speed" and must_compute(task.spec, task.tests)
        self._more_bytes = 0  # 1 once no program of that length has only one-byte instructions
        self._reason = ""

    @property
    def cost(self) -> float:
        """The bound so far, which is infinite if there is no program at all."""
        if self.length == math.inf or self.length > self._task.max_bytes:
            return math.inf
        return self._task.cost.least(int(self.length), self._computes) + self._more_bytes

    @property
    def searched(self) -> str:
        return self._reason

    def steps(self, budget: Budget) -> Iterator[None]:
        """Raise the bound, offering any program found, until it can or need rise no further."""
        turn_ends = budget.spent + _TURN
        for _ in self._climb(budget) if self._is_open else ():
            if not self._is_open:
                return
            if budget.spent >= turn_ends:
                yield
                turn_ends = budget.spent + _TURN
            if budget.exhausted:
                return

    @property
    def _is_open(self) -> bool:
        """Whether the bound can still rise: it cannot pass the length of a known program."""
        is_one_byte_short = self._task.cost.name == "size" and self.cost + 1 == self._task.bound
        return self.cost < self._task.bound and (is_one_byte_short or not self._has_reached_best)

    @property
    def _has_reached_best(self) -> bool:
        return bool(self._task.best and len(self._task.best.program) <= self.length)

    def _climb(self, budget: Budget) -> Iterator[None]:
        task = self._task
        if not self.length:
            empty = Sketch(task.spec, ())

            def fit() -> Program | NoFit | Undecided:
                return empty.fit(observe(task.spec, task.tests), None, budget)

            if fill_holes(task, fit, budget) != NoFit():
                return
            self.length = 1
            yield
        requirements = witnessed_requirements(task.spec, task.tests)
        budget.spend(len(subterms(spec_terms(task.spec))) * _SECONDS_A_TERM)
        forms = []
        for form in task.forms:
            if task.spec.allowed or not accessed_kinds(form):
                does = effects(task.spec.isa, form)
                forms += [does] if task.spec.allowed or not (does.loads or does.stores) else []
                budget.spend(_SECONDS_A_FORM)
                yield
        if (least := least_length(task.spec.isa, forms, requirements)) > self.length:
            self.length = least
            if least < math.inf:
                self._reason = f"what must be read and written takes {least} instructions"
        yield
        self._rule_out_relation(budget)
        yield
        usable = [does.form for does in forms]
        while self.length <= self._longest and not self._has_reached_best:
            if not (yield from self._exhaust(usable, requirements, budget)):
                break
            extent = "1 instruction" if self.length == 1 else f"up to {self.length} instructions"
            self._reason = f"all programs of {extent}, with any constants"
            self.length += 1
            yield
        self._rule_out_relation(budget)  # the search may have found more telling tests
        if task.cost.name == "size" and task.bound - 1 == self.length <= self._longest:
            short = [form for form in usable if form in _one_byte_forms(task.spec.isa)]
            if (yield from self._exhaust(short, requirements, budget)):
                self._more_bytes = 1
                self._reason = f"all programs of up to {self.length} byte{'s' * (self.length > 1)}"

    def _rule_out_relation(self, budget: Budget) -> None:
        task = self._task
        if task.spec.relation is TRUE or task.best:
            return
        if Relation(task.spec).is_unsolvable(task.tests, budget.share(_EFFORTS[1])):
            self.length = math.inf

    def _exhaust(
        self, forms: list[Form], requirements: Requirements, budget: Budget
    ) -> Generator[None, None, bool]:
        """Whether every sketch of the present length is refuted."""
        from .sieve import Sieve  # loads Numba

        task, catalog = self._task, shape_catalog(self._task.spec.isa)
        yield from kernel_for(task.spec.isa).wait(budget)
        shapes: list[InstructionShape] = []
        for form in forms:
            shapes += catalog.shapes(form)
            budget.spend(len(catalog.shapes(form)) * _SECONDS_A_SHAPE)
            yield
        if not any(shape.writes for shape in shapes):
            return True
        candidates = Candidates(catalog, shapes, task.spec, requirements, int(self.length))
        budget.spend(len(candidates.table) * _SECONDS_A_ROW)
        sieve = Sieve(task, candidates)
        hard: deque[tuple[int, tuple[int, ...]]] = deque()
        refuted = True

        def settle(effort: int, rows: tuple[int, ...]) -> None:
            nonlocal refuted
            share = budget.share(_EFFORTS[effort])
            fit = partial(_fit, sieve, rows, Sketch(task.spec, candidates.sketch(rows)), share)
            outcome = fill_holes(task, fit, budget)
            task.counts["sketches solved"] += 1
            if isinstance(outcome, Undecided) and share.exhausted and effort + 1 < len(_EFFORTS):
                hard.append((effort + 1, rows))
            elif outcome != NoFit():
                refuted = False

        for survivor in sieve.survivors(budget):
            if survivor:
                settle(0, survivor)
            yield
        while hard:
            settle(*hard.popleft())
            yield
        return refuted


def _fit(
    sieve: Sieve, rows: tuple[int, ...], sketch: Sketch, budget: Budget
) -> Program | NoFit | Undecided:
    if budget.exhausted:
        return Undecided("it takes more work")
    guess = sieve.fit(rows, budget)
    return guess if isinstance(guess, NoFit) else sketch.fit(sieve.seen, guess, budget)


@cache
def _one_byte_forms(isa: Isa) -> set[Form]:
    decoded = (each for byte in range(256) for *_, each in isa.codec.sweep(bytes([byte])))
    return {instruction.form for instruction in decoded if instruction}


def needs_code(task: Task) -> bool:
    samples, given = Samples(task.tests[:_FIRST_TESTS]), task.spec.pre
    claims = (each.claim for each in obligations(task.spec, task.spec.cpu()))
    return any((samples[given] > samples[claim]).any() for claim in claims)
