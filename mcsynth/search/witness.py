"""From a relation to an explicit spec: one way to satisfy it, for the guided search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from ..spec import Goal, Spec
from ..term import (
    TRUE,
    Samples,
    Term,
    Valuation,
    const,
    extract,
    insert,
    ite,
    leaves,
    linear_form,
    store,
    substitute,
    subterms,
)
from ..term.operators import COMPARISONS, CONCAT, EXTRACT, LOAD, XOR
from .restate import dependents

_MOST_CHOICES = 400


def witness(spec: Spec, tests: Sequence[Valuation]) -> Spec | None:
    """Terms for the unknowns that satisfy the relation on every test, case by case if need be."""
    if spec.relation is TRUE:
        return spec
    isa = spec.isa
    finals = {at.final: at for at in isa.locations}
    decided = {at.final: g.value for at, g in spec.goals.items() if g.care.value == g.value.ones}
    [relation] = substitute([spec.relation], decided)
    cells = [t for t in subterms([relation]) if t.op is LOAD and t.args[0] is isa.final_memory]
    # What each unknown is if the code leaves it alone.
    resting = {
        leaf: spec.goals[finals[leaf]].value for leaf in leaves([relation]) if leaf in finals
    }
    resting |= dict(zip(cells, substitute(cells, {isa.final_memory: spec.memory}), strict=True))
    samples, chosen = Samples(tests), None
    options = []
    for choice in islice(_choices(relation, resting), _MOST_CHOICES):
        [holds] = substitute([relation], choice)
        options.append((holds, choice))
        if samples[holds].all():
            break
    open_tests = np.ones(len(tests), bool)
    while open_tests.any():
        holds, choice = max(options, key=lambda option: samples[option[0]][open_tests].sum())
        if not samples[holds][open_tests].any():
            return None
        open_tests &= samples[holds] == 0
        chosen = (
            {u: ite(holds, term, chosen[u]) for u, term in choice.items()} if chosen else choice
        )
    goals, memory = dict(spec.goals), spec.memory
    for unknown, term in (chosen or {}).items():
        if unknown in finals:
            goals[finals[unknown]] = Goal.exactly(term)
        elif term is not resting[unknown] or unknown.args[1] in dict(spec.free_bytes):
            memory = store(memory, unknown.args[1], term)
    return replace(spec, goals=goals, memory=memory, relation=TRUE, free_bytes=())


def _choices(relation: Term, resting: dict[Term, Term]) -> Iterator[dict[Term, Term]]:
    """The likeliest first: each unknown solved from a comparison, then plain guesses."""
    open_terms = dependents(subterms([relation]), resting)
    guesses: dict[Term, dict[Term, None]] = {unknown: {} for unknown in resting}
    comparisons = [term for term in subterms([relation]) if term.op in COMPARISONS]
    for step, comparison, unknown in product((0, 1, -1), comparisons, resting):
        others = {other: term for other, term in resting.items() if other is not unknown}
        for side, other_side in (comparison.args, comparison.args[::-1]):
            if side in open_terms and side.width:
                [side], [target] = substitute([side], others), substitute([other_side], resting)
                if solved := _solve(side, target + step, unknown, resting[unknown]):
                    guesses[unknown][solved] = None
    known = [term for term in subterms([relation]) if term not in open_terms]
    yield resting
    for unknown, found in guesses.items():
        plain = [resting[unknown], *(const(n, unknown.width) for n in (0, 1, -1)), *known]
        if unknown.width == 1:
            plain += [~term for term in known if term.width == 1]
        yield from (resting | {unknown: term} for term in islice(found, 4))
        found.update(dict.fromkeys(term for term in plain if term.width == unknown.width))
    ranks = product(*(range(len(found)) for found in guesses.values()))
    lists = [list(found) for found in guesses.values()]
    for rank in sorted(islice(ranks, 50 * _MOST_CHOICES), key=sum):
        yield {u: terms[at] for u, terms, at in zip(resting, lists, rank, strict=True)}


def _solve(term: Term, target: Term, unknown: Term, resting: Term) -> Term | None:
    """A value of `unknown` that may make `term` equal `target`."""
    while term is not unknown:
        addends, constant = linear_form(term)
        inner = [arg for arg in (term.args if term in addends else addends) if _has(arg, unknown)]
        if len(inner) != 1:
            return None
        [arg] = inner
        if term not in addends:
            rest = target - constant
            for addend, factor in addends.items():
                rest = rest if addend is arg else rest - addend * factor
            zeros = (addends[arg] & -addends[arg]).bit_length() - 1
            target = (rest >> zeros) * pow(addends[arg] >> zeros, -1, 1 << term.width)
        elif term.op is XOR:
            target ^= term.args[term.args[0] is arg]
        elif term.op is EXTRACT:
            target = insert(substitute([arg], {unknown: resting})[0], target, term.value)
        elif term.op is CONCAT:
            low = term.args[1].width if arg is term.args[0] else 0
            target = extract(target, low, arg.width)
        elif arg.width != term.width:
            return None
        term = arg
    return target


def _has(term: Term, unknown: Term) -> bool:
    return unknown in subterms([term])
