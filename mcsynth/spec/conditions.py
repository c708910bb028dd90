"""Quick questions about conditions on the initial state."""

from random import Random

from ..budget import Budget
from ..term import TRUE, Samples, Term, Valuation, subterms
from ..term.operators import AND, EQ

_STATES = 48
_MOST_SAMPLED_WORDS = 4_000_000  # huge conditions get fewer states
_SOLVER_WORK = 2.0
_SOLVER_SECONDS = 20.0  # for when the solver fails to count its work
_MOST_PLAIN_TERMS = 500


def either(a: Term, b: Term) -> Term:
    """`a | b`, with the two sides of one case distinction put together again."""
    if a is ~b:
        return TRUE
    if a.op is AND and b.op is AND:
        for shared, case in (a.args, a.args[::-1]):
            if b.args in ((shared, ~case), (~case, shared)):
                return shared
    return a | b


def is_impossible(condition: Term) -> bool:
    """Whether it is proved that no state satisfies `condition`."""
    if condition.is_const:
        return not condition.value
    if Samples(_likely_states(condition))[condition].any():
        return False
    from ..term.solver import Unsatisfiable, satisfy

    return isinstance(satisfy(condition, Budget(_SOLVER_WORK, _SOLVER_SECONDS)), Unsatisfiable)


def is_plainly_true(condition: Term) -> bool:
    """For tidying only: a large condition is not looked into."""
    return len(subterms([condition])) <= _MOST_PLAIN_TERMS and is_impossible(~condition)


def _likely_states(condition: Term) -> list[Valuation]:
    """Noise mixed with small numbers, the condition's constants, and what it equates."""
    terms = subterms([condition])
    inputs = [term for term in terms if term.name and term.width]
    constants = [0, 1, *(term.value for term in terms if term.is_const)]
    equated = {
        term.args[0]: term.args[1].value
        for term in terms
        if term.op is EQ and term.args[0].name and term.args[1].is_const
    }
    random = Random(0)
    states = []
    words = sum(term.width // 64 + 1 for term in terms)
    for seed in range(min(_STATES, 1 + _MOST_SAMPLED_WORDS // words)):
        common = random.choice(constants)
        choices = (0, random.getrandbits(4), common, common, common - 1, random.getrandbits(64))
        values = {leaf: random.choice(choices) & leaf.ones for leaf in inputs if seed % 4}
        states.append(Valuation(values | equated if seed % 2 else values, seed=seed))
    return states
