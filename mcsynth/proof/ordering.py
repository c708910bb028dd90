"""The order of the input bits, on which the size of a decision diagram depends."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import count

from ..term import Term
from ..term.operators import ADD, AND, ASHR, CONCAT, CONST, EXTRACT, LSHR, SEXT, SHL, SUB

_COUNT_BITS = 7


def input_order(terms: list[Term]) -> list[tuple[Term, int]]:
    """Order a BDD's inputs: flags and shift counts, then bits by column, the highest first."""
    columns, counts = _columns(terms), _shift_counts(terms)

    def height(bit: tuple[Term, int]) -> tuple[bool, int]:
        leaf, index = bit
        return leaf.width == 1 or (leaf in counts and index < _COUNT_BITS), columns[leaf] + index

    bits = [(leaf, index) for leaf in terms if leaf.name for index in range(leaf.width)]
    return sorted(bits, key=height, reverse=True)


def _columns(terms: list[Term]) -> dict[Term, int]:
    """Return the column of each term's lowest bit. If uses conflict, the widest decides."""
    links: dict[Term, list[tuple[Term, int]]] = defaultdict(list)
    for term in terms:
        for a, b, distance in _alignments(term):
            if CONST not in (a.op, b.op) and min(a.width, b.width) > 1:
                links[a].append((b, distance))
                links[b].append((a, -distance))
    columns: dict[Term, int] = {}
    age = count()
    for start in sorted(terms, key=lambda term: -term.width):
        waiting = [(0, 0, start, 0)]
        while waiting:
            *_, term, column = heappop(waiting)
            if term not in columns:
                columns[term] = column
                for other, distance in links[term]:
                    width = max(term.width, other.width)
                    heappush(waiting, (-width, next(age), other, column + distance))
    return columns


def _alignments(term: Term) -> list[tuple[Term, Term, int]]:
    """Pairs of terms, and how far the second's lowest bit lies above the first's."""
    op, args = term.op, term.args
    if op is CONCAT:
        return [(term, args[0], args[1].width), (term, args[1], 0)]
    if op is EXTRACT:
        return [(term, args[0], -term.value)]
    if op in (SHL, LSHR, ASHR):
        distance = min(args[1].value, term.width) if args[1].op is CONST else 0
        return [(term, args[0], distance if op is SHL else -distance)]
    return [(args[-1], other, 0) for other in (term, *args[:-1])] if args else []


def _shift_counts(terms: list[Term]) -> set[Term]:
    counts = set()
    for term in reversed(terms):
        if term.op in (SHL, LSHR, ASHR):
            counts.add(term.args[1])
        if term in counts and term.op in (ADD, SUB, AND, CONCAT, EXTRACT, SEXT):
            counts.update(term.args)
    return counts
