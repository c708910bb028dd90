"""One search: what is asked, the tests so far, and the best proved answer."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..budget import Budget
from ..machine import Cost, Cpu, Form, Instruction, Location, Price, Program
from ..machine.jumps import has_jumps
from ..machine.liveness import is_dead, live_before
from ..machine.pools import pool_of
from ..machine.references import links_like
from ..proof import Proved, Refuted, Undecided, Verdict, check
from ..spec import Spec
from ..term import Term, Valuation
from .dispatch import bypasses_guard, guarded_extensions
from .examples import examples
from .settings import Answer, Settings
from .timing_leaks import exposed_inputs

__all__ = [
    "LEAKY",
    "UNLINKABLE",
    "Answer",
    "GoodEnough",
    "Task",
    "computed_by",
    "may_jump",
    "without_dead_code",
]

UNLINKABLE = "unlinkable"  # counts programs passed over for their relocations or extensions
LEAKY = "leaky"  # and those whose time would depend on more of their inputs

# Nominal seconds for the first try at a proof, so that hard candidates do not stall the search.
_FIRST_TRY = 0.3
_PER_INSTRUCTION = 0.01
_MOST_TRIES = 10  # the last may take a day, so only a proof that work cannot help gets that far
LONG = 40  # instructions


class _Attempt(NamedTuple):
    verdict: Undecided
    tries: int


class GoodEnough(Exception):
    """Ends a search from wherever the answer that it was asked for is found."""


@dataclass
class Task:
    """The state that all strategies share. They propose programs only through `offer`."""

    spec: Spec
    forms: tuple[Form, ...]
    cost: Cost
    tests: list[Valuation]  # states that satisfy `pre`; counterexamples are appended
    max_bytes: float = math.inf
    good_enough: float = -math.inf
    best: Answer | None = None
    lower_bound: float = field(default=-math.inf, init=False)  # proved: no program costs less
    counts: Counter[str] = field(default_factory=Counter)
    undecided: dict[Program, _Attempt] = field(default_factory=dict)
    # The inputs on which the time may depend, if there is an original to compare with.
    exposed: set[Hashable] | None = field(default=None, init=False)
    # The vector extensions that the original uses only under a condition, each with that.
    guarded: dict[str, Term] = field(default_factory=dict, init=False)
    runners_up: list[Program] = field(default_factory=list, init=False)  # unproved
    _proof: Proved | None = field(default=None, init=False)  # of `best`

    @staticmethod
    def of(spec: Spec, settings: Settings, original: Program | None = None) -> Task:
        """The task that the settings describe, still without tests."""
        isa = spec.isa
        cost = Cost.of(isa, settings.cost, settings.cpu)
        max_bytes = math.inf if settings.max_bytes is None else settings.max_bytes
        good_enough = -math.inf if settings.max_cost is None else settings.max_cost
        task = Task(spec, isa.forms_with(settings.features), cost, [], max_bytes, good_enough)
        if original is not None and not settings.branches:
            task.exposed = exposed_inputs(spec, original)
        task.guarded = guarded_extensions(isa, original or ())
        return task

    @property
    def bound(self) -> float:
        """The cost to beat."""
        return self.best.price[0] if self.best else math.inf

    @property
    def is_long(self) -> bool:
        """Whether the best program gains more from windows than from searches of the whole."""
        return bool(self.best and len(self.best.program) > LONG)

    def price(self, program: Program) -> Price:
        """A program's price; infinite if it has no encoding, or might not fit, link or run."""
        known, may_pool = self.spec.references or frozenset(), self.spec.may_pool
        is_checked = known or (self.spec.has_vectors and not may_pool and pool_of(program))
        links = not is_checked or links_like(self.spec.isa, program, known, may_pool)
        if not links or bypasses_guard(self.spec.isa, program, self.guarded):
            self.counts[UNLINKABLE] += 1
            return (math.inf,)
        price = self.cost.rank(program)
        return price if price[0] < math.inf and price[2] <= self.max_bytes else (math.inf,)

    def leaks(self, program: Program) -> bool:
        """Whether a program's time may depend on more inputs than the original's."""
        return self.exposed is not None and not exposed_inputs(self.spec, program) <= self.exposed

    def subtask(self, spec: Spec, budget: Budget) -> Task:
        """A task for another spec, with the same forms and cost, whose work is counted here."""
        return Task(spec, self.forms, self.cost, examples(spec, budget), counts=self.counts)

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        """Check a program and keep it if proved; `None` if it would be no improvement."""
        if program in self.undecided:
            return self.undecided[program].verdict
        work = (_FIRST_TRY + _PER_INSTRUCTION * len(program)) / (1 + len(self.undecided) ** 2)
        return self._try(program, work, budget)

    def drop_unread_results(self) -> None:
        """Make the best program compare where it sets a register only for the flags."""
        if not (best := self.best) or has_jumps(best.program):
            return
        program = _without_unread_results(self.spec, best.program)
        if program != best.program and self.price(program) <= best.price:
            code = self.spec.isa.codec.encode(program)
            if isinstance(check(self.spec, code, Budget(_FIRST_TRY), earlier=self._proof), Proved):
                self.best = Answer(program, code, self.price(program))

    def hopefuls(self) -> list[Program]:
        """The undecided programs that would be an improvement."""
        waiting = (p for p, attempt in self.undecided.items() if attempt.tries < _MOST_TRIES)
        return [p for p in waiting if not self.best or self.price(p) < self.best.price]

    def try_harder(self, budget: Budget) -> None:
        """Retry an undecided candidate with four times the work. Cheaper ones are tried more."""
        cheapest = sorted(self.hopefuls(), key=self.price)
        program = min(
            cheapest, key=lambda p: 4 ** self.undecided[p].tries * (cheapest.index(p) + 1) ** 2
        )
        tries = self.undecided.pop(program).tries
        if isinstance(verdict := self._try(program, _FIRST_TRY * 4**tries, budget), Undecided):
            self.undecided[program] = _Attempt(verdict, tries + 1)

    def _try(self, program: Program, work: float, budget: Budget) -> Verdict | None:
        price = self.price(program)
        if price >= (self.best.price if self.best else (math.inf,)):
            return None
        if self.leaks(program):
            self.counts[LEAKY] += 1
            return None
        code = self.spec.isa.codec.encode(program)
        self.counts["proofs"] += 1
        # A candidate may not come round again, so its proof may overdraw a strategy's share.
        allowed = Budget(work, budget.seconds_left)
        verdict = check(self.spec, code, allowed, earlier=self._proof)
        budget.spend(allowed.spent)
        match verdict:
            case Proved():
                self.best, self._proof = Answer(program, code, price), verdict
                if price[0] <= self.good_enough:
                    raise GoodEnough
            case Refuted(state):
                self.tests.append(state)
            case Undecided():
                self.undecided[program] = _Attempt(verdict, 1)
        return verdict


