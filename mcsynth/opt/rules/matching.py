"""Applying a rule to code: binding its registers and constants, and testing its conditions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations, islice, product
from operator import itemgetter
from typing import Any

from ...machine import Address, Instruction, Location, Operand, Program
from ...machine.liveness import Live
from ...machine.operands import is_encodable, renaming
from ...term import TRUE, Term, const, substitute
from .rule import Rule

# The operands of some instructions in a row, taken apart: see `fields`.
Fields = tuple[Any, ...]
Frame = Collection[Location] | None  # None if the order of accesses does not matter

_MOST_GUESSES = 64


def apply_rule(rule: Rule, program: Program, live: Live, frame: Frame = None) -> Program | None:
    """Return the rule's replacement for all of `program`, if the rule matches it.

    `live` is what matters afterwards. The caller must know that the rule's assumptions hold.
    """
    if [each.form for each in program] != [each.form for each in rule.before]:
        return None
    matcher, given = RuleMatcher(rule), tuple(x for each in program for x in fields(each))
    new = matcher.replacement(given, live, frame) if matcher.has_shape(given) else None
    return new if new is not None and is_encodable(rule.isa, new) else None


def fields(instruction: Instruction) -> Fields:
    """Return two fields for each register, four for an address, and one for a constant."""
    found: Fields = ()
    for operand in instruction.operands:
        if isinstance(operand, Location):
            found += operand.whole, operand.low
        elif isinstance(operand, Address):
            found += operand.base, operand.index, operand.scale, operand.displacement
        else:
            found += (operand,)
    return found


class RuleMatcher:
    """A rule as tests on the fields of code that has the rule's forms."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._places: dict[Location, int] = {}  # where each register or address is first named
        self._constants: list[tuple[int, Term, int | None]] = []  # with the address that it offsets
        literal: dict[int, object] = {}
        copies: dict[int, int] = {}
        pattern = enumerate(x for each in rule.filled[0] for x in fields(each))
        for place, field in pattern:
            if field in rule.addresses:
                first = self._places.setdefault(field, place)
                *_, (last, distance) = islice(pattern, 3)
                if first != place:
                    copies |= {place + step: first + step for step in range(3)}
                    self._constants.append((last, distance, first + 3))
            elif field in rule.registers:
                copies[place] = self._places.setdefault(field, place)
            elif isinstance(field, Term) and not field.is_const:
                self._constants.append((place, field, None))
            else:
                literal[place] = field
        self._literal, self._wanted = _getter(literal), _getter(literal)(literal)
        self._copies, self._originals = _getter(copies), _getter(copies.values())
        self._named = [(at, self._places[at]) for at in rule.registers if at in self._places]
        self._dead = [(place, mask) for at, place in self._named if (mask := rule.dead.get(at))]

    def has_shape(self, given: Fields) -> bool:
        """Whether the fields that the rule fixes, or names twice, agree with it."""
        return bool(
            self._copies(given) == self._originals(given) and self._literal(given) == self._wanted
        )

    def may_apply(self, given: Fields, live: Live) -> bool:
        """A quick test that the registers which must be dead are, or coincide with others."""
        for place, mask in self._dead:
            register = given[place]
            if (
                live.get(register, 0) & mask
                and sum(given[n] is register for _, n in self._named) < 2
            ):
                return False
        return True

    def replacement(self, given: Fields, live: Live, frame: Frame) -> Program | None:
        """Return the new code for fields that have the shape, if all conditions hold."""
        rule = self.rule
        registers = {at: given[place] for at, place in self._named}
        addresses = {at: given[self._places[at] :][:4] for at in rule.addresses}
        if None in registers.values() or not self._bind_temporaries(registers, given, live):
            return None
        if not self._are_allowed(registers, live):
            return None
        for at, (base, index, _, _) in addresses.items():
            if any(registers.get(each, each) in (base, index) for each in rule.addresses[at]):
                return None
        for at in rule.frame or () if frame is not None else ():
            base, index = addresses[at][:2] if at in addresses else (registers.get(at, at), None)
            if index or base not in (frame or ()):
                return None
        for values in self._values(given):
            new = tuple(self._bound(each, registers, addresses, values) for each in rule.filled[1])
            if all(each.form.accepts(each.operands) for each in new):
                return new
        return None

    def _bind_temporaries(
        self, registers: dict[Location, Location], given: Fields, live: Live
    ) -> bool:
        """Choose a dead register for each one that only the replacement names."""
        rule = self.rule
        for symbolic in (at for at in rule.registers if at not in registers):
            taken, needed = {*given, *registers.values(), *rule.fixed}, rule.dead.get(symbolic, 0)
            choices = rule.isa.vectors if symbolic.is_vector else rule.isa.registers
            idle = (at for at in choices if not (at in taken or live.get(at, 0) & needed))
            if not (chosen := next((at for at in idle if at.width == symbolic.width), None)):
                return False
            registers[symbolic] = chosen
        return True

    def _are_allowed(self, registers: dict[Location, Location], live: Live) -> bool:
        """Whether the registers coincide only where they may, and all that must be dead is."""
        rule = self.rule
        same = (x for x in combinations(registers, 2) if registers[x[0]] is registers[x[1]])
        return (
            not any(live.get(at, 0) & mask for at, mask in rule.dead_bits(registers).items())
            and rule.fixed.isdisjoint(registers.values())
            and all(frozenset(pair) in rule.may_coincide for pair in same)
        )

    def _values(self, given: Fields) -> Iterator[dict[Term, Term]]:
        """Yield values for the free slots that give the constants and meet the conditions."""
        rule = self.rule
        patterns = [pattern for _, pattern, _ in self._constants]
        actual = [
            given[place] if start is None else given[place] - given[start]
            for place, _, start in self._constants
        ]
        found = dict(zip(patterns, actual, strict=True))
        values = {
            each.variable: found[each.variable] for each in rule.free if each.variable in found
        }
        if not all(x.kind.accepts(values[x.variable]) for x in rule.free if x.variable in values):
            return
        # A shift count may show only in the replacement, as where the old code has `1 << count`.
        hidden = [each for each in rule.free if each.variable not in values]
        counts = ([const(n, x.kind.width) for n in range(64) if x.kind.fits(n)] for x in hidden)
        for guess in islice(product(*counts), _MOST_GUESSES):
            values.update(zip((each.variable for each in hidden), guess, strict=True))
            holds = all(_value(each.term, values) is TRUE for each in rule.conditions)
            if holds and [_value(each, values) for each in patterns] == actual:
                yield values

    def _bound(
        self,
        instruction: Instruction,
        registers: dict[Location, Location],
        addresses: dict[Location, Fields],
        values: dict[Term, Term],
    ) -> Instruction:
        register = renaming(self.rule.isa, registers)

        def bound(operand: Operand) -> Operand:
            if isinstance(operand, Location):
                return register(operand)
            if isinstance(operand, Term):
                return _value(operand, values)
            displacement = _value(operand.displacement, values)
            if operand.base and operand.base in addresses:
                base, index, scale, start = addresses[operand.base]
                return Address(operand.width, start + displacement, base, index, scale)
            base, index = (part and register(part) for part in (operand.base, operand.index))
            return Address(operand.width, displacement, base, index, operand.scale, operand.segment)

        return Instruction(instruction.form, tuple(map(bound, instruction.operands)))


def _value(term: Term, values: dict[Term, Term]) -> Term:
    return substitute([term], values)[0] if term.args else values.get(term, term)


def _getter(places: Collection[int]) -> Any:
    return itemgetter(*places) if places else lambda _: ()
