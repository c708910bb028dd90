"""A rule as one natural number, such that every number is a well-formed rule.

A rule is a sequence of choices, each among just what may stand at its place: a form, then a
register that this form takes, and so on. The choices are the digits of the number, the first one
lowest, and each has as many values as there are alternatives. Whether a rule is true is another
matter, which `claims` decides.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import combinations
from typing import TypeVar

from ...machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Location,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
)
from ...machine.operands import registers_of, stand_in
from ...term import TRUE, Term, const, to_signed
from .constants import CONDITIONS, OPERATIONS, Expression, built, number
from .rule import Rule, Slot, add_slot

LONGEST = 8  # instructions on either side of a rule in a pack

_Item = TypeVar("_Item")

_MOST_CONDITIONS, _DEEPEST = 15, 6
_WIDTHS = 8, 16, 32, 64
_NUMBER_BITS = 2, 8, 16, 32, 64  # a number is written in the first of these that holds it
_NUMBER, _VARIABLE, _EXTENDED, _SIGN_EXTENDED = "number", "variable", "extended", "sign-extended"
_LITERAL, _FREE, _COMPUTED = _CONSTANTS = range(3)


def encode_rule(rule: Rule, longest: int = LONGEST) -> int:
    """Raises `ValueError` for a rule that is too long, names a symbol, or makes assumptions."""
    if rule.frame is None or rule.has_red_zone or rule.stack_scratch or rule.assumed is not TRUE:
        raise ValueError("the rule makes assumptions")
    return _Writer(rule, longest).number()


def decode_rule(isa: Isa, forms: int, digits: int, longest: int = LONGEST) -> Rule:
    """Return the rule of a number that was written when the target had so many `forms`."""
    return _Reader(isa, forms, digits, longest).rule()


def old_forms(isa: Isa, forms: int, digits: int) -> list[Form]:
    """Return the forms of the code that a rule replaces, without decoding the rest."""
    digits, last = divmod(digits, LONGEST)
    found = []
    for _ in range(last + 1):
        digits, form = divmod(digits, forms)
        found.append(isa.forms[form])
    return found


@cache
def form_numbers(isa: Isa) -> dict[Form, int]:
    return {form: number for number, form in enumerate(isa.forms)}


def dead_masks(location: Location) -> list[int]:
    """Return the usual sets of dead bits, the smallest first."""
    widths = (width for width in (256, 128, 64, 32, 16, 8) if width < location.width)
    return [*(location.mask >> width << width for width in widths), location.mask]


def _named(isa: Isa, program: Program) -> list[Location]:
    named = dict.fromkeys(at.whole for each in program for at in registers_of(each))
    return [at for at in named if at in isa.registers and at is not isa.stack_pointer]


def _shapes(variables: Sequence[Term], depth: int) -> list[str]:
    inner = [_EXTENDED, _SIGN_EXTENDED, *OPERATIONS] if depth < _DEEPEST else []
    return [_NUMBER, *[_VARIABLE] * bool(variables), *inner]


def _sizes(bits: int) -> list[int]:
    return [*(each for each in _NUMBER_BITS if each < bits), bits]


class _Writer:
    def __init__(self, rule: Rule, longest: int) -> None:
        self._rule, self._longest = rule, longest
        self._digits, self._weight = 0, 1
        self._slots = {slot.variable: slot for slot in rule.slots}
        self._addresses: list[Location] = []
        self._computed: list[Expression] = []

    def number(self) -> int:
        rule, isa = self._rule, self._rule.isa
        self._side(rule.before, is_old=True)
        self._side(rule.after, is_old=False)
        for expression in self._computed:
            self._expression(expression)
        self._put(len(rule.conditions), _MOST_CONDITIONS + 1)
        for condition in rule.conditions:
            self._choose(list(CONDITIONS), condition.pattern)
            self._choose(_WIDTHS, condition.parts[0].term.width)
            for part in condition.parts:
                self._expression(part)
        symbolic = self._subset(_named(isa, rule.before + rule.after), rule.registers)
        self._subset([at for at in isa.registers if at not in symbolic], rule.fixed)
        self._subset(map(frozenset, combinations(symbolic, 2)), rule.may_coincide)
        self._subset(symbolic, rule.results)
        for at in self._subset(isa.locations, [at for at in rule.dead if rule.dead[at]]):
            usual = [*dead_masks(at), None]
            if self._choose(usual, rule.dead[at] if rule.dead[at] in usual else None) is None:
                self._put(rule.dead[at] - 1, at.mask)
        used = [*symbolic, *(at for at in isa.registers if at in rule.fixed)]
        for address in self._addresses:
            self._subset(used, rule.addresses[address])
        self._subset([*used, *self._addresses], rule.frame or ())
        return self._digits

    def _put(self, digit: int, base: int) -> None:
        if not 0 <= digit < base:
            raise ValueError("the rule is beyond the limits of the format")
        self._digits += digit * self._weight
        self._weight *= base

    def _choose(self, options: Sequence[_Item], chosen: _Item) -> _Item:
        self._put(options.index(chosen), len(options))
        return chosen

    def _subset(self, options: Iterable[_Item], chosen: Collection[_Item]) -> list[_Item]:
        return [each for each in options if self._choose((False, True), each in chosen)]

    def _side(self, program: Program, is_old: bool) -> None:
        numbers = form_numbers(self._rule.isa)
        self._put(len(program) - is_old, self._longest + 1 - is_old)
        for instruction in program:
            self._put(numbers.get(instruction.form, -1), len(numbers))
        for instruction in program:
            for kind, operand in zip(instruction.form.kinds, instruction.operands, strict=True):
                match kind, operand:
                    case RegisterKind(), Location() as register:
                        self._choose(kind.choices, register)
                    case ImmediateKind(), Term() as constant:
                        self._constant(kind, constant)
                    case MemoryKind(), Address() as address:
                        self._address(kind, address, is_old)

    def _address(self, kind: MemoryKind, address: Address, is_old: bool) -> None:
        known = self._addresses
        variable = address.base if address.base in self._rule.addresses else None
        if variable and variable not in known:  # its first use, which has no displacement
            self._put(len(known) + 1, len(known) + 1 + is_old)
            known.append(variable)
            return
        self._put(known.index(variable) + 1 if variable else 0, len(known) + 1 + is_old)
        if not variable:
            self._choose(kind.bases, address.base)
            if self._choose(kind.indexes, address.index):
                self._choose(kind.scales, address.scale)
        self._constant(kind.displacement, address.displacement)

    def _constant(self, kind: ImmediateKind, constant: Term) -> None:
        slot = self._slots.get(constant)
        filling = self._rule.filling[slot] if slot else Expression(constant)
        if filling.term.is_const and kind.fits(filling.term.value):
            self._choose(_CONSTANTS, _LITERAL)
            self._number(filling.term, kind)
        elif not slot:
            raise ValueError("the rule names a symbol")
        elif self._choose(_CONSTANTS, _FREE if filling.term is constant else _COMPUTED) != _FREE:
            self._computed.append(filling)

    def _number(self, constant: Term, kind: ImmediateKind) -> None:
        sizes = _sizes(kind.bits)
        fitting = (
            n for n in sizes if ImmediateKind(kind.width, n, kind.signed).fits(constant.value)
        )
        bits = self._choose(sizes, next(fitting, -1))
        self._put(constant.value % (1 << bits), 1 << bits)

    def _expression(self, expression: Expression, depth: int = 0) -> None:
        term, parts = expression.term, expression.parts
        variables = [each.variable for each in self._rule.free if each.kind.width == term.width]
        shapes = _shapes(variables, depth)
        if term.is_const:
            self._choose(shapes, _NUMBER)
            self._number(term, ImmediateKind(term.width, term.width))
            return
        if not parts:
            self._choose(shapes, _VARIABLE)
            self._choose(variables, term)
        elif expression.pattern in OPERATIONS:
            self._choose(shapes, expression.pattern)
        else:
            is_signed = parts[0].resized(term.width, signed=False).term is not term
            self._choose(shapes, _SIGN_EXTENDED if is_signed else _EXTENDED)
            self._choose(_WIDTHS, parts[0].term.width)
        for part in parts:
            self._expression(part, depth + 1)


class _Reader:
    def __init__(self, isa: Isa, forms: int, digits: int, longest: int) -> None:
        self._isa, self._forms, self._digits, self._longest = isa, forms, digits, longest
        self._slots: list[Slot] = []
        self._free: list[Slot] = []
        self._addresses: list[Location] = []

    def rule(self) -> Rule:
        isa = self._isa
        before, after = self._side(is_old=True), self._side(is_old=False)
        filling = {
            slot: Expression(slot.variable)
            if slot in self._free
            else self._expression(slot.kind.width)
            for slot in self._slots
        }
        conditions = tuple(self._condition() for _ in range(self._take(_MOST_CONDITIONS + 1)))
        named = _named(isa, before + after)
        symbolic = self._subset(named)
        fixed = {*self._subset([at for at in isa.registers if at not in symbolic])}
        fixed |= {isa.stack_pointer, *named}.difference(symbolic)
        may_coincide = self._subset(list(map(frozenset, combinations(symbolic, 2))))
        results = self._subset(symbolic)
        dead = {
            at: self._choose([*dead_masks(at), None]) or self._take(at.mask) + 1
            for at in self._subset(isa.locations)
        }
        used = [*symbolic, *(at for at in isa.registers if at in fixed)]
        addresses = {at: frozenset(self._subset(used)) for at in self._addresses}
        return Rule(
            isa,
            before,
            after,
            tuple(self._slots),
            filling,
            dead,
            tuple(symbolic),
            frozenset(fixed),
            frozenset(may_coincide),
            frozenset(results),
            conditions,
            addresses,
            frame=frozenset(self._subset([*used, *addresses])),
            has_red_zone=False,
        )

    def _take(self, base: int) -> int:
        self._digits, digit = divmod(self._digits, base)
        return digit

    def _choose(self, options: Sequence[_Item]) -> _Item:
        self._digits, digit = divmod(self._digits, len(options))
        return options[digit]

    def _subset(self, options: Sequence[_Item]) -> list[_Item]:
        bits = self._take(1 << len(options))
        return [each for place, each in enumerate(options) if bits >> place & 1]

    def _side(self, is_old: bool) -> Program:
        length = self._take(self._longest + 1 - is_old) + is_old
        forms = [self._isa.forms[self._take(self._forms)] for _ in range(length)]
        return tuple(
            Instruction(form, tuple([self._operand(kind, is_old) for kind in form.kinds]))
            for form in forms
        )

    def _operand(self, kind: RegisterKind | ImmediateKind | MemoryKind, is_old: bool) -> Operand:
        if isinstance(kind, RegisterKind):
            return self._choose(kind.choices)
        if isinstance(kind, ImmediateKind):
            return self._constant(kind, is_displacement=False)
        known, word = self._addresses, self._isa.word
        if (variable := self._take(len(known) + 1 + is_old)) > len(known):
            known.append(stand_in(len(known), word))
            return Address(kind.width, const(0, word), known[-1])
        base = known[variable - 1] if variable else self._choose(kind.bases)
        index = None if variable else self._choose(kind.indexes)
        scale = self._choose(kind.scales) if index else 1
        displacement = self._constant(kind.displacement, is_displacement=True)
        return Address(
            kind.width, displacement, base, index, scale, kind.segment, kind.signed_index
        )

    def _constant(self, kind: ImmediateKind, is_displacement: bool) -> Term:
        if (how := self._choose(_CONSTANTS)) == _LITERAL:
            if kind.fits((literal := self._number(kind)).value):
                return literal
            how = _FREE  # on some targets, not every number of that size has an encoding
        slot = add_slot(self._slots, kind, const(0, kind.width), is_displacement)
        self._free += [slot] * (how == _FREE)
        return slot.variable

    def _number(self, kind: ImmediateKind) -> Term:
        bits = self._choose(_sizes(kind.bits))
        value = self._take(1 << bits)
        return const(to_signed(value, bits) if kind.signed else value, kind.width)

    def _condition(self) -> Expression:
        pattern, width = self._choose(list(CONDITIONS)), self._choose(_WIDTHS)
        return built(pattern, *(self._expression(width) for _ in range(pattern.count("{}"))))

    def _expression(self, width: int, depth: int = 0) -> Expression:
        variables = [each.variable for each in self._free if each.kind.width == width]
        shape = self._choose(_shapes(variables, depth))
        if shape == _NUMBER:
            return number(self._number(ImmediateKind(width, width)))
        if shape == _VARIABLE:
            return Expression(self._choose(variables))
        if shape in OPERATIONS:
            parts = (self._expression(width, depth + 1) for _ in range(shape.count("{}")))
            return built(shape, *parts)
        inner = self._expression(self._choose(_WIDTHS), depth + 1)
        return inner.resized(width, signed=shape == _SIGN_EXTENDED)