def may_jump(spec: Spec, settings: Settings, original: Program | None) -> bool:
    return bool(spec.isa.branching) and (settings.branches or has_jumps(original or ()))


def without_dead_code(spec: Spec, program: Program) -> Program:
    """Drop the instructions whose results are never used, from a program with no jumps."""
    live, kept = spec.live_bits, []
    for instruction in reversed(program):
        if spec.events or not is_dead(spec.isa, instruction, live):
            kept.append(instruction)
            live = live_before(spec.isa, instruction, live)
    return tuple(reversed(kept))


def _without_unread_results(spec: Spec, program: Program) -> Program:
    if not any(each.form.without_result for each in program):
        return program
    live, tidied = spec.live_bits, []
    for each in reversed(program):
        form, result = each.form.without_result, next(iter(each.operands), None)
        is_unread = isinstance(result, Location) and not live.get(result.whole)
        tidied.append(Instruction(form, each.operands[1:]) if form and is_unread else each)
        live = live_before(spec.isa, tidied[-1], live)
    return tuple(reversed(tidied))


def computed_by(spec: Spec, program: Program) -> list[Term]:
    """The values that a program puts in registers."""
    cpu, computed = Cpu(spec.isa), list[Term]()
    for instruction in program:
        computed += cpu.run([instruction]).written.values()
    return [term for term in dict.fromkeys(computed) if term.width > 1]
