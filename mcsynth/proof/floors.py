"""Integers as linear sums of unknowns and of floors of such sums, in a canonical form.

The low word of a sum `s` is `s - 2^64 * floor(s / 2^64)`, and its carry is that floor. Multiples of
the divisor are taken out of every floor. The carries of a chain of additions then telescope, so a
column of a multi-word sum has one form however its additions are grouped.

Every step is an identity over the integers. Equal forms prove equal values, and unequal forms prove
nothing.
"""

from __future__ import annotations

from collections.abc import Hashable
from heapq import heapify, heappop, heappush
from math import gcd
from typing import NamedTuple

from .polynomial import combine

ONE = 0  # the number of the atom whose coefficient is a sum's constant

Coefficients = dict[int, int]  # by the numbers of atoms


class Integer(NamedTuple):
    """A linear sum of atoms, and bounds on its value."""

    terms: Coefficients
    low: int
    high: int

    @property
    def key(self) -> Hashable:
        return frozenset(self.terms.items())

    @property
    def is_constant(self) -> bool:
        return self.low == self.high


class Atom(NamedTuple):
    """The `operation` on some `arguments`. That of a floor is its divisor's exponent."""

    operation: Hashable
    arguments: tuple[Integer, ...]
    low: int
    high: int
    depth: int = 0  # of a floor: the sum of the exponents on its longest chain of nested floors


def integer(value: int) -> Integer:
    return Integer({ONE: value} if value else {}, value, value)


def weighted_sum(*addends: tuple[int, Integer], plus: int = 0) -> Integer:
    terms = combine(*[(weight, each.terms) for weight, each in addends], (plus, {ONE: 1}))
    low = sum(weight * (each.low if weight > 0 else each.high) for weight, each in addends)
    high = sum(weight * (each.high if weight > 0 else each.low) for weight, each in addends)
    return within(Integer(terms, low + plus, high + plus), low + plus, high + plus)


def within(number: Integer, low: int, high: int) -> Integer:
    """Return the number with further bounds that are known to hold."""
    if number.terms.keys() <= {ONE}:
        return integer(number.terms.get(ONE, 0))
    low, high = max(low, number.low), min(high, number.high)
    return integer(low) if low == high else Integer(number.terms, low, high)


