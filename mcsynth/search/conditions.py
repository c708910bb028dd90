"""A spec's conditions as plain comparisons, joined by AND and OR. Nothing here is trusted.

Lifted code says a comparison by its flags, and joins two as words of 0 or 1. Those terms hide the
conditional comparison that would do, and fill the guided search with values that no good code has.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..spec import Goal, Spec
from ..term import FALSE, TRUE, Samples, Term, Valuation, eq, ite, msb, rebuild, slt, zext
from ..term.operators import ADD, AND, CONCAT, EQ, EXTRACT, ITE, OR, SEXT, SLT, SUB, ULT, XOR
from .restate import rewritten


def with_plain_conditions(spec: Spec, tests: Sequence[Valuation]) -> Spec | None:
    """Return the restated spec, or `None` if it would be the same."""
    goals = {at: spec.goals[at] for at in spec.isa.registers if not spec.goals[at].is_free}
    roots = [*(goal.value for goal in goals.values()), spec.memory]
    *values, memory = new = rewritten(roots, partial(_plain, Samples(tests)))
    changed = {at: Goal(value, goals[at].care) for at, value in zip(goals, values, strict=True)}
    return None if new == roots else replace(spec, goals={**spec.goals, **changed}, memory=memory)


def _plain(samples: Samples, term: Term) -> Term:
    if term.width != 1:
        return _joined(term)
    if term.op is EQ:
        return _equality(*term.args)
    agreeing = (x for x in _comparisons(term) if (samples[x] == samples[term]).all())
    return next(agreeing, term)


def _comparisons(term: Term) -> Iterator[Term]:
    """Yield comparisons for which a formula of two flags may stand."""
    for flag, other in (term.args, term.args[::-1]) if term.op in (XOR, OR) else ():
        if term.op is XOR and flag.op is EXTRACT and flag is msb(total := flag.args[0]):
            if total.op in (ADD, SUB) and other.op is EXTRACT:  # the sign and the overflow
                yield slt(*_sides(total))
        elif term.op is OR and other.op is EQ and flag.op in (ULT, SLT):
            if {*flag.args} == {*other.args}:
                yield ~rebuild(flag, flag.args[::-1])
        elif term.op is OR and other.op is EQ and flag is msb(other.args[0]):
            yield ~slt(other.args[1], other.args[0])


def _sides(difference: Term) -> tuple[Term, Term]:
    a, b = difference.args
    return a, -b if difference.op is ADD else b


def _equality(a: Term, b: Term) -> Term:
    if b.is_const and (condition := _choice(a)):
        _, then, otherwise = condition
        return ite(condition[0], _equality(then, b), _equality(otherwise, b))
    if not b.is_const or b.value:
        return eq(a, b)
    if a.op in (SUB, XOR) or (a.op is ADD and a.args[1].is_const):
        return eq(*_sides(a))
    if a.op is OR:
        return _equality(a.args[0], b) & _equality(a.args[1], b)
    return eq(a, b)


def _choice(term: Term) -> tuple[Term, Term, Term] | None:
    """Return the condition and the arms of a choice between two constants."""
    if term.op is ITE and term.args[1].is_const and term.args[2].is_const:
        return term.args[0], term.args[1], term.args[2]
    if term.op in (CONCAT, SEXT) and (held := term.args[-1]).width == 1:
        then, otherwise = (rebuild(term, [*term.args[:-1], truth]) for truth in (TRUE, FALSE))
        return (held, then, otherwise) if then.is_const else None
    return None


def _truth(term: Term) -> Term | None:
    """Return the condition of a word that is 0 or 1."""
    if term.is_const:
        return {0: FALSE, 1: TRUE}.get(term.value)
    choice = _choice(term)
    return (
        _equality(term, zext(TRUE, term.width)) if choice and all(map(_truth, choice[1:])) else None
    )


def _joined(term: Term) -> Term:
    """Return logic on truth values, or a choice within a choice, with one condition."""
    if term.op in (AND, OR, XOR) and all(truths := [*map(_truth, term.args)]):
        return zext(rebuild(term, filter(None, truths)), term.width)
    if term.op is not ITE:
        return term
    outer, *arms = term.args
    if all(truths := [*map(_truth, arms)]):
        return zext(ite(outer, *filter(None, truths)), term.width)
    for taken, inner, shared in (outer, *arms), (~outer, *arms[::-1]):
        if inner.op is ITE and shared in inner.args[1:]:
            condition, a, b = inner.args
            return ite(
                taken & (condition if b is shared else ~condition), a if b is shared else b, shared
            )
    return term
