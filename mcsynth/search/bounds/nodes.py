"""Terms as one table of nodes, in the few operations that the compiled sieve knows."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...term import (
    Term,
    binary,
    const,
    eq,
    extract,
    ite,
    msb,
    sext,
    substitute,
    subterms,
    ult,
    var,
    zext,
)
from ...term import operators as ops
from ...term.words import Words, multiply_high
from .shapes import ShapeCatalog

Array = NDArray[Any]

# A node is an operation, three arguments, a width and a detail: a slot, a column or an operand.
AND, OR, XOR, ADD, SUB, MUL, UDIV, SHL, LSHR, ASHR, EQ, ULT, ITE = range(13)
COLUMN, CHECK, ACCESS, LOAD, STORE, CHECK_MEMORY, FIXED, HOLE, READ = range(13, 22)

LANE = 64
_DIRECT = {ops.AND: AND, ops.OR: OR, ops.XOR: XOR, ops.ADD: ADD, ops.SUB: SUB, ops.MUL: MUL}
_DIRECT |= {ops.UDIV: UDIV, ops.SHL: SHL, ops.LSHR: LSHR, ops.ASHR: ASHR}
_DIRECT |= {ops.EQ: EQ, ops.ULT: ULT, ops.ITE: ITE}


class NodeTable:
    """The first nodes are a test's columns: the locations, memory, noise and a constant zero.

    A leaf that means nothing here, such as an open address, is a value of which no bit is known.
    """

    def __init__(self, catalog: ShapeCatalog) -> None:
        self.catalog = catalog
        self.noise, self.zero = catalog.memory + 1, catalog.memory + 2
        self.column_count = self.zero + 1
        self.slots = catalog.slots
        self._numbers: dict[Term, int] = {}
        self._nodes: dict[tuple[int, ...], int] = {}
        self._fixed: dict[int, tuple[int, int]] = {}
        self._words = Words(LANE)
        for column in range(self.column_count):
            self._node(COLUMN, LANE, detail=column)

    def extended(self, slots: dict[Term, int], columns: list[Term]) -> NodeTable:
        """A copy in which more leaves are slots, and some are further columns."""
        other = copy(self)
        other.slots = self.slots | slots
        other._numbers, other._nodes = dict(self._numbers), dict(self._nodes)
        other._fixed, other._words = dict(self._fixed), Words(LANE)
        for leaf in columns:
            other._numbers[leaf] = other._node(COLUMN, leaf.width, detail=other.column_count)
            other.column_count += 1
        return other

    def __getitem__(self, term: Term) -> int:
        numbers = self._numbers
        for inner in () if term in numbers else subterms([term], known=numbers):
            numbers[inner] = self._add(inner) if inner.width <= LANE else -1
        return numbers[term]

    def access(self, address: Term, size: int) -> int:
        return self._node(ACCESS, LANE, self[address], detail=size)

    def arrays(self) -> tuple[Array, Array]:
        """The nodes, and for each the bits that are surely set and those that may be."""
        bits = np.zeros((len(self._nodes), 2), np.uint64)
        bits[list(self._fixed)] = np.array(list(self._fixed.values()), np.uint64).reshape(-1, 2)
        return np.array(list(self._nodes), np.int32), bits

    def _node(
        self, op: int, width: int, a: int = -1, b: int = -1, c: int = -1, detail: int = 0
    ) -> int:
        return self._nodes.setdefault((op, a, b, c, width, detail), len(self._nodes))

    def _between(self, low: int, high: int) -> int:
        number = self._node(FIXED, LANE, detail=len(self._fixed))
        self._fixed[number] = low, high
        return number

    def _constant(self, value: int) -> int:
        return self[const(value, LANE)]

    def _add(self, term: Term) -> int:
        op, width, args = term.op, term.width, [self._numbers[arg] for arg in term.args]
        if not args:
            return self._leaf(term)
        last = term.args[-1]
        if last.width > LANE or op in _DIRECT:
            wide = last.width > LANE
            number = self._narrowed(term) if wide else self._node(_DIRECT[op], width, *args)
            implied = implied_by(term)
            return self._node(AND, 1, number, self[implied]) if implied else number
        if op is ops.NOT:
            return self._node(XOR, width, args[0], self._constant(term.ones))
        if op is ops.EXTRACT:
            return self._node(LSHR, width, args[0], self._constant(term.value))
        if op is ops.CONCAT:
            if term.args[0].is_const and not term.args[0].value:
                return args[1]
            high = self._node(SHL, width, args[0], self._constant(last.width))
            return self._node(OR, width, high, args[1])
        if op in (ops.LOAD, ops.STORE):
            size = (width or last.width) // 8
            place, value = self.access(term.args[1], size), -1 if width else args[2]
            return self._node(LOAD if width else STORE, LANE, args[0], place, value, size)
        return self[_simpler(term)]

    def _leaf(self, term: Term) -> int:
        if term.is_const:
            return self._between(term.value, term.value)
        if term in self.slots:
            return self._node(READ, term.width, detail=self.slots[term])
        if term in self.catalog.holes:
            return self._node(HOLE, term.width, detail=self.catalog.holes[term])
        if term.op is ops.UNDEFINED:  # the processor may choose so
            return self._node(LSHR, term.width, self.noise, self._constant(term.rank % 32))
        return self._between(0, term.ones)

    def _narrowed(self, term: Term) -> int:
        """A term that fits a lane, of arguments that do not."""
        wide = term.args[-1]
        if wide.name:
            return self._between(0, term.ones)
        if wide.op is ops.MUL and term.op is ops.EXTRACT:
            a, b = (extract(factor, 0, LANE) for factor in wide.args)
            if term is multiply_high(a, b):
                return self[_multiply_high_by_halves(a, b)]
        divisions = [t for t in subterms([term]) if t.op in ops.DIVISIONS and t.width > LANE]
        [easier] = substitute([term], {each: _easy_cases(each) for each in divisions})
        return self[self._words[easier][0]]


def implied_by(term: Term) -> Term | None:
    """If `term` says that a signed quotient fits its divisor's width: that it is not far too big.

    Known bits see this from the two magnitudes, where they cannot from the quotient.
    """
    for quotient, narrowed in (term.args, term.args[::-1]) if term.op is ops.EQ else ():
        if quotient.op is ops.SDIV and quotient.args[1].op is ops.SEXT:
            (a, b), width = quotient.args, quotient.args[1].args[0].width
            if narrowed is sext(extract(quotient, 0, width), a.width):
                return eq(b, 0) | ~ult(_magnitude(b), _magnitude(a) >> width - 1)
    return None


def _magnitude(term: Term) -> Term:
    return ite(msb(term), -term, term)


def _simpler(term: Term) -> Term:
    """The signed operations and the remainder, in terms of the others."""
    a, b = term.args[0], term.args[-1]
    sign = 1 << a.width - 1
    if term.op is ops.SEXT:
        return (zext(a, term.width) ^ sign) - sign
    if term.op is ops.SLT:
        return ult(a ^ sign, b ^ sign)
    if term.op is ops.SDIV:
        size = binary(ops.UDIV, _magnitude(a), _magnitude(b))
        return ite(msb(a) ^ msb(b), -size, size)
    return a - binary({ops.UREM: ops.UDIV, ops.SREM: ops.SDIV}[term.op], a, b) * b


def _easy_cases(division: Term) -> Term:
    """A wide division where both sides are positive and fit a lane; elsewhere unknown."""
    a, b = division.args
    op = ops.UDIV if division.op in (ops.UDIV, ops.SDIV) else ops.UREM
    narrow = zext(binary(op, extract(a, 0, LANE), extract(b, 0, LANE)), a.width)
    return ite(eq((a | b) >> LANE, 0) & ~eq(b, 0), narrow, var("wide result", a.width))


def _multiply_high_by_halves(a: Term, b: Term) -> Term:
    half, low = LANE // 2, (1 << LANE // 2) - 1
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    other = (a & low) * (b >> half) + (middle & low)
    return (a >> half) * (b >> half) + (middle >> half) + (other >> half)
