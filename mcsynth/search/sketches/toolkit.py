"""The special operations that a target has at one width, and what a formula costs with them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...budget import Budget
from ...machine import Form, Isa, RegisterKind
from ...machine.effects import Effects, effects
from ...term import Term, broadcast, const, resize, substitute
from ...term.operators import CONCAT, DIVISIONS, EQ, EXTRACT, ITE, SUB, ULT, Op

_PROBES = 256
_SECONDS_A_FORMULA = 6e-5  # nominal, to make one and count its steps
_PLAIN_TERMS = 8  # a meaning of no more terms is an operator that formulas have anyway
_STEPS: dict[Op, float] = {ITE: 2, ULT: 2, CONCAT: 2} | dict.fromkeys(DIVISIONS, 4)


class Toolkit:
    """Operations are sorted by what they do to random words, so that no mnemonic is named."""

    def __init__(self, isa: Isa, forms: tuple[Form, ...], width: int, budget: Budget) -> None:
        self.width, self.budget, self._isa, self._forms = width, budget, isa, forms
        self.operands: dict[Term, tuple[Term, ...]] = {}
        self._counts: set[Term] = set()
        self._steps: dict[Term, float] = {}

    @cached_property
    def counters(self) -> list[Effects]:
        """Operations on one word that give a number of bits, such as the index of the highest."""
        return [does for does, results in self._unary if 1 < results.max() <= self.width]

    @cached_property
    def permutations(self) -> list[Effects]:
        """Operations that only move the bits of one word."""
        counts = np.bitwise_count(self._probes)
        return [
            does for does, results in self._unary if (np.bitwise_count(results) == counts).all()
        ]

    @cached_property
    def masked(self) -> list[Effects]:
        """Intricate operations on two words, one of which may be a mask."""
        return [does for does in self._intricate if len(does.inputs) == 2 < len(does.form.kinds)]

    def apply(self, does: Effects, *operands: Term) -> Term:
        """An operation's result. A single operand is given for all of its inputs."""
        inputs = sorted(does.inputs, key=lambda term: does.inputs[term].operands)
        given = dict(zip(inputs, operands * len(inputs), strict=False))
        return self.one_step(substitute(does.results[:1], given)[0], *operands)

    def one_step(self, result: Term, *operands: Term) -> Term:
        """Note that one instruction makes `result` of `operands`, however large its term is."""
        if result.args and result not in operands:
            self.operands.setdefault(result, operands)
        return result

    def count(self, amount: Term) -> Term:
        """A shift count as machines take it: modulo the width, perhaps from a narrow register."""
        reduced = amount & self.width - 1
        self._counts.add(reduced)
        return self.one_step(reduced, amount, resize(amount, 8))

    def is_count(self, term: Term) -> bool:
        return term in self._counts

    def rotated(self, value: Term, left: Term | int) -> Term:
        amount = left if isinstance(left, Term) else const(left, self.width)
        result = value << (amount & self.width - 1) | value >> (-amount & self.width - 1)
        return self.one_step(result, value, amount, resize(amount, 8))

    def substituted(self, formula: Term, names: dict[Term, Term]) -> Term:
        """A formula on other inputs, with its steps still known."""
        for part in [part for part in self.parts(formula) if part in self.operands]:
            result, *operands = substitute([part, *self.operands[part]], names)
            self.one_step(result, *operands)
            self._counts.update([result] if part in self._counts else [])
        return substitute([formula], names)[0]

    def steps(self, formula: Term) -> float:
        """A guess at the number of instructions that a formula takes."""
        if formula not in self._steps:
            self._steps[formula] = sum(map(self._weight, self.parts(formula)))
            self.budget.spend(_SECONDS_A_FORMULA)
        return self._steps[formula]

    def parts(self, formula: Term) -> Iterator[Term]:
        """The values that a program would hold on its way to a formula."""
        seen, waiting = {formula}, [formula]
        for term in waiting:
            yield term
            new = [arg for arg in self.operands.get(term, term.args) if arg not in seen]
            seen.update(new)
            waiting += dict.fromkeys(new)

    def _weight(self, term: Term) -> float:
        if term in self.operands:
            return 0 if term in self._counts else 1
        is_free = not term.args or (term.op is EXTRACT and not term.value)
        if term.op is CONCAT and term.args[0].is_const:
            return 0.5
        if term.op is EQ:  # the flags of the last operation show whether its result is zero
            return 0.5 if term.args[1].is_const and not term.args[1].value else 1
        is_negated = term.op is SUB and term.args[0].is_const and term.args[0].value != 0
        return 0 if is_free else _STEPS.get(term.op, 1) + is_negated / 2

    @cached_property
    def _probes(self) -> np.ndarray:
        random = np.random.default_rng(0)
        return random.integers(0, (1 << self.width) - 1, _PROBES, np.uint64, endpoint=True)

    @cached_property
    def _intricate(self) -> list[Effects]:
        def is_on_words(form: Form) -> bool:
            return all(isinstance(k, RegisterKind) and k.width == self.width for k in form.kinds)

        found = (effects(self._isa, form) for form in self._forms if is_on_words(form))
        plain = (does for does in found if does.is_arithmetic and len(does.outputs) == 1)
        return [
            does
            for does in plain
            if not (does.tested or does.implicit)
            and sum(1 for _ in self.parts(does.results[0])) > _PLAIN_TERMS
        ]

    @cached_property
    def _unary(self) -> list[tuple[Effects, np.ndarray]]:
        """The operations that can work within one register, with their results on the probes."""
        return [
            (does, broadcast(does.results[:1], dict.fromkeys(does.inputs, self._probes))[0])
            for does in self._intricate
            if len(does.form.kinds) <= 2
        ]
