"""Specs that equal an explicit one, but lead the guided search to other code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..machine.liveness import demanded_bits
from ..spec import Goal, Spec
from ..term import Samples, Term, Valuation, extract, leaves, load, rebuild, store, subterms
from ..term.operators import AND, LOAD, LSHR, NOT, OR, STORE, XOR
from .restate import rewritten

_MOST_TERMS = 60


def with_narrow_stores(spec: Spec, tests: Sequence[Valuation]) -> Spec | None:
    """Stores leave out the bytes that they would write back unchanged; `None` if there are none."""
    samples, little = Samples(tests), spec.isa.byte_order == "little"

    def piece(term: Term, low: int, width: int) -> Term:
        if term.op in (AND, OR, XOR, NOT):
            return rebuild(term, [piece(arg, low, width) for arg in term.args])
        if term.op is LOAD:
            return load(term.args[0], term.args[1] + skipped(term, low, width), width)
        return extract(term, low, width)

    def skipped(whole: Term, low: int, width: int) -> int:
        return (low if little else whole.width - width - low) // 8

    def narrowed(term: Term) -> Term:
        if term.op is not STORE:
            return term
        memory, address, value = term.args
        changes = samples[value ^ load(memory, address, value.width)].tolist()
        for width in (8, 16, 32):
            for low in range(0, value.width - width + 1, 8) if width < value.width else ():
                if all(change & ~((1 << width) - 1 << low) == 0 for change in changes):
                    return store(
                        memory, address + skipped(value, low, width), piece(value, low, width)
                    )
        return term

    is_small = len(subterms([spec.memory])) <= _MOST_TERMS
    [memory] = (
        rewritten([spec.memory], narrowed) if is_small and spec.frame is None else [spec.memory]
    )
    return None if memory is spec.memory else replace(spec, memory=memory)


def with_double_shifts(spec: Spec) -> tuple[Spec, dict[Term, tuple[Term, ...]]] | None:
    """Right shifts whose top bits do not matter take those from a spare register.

    A double shift then needs no copy of a value that is used again. The second result has the
    operands of each such shift. `None` if there is none.
    """
    isa, goals = spec.isa, {at: goal for at, goal in spec.goals.items() if not goal.is_free}
    *values, memory = rewritten([*(goal.value for goal in goals.values()), spec.memory], _mask_last)
    cares = (goal.care.value if goal.care.is_const else -1 for goal in goals.values())
    needed = demanded_bits([*zip(values, cares, strict=True), (memory, -1)])
    uses = Counter(arg for term in subterms([*values, memory]) for arg in term.args)
    read = leaves([*values, memory])
    spare = [at.initial for at in isa.registers if at not in goals and at.initial not in read]
    operands: dict[Term, tuple[Term, ...]] = {}
    new: dict[Term, Term] = {}
    for term in subterms([*values, memory]):
        new[term] = built = rebuild(term, [new[arg] for arg in term.args])
        if spare and term.op is LSHR and term.args[1].is_const and uses[term.args[0]] > 1:
            (source, _), rest = built.args, -term.args[1] + term.width
            if not (needed.get(term, 0) & term.ones) >> rest.value and term.width <= isa.word:
                filler = extract(spare.pop(0), 0, term.width)
                new[term] = built | filler << rest
                operands[new[term]] = filler, source, extract(rest, 0, min(8, term.width))
    changed = {
        at: Goal(new[value], goals[at].care) for at, value in zip(goals, values, strict=True)
    }
    variant = replace(spec, goals={**spec.goals, **changed}, memory=new[memory])
    return (variant, operands) if operands else None


def _mask_last(term: Term) -> Term:
    """A mask that comes before a right shift may as well come after it."""
    if term.op is LSHR and term.args[1].is_const and term.args[0].op is AND:
        (value, mask), count = term.args[0].args, term.args[1]
        return value >> count & mask >> count if mask.is_const else term
    return term
