"""From one rewrite to a rule: each step widens a proved rule, and is kept only if proved.

1. Assumptions and stack scratch are dropped if the rewrite holds without them.
2. One constant at a time becomes a variable, and the others may follow it as small expressions.
   Each counterexample is ruled out by the condition that excludes the least.
3. Dead locations are made live again, one by one.
4. Pairs of registers are allowed to coincide.

A register stays concrete if it is the stack pointer or an instruction uses it implicitly. What is
not proved within the fixed effort stays as it is in the example.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, compress, islice, product

from ...budget import Budget
from ...errors import InputError
from ...machine import Program
from ...machine.liveness import written_by
from ...machine.operands import registers_of
from ...proof import Proved, Refuted
from ...spec import Spec
from ...term import TRUE, Samples, Valuation, all_of, leaves
from ...term.states import probing_states
from .claims import implicit_registers, instance, prove_instance
from .constants import Expression, conditions, expressions, number
from .encoding import dead_masks
from .matching import apply_rule, fields
from .rule import Merging, Rule, Slot, with_slots

_WORK = 8.0  # nominal seconds in all
_FIRST_PROOF, _LATER_PROOF, _PER_GUESS, _PER_EXPRESSION = 20.0, 0.3, 3e-3, 2e-5
_MOST_GUESSES, _MOST_PROVED_GUESSES = 80, 4  # for one constant
_MOST_EXPRESSIONS, _MOST_NEIGHBOURS = 8, 3  # for one slot
_STATES = 6
_MOST_CASES, _MOST_CONDITIONS = 16, 12


def generalize(
    spec: Spec, before: Program, after: Program, seconds: float | None = None
) -> Rule | None:
    """Return a proved rule that covers an example, or None. `spec` is that of `before`."""
    rule = example_rule(spec, before, after)
    budget = Budget(_WORK, math.inf if seconds is None else seconds)
    if not isinstance(prove_instance(rule, Budget(_FIRST_PROOF)), Proved):
        return None
    for plainer in (replace(rule, stack_scratch=0, assumed=TRUE), replace(rule, assumed=TRUE)):
        if plainer != rule and holds(plainer, budget):
            rule = plainer
            break
    if rule.has_red_zone and holds(without := replace(rule, has_red_zone=False), budget):
        rule = without
    named = leaves([rule.assumed])
    others = (
        at for at in spec.goals if at.width > 1 and at.initial in named and at not in rule.registers
    )
    rule = replace(rule, fixed=rule.fixed.union(others))
    rule = widened(with_free_constants(rule, budget.share(_WORK * 2 / 3), _WORK / 4), budget)
    return rule if apply_rule(rule, before, spec.live_bits) is not None else None


def example_rule(spec: Spec, before: Program, after: Program) -> Rule:
    """Return an unproved rule for an example, in which only the registers are symbolic."""
    isa, slots = spec.isa, list[Slot]()
    fixed = implicit_registers(isa, before + after)
    named = dict.fromkeys(at.whole for each in before + after for at in registers_of(each))
    return Rule(
        isa,
        with_slots(before, slots),
        with_slots(after, slots),
        tuple(slots),
        filling={slot: number(slot.example) for slot in slots},
        dead={at: at.mask & ~g.care.value for at, g in spec.goals.items() if g.care.is_const},
        registers=tuple(
            at for at in named if at in isa.registers + isa.vectors and at not in fixed
        ),
        fixed=frozenset(fixed),
        frame=spec.frame,
        assumed=spec.pre,
        stack_scratch=spec.temporaries[1] if spec.temporaries else 0,
        has_red_zone=spec.red_zone > 0,
    )


def old_slots(rule: Rule) -> list[Slot]:
    named = {field for each in rule.before for field in fields(each)}
    return [slot for slot in rule.slots if slot.variable in named]


def with_free_constants(
    rule: Rule,
    budget: Budget,
    work_for_each: float,
    is_useful: Callable[[Rule, Slot, Sequence[int]], bool] = lambda *_: True,
) -> Rule:
    """Free one constant after another. `is_useful` judges a guess, given values that pass."""
    old = old_slots(rule)
    # Solvers know that a product with `1 << n` is a shift, but not one with any power of two.
    powers = {slot.example.value for slot in old if slot.kind.signed and not slot.is_displacement}
    counts = (slot for slot in rule.slots[len(old) :] if not slot.kind.signed)
    for slot in (*(slot for slot in counts if 1 << slot.example.value in powers), *old):
        if slot not in rule.free and not budget.exhausted:
            rule = _free_constant(rule, slot, old, budget.share(work_for_each), is_useful) or rule
    return rule


def widened(rule: Rule, budget: Budget) -> Rule:
    """Ask for as little as possible to be dead, and let registers coincide."""
    return _let_registers_coincide(_revive(rule, budget), budget)


def holds(rule: Rule, budget: Budget, merged: Merging | None = None) -> bool:
    verdict = None if budget.exhausted else prove_instance(rule, budget.share(_LATER_PROOF), merged)
    return isinstance(verdict, Proved)


def _free_constant(
    rule: Rule,
    slot: Slot,
    old: Sequence[Slot],
    budget: Budget,
    is_useful: Callable[[Rule, Slot, Sequence[int]], bool],
) -> Rule | None:
    """Guess how the other constants follow this one, and prove the guess that tests best."""
    others = _other_values(slot)
    scored: list[tuple[Rule, list[int]]] = []
    for guess in islice(_guesses(rule, slot, old, budget), _MOST_GUESSES):
        budget.spend(_PER_GUESS)
        passing = _passing(guess, slot, others)
        passing = passing if passing and is_useful(guess, slot, passing) else []
        if len(passing) == len(others) and (proved := _conditioned(guess, slot, passing, budget)):
            return proved
        if budget.exhausted:
            break
        scored += [(guess, passing)] * (0 < len(passing) < len(others))
    scored.sort(key=lambda pair: -len(pair[1]))
    attempts = (_conditioned(guess, slot, passing, budget) for guess, passing in scored)
    return next(filter(None, islice(attempts, _MOST_PROVED_GUESSES)), None)


def _other_values(slot: Slot) -> list[int]:
    """Return values for a slot that are near the example's, or multiples of it."""
    value, ones = slot.example.signed, slot.example.ones
    near = [value + step for step in (1, -1, 2, -3, 8, -8, 256, -256)]
    scaled = [2 * value, 2 * value + 1, 4 * value, value >> 1, value >> 2, 3 * value, -value]
    values = dict.fromkeys(each & ones for each in near + scaled)
    return [each for each in values if each != slot.example.value and slot.kind.fits(each)]


