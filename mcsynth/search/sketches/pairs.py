"""Results of several inputs that come down to functions of one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import add, and_, or_, sub, xor

import numpy as np

from ...term import Term, const, resize, substitute
from .behaviour import SampledFunction, Solver

_MOST_EACH = 3


def formulas(behaviour: SampledFunction, solve: Solver) -> Iterator[Term]:
    """A function of the XOR or the like of two inputs, or a sum of one function of each."""
    tools, inputs, zero = behaviour.tools, behaviour.inputs, const(0, behaviour.width)
    goal, x = resize(behaviour.goal, behaviour.width), behaviour.x

    def alone(kept: Term) -> list[Term]:
        """The goal and the domain where the other inputs are zero."""
        return substitute(
            [goal, behaviour.domain], {each: zero for each in inputs if each is not kept}
        )

    def solved(name: Term, part: Term, domain: Term, values: Term) -> list[Term]:
        seeds = behaviour.values(values)[None, behaviour.few]
        inner = SampledFunction(tools, [name], part, domain, seeds)
        return solve(inner)[:_MOST_EACH] if inner.results.size and np.ptp(inner.results) else []

    part, domain = alone(x)
    for operator in (xor, sub, add, or_, and_) if len(inputs) == 2 else ():
        joined = operator(*inputs)
        if behaviour.matches(substitute([part], {x: joined})[0]):
            yield from (
                tools.substituted(each, {x: joined}) for each in solved(x, part, domain, joined)
            )
            return
    [base] = substitute([goal], dict.fromkeys(inputs, zero))
    parts = {name: alone(name) for name in inputs}
    if behaviour.matches(reduce(add, (part - base for part, _ in parts.values()), base)):
        best = [
            [*solved(name, part - base, domain, name), part - base][0]
            for name, (part, domain) in parts.items()
        ]
        yield reduce(add, best, base)
