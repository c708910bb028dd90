"""Quick questions about conditions on the initial state."""

from ..budget import Budget
from ..term import TRUE, Samples, Term, Valuation, subterms
from ..term.operators import AND, EQ
from ..term.states import probing_states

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
    """Whether a condition is proved to always hold. A large one is not looked into."""
    return len(subterms([condition])) <= _MOST_PLAIN_TERMS and is_impossible(~condition)


def _likely_states(condition: Term) -> list[Valuation]:
    """Probing states, half of them with the values that the condition equates its variables to."""
    terms = subterms([condition])
    equated = {
        term.args[0]: term.args[1].value
        for term in terms
        if term.op is EQ and term.args[0].name and term.args[1].is_const
    }
    words = sum(term.width // 64 + 1 for term in terms)
    states = probing_states([condition], min(_STATES, 1 + _MOST_SAMPLED_WORDS // words))
    for state in states[::3] + states[1::6]:
        state.values |= equated
    return states
