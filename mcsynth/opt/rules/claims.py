"""What a rule claims, and its proof."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cpu, Isa, Location, Program
from ...machine.effects import effects
from ...machine.liveness import written_by
from ...machine.operands import mapped, renaming
from ...machine.vectors import features_of_code
from ...proof import Proved, Undecided, Verdict, prove
from ...proof.lanes import prove_by_lanes
from ...proof.obligations import obligations
from ...spec import Goal, Spec, lift
from ...term import FALSE, TRUE, Term, all_of, substitute
from .rule import Merging, Rule

_PROOF_WORK, _WORK_A_CASE = 5.0, 0.005  # nominal seconds


@dataclass(frozen=True)
class RuleInstance:
    """A rule for one way in which its registers may coincide."""

    before: Program
    after: Program
    spec: Spec  # of the old code
    cpu: Cpu  # after the new code

    @property
    def changed(self) -> list[Location]:
        """Return the registers and flags that either side may change."""
        goals = self.spec.goals.items()
        return [at for at, goal in goals if at in self.cpu.written or goal.value is not at.initial]

    @property
    def claim(self) -> Term:
        return all_of(each.claim for each in obligations(self.spec, self.cpu))


def instance(rule: Rule, merged: Merging | None = None) -> RuleInstance:
    """Return the instance in which `merged` maps registers to those that they equal."""
    isa, merged = rule.isa, merged or {}
    before, after = (tuple(mapped(x, renaming(isa, merged)) for x in side) for side in rule.filled)
    initials = {old.initial: new.initial for old, new in merged.items()}
    [assumed] = substitute([rule.assumed], initials)
    frame = rule.frame and frozenset(merged.get(at, at) for at in rule.frame)
    spec = lift(isa, before, pre=assumed & rule.given, frame=frame)
    spec = spec.with_vectors() if features_of_code(after) else spec
    dead = rule.dead_bits(merged)
    goals = {at: Goal(g.value, g.care & ~dead.get(at, 0)) for at, g in spec.goals.items()}
    spec = replace(spec, goals=goals, has_red_zone=rule.has_red_zone)
    spec = spec.with_stack_scratch(rule.stack_scratch)
    return RuleInstance(before, after, spec, spec.cpu().run(after))


def prove_instance(rule: Rule, budget: Budget, merged: Merging | None = None) -> Verdict:
    try:
        case = instance(rule, merged)
    except InputError as error:
        return Undecided(str(error))
    encodable = all_of(condition.term for condition in rule.unencodable())
    if case.spec.has_vectors:
        return prove_by_lanes(case.claim & encodable, budget, case.spec.pre, (), rule.isa.word)
    return prove(case.claim & encodable, budget, case.spec.pre)


def prove_rule(rule: Rule) -> Verdict:
    """Prove all that a rule claims, without trusting whoever wrote it down."""
    if not implicit_registers(rule.isa, rule.before + rule.after) <= rule.fixed:
        return Undecided("it lets any register stand for one that an instruction uses implicitly")
    for address, avoided in rule.addresses.items():
        if not clobbered(rule.isa, rule.filled, address) <= avoided:
            return Undecided("it lets an address change before its last use")
    budget = Budget(_PROOF_WORK)
    for merged in rule.mergings():
        budget.spend(_WORK_A_CASE)
        if budget.exhausted:
            return Undecided("its registers may coincide in too many ways")
        if not isinstance(verdict := prove_instance(rule, budget, merged), Proved):
            break
    return verdict


def implicit_registers(isa: Isa, program: Program) -> set[Location]:
    return {isa.stack_pointer, *(at for each in program for at in effects(isa, each.form).implicit)}


def clobbered(isa: Isa, sides: tuple[Program, Program], base: Location) -> frozenset[Location]:
    """Return the registers that change before the last use of an address, on either side.

    The `base` itself is among them if it ever changes.
    """
    found: set[Location] = set()
    for side in sides:
        written: set[Location] = set()
        for instruction in side:
            own = {at for at in written_by(isa, instruction) if at.width > 1}
            if any(isinstance(x, Address) and x.base is base for x in instruction.operands):
                found |= written | (own if effects(isa, instruction.form).stale else own & {base})
            written |= own
    return frozenset(found)


def assumptions(rule: Rule) -> list[str]:
    """Return what the proof assumes of faults, memory and the stack, beside `assumed`."""
    if rule.frame is not None and not rule.has_red_zone and not rule.stack_scratch:
        return []
    case, scratch = instance(rule), rule.stack_scratch
    spec, original = case.spec, Cpu(rule.isa).run(case.before)
    old, new = ([(x.address, x.size, x.writes) for x in c.accesses] for c in (original, case.cpu))
    releases = spec.relation is TRUE and {*spec.free_bytes} - {spec.temporaries}
    zone = spec.red_zone if spec.allowed else 0
    needs = {
        "the old code raises no divide fault": original.faults is not FALSE,
        "the old code's accesses are aligned where they must be": original.aligned is not TRUE,
        "the memory is not volatile, and no other thread uses it": old != new,
        f"the {zone} bytes below the stack pointer are safe from signal handlers": zone,
        "the stack bytes that the old code releases are dead afterwards": releases,
        f"{scratch} bytes below the stack are free, and no access reaches them": scratch,
    }
    return [text for text, is_needed in needs.items() if is_needed]
