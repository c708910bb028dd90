"""The parts of a spec that are functions of one value, or of very few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...spec import Spec
from ...term import (
    TRUE,
    Samples,
    Term,
    Valuation,
    all_of,
    eq,
    leaves,
    resize,
    substitute,
    subterms,
    ult,
    var,
)
from ...term.operators import AND, DIVISIONS, LOAD, STORE
from ...term.states import probing_states
from ..guided.facts import goal_term
from .behaviour import SampledFunction
from .toolkit import Toolkit

_LEAST_TERMS, _MOST_SOURCES, _STATES, _SMALL, _MORE_TESTS = 4, 3, 96, 64, 16
_MOST_FLAGS = 2


class Subfunction(NamedTuple):
    """Every path from `root` down to the initial state passes through one of `sources`."""

    root: Term
    sources: tuple[Term, ...]


def outputs(spec: Spec) -> list[Term]:
    """The values that a spec computes for its registers and stores, and for flags if they are few.

    Many flags are the side effects of one instruction, and no work of their own.
    """
    stored = [term.args[2] for term in subterms([spec.memory]) if term.op is STORE]
    goals = {at: goal_term(spec, at) for at, goal in spec.goals.items() if not goal.is_free}
    flags = [term for at, term in goals.items() if at.width == 1 and term.args]
    words = [term for at, term in goals.items() if at.width > 1]
    wanted = [*words, *stored, *(flags if len(flags) <= _MOST_FLAGS else ())]
    return [term for term in dict.fromkeys(wanted) if term.args]


def regions(spec: Spec) -> list[Subfunction]:
    """The regions that are large enough to gain from a sketch, the largest first."""
    roots = outputs(spec)
    terms = [term for term in subterms(roots) if term.width and not term.is_const]
    uses = Counter(arg for term in terms for arg in term.args)
    # The inner links of a chain of one operator are seldom worth anything by themselves.
    ends = {arg for term in terms for arg in term.args if arg.op is not term.op}.union(roots)
    dominators: dict[Term, set[Term]] = {}
    inputs: dict[Term, dict[Term, None]] = {}
    found: dict[Subfunction, int] = {}
    for term in terms:
        if term.name or term.op is LOAD:
            dominators[term], inputs[term] = {term}, {term: None}
            continue
        args = [arg for arg in term.args if not arg.is_const]
        if not args or not all(arg in inputs for arg in args):
            continue
        above = set.intersection(*(dominators[arg] for arg in args))
        dominators[term] = above | {term} if uses[term] > 1 or term.op in DIVISIONS else above
        inputs[term] = {source: None for arg in args for source in inputs[arg]}
        choices: list[tuple[Term, ...]] = [(each,) for each in sorted(above, key=lambda t: t.rank)]
        choices += [tuple(inputs[term])] if term in roots else []
        for sources in choices if term in ends and term.width <= spec.isa.word else ():
            inner = [each for each in subterms([term], known=sources) if each.args]
            size = sum(_LEAST_TERMS if each.op in DIVISIONS else 1 for each in inner)
            usable = all(1 < each.width <= spec.isa.word for each in sources)
            if usable and size >= _LEAST_TERMS and len(sources) <= _MOST_SOURCES:
                found[Subfunction(term, sources)] = size
    return sorted(found, key=lambda region: -found[region])


def behaviour_of(
    spec: Spec, region: Subfunction, tools: Toolkit, tests: Sequence[Valuation]
) -> SampledFunction | None:
    """The region as a function of words of the toolkit's width; `None` if it is none."""
    width = tools.width
    inputs = [var(f"%input{number}", width) for number in range(len(region.sources))]
    names = {
        each: resize(name, each.width) for each, name in zip(region.sources, inputs, strict=True)
    }
    [goal] = substitute([region.root], names)
    facts = substitute(_conjuncts(spec.pre), names)
    domain = all_of(fact for fact in facts if set(inputs).issuperset(leaves([fact])))
    samples = Samples([*tests, *probing_states([region.root, spec.pre], _STATES)])
    allowed = samples[spec.pre] != 0
    seeds = np.array([samples[resize(source, width)][allowed] for source in region.sources])
    for source, name, values in zip(region.sources, inputs, seeds, strict=True):
        domain &= eq(name >> source.width, 0) if source.width < width else TRUE
        if source.args and source.op is not LOAD and values.size:  # only samples tell its range
            domain &= eq(name & ~int(np.bitwise_or.reduce(values)), 0)
            domain &= ult(name, int(values.max()) + 1) if values.max() < _SMALL else TRUE
    if not seeds.size or not set(inputs).issuperset(leaves([goal])):
        return None
    behaviour = SampledFunction(tools, inputs, goal, domain, seeds)
    is_whole = (behaviour.values(goal, seeds) == samples[region.root][allowed]).all()
    fits = behaviour.results.size and behaviour.results.max() <= behaviour.ones
    return behaviour if is_whole and fits and np.ptp(behaviour.results) else None


def states_of(
    spec: Spec, region: Subfunction, behaviour: SampledFunction, like: Valuation
) -> list[Valuation]:
    """More tests, from the samples with the rarer results, if the sources are registers."""
    if not all(source.name for source in region.sources):
        return []
    states = [
        Valuation(
            like.values | dict(zip(region.sources, point, strict=True)), like.memory, like.seed
        )
        for point in behaviour.points[:, behaviour.few[:_MORE_TESTS]].T.tolist()
    ]
    return list(compress(states, Samples(states)[spec.pre]))


def _conjuncts(condition: Term) -> Iterator[Term]:
    if condition.op is AND:
        for arg in condition.args:
            yield from _conjuncts(arg)
    else:
        yield condition
