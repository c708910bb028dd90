"""The values worth computing: the spec's subterms, and what lies one step from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from ...machine import Isa
from ...term import Term, ashr, const, extract, resize, subterms, zext
from ...term.operators import (
    ADD,
    ASHR,
    CONCAT,
    EXTRACT,
    LOAD,
    LSHR,
    MUL,
    SDIV,
    SHL,
    SREM,
)
from .cells import Cells
from .values import Values

_NEAR_TERMS = 28


class _Loads:
    def __contains__(self, term: object) -> bool:
        return isinstance(term, Term) and (term.op is LOAD or not term.width)


class Wanted:
    """`by_width` holds the values that a register or a condition could have."""

    def __init__(self, isa: Isa, values: Values, cells: Cells, roots: list[Term]) -> None:
        self._values = values
        self.shapes = list(dict.fromkeys((at.low, at.width) for at in isa.registers + isa.parts))
        self._narrowest = min(width for _, width in self.shapes)
        self._register_widths = sorted({width for _, width in self.shapes})
        self.by_width: dict[int, dict[int, None]] = {}
        # What a register may hold on the way to an address; the constant is a displacement.
        accesses = cells.reads + cells.writes
        addresses = [cell.address for cell in accesses]
        bases = [at.args[0] if at.op is ADD and at.args[1].is_const else at for at in addresses]
        roots = [*roots, *bases, *(c.content for c in cells.writes if c.stores & cells.required)]
        self._inner = subterms(roots, known=_Loads())
        self.terms = list(dict.fromkeys([*roots, *self._inner, *self._arguments()]))
        for term in self.terms:
            if term.width in self._register_widths:
                self.add(values.of(term))
            for other in self._beside(term):
                self.add(values.of(other))
        for value in cells.stack_references:
            self.add(value)
        for cell in accesses:
            address = values.of(cell.address)
            if cells.may_be_stack(address):
                self.add(address)
        self.widths = frozenset(self.by_width)
        self._add_constants()

    def add(self, value: int) -> None:
        self.by_width.setdefault(self._values.widths[value], {})[value] = None

    def __contains__(self, value: int) -> bool:
        return value in self.by_width.get(self._values.widths[value], ())

    def _arguments(self) -> Iterator[Term]:
        return (arg for term in self._inner for arg in term.args)

    def _beside(self, term: Term) -> Iterator[Term]:
        """What instructions take or give where the formula says `term`."""
        op, args = term.op, term.args
        if term.width > 1 and op is not LOAD:
            for condition in (arg for arg in args if arg.width == 1):
                yield from (condition, ~condition)
                if op is CONCAT or args[-1].is_const:
                    yield from (zext(held, self._narrowest) for held in (condition, ~condition))
        if op is CONCAT and term.width in self._register_widths:
            for low, width in self.shapes:
                if low + width <= term.width and (width > self._narrowest or low):
                    part = extract(term, low, width)
                    if not part.is_const and part.op is not EXTRACT:
                        yield part
        elif op in (SHL, LSHR, ASHR) and not args[1].is_const:
            yield resize(args[1], self._narrowest)
        elif op in (SDIV, SREM) and term.width in self._register_widths:
            yield ashr(args[0], term.width - 1)

    def _add_constants(self) -> None:
        values = self._values
        numbers = {0: None} | {n: None for term in self.terms for n in _constants_in(term)}
        families: dict[int, list[int]] = {}
        for width in self._register_widths[-2:]:
            for value in self.by_width.get(width, ()):
                if not values.is_constant(value):
                    families.setdefault(values.family(value), []).append(value)
        for family in families.values():
            for a, b in permutations(family[-12:], 2):
                numbers[values.distance(a, b) or 0] = None
        for width in self._register_widths:
            if width in self.widths or width == self._narrowest:
                for number in numbers:
                    if abs(number) >> width == 0:
                        self.add(values.of(const(number, width)))

    def near(self, term: Term) -> dict[int, list[int]]:
        """By width, the wanted values that `term` is most directly made of."""
        values, queue, found = self._values, [term], []
        for inner in queue:
            found += [inner, *self._beside(inner)] if inner is not term else self._beside(inner)
            numbers = _constants_in(inner)
            found += [const(number, width) for number in numbers for width in self.by_width]
            if inner.op is not LOAD and len(queue) < _NEAR_TERMS:
                queue += [arg for arg in inner.args if arg not in queue]
        zeros = (const(0, width) for width in self.by_width)
        return self.grouped(values.of(t) for t in (*zeros, *found) if t.width in self.by_width)

    def grouped(self, values: Iterable[int]) -> dict[int, list[int]]:
        groups: dict[int, list[int]] = {}
        for value in dict.fromkeys(values):
            if value in self:
                groups.setdefault(self._values.widths[value], []).append(value)
        return groups


def _constants_in(term: Term) -> list[int]:
    if term.is_const:
        return [term.signed, -term.signed] if term.width > 1 else []
    if term.op is EXTRACT and term.value:
        return [term.value]
    if term.op in (MUL, SHL) and term.args[1].is_const:
        value = term.args[1].value
        return [1 << value] if term.op is SHL else [value.bit_length() - 1]
    return []
