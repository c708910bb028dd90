"""One search: what is asked, the tests so far, and the best proved answer."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from ..budget import Budget
from ..errors import InputError
from ..machine import Code, Cost, Form, Price, Program
from ..proof import Proved, Refuted, Undecided, Verdict, check
from ..spec import Spec
from ..term import Valuation

# The most work for one proof, so that one hard candidate does not stall the search.
_FIRST_PROOF = 30.0
_LATER_PROOF = 4.0


@dataclass(frozen=True)
class Answer:
    """A program that the checker has proved, with the bytes that it saw."""

    program: Program
    code: Code
    price: Price


class GoodEnough(Exception):
    """Ends a search from wherever the answer that it was asked for is found."""


@dataclass
class Task:
    """Shared by all strategies. Each proposes programs through `offer`, the only exit."""

    spec: Spec
    forms: tuple[Form, ...]
    cost: Cost
    tests: list[Valuation]  # states that satisfy `pre`; counterexamples are appended
    max_bytes: float = math.inf
    good_enough: float = -math.inf
    best: Answer | None = None
    counts: Counter[str] = field(default_factory=Counter)
    undecided: dict[Program, Undecided] = field(default_factory=dict)

    @property
    def bound(self) -> float:
        """The cost to beat."""
        return self.best.price[0] if self.best else math.inf

    def price(self, program: Program) -> Price:
        """Infinite for a program that has no encoding or does not fit."""
        try:
            if self.max_bytes == math.inf or self.cost.size(program) <= self.max_bytes:
                return self.cost.price(program)
        except InputError:
            pass
        return (math.inf,)

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        """Check a program and keep it if proved; `None` if it would be no improvement."""
        price = self.price(program)
        if price >= (self.best.price if self.best else (math.inf,)):
            return None
        if program in self.undecided:
            return self.undecided[program]
        code = self.spec.isa.codec.encode(program)
        self.counts["proofs"] += 1
        verdict = check(self.spec, code, budget.share(_LATER_PROOF if self.best else _FIRST_PROOF))
        match verdict:
            case Proved():
                self.best = Answer(program, code, price)
                if price[0] <= self.good_enough:
                    raise GoodEnough
            case Refuted(state):
                self.tests.append(state)
            case Undecided():
                self.undecided[program] = verdict
        return verdict