def as_bit(number: Integer) -> tuple[Integer, int, int] | None:
    """If a number can have only two values: a bit, and the values for 0 and for 1."""
    step, start = _step(number.terms), number.terms.get(ONE, 0)
    if not step:
        return None
    first = -((start - number.low) // step)
    if (number.high - start) // step > first + 1:
        return None
    terms = {atom: c // step for atom, c in number.terms.items() if atom != ONE}
    bit = Integer(combine((1, terms), (-first, {ONE: 1})), 0, 1)
    return bit, start + first * step, start + (first + 1) * step


def alignment(number: Integer) -> int:
    """Return a power of two that divides the number, or 0 if the number is 0."""
    common = gcd(*number.terms.values())
    return common & -common


class Floors:
    """Makes the atoms. Each is younger, and has a higher number, than those in its arguments."""

    def __init__(self) -> None:
        self.atoms = [Atom("one", (), 1, 1)]
        self.work = 0  # coefficients visited
        self.is_stale = False  # a floor that is already in use has turned out to be simpler
        self._numbers: dict[Hashable, int] = {}
        self._floors: dict[Hashable, Coefficients] = {}
        self._bounds: dict[Hashable, tuple[int, int]] = {}

    def unknown(self, operation: Hashable, *arguments: Integer, high: int) -> Integer:
        """Return the result of an uninterpreted operation, which lies from 0 to `high`."""
        key = operation, *(each.key for each in arguments)
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            self.atoms.append(Atom(operation, arguments, 0, high))
        number = self._numbers[key]
        high = min(high, self.atoms[number].high)
        self.atoms[number] = self.atoms[number]._replace(high=high)
        return within(Integer({number: 1}, 0, high), 0, high)

    def remainder(self, number: Integer, bits: int) -> Integer:
        """Return `number` modulo `2^bits`."""
        number = self.tightened(number)
        rest = weighted_sum((1, number), (-1 << bits, self.floor(number, bits)))
        return within(rest, 0, (1 << bits) - min(alignment(rest) or 1, 1 << bits))

    def floor(self, number: Integer, bits: int) -> Integer:
        """Return `number` divided by `2^bits`, rounded down."""
        number = self.tightened(number)
        rest, whole = divided(number.terms, bits)
        plain = self.plain_floor(number, bits)
        terms = self._proper_floor(rest, bits, plain and combine((1, plain.terms), (-1, whole)))
        if plain:
            return plain
        result = Integer(combine((1, terms), (1, whole)), number.low >> bits, number.high >> bits)
        return self.tightened(result)

    def plain_floor(self, number: Integer, bits: int) -> Integer | None:
        """Return the floor if it is a constant, or if the number has only two values."""
        number = self.tightened(number)
        if number.low >> bits == number.high >> bits:
            return integer(number.low >> bits)
        if split := as_bit(number):
            bit, first, second = split
            return weighted_sum(((second >> bits) - (first >> bits), bit), plus=first >> bits)
        return None

    def tightened(self, number: Integer) -> Integer:
        """Return the number with the best bounds that are known for its sum."""
        if number.is_constant:
            return number
        key = number.key
        self.work += len(number.terms)
        number = within(number, *(self._bounds.get(key) or self._limits(number.terms)))
        self._bounds[key] = number.low, number.high
        return number

    def _proper_floor(
        self, rest: Coefficients, bits: int, known: Coefficients | None
    ) -> Coefficients:
        """Return the floor of a sum that holds no multiple of the divisor, which may be `known`."""
        step = _step(rest)
        if not step:
            return integer(rest.get(ONE, 0) >> bits).terms
        zeros = (step & -step).bit_length() - 1
        rest, bits = {atom: c >> zeros for atom, c in rest.items() if c >> zeros}, bits - zeros
        key = frozenset(rest.items()), bits
        if key not in self._floors:
            # floor(x / k) = -1 - floor((-1 - x) / k)
            mirrored, whole = divided(combine((-1, rest), (-1, {ONE: 1})), bits)
            if (other := self._floors.get((frozenset(mirrored.items()), bits))) is not None:
                return combine((-1, other), (-1, whole), (-1, {ONE: 1}))
            self._floors[key] = self._new_floor(rest, bits) if known is None else known
        elif known is not None and max(known, default=ONE) < max(self._floors[key], default=ONE):
            self._floors[key], self.is_stale = known, True
        return self._floors[key]

    def _new_floor(self, rest: Coefficients, bits: int) -> Coefficients:
        dividend = self.tightened(Integer(rest, *self._interval(rest)))
        if plain := self.plain_floor(dividend, bits):
            return plain.terms
        depth = bits + max(self.atoms[atom].depth for atom in rest)
        self.atoms.append(
            Atom(bits, (dividend,), dividend.low >> bits, dividend.high >> bits, depth)
        )
        return {len(self.atoms) - 1: 1}

    def _interval(self, terms: Coefficients) -> tuple[int, int]:
        ends = [(c * self.atoms[atom].low, c * self.atoms[atom].high) for atom, c in terms.items()]
        return sum(map(min, ends)), sum(map(max, ends))

    def _limits(self, terms: Coefficients) -> tuple[int, int]:
        """Bound a sum. Each floor is written as its dividend less a remainder, so much cancels."""
        atoms, scale = self.atoms, max((self.atoms[x].depth for x in terms), default=0)
        scaled = {atom: c << scale for atom, c in terms.items()}
        waiting = [-atom for atom in terms if atoms[atom].depth]
        heapify(waiting)
        low = high = 0
        while waiting:
            atom = -heappop(waiting)
            bits, (dividend,) = atoms[atom][:2]
            assert isinstance(bits, int)
            if not (weight := scaled.pop(atom) >> bits):  # exact, by the choice of the scale
                continue
            self.work += len(dividend.terms)
            for inner, c in dividend.terms.items():
                if inner not in scaled and atoms[inner].depth:
                    heappush(waiting, -inner)
                scaled[inner] = scaled.get(inner, 0) + weight * c
            extreme = weight - (weight << bits)
            low, high = low + min(extreme, 0), high + max(extreme, 0)
        (least, most), plain = self._interval(scaled), self._interval(terms)
        return max(-(-(low + least) >> scale), plain[0]), min(high + most >> scale, plain[1])


def _step(terms: Coefficients) -> int:
    return gcd(*(c for atom, c in terms.items() if atom != ONE))


def divided(terms: Coefficients, bits: int) -> tuple[Coefficients, Coefficients]:
    """Split a sum into `rest + 2^bits * whole`, with the smallest coefficients in `rest`."""
    below, rest, whole = (1 << bits) - 1 >> 1, {}, {}
    for atom, c in terms.items():
        quotient = c >> bits if atom == ONE else c + below >> bits
        if quotient:
            whole[atom] = quotient
        if c != quotient << bits:
            rest[atom] = c - (quotient << bits)
    return rest, whole