def _guesses(rule: Rule, slot: Slot, old: Sequence[Slot], budget: Budget) -> Iterator[Rule]:
    """Yield rules in which `slot` is free and which cover the example, the plainest first."""
    neighbours = sorted(
        (each for each in old if each is not slot),
        key=lambda each: abs(rule.slots.index(each) - rule.slots.index(slot)),
    )
    followers = [each for each in rule.slots if each is not slot and each not in rule.free]
    options = []
    for follower in followers:
        partners = [] if follower in old else neighbours[:_MOST_NEIGHBOURS]
        found = _following(rule, follower, slot, partners, budget)
        copies = follower not in old and follower.example is slot.example
        copies &= follower.is_displacement == slot.is_displacement
        found.insert(copies, rule.filling[follower])
        options.append(found)
    for total in range(sum(len(each) - 1 for each in options) + 1):
        for choice in _with_ranks_adding_to(total, options):
            filling = dict(zip(followers, choice, strict=True))
            yield replace(
                rule, filling={**rule.filling, **filling, slot: Expression(slot.variable)}
            )


def _with_ranks_adding_to(
    total: int, options: Sequence[Sequence[Expression]]
) -> Iterator[tuple[Expression, ...]]:
    if total > sum(len(each) - 1 for each in options):
        return
    if not options:
        yield ()
        return
    for rank, option in enumerate(options[0][: total + 1]):
        for rest in _with_ranks_adding_to(total - rank, options[1:]):
            yield (option, *rest)


def _following(
    rule: Rule, follower: Slot, slot: Slot, partners: Sequence[Slot], budget: Budget
) -> list[Expression]:
    """Return expressions in `slot` that give `follower` the values that it has had so far."""
    width = follower.kind.width if follower.kind.signed else rule.isa.word
    main = Expression(slot.variable).resized(width, slot.kind.signed)
    others = [rule.filling[each].resized(width, each.kind.signed) for each in partners]
    example = _example_state(rule).values
    covered = [
        Valuation(example | {each.variable: value})
        for each in rule.free
        for value in _other_values(each)[::3]
    ]
    covered = [Valuation(example), *compress(covered, Samples(covered)[rule.given])]
    for state, value in zip(covered, Samples(covered)[rule.filling[slot].term], strict=True):
        state.values = state.values | {slot.variable: int(value)}
    fresh = [Valuation(example | {slot.variable: value}) for value in _other_values(slot)]
    samples, found = Samples(covered + fresh), dict[tuple[int, ...], Expression]()
    so_far = tuple(samples[rule.filling[follower].term].tolist())

    distance = follower.example.signed - slot.example.signed
    candidates = list(expressions(main, others, distance))
    budget.spend(len(candidates) * _PER_EXPRESSION)
    for candidate in candidates:
        candidate = candidate.resized(follower.kind.width)
        values = tuple(samples[candidate.term].tolist())
        if values != so_far and values[: len(covered)] == so_far[: len(covered)]:
            found.setdefault(values, candidate)
            if len(found) == _MOST_EXPRESSIONS:
                break
    return list(found.values())


