"""From one gain that a search found to a rule for a pack, in a fraction of a second.

A constant stays as it is where no other value gains, since a wider rule would be matched in vain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cost, Instruction, Location, Operand, Program
from ...machine.operands import is_encodable, mapped, stand_in
from ...proof import Proved
from ...spec.region import Region
from ...term import Term, const, offset, substitute
from .claims import clobbered, prove_rule
from .constants import Expression
from .encoding import decode_rule
from .generalize import example_rule, holds, old_slots, widened, with_free_constants
from .matching import apply_rule
from .pack import record_of
from .rule import Rule, Slot

_WORK, _WORK_FOR_CONSTANTS, _WORK_FOR_A_CONSTANT = 1.0, 0.3, 0.12  # nominal seconds


def learned_rule(region: Region, better: Program, cost: Cost) -> int | None:
    """Return the record of a rule that covers the example, proved as it is written down."""
    isa, budget = region.isa, Budget(_WORK)
    try:
        region, better = _essence(region, better, cost, budget)
        rule = next((x for x in _guesses(region, better) if holds(x, budget)), None)
        if not rule:
            return None
        rule = _with_constants(_with_least_frame(rule, budget), cost, budget)
        record = record_of(widened(rule, budget))
    except (InputError, ValueError):
        return None
    rule = decode_rule(isa, len(isa.forms), record)
    if apply_rule(rule, region.body, region.live_out, region.frame) is None:
        return None
    return record if isinstance(prove_rule(rule), Proved) else None


def _essence(region: Region, new: Program, cost: Cost, budget: Budget) -> tuple[Region, Program]:
    """Leave out the instructions that both sides have, if the gain does not depend on them."""
    for instruction in dict.fromkeys(each for each in region.body if each in new):
        old, rest = (tuple(x for x in side if x != instruction) for side in (region.body, new))
        shorter = replace(region, body=old)
        with suppress(InputError):
            gains = old and cost(rest) < cost(old)
            if gains and holds(example_rule(shorter.spec(), old, rest), budget):
                region, new = shorter, rest
    return region, new


def _guesses(region: Region, better: Program) -> Iterator[Rule]:
    """Yield rules in which each address is a variable, then those with one base share one."""
    spec, sides = region.spec(), (region.body, better)
    addresses = [x for each in region.body for x in each.operands if isinstance(x, Address)]
    distances: list[Callable[[Term, Term], int | None]] = [_nothing_between, offset]
    for distance in distances if addresses else ():
        opened, avoided, frame = sides, dict[Location, frozenset[Location]](), {*(spec.frame or ())}
        for address in addresses:
            variable = stand_in(len(avoided), spec.isa.word)
            old, new = (_with_variable(side, address, variable, distance) for side in opened)
            changed = clobbered(spec.isa, (old, new), variable)
            if old != opened[0] and changed.isdisjoint((variable, address.base, address.index)):
                opened, avoided[variable] = (old, new), changed
                frame |= {variable} if address.base in frame and not address.index else set()
        yield replace(example_rule(spec, *opened), addresses=avoided, frame=frozenset(frame))
    yield example_rule(spec, *sides)


def _nothing_between(a: Term, b: Term) -> int | None:
    return 0 if a is b else None


def _with_variable(
    program: Program,
    first: Address,
    variable: Location,
    distance: Callable[[Term, Term], int | None],
) -> Program:
    def opened(operand: Operand) -> Operand:
        if isinstance(operand, Address):
            apart = distance(operand.displacement, first.displacement)
            same = replace(operand, width=first.width, displacement=first.displacement) == first
            if same and apart is not None:
                return Address(operand.width, const(apart, variable.width), variable)
        return operand

    return tuple(Instruction(each.form, tuple(map(opened, each.operands))) for each in program)


def _with_least_frame(rule: Rule, budget: Budget) -> Rule:
    known = [
        *rule.addresses,
        *(at for at in rule.isa.registers if at in {*rule.registers, *rule.fixed}),
    ]
    frame = frozenset(known).intersection(rule.frame or ())
    for at in known:
        if at in frame and holds(replace(rule, frame=frame - {at}), budget):
            frame -= {at}
    return replace(rule, frame=frame)


def is_gain(cost: Cost, old: Program, new: Program) -> bool:
    fit = all(each.form.accepts(each.operands) for each in old + new)
    return fit and is_encodable(cost.isa, old + new) and cost(new) < cost(old)


def _with_constants(rule: Rule, cost: Cost, budget: Budget) -> Rule:
    """Free all constants at once if the new ones are only copies, or else one by one."""
    old, filling = old_slots(rule), dict(rule.filling)
    sources: dict[Term, Slot] = {}
    for slot in rule.slots:
        source = (
            sources.setdefault(slot.example, slot) if slot in old else sources.get(slot.example)
        )
        filling[slot] = Expression(source.variable) if source else filling[slot]
    if len(sources) == len(old) and holds(at_once := replace(rule, filling=filling), budget):
        return at_once

    def is_useful(guess: Rule, slot: Slot, values: Sequence[int]) -> bool:
        return any(is_gain(cost, *_sample(guess, slot, value)) for value in values)

    return with_free_constants(
        rule, budget.share(_WORK_FOR_CONSTANTS), _WORK_FOR_A_CONSTANT, is_useful
    )


def _sample(rule: Rule, changed: Slot, value: int) -> Iterator[Program]:
    """Yield both sides of the rule's example with another value in one slot."""
    values = {slot.variable: slot.example for slot in rule.slots}
    values[changed.variable] = const(value, changed.kind.width)

    def register(at: Location) -> Location:
        return rule.isa.registers[0] if at in rule.addresses else at

    for side in rule.filled:
        yield tuple(mapped(x, register, lambda t: substitute([t], values)[0]) for x in side)
