"""The neighbours of a term: values that instructions take or give on the way to it.

A formula and a machine seldom say the same thing in the same steps. Each rule here names one
difference between them, and applies only on the targets that have it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, islice

from ...machine import ImmediateKind, Isa, Location
from ...term import Term, ashr, concat, extract, linear_form, rebuild, resize, sext, zext
from ...term.operators import (
    ADD,
    AND,
    ASHR,
    CONCAT,
    DIVISIONS,
    EQ,
    EXTRACT,
    LOAD,
    LSHR,
    MUL,
    OR,
    SDIV,
    SEXT,
    SHL,
    SREM,
    ULT,
    XOR,
)

_MOST_NARROW_TERMS = 28
_MOST_ORDERS = 3


class Neighbours:
    """`of(term)` lists what every rule gives for a term."""

    def __init__(self, isa: Isa, spoils_flags: bool) -> None:
        self.word, self.reach = isa.word, _longest_immediate(isa)
        self.shapes = list(dict.fromkeys((at.low, at.width) for at in isa.registers + isa.parts))
        self.register_widths = sorted({width for _, width in self.shapes})
        self._narrowest = self.register_widths[0]
        self._half = next((part.width for part in isa.parts if part.clears_parent), 0)
        self._fields, self.has_fields = _fields(isa), has_fields(isa)
        rules: list[tuple[object, Callable[[Term], Iterator[Term]]]] = [
            (self.reach < self.word, self.halves),
            (spoils_flags and isa.has_only_a_carry, self._carries),
            (True, self._conditions),
            (self._half, self._lower_halves),
            (True, self._register_parts),
            (True, self._implicit_operands),
        ]
        chosen = [rule for applies, rule in rules if applies]
        self.of = cache(lambda term: [found for rule in chosen for found in rule(term)])

    def _carries(self, term: Term) -> Iterator[Term]:
        """A lone carry flag is set by arithmetic, and read back as 0 and 1 or as a mask."""
        if term.op is ULT and term.args[0].width == self.word:
            a, b = term.args
            yield from (a - b, b - a) if a.is_const or b.is_const else (a - b,)
        elif term.op is EQ and term.args[0].width == self.word:
            difference = term.args[0] ^ term.args[1]
            yield from (difference, -difference, difference - 1)
        for condition in term.args if term.width == self.word else ():
            if condition.op in (EQ, ULT):
                truths = [zext(held, self.word) for held in (condition, ~condition)]
                yield from (*truths, *(-truth for truth in truths))

    def _conditions(self, term: Term) -> Iterator[Term]:
        """A condition may be tested either way round, and be kept in the narrowest register."""
        for condition in term.args if term.width > 1 else ():
            if condition.width == 1:
                yield from (condition, ~condition)
                if term.op is CONCAT or term.args[-1].is_const:
                    yield from (zext(held, self._narrowest) for held in (condition, ~condition))

    def _lower_halves(self, term: Term) -> Iterator[Term]:
        """Writing the lower half of a register clears the rest."""
        half = self._half
        if term.op is EXTRACT and (term.value, term.width) == (0, half):
            yield from (extract(addend, 0, half) for addend in linear_form(term.args[0])[0])
        if term.op is EXTRACT and not term.value and 1 < term.width < self._narrowest:
            yield resize(term.args[0], self._narrowest)  # an operand may be extended from there
        if term.width != self.word:
            return
        if self.has_fields and term.op is AND and term.args[1].is_const:
            yield from [extract(term.args[0], 0, half)] * (not term.args[1].value >> half)
        if term.is_const and not term.value >> half:
            yield extract(term, 0, half)
        pieces = [term] if term.op is CONCAT else []
        for piece in pieces:
            if piece.op is CONCAT:
                pieces += piece.args
            elif piece.op is EXTRACT and piece.args[0].width == half:
                yield zext(piece.args[0], term.width)

    def _register_parts(self, term: Term) -> Iterator[Term]:
        """A concatenation may be built in the parts of one register."""
        if term.op is not CONCAT or term.width not in self.register_widths:
            return
        yield from (each for fields in self._fields for each in _field_by_field(term, fields))
        for low, width in self.shapes:
            if low + width <= term.width and (
                width > self._narrowest or low or width == self._half
            ):
                part = extract(term, low, width)
                if not part.is_const and part.op is not EXTRACT:
                    yield part
            if low and low + width < term.width and not self._fields:
                yield from _before_its_inner_part(term, low, width)
        if term is zext(term.args[1], term.width) and term.args[1].width >= self._narrowest:
            yield from _extended_loads(term.args[1], term.width)

    def _implicit_operands(self, term: Term) -> Iterator[Term]:
        """A double-width product's narrow constant, a narrow shift count, a dividend's sign."""
        op, args, half = term.op, term.args, term.width // 2
        if op in (MUL, *DIVISIONS) and half in self.register_widths:
            widened = any(arg.op in (CONCAT, SEXT) for arg in args)
            yield from (extract(arg, 0, half) for arg in args if widened and arg.is_const)
        if op in (SHL, LSHR, ASHR) and not args[1].is_const:
            yield resize(args[1], self._narrowest)
        elif op in (SDIV, SREM) and term.width in self.register_widths:
            yield ashr(args[0], term.width - 1)

    def halves(self, term: Term) -> Iterator[Term]:
        """Where immediates are short, a constant is made, or added, in two steps."""
        constant = term if term.is_const else term.args[-1] if term.op in (ADD, OR, XOR) else None
        reach = self.reach
        if (
            not constant
            or not constant.is_const
            or constant.width != self.word
            or self.word <= reach
        ):
            return
        if (constant.signed + (1 << reach - 1)) >> reach:
            low = extract(constant, 0, reach)
            is_added = term.op is ADD or (term.is_const and not term.value >> reach)
            low = sext(low, term.width) if is_added else zext(low, term.width)
            high = constant - low
            yield from (low, ashr(high, reach), high >> reach)
            yield high if term.is_const else rebuild(term, (term.args[0], high))


@cache
def _immediates(isa: Isa) -> list[ImmediateKind]:
    kinds = dict.fromkeys(kind for form in isa.forms for kind in form.kinds)
    return [kind for kind in kinds if isinstance(kind, ImmediateKind)]


def _longest_immediate(isa: Isa) -> int:
    return max((kind.bits for kind in _immediates(isa)), default=isa.word)


@cache
def longest_immediates(isa: Isa) -> dict[int, list[ImmediateKind]]:
    """For a word, and a half that clears the rest: the kinds that load a constant in one step."""
    widths = {isa.word, *(part.width for part in isa.parts if part.clears_parent)}
    bits = {width: min(_longest_immediate(isa), width) for width in widths}
    return {
        width: [x for x in _immediates(isa) if (x.width, x.bits, x.signed) == (width, most, True)]
        or [ImmediateKind(width, most)]
        for width, most in bits.items()
    }


@cache
def has_fields(isa: Isa) -> bool:
    """Whether some form takes a length, which is a short immediate that cannot be 0."""
    return any(kind.fits(1) and not kind.fits(0) and kind.bits < 8 for kind in _immediates(isa))


@cache
def _fields(isa: Isa) -> list[list[Location]]:
    """For each register that is made of parts side by side, those, the most significant first."""
    split = ((at, isa.parts_of(at)) for at in isa.registers)
    return [
        sorted(parts, key=lambda part: -part.low)
        for register, parts in split
        if sum(part.mask for part in parts) == register.mask and len(parts) > 1
    ]


def _field_by_field(goal: Term, fields: list[Location]) -> Iterator[Term]:
    """What their register holds when only some of them have reached `goal`."""
    if goal.width != fields[0].whole.width:
        return
    changed = [field for field in fields if field.part_of(goal) is not field.initial]
    for count in range(1, len(changed)) if len(changed) < len(fields) else ():
        for done in islice(combinations(changed, count), _MOST_ORDERS):
            yield concat(*(at.part_of(goal) if at in done else at.initial for at in fields))


def _before_its_inner_part(word: Term, low: int, width: int) -> Iterator[Term]:
    """If `word` is another with new low bits: what it was when only those below `low` were new."""
    top = extract(word, low + width, word.width - low - width)
    if top.op is EXTRACT and (top.value, top.args[0].width) == (low + width, word.width):
        yield concat(extract(top.args[0], low, word.width - low), extract(word, 0, low))


def _extended_loads(low_part: Term, width: int) -> Iterator[Term]:
    """The loads under `low_part`, extended: it may be worked on in a register that already is."""
    narrow = [low_part]
    for inner in narrow:
        if inner.op is not LOAD and len(narrow) < _MOST_NARROW_TERMS:
            narrow += [arg for arg in inner.args if arg.width == inner.width]
    return (zext(inner, width) for inner in narrow if inner.op is LOAD)
