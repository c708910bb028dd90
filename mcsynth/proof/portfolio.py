"""One round of all the ways to decide a formula, each with the same effort."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec

from ..budget import Budget
from ..term import FALSE, Term, Valuation, evaluate, leaves, subterms
from ..term.flatten import flatten
from ..term.operators import DIVISIONS, MUL
from ..term.solver import BITWUZLA, Model, Unknown, Unsatisfiable, solve_bits
from .bdd import decide_by_diagram
from .congruence import without_divisions
from .divisibility import with_products_for_remainders
from .exhaustive import decide_by_trying_all
from .integers import decide_over_integers

Outcome = Valuation | Unsatisfiable | Unknown
Method = Callable[[Term, Budget], Model | Unsatisfiable | Unknown]

NONLINEAR = (MUL, *DIVISIONS)

# Below these efforts a solver is not worth starting.
_LEAST_FOR_Z3 = 0.04
_LEAST_FOR_BITWUZLA = 0.15
# Trying all inputs is sure to end, and is only begun if it can, so it may take longer.
_EXHAUSTIVE_ALLOWANCE = 4
_SECONDS_A_TERM = 2e-5
# Just building a wider multiplier or divider would outlast the budget.
_WIDEST_ARITHMETIC = 512


def decide(formula: Term, effort: float, budget: Budget) -> Outcome:
    """Find a state in which `formula` holds, or show that there is none."""
    flat = flatten(formula, budget.share(effort))
    if not flat:
        return Unknown("too many memory accesses for the time")
    budget.spend(len(subterms([flat.formula])) * _SECONDS_A_TERM)
    if flat.formula is FALSE:
        return Unsatisfiable()
    for method, work in _methods(flat.formula, effort):
        if budget.exhausted:
            break
        model = method(flat.formula, budget.share(work))
        if isinstance(model, Unsatisfiable):
            return model
        if isinstance(model, dict):
            # A method may have unknowns of its own, and may drop some of the formula's.
            values = {leaf: model.get(leaf, 0) for leaf in leaves([flat.formula])}
            if evaluate(flat.formula, Valuation(values)):
                return flat.state({leaf: 0 for leaf in leaves([formula]) if leaf.width} | values)
    return Unknown("no proof and no counterexample was found in the time")


def _methods(formula: Term, effort: float) -> Iterator[tuple[Method, float]]:
    arithmetic = [term.width for term in subterms([formula]) if term.op in NONLINEAR]
    if max(arithmetic, default=0) > _WIDEST_ARITHMETIC:
        return
    solvers = effort >= _LEAST_FOR_Z3
    if solvers and arithmetic and (equal := with_products_for_remainders(formula)):
        yield lambda _, budget: solve_bits(equal, budget), effort
    if arithmetic:
        yield partial(decide_over_integers, use_solver=solvers), effort
    if solvers and arithmetic and (weaker := without_divisions(formula)):
        yield lambda _, budget: solve_bits(weaker, budget), effort
    if solvers:
        yield solve_bits, effort
    yield decide_by_diagram, effort
    yield decide_by_trying_all, effort * _EXHAUSTIVE_ALLOWANCE
    if effort >= _LEAST_FOR_BITWUZLA and has_bitwuzla():
        yield partial(solve_bits, engine=BITWUZLA), effort


@cache
def has_bitwuzla() -> bool:
    return find_spec("bitwuzla") is not None
