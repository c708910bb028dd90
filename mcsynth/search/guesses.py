"""Guessing a plainer way to say a result, which the guided search then follows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, groupby

from ..budget import Budget
from ..machine import Isa
from ..machine.liveness import demanded
from ..proof.normal import Normaliser
from ..term import (
    Samples,
    Term,
    Valuation,
    const,
    eq,
    extract,
    ite,
    load,
    offset,
    resize,
    substitute,
    subterms,
    swap_bytes,
    ult,
    var,
    zext,
)
from ..term.operators import COMPARISONS, LOAD
from ..term.states import constants_of
from .guided.facts import goal_term
from .guided.search import QUICK, guided
from .strategy import Strategy

_MOST_RANGES = 9
_MOST_CONSTANTS = 24
_FEW_VALUES = 4
_MOST_LOADS = 16


class Guesses(Strategy):
    """Run the guided search on the spec with one result restated. The checker judges the guess."""

    def steps(self, budget: Budget) -> Iterator[None]:
        spec = self.task.spec
        for at in (x for x in spec.isa.registers if not spec.goals[x].is_free):
            wanted = goal_term(spec, at)
            for guess in chain(by_ranges(spec.isa, wanted), with_wide_loads(spec.isa, wanted)):
                goal = replace(spec.goals[at], value=zext(guess, at.width))
                restated = replace(spec, goals={**spec.goals, at: goal})
                yield from guided(self.task, budget, restated, passes=QUICK)

    def delay(self) -> float:
        return 0.03


def with_wide_loads(isa: Isa, result: Term) -> Iterator[Term]:
    """Yield `result` with one load, perhaps swapped, for bytes that it joins again."""
    loads = [term for term in subterms([result]) if term.op is LOAD and term.width < isa.word]
    normalise, wide_loads = Normaliser(), []
    for first in loads if len(loads) <= _MOST_LOADS else ():
        memory, start = first.args
        near = ((offset(each.args[1], start), each) for each in loads if each.args[0] is memory)
        read = {at + byte for at, x in near if at is not None for byte in range(x.width // 8)}
        widths = (
            x for x in (16, 32, 64) if first.width < x <= isa.word and {*range(x // 8)} <= read
        )
        wide_loads += [load(memory, start, width) for width in widths]
    for wide in sorted(wide_loads, key=lambda term: -term.width):
        for width in (x for x in (16, 32, 64) if x >= wide.width):
            # The first term with some bits stands for all later ones that have them.
            normalise(zext(wide, width)), normalise(zext(swap_bytes(wide), width))
    if wide_loads and not {*wide_loads}.isdisjoint(subterms([joined := normalise(result)])):
        yield joined


def by_ranges(isa: Isa, result: Term) -> Iterator[Term]:
    """Yield guesses at `result` as a choice by ranges: a constant, or the input plus one."""
    terms = subterms([result])
    numbers = {0, *constants_of(terms)}
    if len(numbers) > _MOST_CONSTANTS or sum(each.op in COMPARISONS for each in terms) < 2:
        return
    if not (found := _only_input(isa, result)):
        return
    (whole, source), stand_in = found, var("input", found[0].width)
    numbers.add(1 << source.width - 1)
    edges = {a - b + step for a in numbers for b in numbers for step in (-1, 0, 1)}
    points = sorted({each & source.ones for each in edges})
    [general] = substitute([result], {whole: stand_in})
    values = Samples([Valuation({stand_in: point}) for point in points])[general].tolist()
    steps = [value - point & result.ones for point, value in zip(points, values, strict=True)]
    arms = [
        resize(source, result.width) + step
        if len({*values}) > _FEW_VALUES and steps[max(at - 1, 0) : at + 2].count(step) > 1
        else const(values[at], result.width)
        for at, step in enumerate(steps)
    ]
    runs = [[*run] for _, run in groupby(range(len(points)), arms.__getitem__)]
    if not 1 < len(runs) <= _MOST_RANGES:
        return
    cases = [
        (arms[run[0]], _within(source, points[run[0]], points[run[-1]]))
        for run in runs
        if arms[run[0]] is not arms[-1]
    ]
    if {*values} == {0, 1}:
        truths = [zext(when ^ values[-1], 8) for _, when in cases]
        yield zext(reduce(Term.__and__ if values[-1] else Term.__or__, truths), result.width)
    yield reduce(lambda rest, case: ite(case[1], case[0], rest), cases, arms[-1])


def _within(value: Term, first: int, last: int) -> Term:
    return eq(value, first) if first == last else ult(value - first, last - first + 1)


def _only_input(isa: Isa, result: Term) -> tuple[Term, Term] | None:
    """Return the one load or register on which a term depends, and its low bits that matter."""
    if loads := [term for term in subterms([result]) if term.op is LOAD]:
        return (loads[0], loads[0]) if len(loads) == 1 else None
    match [*demanded(isa, [(result, result.ones)]).items()]:
        case [(register, bits)] if register.width >= 8:
            width = max(8, 1 << (bits.bit_length() - 1).bit_length())
            return register.initial, extract(register.initial, 0, width)
    return None
