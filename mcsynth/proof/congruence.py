"""Divisions as unknown functions: two that are given the same operands agree.

Code guards a divisor against zero, or divides magnitudes, where its spec does not. A solver that
had to look inside both dividers would stall.
"""

from itertools import combinations, permutations

from ..term import Term, all_of, ashr, binary, const, eq, ite, rebuild, subterms, ult, var, zext
from ..term.operators import DIVISIONS, MUL, SDIV, SREM, UDIV, UREM

_MOST_DIVISIONS = 12


def has_open_remainder(formula: Term) -> bool:
    """Whether a term holds a remainder by an unknown, which normalising would hide."""
    return any(t.op in (UREM, SREM) and not t.args[1].is_const for t in subterms([formula]))


def with_remainders(formula: Term) -> Term:
    """Rewrite each quotient times its divisor as the dividend less the remainder."""
    new: dict[Term, Term] = {}
    for term in subterms([formula]):
        new[term] = built = rebuild(term, [new[arg] for arg in term.args])
        for quotient, divisor in permutations(built.args) if built.op is MUL else ():
            if quotient.op in (UDIV, SDIV) and quotient.args[1] is divisor:
                remainder = binary(UREM if quotient.op is UDIV else SREM, *quotient.args)
                new[term] = quotient.args[0] - remainder
    return new[formula]


def without_divisions(formula: Term) -> Term | None:
    """Abstract the divisions of `formula` as unknown functions. None if that gains nothing."""
    formula = with_remainders(formula)
    terms = subterms([formula])
    widths = [term.width for term in terms if term.op in DIVISIONS]
    if not 2 <= len(widths) <= _MOST_DIVISIONS:
        return None
    widest = max(widths)
    divisions: list[tuple[bool, Term, Term, Term]] = []
    new: dict[Term, Term] = {}
    for term in terms:
        args = [new[arg] for arg in term.args]
        if term.op not in DIVISIONS:
            new[term] = rebuild(term, args)
            continue
        width, quotient = term.width, term.op in (UDIV, SDIV)
        signs = [ashr(x, width - 1) if term.op in (SDIV, SREM) else const(0, width) for x in args]
        a, b = ((x ^ sign) - sign for x, sign in zip(args, signs, strict=True))
        result = var(f"|division {len(divisions)}", width)
        divisions.append((quotient, zext(a, widest), zext(b, widest), zext(result, widest)))
        sign = signs[0] ^ signs[1] if quotient else signs[0]
        new[term] = (ite(eq(b, 0), const(-1, width) if quotient else a, result) ^ sign) - sign
    small = all_of(eq(b, 0) | ult(x, b) for quotient, _, b, x in divisions if not quotient)
    return (
        new[formula]
        & small
        & all_of(
            eq(b, 0) | ~eq(a, c) | ~eq(b, d) | eq(x, y)
            for (kind, a, b, x), (other_kind, c, d, y) in combinations(divisions, 2)
            if kind == other_kind
        )
    )
