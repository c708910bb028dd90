"""The constants worth trying for a spec, each with the number of tiers that it waits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import TypeVar

from ...term import Term, const, linear_form, to_signed
from ...term.operators import ADD, CONCAT, EXTRACT, MUL, SEXT, SUB, SYMBOL, UDIV, UREM
from .footprint import Footprint
from .shapes import SHIFTS

_MOST_IMMEDIATES = 28
_MOST_COUNTS = 10
_LAST_RANK = 3

Key = TypeVar("Key")


class Constants:
    """`immediates` are operands of arithmetic, `counts` those of shifts and the like."""

    def __init__(self, footprint: Footprint, masks: Iterable[int]) -> None:
        isa, terms = footprint.spec.isa, footprint.terms
        self._word = word = isa.word
        self.widths = operand_widths(footprint)
        usual = [width for width, rank in self.widths.items() if width and not rank]
        self.immediates = {const(value, word): 0 for value in (0, 1, -1)}
        self.counts = {1: 0} | {width - 1: int(4 * width <= max(usual)) for width in usual}
        written, shifts = _written(terms, word)
        self.immediates |= {term: 0 for term in _symbolic(terms) if term.width == word}
        self._add(written, 0, share=3)
        self._add_counts(shifts, 0, share=2)
        self._add(_linear(terms), 1, share=4)
        self._add(masks, 1)
        fields = [term for term in terms if term.op in (EXTRACT, CONCAT, SEXT)]
        # Single bits of sums are mostly parts of flags, which need no constants.
        fields = [term for term in fields if term.width > 1 or term.args[0].name]
        edges = [term.value if term.op is EXTRACT else term.args[-1].width for term in fields]
        self._add_counts(edges, 1, share=2)
        for term in terms:
            if term.op in (UDIV, UREM) and term.args[1].is_const and term.args[1].value > 2:
                self._add_reciprocal(term.args[1].value, term.width)
        powers = (v for value in written for v in (value, value + 1, -value % (1 << word)))
        logarithms = [value.bit_length() - 1 for value in powers if value.bit_count() == 1]
        self._add_counts(logarithms, 1)
        self._add_counts((w - count for w in usual for count in shifts + edges + logarithms), 1)
        self._add_counts((width // 2 for width in usual), 1)
        large = [value for value in dict.fromkeys(written) if 1 < value < (1 << word) - 1][:3]
        self._add((gap for a, b in combinations(large, 2) for gap in (b - a, a - b, a ^ b)), 1, 3)
        self._add((near for v in written for near in (v + 1, -v, v - 1, ~v)), 1, share=4)
        self._add((value for w in usual for value in (1 << w - 1, (1 << w - 1) - 1, 2)), 2)
        self._add((v for count in shifts + edges for v in (1 << count, (1 << count) - 1)), 2)
        self._add_counts([2, 8, 7], 2)
        self.counts[0] = _LAST_RANK
        self.immediates = _first(self.immediates, _MOST_IMMEDIATES)
        self.counts = _first(self.counts, _MOST_COUNTS)

    def _add(self, values: Iterable[int], rank: int, share: int = 2) -> None:
        _rank(self.immediates, (const(value, self._word) for value in values), rank, share)

    def _add_counts(self, counts: Iterable[int], rank: int, share: int = 2) -> None:
        _rank(self.counts, (count for count in counts if 0 < count < self._word), rank, share)

    def _add_reciprocal(self, divisor: int, width: int) -> None:
        shift = (divisor - 1).bit_length() - 1
        self._add([-(-(1 << width + shift) // divisor)], 0)
        self._add_counts([shift, width - shift], 1)


def _rank(ranks: dict[Key, int], keys: Iterable[Key], rank: int, share: int) -> None:
    """The first `share` new keys get `rank`, twice as many the next rank, and so on."""
    new = [key for key in dict.fromkeys(keys) if ranks.get(key, _LAST_RANK + 1) > rank]
    for index, key in enumerate(new):
        later = min(rank + (index // share + 1).bit_length() - 1, _LAST_RANK)
        ranks[key] = min(later, ranks.get(key, later))


def _first(ranks: dict[Key, int], count: int) -> dict[Key, int]:
    return dict(sorted(ranks.items(), key=lambda item: item[1])[:count])


def _written(terms: list[Term], word: int) -> tuple[list[int], list[int]]:
    """The constants in a formula, a word at a time, and apart from them its shift counts."""
    values, counts = [], []
    for term in terms:
        for index, arg in enumerate(term.args):
            if arg.is_const and index == 1 and term.op in SHIFTS:
                counts.append(arg.value)
            elif arg.is_const:
                values += [arg.value >> low & (1 << word) - 1 for low in range(0, arg.width, word)]
    return values, counts


def _linear(terms: list[Term]) -> list[int]:
    """The coefficients and constants that sums have once they are multiplied out."""
    sums = [term for term in terms if term.op in (ADD, SUB, MUL)]
    inner = {arg for term in sums for arg in term.args}
    values = []
    for term in sums:
        if term not in inner:
            addends, constant = linear_form(term)
            values += [to_signed(value, term.width) for value in (*addends.values(), constant)]
    return values


def _symbolic(terms: list[Term]) -> Iterator[Term]:
    """Each symbol, and each symbol plus the constant of a sum that it is part of."""
    for term in terms:
        if term.op in (SYMBOL, ADD, SUB):
            addends, constant = linear_form(term)
            yield from (
                a + constant for a, times in addends.items() if a.op is SYMBOL and times == 1
            )


def operand_widths(footprint: Footprint) -> dict[int, int]:
    """How many tiers the forms of each width wait: none if the spec computes at that width."""
    isa = footprint.spec.isa
    present = {term.width for term in footprint.terms if not term.is_const}
    computed = {t.args[1].width for t in footprint.terms if t.args[1:] and t.op is not CONCAT}
    whole = {isa.word, *(part.width for part in isa.parts if part.clears_parent)}
    partial = {part.width for part in isa.parts} - whole
    usual = computed if computed & whole else computed | {isa.word}
    likely = {*present, *whole, min(partial, default=0)}
    ranks = {w: 0 if w in usual else 1 if w in likely else 2 for w in sorted(whole | partial)}
    return ranks | {0: 0}
