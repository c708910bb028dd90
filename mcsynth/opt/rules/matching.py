"""Applying a rule to code: binding its registers and constants, and testing its conditions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product

from ...machine import Address, Location, Operand, Program
from ...machine.liveness import Live
from ...machine.operands import is_encodable, mapped, renaming
from ...term import TRUE, Term, const, substitute
from .rule import Rule


def apply_rule(rule: Rule, program: Program, live: Live) -> Program | None:
    """Return the rule's replacement for all of `program`, if the rule matches it.

    `live` is what matters afterwards. The caller must know that `assumed` and `assumptions` hold.
    """
    if [each.form for each in program] != [each.form for each in rule.before]:
        return None
    pairs = list(zip(_leaves(rule.before), _leaves(program), strict=True))
    variables = {slot.variable for slot in rule.free}
    given = {
        a: b for a, b in pairs if a in variables and isinstance(a, Term) and isinstance(b, Term)
    }
    named = ((a, b) for a, b in pairs if isinstance(a, Location) and isinstance(b, Location))
    registers = {a.whole: b.whole for a, b in named if a.whole in rule.registers}
    if not _bind_temporaries(rule, registers, live) or not _are_allowed(rule, registers, live):
        return None
    # A shift count may show only in the replacement, as where the old code has `1 << count`.
    hidden = [slot for slot in rule.free if slot.variable not in given]
    for counts in product(*(range(rule.isa.word) for _ in hidden)):
        given |= {x.variable: const(n, x.kind.width) for x, n in zip(hidden, counts, strict=True)}
        holds, before, after = _instantiated(rule, registers, given)
        if holds and before == program and is_encodable(rule.isa, after):
            return after
    return None


def _instantiated(
    rule: Rule, registers: dict[Location, Location], given: dict[Term, Term]
) -> tuple[bool, Program, Program]:
    """Return whether the constants meet the rule's conditions, and its two sides with them."""
    holds, *values = substitute([rule.given, *(each.term for each in rule.filling.values())], given)
    constants = dict(zip((slot.variable for slot in rule.filling), values, strict=True))
    before, after = (
        tuple(mapped(x, renaming(rule.isa, registers), lambda t: constants.get(t, t)) for x in side)
        for side in (rule.before, rule.after)
    )
    return holds is TRUE, before, after


def _leaves(program: Program) -> Iterator[Operand | None]:
    """Yield the operands, with each address taken apart."""
    for operand in (operand for each in program for operand in each.operands):
        if isinstance(operand, Address):
            yield from (operand.base, operand.index, operand.displacement)
        else:
            yield operand


def _bind_temporaries(rule: Rule, registers: dict[Location, Location], live: Live) -> bool:
    """Choose a dead register for each one that only the replacement names."""
    for symbolic in (at for at in rule.registers if at not in registers):
        taken = {*registers.values(), *rule.fixed_registers}
        needed = rule.dead.get(symbolic, 0)
        idle = (at for at in rule.isa.registers if at not in taken and not live.get(at, 0) & needed)
        if not (chosen := next(idle, None)):
            return False
        registers[symbolic] = chosen
    return True


def _are_allowed(rule: Rule, registers: dict[Location, Location], live: Live) -> bool:
    """Whether the registers coincide only where they may, and all that must be dead is."""
    same = (pair for pair in combinations(registers, 2) if registers[pair[0]] is registers[pair[1]])
    dead = {at: mask for at, mask in rule.dead.items() if at not in registers}
    for symbolic, actual in registers.items():
        twins = (each for each in registers if registers[each] is actual)
        if all(rule.dead.get(each) for each in twins):
            dead[actual] = dead.get(actual, 0) | rule.dead[symbolic]
    return (
        all(frozenset(pair) in rule.may_coincide for pair in same)
        and set(registers.values()).isdisjoint(rule.fixed_registers)
        and not any(live.get(at, 0) & mask for at, mask in dead.items())
    )
