"""Tests of a remainder, said by a multiplication as code makes them.

No solver sees through a divider and a multiplier at once, but it need not look inside a product
that both sides share.
"""

from ..term import Term, linear_form, rebuild, subterms, ult
from ..term.bits import place_in_progression
from ..term.operators import EQ, MUL, SREM, UREM
from .congruence import with_remainders


def with_products_for_remainders(formula: Term) -> Term | None:
    """An equal formula; `None` unless it has a test of a remainder and the matching product."""
    formula = with_remainders(formula)
    terms = subterms([formula])
    products = {term for term in terms if term.op is MUL}
    new: dict[Term, Term] = {}
    for term in terms:
        new[term] = rebuild(term, [new[arg] for arg in term.args])
        test = by_product(new[term])
        if test and not products.isdisjoint(subterms([test])):
            new[term] = test
    return None if new[formula] is formula else new[formula]


def by_product(test: Term) -> Term | None:
    """Restate with no division a test that compares a remainder by a constant with a constant."""
    if test.op is not EQ or not test.args[0].width:
        return None
    addends, constant = linear_form(test.args[0] - test.args[1])
    [(remainder, factor), *others] = addends.items() or [(test, 0)]
    if others or remainder.op not in (UREM, SREM) or factor not in (1, remainder.ones):
        return None
    wanted = -constant * factor & remainder.ones
    x, divisor = remainder.args
    if not divisor.is_const or divisor.signed < 2 or wanted >= divisor.value:
        return None
    step, half = divisor.value, 1 << x.width - 1
    if remainder.op is UREM:
        first, end = wanted, x.ones
    else:  # a signed remainder has the sign of the dividend
        first, end = wanted or -(half // step * step), half - 1
    return ult(place_in_progression(x, first, step), (end - first) // step + 1)
