"""Finding a state in which a formula holds."""

from ..budget import Budget
from .evaluate import Valuation, evaluate
from .flatten import flatten
from .node import FALSE, TRUE, Term, leaves, subterms
from .operators import COMPARISONS, CONST, EXTRACT, ITE, SEXT
from .solver_client import BITWUZLA, Z3, Engine, Unknown, Unsatisfiable, ask

__all__ = ["BITWUZLA", "Z3", "Model", "Unknown", "Unsatisfiable", "satisfy", "solve_bits"]

# Values for the leaves of a formula that has no memory.
Model = dict[Term, int]


def satisfy(term: Term, budget: Budget) -> Valuation | Unsatisfiable | Unknown:
    """A state in which a term of width 1 holds. It lists the leaves and the bytes read.

    The same term gives the same state. All memories in `term` start with the same bytes.
    """
    flat = flatten(term, budget)
    if not flat:
        return Unknown("too many memory accesses for the time")
    model = solve_bits(flat.formula, budget)
    if not isinstance(model, dict):
        return model
    state = flat.state({leaf: 0 for leaf in leaves([term]) if leaf.width} | model)
    return state if evaluate(term, state) else Unknown("the solver's model does not hold")


def solve_bits(
    formula: Term, budget: Budget, engine: Engine = Z3
) -> Model | Unsatisfiable | Unknown:
    """Ask a bit-vector solver about a formula that has no memory."""
    if formula in (TRUE, FALSE):
        return {} if formula is TRUE else Unsatisfiable()
    names: dict[Term, str] = {}
    unknowns: dict[str, Term] = {}
    bindings: list[str] = []
    for term in subterms([formula]):
        if term.op is CONST:
            names[term] = f"(_ bv{term.value} {term.width})"
        elif term.name:
            names[term] = f"v{len(unknowns)}"
            unknowns[names[term]] = term
        else:
            names[term] = f"t{len(bindings)}"
            bindings.append(f"(let (({names[term]} {_apply(term, names)}))")
    script = [f"(declare-const {name} (_ BitVec {leaf.width}))" for name, leaf in unknowns.items()]
    script += ["(assert", *bindings, f"(= {names[formula]} #b1))", ")" * len(bindings)]
    values = ask(engine, "\n".join(script), budget)
    if not isinstance(values, dict):
        return values
    return {leaf: values.get(name, 0) for name, leaf in unknowns.items()}


def _apply(term: Term, names: dict[Term, str]) -> str:
    """Write a term's operator in SMT-LIB, with truth values as single bits."""
    first, *rest = (names[arg] for arg in term.args)
    if term.op is EXTRACT:
        return f"((_ extract {term.value + term.width - 1} {term.value}) {first})"
    if term.op is SEXT:
        return f"((_ sign_extend {term.width - term.args[0].width}) {first})"
    text = f"({term.op.name} {f'(= {first} #b1)' if term.op is ITE else first} {' '.join(rest)})"
    return f"(ite {text} #b1 #b0)" if term.op in COMPARISONS else text