def _example_state(rule: Rule) -> Valuation:
    return Valuation({slot.variable: slot.example.value for slot in rule.slots})


def _passing(rule: Rule, slot: Slot, values: Sequence[int]) -> list[int]:
    """The values of one constant for which tests find nothing wrong."""
    try:
        case = instance(rule)
    except InputError:
        return []
    encodable = all_of(condition.term for condition in rule.unencodable())
    claim, example = ~case.spec.pre | case.claim & encodable, _example_state(rule).values
    states = probing_states([claim], _STATES)
    samples = Samples(
        [
            replace(state, values=state.values | example | {slot.variable: value})
            for value, state in product(values, states)
        ]
    )
    rows = samples[claim].reshape(len(values), _STATES)
    runs = samples[case.spec.pre].reshape(len(values), _STATES)  # what always faults shows nothing
    return [v for v, row, run in zip(values, rows, runs, strict=True) if row.all() and run.any()]


def _conditioned(rule: Rule, slot: Slot, passing: Sequence[int], budget: Budget) -> Rule | None:
    """Rule out each counterexample by the weakest condition that can, then drop what is idle."""
    example = _example_state(rule)
    known = Samples([example, *(Valuation(example.values | {slot.variable: v}) for v in passing)])
    candidates = rule.unencodable() + conditions([rule.filling[each] for each in rule.free])
    candidates = [each for each in candidates if known[each.term][0]]
    candidates.sort(key=lambda each: -int(known[each.term].sum()))
    while not isinstance(verdict := prove_instance(rule, budget.share(_LATER_PROOF)), Proved):
        if not isinstance(verdict, Refuted) or len(rule.conditions) > _MOST_CONDITIONS:
            return None
        wrong = Samples([verdict.state])
        if not (needed := next((c for c in candidates if not wrong[c.term][0]), None)):
            return None
        rule = replace(rule, conditions=(*rule.conditions, needed))
    for condition in rule.conditions:
        weaker = replace(rule, conditions=tuple(c for c in rule.conditions if c is not condition))
        rule = weaker if holds(weaker, budget) else rule
    return rule if known[rule.given][1:].any() else None


def _revive(rule: Rule, budget: Budget) -> Rule:
    """Keep only those of the dead bits that have to be dead."""
    case = instance(rule)
    goals, cpu = case.spec.goals, case.cpu
    differing = (at for at in case.changed if goals[at].value is not cpu.peek(at))
    undefined = (at for at in case.changed if at in cpu.undefined)
    dead = {at: mask for at in (*differing, *undefined) if (mask := rule.dead.get(at))}
    rule = replace(rule, dead=dead) if holds(replace(rule, dead=dead), budget) else rule
    for location, mask in dead.items():
        fewer = (each for each in (0, *dead_masks(location)) if each & mask == each != mask)
        revived = (replace(rule, dead={**rule.dead, location: each}) for each in fewer)
        rule = next((each for each in revived if holds(each, budget)), rule)
    return rule


def _let_registers_coincide(rule: Rule, budget: Budget) -> Rule:
    written = {at for each in rule.before for at in written_by(rule.isa, each)}
    results = (at for at in rule.registers if at in written and rule.dead.get(at) != at.mask)
    rule = replace(rule, results=frozenset(results))
    for pair in (x for x in combinations(rule.registers, 2) if x[0].is_vector == x[1].is_vector):
        wider = replace(rule, may_coincide=rule.may_coincide | {frozenset(pair)})
        known, cases = list(rule.mergings()), list(wider.mergings())
        added = (merged for merged in cases if merged not in known)
        if len(cases) <= _MOST_CASES and all(holds(wider, budget, merged) for merged in added):
            rule = wider
    return rule
