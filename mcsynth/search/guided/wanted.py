"""The values worth computing: the spec's subterms, and what lies one step from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import cache
from itertools import permutations

from ...machine import Isa
from ...term import Term, TermsWhere, const, resize, subterms, zext
from ...term.operators import ADD, EXTRACT, LOAD, MUL, SHL, SUB
from .cells import MemoryCells
from .neighbours import Neighbours, longest_immediates
from .values import Values

# Large terms that one instruction is known to compute, with the values that it computes them from.
Shortcuts = Mapping[Term, tuple[Term, ...]]

_WIDE = 0xFFFF


class Pool(IntEnum):
    VALUES = 1
    CONSTANTS = 2  # values, and further constants as immediates
    POSITIONS = 3  # only numbers of bits, for forms with several immediates
    SOURCES = 4  # the words whose bits those forms move
    FIELDS = 5  # as POSITIONS, for forms that take a field's lowest bit and its length
    COUNTS = 6  # by which one of several operands is shifted


# What may serve as one input of an operation, with its width.
Slot = tuple[int, Pool]


class Wanted:
    """`by_width` holds the values that a register or a condition could have."""

    def __init__(
        self,
        isa: Isa,
        values: Values,
        cells: MemoryCells,
        roots: list[Term],
        spoils_flags: bool,
        shortcuts: Shortcuts,
    ) -> None:
        self._values, self.shortcuts = values, shortcuts
        self._holds_zero = not isa.has_zero_register
        self.neighbours = neighbours = Neighbours(isa, spoils_flags)
        self.shapes, self._register_widths = neighbours.shapes, neighbours.register_widths
        self.by_width: dict[int, dict[int, None]] = {}
        self.immediates: dict[int, list[int]] = {}
        # What a register may hold on the way to an address; the constant is a displacement.
        accesses = cells.reads + cells.writes
        addresses = [cell.address for cell in accesses]
        bases = [at.args[0] if at.op is ADD and at.args[1].is_const else at for at in addresses]
        bases += [term for at in addresses for term in list(neighbours.halves(at))[-1:]]
        bases += map(_without_number, addresses if neighbours.has_fields else ())
        stored = [cell.content for cell in accesses if cell.stores & cells.required]
        roots = [*roots, *bases, *stored]
        ends = TermsWhere(lambda term: term.op is LOAD or not term.width or term in shortcuts)
        self._inner = subterms(roots, known=ends)
        self.terms = list(dict.fromkeys([*roots, *self._inner, *self._arguments()]))
        if isa.stepping_stones:
            stones = (stone for term in self.terms for stone in isa.stepping_stones(term))
            more = subterms(stones, known=ends)
            self.terms = list(dict.fromkeys([*self.terms, *more]))
        for term in self.terms:
            if term.width in self._register_widths:
                self.add(values.of(term))
            elif term.width < isa.word and (term.op is LOAD or term in stored):
                # No register is this narrow, so it is extended on its way through one.
                self.add(values.of(term))
                if term.op is not EXTRACT or term.value:
                    self.add(values.of(zext(term, isa.word)))
                if self._register_widths[0] < isa.word and term.width < self._register_widths[0]:
                    whole = term.args[0] if term.op is EXTRACT and not term.value else term
                    self.add(values.of(resize(whole, self._register_widths[0])))
            for other in neighbours.of(term):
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
        self.built_constants = {
            value
            for width, kinds in longest_immediates(isa).items()
            for value in self.by_width.get(width, ())
            if values.is_constant(value) and not any(x.fits(values.first(value)) for x in kinds)
        }
        # Arithmetic whose result happens to be constant may still be wanted for its flags.
        folded = (values.of(t) for t in self.terms if t.args and t.width == isa.word)
        self.built_constants |= {v for v in folded if values.is_constant(v) and values.first(v) > 1}
        self.pool = cache(self._pool)
        narrow = (term for term in stored if term.width not in self._register_widths)
        self.built_constants |= {values.of(term) for term in narrow if term.is_const}

    def add(self, value: int) -> None:
        self.by_width.setdefault(self._values.widths[value], {})[value] = None

    def __contains__(self, value: int) -> bool:
        return value in self.by_width.get(self._values.widths[value], ())

    def is_input(self, value: int) -> bool:
        """Whether a step may read a value from a register."""
        return value in self and bool(self._holds_zero or self._values.lanes[value])

    def _arguments(self) -> Iterator[Term]:
        return (arg for term in self._inner for arg in term.args)

    def _add_constants(self) -> None:
        """Zero may be wanted in a register; other constants that are not subterms are not."""
        values = self._values
        numbers = {0: None} | {n: None for term in self.terms for n in constants_in(term)}
        families: dict[int, list[int]] = {}
        for width in self._register_widths[-2:]:
            for value in self.by_width.get(width, ()):
                if not values.is_constant(value):
                    families.setdefault(values.family(value), []).append(value)
        for family in families.values():
            for a, b in permutations(family[:12], 2):
                numbers[values.distance(a, b) or 0] = None
        if self.neighbours.has_fields:  # a constant of several moves may be made from another
            wide = [t.signed for t in self.terms if t.is_const and abs(t.signed) > _WIDE][:8]
            numbers |= {a - b: None for a, b in permutations(wide, 2) if abs(a - b) <= _WIDE}
        for width in self._register_widths:
            if width in self.widths:
                self.add(values.of(const(0, width)))
            if width in self.widths or width == self._register_widths[0]:
                fitting = (number for number in numbers if abs(number) >> width == 0)
                self.immediates[width] = [values.of(const(n, width)) for n in fitting]

    def _pool(self, width: int, pool: Pool) -> list[int]:
        if pool is Pool.COUNTS:
            return [x for x in self.immediates.get(width, ()) if self._values.first(x) < width]
        extra = () if pool is Pool.VALUES else self.immediates.get(width, ())
        held = filter(self.is_input, self.by_width.get(width, ()))
        return list(dict.fromkeys([*held, *extra]))


def _without_number(address: Term) -> Term:
    """The sum without the constants among its addends, which a displacement can add."""
    if address.op is not ADD:
        return address
    a, b = address.args
    return _without_number(a) + (0 if b.is_const else _without_number(b))


def constants_in(term: Term) -> list[int]:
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
