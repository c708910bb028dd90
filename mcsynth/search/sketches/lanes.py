"""Results that depend on one test of each byte, or each nibble, made on all of them at once.

Additions can leave each lane's answer in its top bit. What the result is in terms of those bits
is a smaller problem, for the other sketches.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, pairwise, product
from operator import and_, or_, xor
from typing import Any, NamedTuple

import numpy as np

from ...term import Term, Vector, const, eq, resize, substitute, var
from .behaviour import SampledFunction, Solver

_SIZES = (8, 4)
_BASES, _MOST_EDGES, _MOST_TRIED, _MOST_FOUND, _MOST_OUTER = 6, 4, 120, 3, 2
# How a result may be put together from the input and a part that depends on the tests alone.
_JOINS: tuple[tuple[Callable[[Term, Term], Term], Callable[[Term, Term], Term]], ...] = (
    (lambda y, _: y, lambda part, _: part),
    (xor, xor),
    (Term.__sub__, Term.__add__),
)
_LOGIC: tuple[Callable[[Any, Any], Any], ...] = (and_, or_, xor, lambda a, b: a & ~b)


class _Flags(NamedTuple):
    """A word, with the top bit that a lane has in it for each value of that lane."""

    term: Term
    truths: int


def formulas(behaviour: SampledFunction, solve: Solver) -> Iterator[Term]:
    x, goal = behaviour.x, resize(behaviour.goal, behaviour.width)
    for size, (split, join) in product(_SIZES, _JOINS):
        if not (test := _lane_test(behaviour, split(goal, x), size)):
            continue
        unit, tops = x.ones // ((1 << size) - 1), var("%tops", x.width)
        high, atoms = unit << size - 1, _atoms(behaviour, size, *test)
        for yes, no in (test, test[::-1]):
            example = (tops >> size - 1) * (yes[0] ^ no[0]) ^ no[0] * unit
            [part] = substitute([split(goal, x)], {x: example})
            seeds = np.array([[0, high]], np.uint64)
            inner = SampledFunction(behaviour.tools, [tops], part, eq(tops & ~high, 0), seeds)
            outers = solve(inner)[:_MOST_OUTER] if np.ptp(inner.results) else []
            words = sorted(_words(atoms, yes, no), key=behaviour.tools.steps) if outers else []
            found = (
                join(behaviour.tools.substituted(outer, {tops: word & high}), x)
                for word in words[:_MOST_TRIED]
                for outer in outers
            )
            yield from islice(filter(behaviour.matches, found), _MOST_FOUND)
        return


def _lane_test(
    behaviour: SampledFunction, part: Term, size: int
) -> tuple[list[int], list[int]] | None:
    """If `part` takes just two values as the lowest lane varies: the lane's values for each."""
    lane = np.arange(1 << size, dtype=np.uint64)
    for base in behaviour.points[0, behaviour.few[:_BASES]]:
        points = (base & ~lane[-1] | lane)[None]
        allowed = behaviour.allowed(points)
        values, results = lane[allowed], behaviour.values(part, points)[allowed]
        if len(kinds := np.unique(results)) > 2:
            break
        if len(kinds) == 2 < len(values):
            return values[results == kinds[0]].tolist(), values[results == kinds[1]].tolist()
    return None


def _atoms(
    behaviour: SampledFunction, size: int, yes: list[int], no: list[int]
) -> list[tuple[list[_Flags], list[_Flags]]]:
    """For each way to prepare the lanes: sums that compare them, and words to join those to."""
    x, top, lane = behaviour.x, 1 << size - 1, np.arange(1 << size, dtype=np.uint64)[None]
    unit, full = x.ones // (2 * top - 1), 2 * top - 1

    def on_lane(term: Term) -> Vector:
        return behaviour.values(term, lane) & np.uint64(full)

    def flags(term: Term) -> _Flags:
        packed = np.packbits(on_lane(term) >= top, bitorder="little")
        return _Flags(term, int.from_bytes(packed.tobytes(), "little"))

    order, chosen = sorted(yes + no), set(yes)
    edges = [(a, b) for a, b in pairwise(order) if (a in chosen) != (b in chosen)]
    idle = [bit for bit in range(size) if all((v ^ 1 << bit in chosen) for v in yes)]
    starts = [x, *(x ^ side[0] * unit for side in (yes, no) if len(side) == 1)]
    starts += [x | unit << bit for bit in idle[:1]]
    atoms = []
    for start in dict.fromkeys(starts) if len(edges) <= _MOST_EDGES else ():
        others = [flags(word) for word in dict.fromkeys((x, ~x, start, ~start))]
        for base in (start, start & unit * (top - 1), start | unit * top):
            values, sums = on_lane(base).tolist(), []
            for limit in sorted({min(values[a], values[b]) + 1 for a, b in edges}):
                sums += [base + (top - limit & full) * unit, base - (limit & full) * unit]
                sums += [const((top + limit - 1 & full) * unit, x.width) - base]
            atoms.append((list(map(flags, sums)), others))
    return atoms


def _words(
    atoms: list[tuple[list[_Flags], list[_Flags]]], yes: list[int], no: list[int]
) -> Iterator[Term]:
    """Words whose top bits give the test, if no carry crosses from one lane to the next."""
    wanted = sum(1 << value for value in yes)
    care = wanted + sum(1 << value for value in no)
    for sums, others in atoms:
        pairs = [
            _Flags(combine(a.term, b.term), combine(a.truths, b.truths))
            for a, b, combine in product(sums, sums, _LOGIC)
            if a is not b
        ]
        for first in sums + pairs:
            if first.truths & care == wanted:
                yield first.term
            for other, combine in product(others, (and_, or_, xor)):
                if combine(first.truths, other.truths) & care == wanted:
                    yield combine(first.term, other.term)
