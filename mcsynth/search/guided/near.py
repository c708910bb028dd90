"""The few values and constants from which one wanted term is likely to be made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ...term import Term, const, subterms
from ...term.operators import AND, ASHR, CONCAT, EXTRACT, LOAD, LSHR, MUL, OR, SEXT, SHL, Op
from .values import Values
from .wanted import Pool, Wanted, constants_in

_NEAR_TERMS = 28
_NEAR_MOVES = 7
_MOST_SOURCES = 5
_MOVING_BITS = (AND, OR, SHL, LSHR)


@dataclass
class Near:
    """Values by width, the nearest first."""

    ops: set[Op] = field(default_factory=set)  # at the top of the term
    variables: dict[int, list[int]] = field(default_factory=dict)
    constants: dict[int, list[int]] = field(default_factory=dict)
    immediates: dict[int, list[int]] = field(default_factory=dict)
    positions: dict[int, list[int]] = field(default_factory=dict)
    sources: dict[int, list[int]] = field(default_factory=dict)
    fields: dict[int, list[int]] = field(default_factory=dict)
    counts: dict[int, list[int]] = field(default_factory=dict)

    def pool(self, width: int, pool: Pool, most: int) -> list[int]:
        if pool is Pool.POSITIONS:
            return self.positions.get(width, [])
        if pool in (Pool.FIELDS, Pool.COUNTS):
            return (self.fields if pool is Pool.FIELDS else self.counts).get(width, [])[: 4 * most]
        if pool is Pool.SOURCES:
            return self.sources.get(width, [])
        if most < 4:
            return self.variables.get(width, [])[:most]
        constants = self.immediates if pool is Pool.CONSTANTS else self.constants
        return self.variables.get(width, [])[:most] + constants.get(width, [])[:most]


def find_near(term: Term, wanted: Wanted, values: Values) -> Near:
    """The wanted values and the constants that `term` is most directly made of."""
    neighbours, queue, near = wanted.neighbours, {term: None}, Near()
    found, numbers = list(neighbours.of(term)), dict[int, None]()
    for inner in (pending := [term]):
        if inner is not term:
            found += [inner, *neighbours.of(inner)]
        numbers |= dict.fromkeys(constants_in(inner))
        if inner.op is not LOAD and len(pending) < _NEAR_TERMS:
            args = dict.fromkeys(wanted.shortcuts.get(inner, inner.args))
            pending += [arg for arg in args if arg not in queue]
            queue |= args
    near.ops.update(
        inner.op for inner in (subterms([term]) if term in wanted.shortcuts else pending[:4])
    )
    numbers |= dict.fromkeys(other.signed for other in found if other.is_const)
    found += [const(0, width) for width in wanted.by_width]
    for value in dict.fromkeys(values.of(t) for t in found if t.width in wanted.by_width):
        if wanted.is_input(value):
            kind = near.constants if values.is_constant(value) else near.variables
            kind.setdefault(values.widths[value], []).append(value)
    for width in wanted.immediates:
        fitting = (number for number in (0, *numbers) if abs(number) >> width == 0)
        near.immediates[width] = [values.of(const(number, width)) for number in fitting]
    if neighbours.has_fields:
        _add_fields(near, pending, wanted, values)
    extends = term.op is CONCAT and term.args[0].is_const
    if neighbours.reach < neighbours.word == term.width and (extends or term.op in _MOVING_BITS):
        moves = [inner for inner in pending if inner.args][:_NEAR_MOVES]
        numbers = dict.fromkeys(_positions(moves, neighbours.word, values))
        near.positions[term.width] = [values.of(const(n, term.width)) for n in numbers]
        # A register may stand for a distance.
        counts = (t.args[1] for t in moves if t.op is SHL and not t.args[1].is_const)
        counts = (t.args[0] if t.op is AND else t for t in counts if t.width == term.width)
        near.positions[term.width] += map(values.of, counts)
        moved = (values.of(t) for t in _moved(moves) if t.width == term.width and not t.is_const)
        sources = dict.fromkeys([*moved, *near.variables.get(term.width, ())])
        near.sources[term.width] = [value for value in sources if value in wanted][:_MOST_SOURCES]
    return near


def _add_fields(near: Near, terms: list[Term], wanted: Wanted, values: Values) -> None:
    """Add the numbers and the sources for shifted operands and for bit-field instructions."""
    moves = [term for term in terms if term.args and _moves_bits(term)][:_NEAR_MOVES]
    if not moves:
        return
    for width in wanted.immediates:
        counts = [count for term in moves for count in _counts(term)]
        ends = [end for term in moves for end in _field_ends(term, width)]
        gaps = [abs(a - b) for a, b in combinations([*dict.fromkeys(counts)][:3], 2)]
        for pool, numbers in (near.counts, [*counts, *gaps]), (near.fields, counts + ends + gaps):
            fitting = (n for n in dict.fromkeys([0, *numbers]) if 0 <= n < width)
            pool[width] = [values.of(const(n, width)) for n in fitting]
        moved = [values.of(arg) for term in moves for arg in term.args if arg.width == width]
        sources = dict.fromkeys([*near.variables.get(width, ())[:2], *reversed(moved)])
        sources |= dict.fromkeys(near.variables.get(width, ()))
        usable = [x for x in sources if x in wanted and not values.is_constant(x)]
        near.sources[width] = usable[: _MOST_SOURCES + 1]


def _moves_bits(term: Term) -> bool:
    by_constant = term.op in (SHL, LSHR, ASHR, AND, MUL) and term.args[1].is_const
    return term.width > 1 and (by_constant or term.op in (EXTRACT, CONCAT, SEXT))


def _counts(term: Term) -> list[int]:
    """The distances by which a term may move bits."""
    last = term.args[-1]
    if term.op is MUL:
        factors = (abs(last.signed + step) for step in (0, -1, 1))
        return [factor.bit_length() - 1 for factor in factors if factor.bit_count() == 1]
    if term.op is EXTRACT:
        return [term.value]
    if term.op is CONCAT:
        return [] if term.args[0].is_const else [last.width]
    return [last.value] if term.op in (SHL, LSHR, ASHR) else []


def _field_ends(term: Term, width: int) -> list[int]:
    """The lengths and the places of the fields that a term may cut out."""
    if term.op in (EXTRACT, CONCAT, SEXT):
        return [term.width, *(arg.width for arg in term.args)]
    if term.op is not AND:
        return [width - count for count in _counts(term)]
    mask = term.args[1].value ^ (term.ones if term.args[1].signed < 0 else 0)
    return [mask.bit_count(), (mask & -mask).bit_length() - 1, mask.bit_length()]


def _moved(terms: list[Term]) -> Iterator[Term]:
    """What is shifted, masked or cut, the innermost first."""
    return (term.args[0] for term in reversed(terms) if term.op in (SHL, LSHR, AND, EXTRACT))


def _net_distance(term: Term) -> int:
    """How far up a chain of shifts, masks and extensions moves its bits in all."""
    distance = 0
    while term.op in (SHL, LSHR, AND, EXTRACT, CONCAT):
        first, last = term.args[0], term.args[-1]
        if term.op is EXTRACT:
            distance -= term.value
        elif term.op is CONCAT and first.is_const:
            first = last
        elif not last.is_const:
            break
        else:
            distance += {SHL: last.value, LSHR: -last.value, CONCAT: last.width}.get(term.op, 0)
        term = first
    return distance


def _positions(terms: list[Term], word: int, values: Values) -> Iterator[int]:
    """Distances, and the ends of fields counted from either side."""
    yield from (0, word - 1, _net_distance(terms[0]) % word)
    for term in terms:
        if term.op in (SHL, LSHR, ASHR, EXTRACT, CONCAT):
            for number in constants_in(term.args[-1] if term.args[-1].is_const else term)[:1]:
                yield from (number % word, -number % word)
        if term.width == word and term.op in (*_MOVING_BITS, CONCAT):
            used = int(np.bitwise_or.reduce(values.samples[term]))
            if term.op is AND and term.args[1].is_const and term.args[0].op not in _MOVING_BITS:
                used = term.args[1].value
            edges = (used ^ (used << 1 | used >> word - 1)) & term.ones
            if edges.bit_count() <= 2:
                for edge in (index for index in range(word) if edges >> index & 1):
                    yield word - 1 - edge if used >> edge & 1 else -edge % word
