"""One search: what is asked, the tests so far, and the best proved answer."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from ..budget import Budget
from ..errors import InputError
from ..machine import Code, Cost, Form, Price, Program
from ..proof import Proved, Refuted, Verdict, check
from ..spec import Spec
from ..term import Valuation


@dataclass(frozen=True)
class Answer:
    """A program that the checker has proved, with the bytes that it saw."""

    program: Program
    code: Code
    price: Price


@dataclass
class Task:
    """Shared by all strategies. Each proposes programs through `offer`, the only exit."""

    spec: Spec
    forms: tuple[Form, ...]
    cost: Cost
    tests: list[Valuation]  # states that satisfy `pre`; counterexamples are appended
    max_bytes: float = math.inf
    best: Answer | None = None
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def bound(self) -> float:
        """The cost to beat."""
        return self.best.price[0] if self.best else math.inf

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        """Check a program and keep it if proved; `None` if it would be no improvement."""
        try:
            code = self.spec.isa.codec.encode(program)
        except InputError:
            return None
        price = self.cost.price(program)
        if len(code.data) > self.max_bytes or (self.best and price >= self.best.price):
            return None
        verdict = check(self.spec, code, budget)
        if isinstance(verdict, Proved):
            self.best = Answer(program, code, price)
        elif isinstance(verdict, Refuted):
            self.tests.append(verdict.state)
        return verdict
