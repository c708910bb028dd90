"""Results that are a weighted sum of the input's bits: gathered, spread, moved or added fields.

One product does many of those, for a multiplier is the sum of the shifts that the fields need.
Where the partial products would collide, an earlier stage first moves or merges the fields.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import islice, product
from math import gcd
from operator import or_
from typing import NamedTuple

import numpy as np

from ...term import Term, const
from .behaviour import SampledFunction

_PROBES, _MOST_SPLIT = 10, 16
_MOST_STAGES, _MOST_GROUPS, _MOST_SPREAD_BITS, _MOST_SPREADS = 2, 3, 10, 3


class _Sum(NamedTuple):
    """The wanted value is the sum of the `weights` of those bits of `source` that are set."""

    source: Term
    weights: dict[int, int]

    @property
    def mask(self) -> int:
        return sum(1 << bit for bit in self.weights)


def formulas(behaviour: SampledFunction) -> Iterator[Term]:
    if not (fit := _weights(behaviour)):
        return
    x, (weights, modulus) = behaviour.x, fit
    negative = sum(1 << bit for bit, weight in weights.items() if weight > modulus // 2)
    for flipped in dict.fromkeys((0, negative)):
        signed = {bit: -w % modulus if flipped >> bit & 1 else w for bit, w in weights.items()}
        common = gcd(*signed.values())
        for factor in dict.fromkeys((1, common // (common & -common), common)):
            total = _Sum(x ^ flipped, {bit: weight // factor for bit, weight in signed.items()})
            solver = _Solver(behaviour, total, modulus)
            constant = (
                int(behaviour.results[solver.chosen[0]]) - solver.wanted[0] * factor
            ) % modulus
            for formula in solver.solve(total, _MOST_STAGES):
                yield formula * factor + constant


def _weights(behaviour: SampledFunction) -> tuple[dict[int, int], int] | None:
    """What each bit adds to the result, if that never varies, and the modulus of the sum."""
    without, with_it, valid = behaviour.flips
    for modulus in (behaviour.ones + 1, 1 << int(behaviour.results.max()).bit_length()):
        gains = with_it - without & np.uint64(modulus - 1)
        seen = [set(row[usable].tolist()) for row, usable in zip(gains, valid, strict=True)]
        if all(len(each) <= 1 for each in seen):
            weights = {bit: max(each) for bit, each in enumerate(seen) if any(each)}
            return (weights, modulus) if weights else None
    return None


class _Solver:
    """Fits stages to a few probes, in plain integers. The caller tests them on all samples."""

    def __init__(self, behaviour: SampledFunction, total: _Sum, modulus: int) -> None:
        self._behaviour, self._width, self._modulus = behaviour, behaviour.width, modulus
        fullest = np.bitwise_count(behaviour.values(total.source) & np.uint64(total.mask)).argmax()
        self.chosen = [int(fullest), *behaviour.few[:_PROBES].tolist()]
        self.wanted = self._sums(total)

    def solve(self, total: _Sum, stages: int, splits: bool = True) -> Iterator[Term]:
        wanted = self._sums(total)
        yield from self._by_mask(total)
        products = list(islice(self._products(total), 3))
        yield from products
        yield from self._by_groups(total)
        if products or not stages:
            return
        if stages == _MOST_STAGES and splits:
            yield from self._by_halves(total)
        for earlier in (*self._permuted(total, stages), *self._merged(total)):
            if earlier.weights and self._sums(earlier) == wanted:
                yield from self.solve(earlier, stages - 1)
        if stages == _MOST_STAGES:
            spread = (each for each in self._spread(total) if self._sums(each) == wanted)
            found = (next(self._products(each), None) for each in spread)
            yield from islice(filter(None, found), _MOST_SPREADS)

    def _probed(self, term: Term) -> list[int]:
        values: list[int] = self._behaviour.values(
            term, self._behaviour.points[:, self.chosen]
        ).tolist()
        return values

    def _sums(self, total: _Sum) -> list[int]:
        weights = total.weights.items()
        sums = (
            sum(w for bit, w in weights if value >> bit & 1) for value in self._probed(total.source)
        )
        return [each % self._modulus for each in sums]

    def _products(self, total: _Sum) -> Iterator[Term]:
        """Formulas `((source & mask) >> early) * multiplier >> late & kept`, the plainest first."""
        mask, ones, wanted = total.mask, self._behaviour.ones, self._sums(total)
        values, heads = [value & mask for value in self._probed(total.source)], self._heads(total)
        descent = max(bit - _zeros(weight) for bit, weight in heads.items())
        exact = reduce(or_, total.weights.values())
        span = (1 << reduce(or_, wanted, exact).bit_length()) - 1
        top = self._width - span.bit_length()
        for late, kept in product(
            dict.fromkeys((top, 0, min(max(descent, 0), top), *range(top))),
            dict.fromkeys((span, exact)),
        ):
            if (early := max(0, descent - late)) > min(heads):
                continue
            shifts = {weight << late + early >> bit for bit, weight in heads.items()}
            for multiplier in {sum(shifts), reduce(or_, shifts)}:
                results = (
                    ((value >> early) * multiplier & ones) >> late & kept for value in values
                )
                if all(map(int.__eq__, results, wanted)):
                    yield _times((total.source & mask) >> early, multiplier) >> late & kept

    def _heads(self, total: _Sum) -> dict[int, int]:
        """The lowest bit of each field, with its weight. In a field the weights double."""
        weights, modulus = total.weights, self._modulus
        return {bit: w for bit, w in weights.items() if w != 2 * weights.get(bit - 1, 0) % modulus}

    def _by_mask(self, total: _Sum) -> Iterator[Term]:
        """An operation of the target, with the mask of the bits that are read or written."""
        tools, width = self._behaviour.tools, self._width
        masks = [const(mask, width) for mask in (total.mask, reduce(or_, total.weights.values()))]
        places = list(total.weights.values())
        if all(weight.bit_count() == 1 for weight in places) and places == sorted(set(places)):
            once = [
                tools.apply(does, total.source, mask) for does, mask in product(tools.masked, masks)
            ]
            yield from (each for each in once if self._probed(each) == self._sums(total))
            for does, inner in product(tools.masked, once[::2]):
                if self._probed(both := tools.apply(does, inner, masks[1])) == self._sums(total):
                    yield both

    def _by_groups(self, total: _Sum) -> Iterator[Term]:
        """A sum of a few products, one for each distance by which fields move."""
        groups: dict[int, dict[int, int]] = {}
        for bit, weight in total.weights.items():
            groups.setdefault(weight << self._width >> bit, {})[bit] = weight
        if 1 < len(groups) <= _MOST_GROUPS:
            parts = []
            for weights in groups.values():
                group = _Sum(total.source, weights)
                parts.append(
                    min(self._products(group), key=self._behaviour.tools.steps, default=None)
                )
            if all(parts):
                yield reduce(Term.__add__, filter(None, parts))

    def _by_halves(self, total: _Sum) -> Iterator[Term]:
        """A sum of two formulas, for fields that would collide in one."""
        heads, steps = list(self._heads(total)), self._behaviour.tools.steps
        middle = len(heads) // 2
        choices = [heads[:middle], heads[::2], heads[:-1]] if len(heads) > 2 else []
        for chosen in dict.fromkeys(map(tuple, choices)) if len(heads) <= _MOST_SPLIT else ():
            halves: list[dict[int, int]] = [{}, {}]
            for bit, weight in total.weights.items():
                halves[max(head for head in heads if head <= bit) in chosen][bit] = weight
            found = (self.solve(_Sum(total.source, half), _MOST_STAGES, False) for half in halves)
            a, b = (min(formulas, key=steps, default=None) for formulas in found)
            if a and b:
                yield a + b

    def _permuted(self, total: _Sum, stages: int) -> Iterator[_Sum]:
        tools = self._behaviour.tools
        for does in tools.permutations if stages == _MOST_STAGES else ():
            places = (
                tools.apply(does, const(1 << bit, self._width)).value for bit in total.weights
            )
            weights = dict(zip(map(_zeros, places), total.weights.values(), strict=True))
            yield _Sum(tools.apply(does, total.source), dict(sorted(weights.items())))

    def _merged(self, total: _Sum) -> Iterator[_Sum]:
        """Each pair of neighbouring fields as one field, as in reading digits."""
        heads, source = list(self._heads(total).items()), total.source & total.mask
        if len(heads) % 2:
            return
        (first, low), (second, high) = heads[:2]
        distance, low, high = second - first, low // gcd(low, high), high // gcd(low, high)
        units = {bit: weight // low for bit, weight in heads[::2]}
        lower = sum((1 << distance) - 1 << bit for bit in units)

        def fields(size: int) -> dict[int, int]:
            pairs = product(units.items(), range(size))
            weights = {at + i: (unit << i) % self._modulus for (at, unit), i in pairs}
            return {bit: weight for bit, weight in weights.items() if weight and bit < self._width}

        yield _Sum(source * (low << distance | high) >> distance, fields(distance))
        if low == 1:
            upper = source >> distance & lower
            yield _Sum(source + upper * (high - (1 << distance)), fields(2 * distance))

    def _spread(self, total: _Sum) -> Iterator[_Sum]:
        """Copies of a short input side by side, with one copy of each bit at regular places."""
        bits, seen = sorted(total.weights), set()
        span = bits[-1] - bits[0] + 1
        periods = range(max(span - 1, 1), span + 5) if span <= _MOST_SPREAD_BITS else ()
        for period, stride, aligned in product(periods, range(2, 10), (0, 1)):
            for phase in range(stride):
                places = {}
                for bit, weight in total.weights.items():
                    copies = range(bit, self._width, period)
                    suited = (
                        at for at in copies if (at - aligned * _zeros(weight)) % stride == phase
                    )
                    places[next(suited, -1)] = weight
                key = period, frozenset(places)
                if -1 not in places and len(places) == len(bits) and key not in seen:
                    seen.add(key)
                    copier = sum(1 << at for at in range(0, self._width, period))
                    yield _Sum((total.source & total.mask) * copier, dict(sorted(places.items())))


def _zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def _times(term: Term, factor: int) -> Term:
    factor &= term.ones
    return term << _zeros(factor) if factor.bit_count() == 1 else term * factor
