"""Recovering the multi-word sums of a spec, however its terms happen to group them."""

from __future__ import annotations

from dataclasses import dataclass

from ...budget import Budget
from ...machine import Isa, Location
from ...proof.floors import ONE, Coefficients, Floors, Integer, divided, integer
from ...proof.limbs import Limbs
from ...spec import Spec
from ...term import TRUE, Term, extract, offset, subterms
from ...term import operators as ops


class Unsupported(Exception):
    """The spec holds something that a graph of word operations cannot say."""


@dataclass(frozen=True)
class RecoveredSums:
    """What a spec computes, as sums of the atoms in `floors`."""

    isa: Isa
    floors: Floors
    results: dict[Location, Integer]
    stores: list[tuple[Term, Integer]]  # the memory that each store makes, and its value
    frame: range
    red_zone: int


COPY = "copy"  # the operation of an atom that equals its argument


class _LocalLimbs(Limbs):
    """Leaves a word whole wherever it is multiplied, shifted or masked, since code needs it so."""

    def __init__(self, word: int, roots: list[Term]) -> None:
        super().__init__(word)
        # Terms fold `(x * a) * b` to `x * (a * b)`, which parts a product's low word from its high.
        self._low_words: dict[Term, tuple[Term, int]] = {}
        for term in subterms(roots):
            if term.op is ops.MUL and term.width == 2 * word and term.args[1].is_const:
                inner, factor = extract(term.args[0], 0, word), term.args[1].value & self.ones
                low = inner * factor
                if inner.op is low.op is ops.MUL and low.args[0] is inner.args[0]:
                    self._low_words[low] = inner, factor

    def factor(self, word: Integer) -> Integer:
        if word.is_constant or ([*word.terms.values()] == [1] and self._is_word(*word.terms)):
            return word
        return self.floors.unknown(COPY, word, high=word.high)

    def added(self, a: Integer, sign: int, b: Integer, bits: int | None = None) -> Integer:
        """A word that is added to a multiple of itself is part of a product by a constant."""
        return super().added(self._as_factor_in(b, a, bits), sign, self._as_factor_in(a, b, bits))

    def _as_factor_in(self, multiple: Integer, number: Integer, bits: int | None) -> Integer:
        def form(each: Integer) -> Coefficients:
            return divided(each.terms, self.word)[0] if bits == self.word else each.terms

        for atom in (self.floors.atoms[at] for at, c in multiple.terms.items() if abs(c) > 1):
            if atom.operation == COPY and form(atom.arguments[0]) == form(number):
                return self.factor(atom.arguments[0])
        return number

    def truncated(self, number: Integer, bits: int) -> Integer:
        is_known = divided(number.terms, bits)[0].keys() <= {ONE}
        if bits >= self.word or is_known or self.floors.plain_floor(number, bits):
            return super().truncated(number, bits)
        word, mask = self.floors.remainder(number, self.word), (1 << bits) - 1
        return self.floors.unknown(ops.AND, word, integer(mask), high=mask)

    def shifted_right(self, word: Integer, bits: int) -> Integer:
        return self.floors.plain_floor(word, bits) or self.floors.floor(self.factor(word), bits)

    def _is_word(self, atom: int) -> bool:
        return (
            not self.floors.atoms[atom].depth and self.floors.atoms[atom].operation is not ops.MUL
        )

    def _translate(self, term: Term) -> Integer:
        if term.op is ops.LOAD and term.width == self.word:
            return self.floors.unknown(term, high=self.ones)
        if (unfolded := self._low_words.get(term)) and unfolded[0] not in self._low_words:
            return self._times(integer(unfolded[1]), self._translate_piece(unfolded[0]))
        return super()._translate(term) if term.width else integer(0)


def recover(spec: Spec, budget: Budget) -> RecoveredSums:
    """`spec` must have no relation, and stores of whole words."""
    isa, stack = spec.isa, spec.isa.stack_pointer
    goals = {at: goal for at, goal in spec.goals.items() if not goal.is_free}
    fixed = [stack, *(at for at in isa.flags if at in goals)]
    if spec.relation is not TRUE or spec.frame is not None:
        raise Unsupported
    if any(at in isa.status_flags or goals[at].value is not at.initial for at in fixed):
        raise Unsupported
    memories, memory = [], spec.memory
    while memory.op is ops.STORE and memory.args[2].width == isa.word:
        memories.append(memory)
        memory = memory.args[0]
    wanted = {at: goal.value for at, goal in goals.items() if at not in fixed}
    roots = [*(each.args[2] for each in reversed(memories)), *wanted.values()]
    limbs = _LocalLimbs(isa.word, roots)
    if memory is not isa.initial_memory or not limbs.settle(roots, budget):
        raise Unsupported
    start, size = spec.temporaries or (stack.initial, 0)
    if (bottom := offset(start, stack.initial)) is None:
        raise Unsupported
    return RecoveredSums(
        isa,
        limbs.floors,
        {at: limbs.value(term) for at, term in wanted.items()},
        [(each, limbs.value(each.args[2])) for each in reversed(memories)],
        range(bottom, bottom + size),
        spec.red_zone,
    )
