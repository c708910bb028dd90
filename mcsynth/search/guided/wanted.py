"""The values worth computing: the spec's subterms, and what lies one step from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from itertools import permutations

import numpy as np

from ...machine import ImmediateKind, Isa
from ...term import Term, ashr, const, extract, linear_form, rebuild, resize, sext, subterms, zext
from ...term.operators import (
    ADD,
    AND,
    ASHR,
    CONCAT,
    EXTRACT,
    LOAD,
    LSHR,
    MUL,
    OR,
    SDIV,
    SEXT,
    SHL,
    SREM,
    SUB,
    UDIV,
    UREM,
    XOR,
    Op,
)
from .cells import Cells
from .values import Values

_NEAR_TERMS = 28
_MOVING_BITS = (AND, OR, SHL, LSHR)


class _Loads:
    def __contains__(self, term: object) -> bool:
        return isinstance(term, Term) and (term.op is LOAD or not term.width)


class Pool(Enum):
    VALUES = 1
    CONSTANTS = 2  # values, and further constants as immediates
    POSITIONS = 3  # only numbers of bits, for forms with several immediates


# What may serve as one input of an operation, with its width.
Slot = tuple[int, Pool]


@dataclass
class Near:
    """Values by width, the nearest first."""

    ops: set[Op] = field(default_factory=set)  # at the top of the term
    variables: dict[int, list[int]] = field(default_factory=dict)
    constants: dict[int, list[int]] = field(default_factory=dict)
    immediates: dict[int, list[int]] = field(default_factory=dict)

    positions: dict[int, list[int]] = field(default_factory=dict)

    def pool(self, width: int, pool: Pool, most: int) -> list[int]:
        if pool is Pool.POSITIONS:
            return self.positions.get(width, [])
        if most < 4:
            return self.variables.get(width, [])[:most]
        constants = self.immediates if pool is Pool.CONSTANTS else self.constants
        return self.variables.get(width, [])[:most] + constants.get(width, [])[:most]


class Wanted:
    """`by_width` holds the values that a register or a condition could have."""

    def __init__(self, isa: Isa, values: Values, cells: Cells, roots: list[Term]) -> None:
        self._values = values
        self._word, self._reach = isa.word, _longest_immediate(isa)
        self._half = next((part.width for part in isa.parts if part.clears_parent), 0)
        self.shapes = list(dict.fromkeys((at.low, at.width) for at in isa.registers + isa.parts))
        self._narrowest = min(width for _, width in self.shapes)
        self._register_widths = sorted({width for _, width in self.shapes})
        self.by_width: dict[int, dict[int, None]] = {}
        self._immediates: dict[int, list[int]] = {}
        # What a register may hold on the way to an address; the constant is a displacement.
        accesses = cells.reads + cells.writes
        addresses = [cell.address for cell in accesses]
        bases = [at.args[0] if at.op is ADD and at.args[1].is_const else at for at in addresses]
        bases += [term for at in addresses for term in list(self._halves(at))[-1:]]
        stored = [cell.content for cell in cells.writes if cell.stores & cells.required]
        roots = [*roots, *bases, *stored]
        self._beside = cache(lambda term: list(self._find_beside(term)))
        self._inner = subterms(roots, known=_Loads())
        self.terms = list(dict.fromkeys([*roots, *self._inner, *self._arguments()]))
        for term in self.terms:
            if term.width in self._register_widths:
                self.add(values.of(term))
            elif term.width < isa.word and (term.op is LOAD or term in stored):
                # No register is this narrow, so it is extended on its way through one.
                self.add(values.of(term))
                if term.op is not EXTRACT or term.value:
                    self.add(values.of(zext(term, isa.word)))
            for other in self._beside(term):
                self.add(values.of(other))
        for value in cells.stack_references:
            self.add(value)
        for cell in accesses:
            address = values.of(cell.address)
            if cell.content.width == isa.word and cells.may_be_stack(address):
                self.add(address)
        self.computed = [
            t
            for t in self.terms
            if t.width in self._register_widths and t.args and t.op is not LOAD
        ]
        self.widths = frozenset(self.by_width)
        self._add_constants()
        short = ImmediateKind(isa.word, min(self._reach, isa.word))
        words = self.by_width.get(isa.word, ())
        self.built_constants = {
            value
            for value in words
            if values.is_constant(value) and not short.fits(values.first(value))
        }
        self.pool = cache(self._pool)
        narrow = (term for term in stored if term.width not in self._register_widths)
        self.built_constants |= {values.of(term) for term in narrow if term.is_const}

    def add(self, value: int) -> None:
        self.by_width.setdefault(self._values.widths[value], {})[value] = None

    def __contains__(self, value: int) -> bool:
        return value in self.by_width.get(self._values.widths[value], ())

    def _arguments(self) -> Iterator[Term]:
        return (arg for term in self._inner for arg in term.args)

    def _find_beside(self, term: Term) -> Iterator[Term]:
        """What instructions take or give where the formula says `term`."""
        op, args = term.op, term.args
        if self._reach < self._word == term.width:
            yield from self._halves(term)
        if term.width > 1 and op is not LOAD:
            for condition in (arg for arg in args if arg.width == 1):
                yield from (condition, ~condition)
                if op is CONCAT or args[-1].is_const:
                    yield from (zext(held, self._narrowest) for held in (condition, ~condition))
        if self._half and term.width == self._word:
            yield from self._through_half(term, self._half)
        elif op is EXTRACT and (term.value, term.width) == (0, self._half):
            yield from (extract(addend, 0, term.width) for addend in linear_form(args[0])[0])
        if op is CONCAT and term.width in self._register_widths:
            for low, width in self.shapes:
                if low + width <= term.width and (width > self._narrowest or low):
                    part = extract(term, low, width)
                    if not part.is_const and part.op is not EXTRACT:
                        yield part
            if args[0] is const(0, args[0].width) and args[1].width >= self._narrowest:
                # The low part may be worked on in place, in a register that is already extended.
                narrow = [args[1]]
                for inner in narrow:
                    if inner.op is not LOAD and len(narrow) < _NEAR_TERMS:
                        narrow += [arg for arg in inner.args if arg.width == inner.width]
                yield from (zext(inner, term.width) for inner in narrow if inner.op is LOAD)
        elif op in (MUL, UDIV, UREM, SDIV, SREM) and term.width // 2 in self._register_widths:
            if any(arg.op in (CONCAT, SEXT) for arg in args):
                yield from (extract(arg, 0, term.width // 2) for arg in args if arg.is_const)
        if op in (SHL, LSHR, ASHR) and not args[1].is_const:
            yield resize(args[1], self._narrowest)
        elif op in (SDIV, SREM) and term.width in self._register_widths:
            yield ashr(args[0], term.width - 1)

    def _through_half(self, term: Term, half: int) -> Iterator[Term]:
        """Writing the lower half of a register clears the rest."""
        if term.is_const and not term.value >> half:
            yield extract(term, 0, half)
        pieces = [term] if term.op is CONCAT else []
        for piece in pieces:
            if piece.op is CONCAT:
                pieces += piece.args
            elif piece.op is EXTRACT and piece.args[0].width == half:
                yield zext(piece.args[0], term.width)

    def _add_constants(self) -> None:
        """Zero may be wanted in a register; other constants that are not subterms are not."""
        values = self._values
        numbers = {0: None} | {n: None for term in self.terms for n in _constants_in(term)}
        families: dict[int, list[int]] = {}
        for width in self._register_widths[-2:]:
            for value in self.by_width.get(width, ()):
                if not values.is_constant(value):
                    families.setdefault(values.family(value), []).append(value)
        for family in families.values():
            for a, b in permutations(family[:12], 2):
                numbers[values.distance(a, b) or 0] = None
        for width in self._register_widths:
            if width in self.widths:
                self.add(values.of(const(0, width)))
            if width in self.widths or width == self._narrowest:
                fitting = (number for number in numbers if abs(number) >> width == 0)
                self._immediates[width] = [values.of(const(n, width)) for n in fitting]

    def _pool(self, width: int, pool: Pool) -> list[int]:
        extra = () if pool is Pool.VALUES else self._immediates.get(width, ())
        return list(dict.fromkeys([*self.by_width.get(width, ()), *extra]))

    def near(self, term: Term) -> Near:
        """The wanted values and the constants that `term` is most directly made of."""
        values, queue, near = self._values, {term: None}, Near()
        found, numbers = list(self._beside(term)), dict[int, None]()
        for inner in (pending := [term]):
            if inner is not term:
                found += [inner, *self._beside(inner)]
            numbers |= dict.fromkeys(_constants_in(inner))
            if inner.op is not LOAD and len(pending) < _NEAR_TERMS:
                pending += [arg for arg in dict.fromkeys(inner.args) if arg not in queue]
                queue |= dict.fromkeys(inner.args)
        near.ops.update(inner.op for inner in pending[:4])
        numbers |= dict.fromkeys(other.signed for other in found if other.is_const)
        found += [const(0, width) for width in self.by_width]
        for value in dict.fromkeys(values.of(t) for t in found if t.width in self.by_width):
            if value in self:
                kind = near.constants if values.is_constant(value) else near.variables
                kind.setdefault(values.widths[value], []).append(value)
        for width in self._immediates:
            fitting = (number for number in (0, *numbers) if abs(number) >> width == 0)
            near.immediates[width] = [values.of(const(number, width)) for number in fitting]
        extends = term.op is CONCAT and term.args[0].is_const
        if self._reach < self._word == term.width and (extends or term.op in _MOVING_BITS):
            numbers = dict.fromkeys(self._positions(pending[:5]))
            near.positions[term.width] = [values.of(const(n, term.width)) for n in numbers]
        return near

    def _positions(self, terms: list[Term]) -> Iterator[int]:
        """Distances, and the ends of fields counted from either side."""
        word = self._word
        yield from (0, word - 1)
        for term in terms:
            if term.op in (SHL, LSHR, ASHR, EXTRACT, CONCAT):
                for number in _constants_in(term.args[-1] if term.args[-1].is_const else term)[:1]:
                    yield from (number % word, -number % word)
            if term.width == word and term.op in (*_MOVING_BITS, CONCAT):
                used = int(np.bitwise_or.reduce(self._values.samples[term]))
                if term.op is AND and term.args[1].is_const and term.args[0].op not in _MOVING_BITS:
                    used = term.args[1].value
                edges = (used ^ (used << 1 | used >> word - 1)) & term.ones
                if edges.bit_count() <= 2:
                    for edge in (index for index in range(word) if edges >> index & 1):
                        yield word - 1 - edge if used >> edge & 1 else -edge % word

    def _halves(self, term: Term) -> Iterator[Term]:
        """Where immediates are short, a constant is made, or added, in two steps."""
        constant = term if term.is_const else term.args[-1] if term.op in (ADD, OR, XOR) else None
        reach = self._reach
        if not constant or not constant.is_const or constant.width <= reach:
            return
        if (constant.signed + (1 << reach - 1)) >> reach:
            low = extract(constant, 0, reach)
            low = sext(low, term.width) if term.op is ADD else zext(low, term.width)
            high = constant - low
            yield from (low, ashr(high, reach), high >> reach)
            yield high if term.is_const else rebuild(term, (term.args[0], high))


@cache
def _longest_immediate(isa: Isa) -> int:
    kinds = (kind for form in isa.forms for kind in form.kinds)
    return max((kind.bits for kind in kinds if isinstance(kind, ImmediateKind)), default=isa.word)


def _constants_in(term: Term) -> list[int]:
    if term.is_const:
        return [term.signed, -term.signed] if term.width > 1 else []
    if term.op is SUB and term.args[0].is_const:
        return [-1]
    if term.op is EXTRACT and term.value:
        return [term.value]
    if term.op in (MUL, SHL) and term.args[1].is_const:
        value = term.args[1].value
        return [1 << value] if term.op is SHL else [value.bit_length() - 1]
    return []
