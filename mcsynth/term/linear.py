"""Terms as sums, to tell how far apart two addresses are."""

from .node import Term, TermsWhere, const, subterms, to_signed
from .operators import ADD, CONST, MUL, NOT, SHL, SUB, SYMBOL

# Longer sums count as opaque, which keeps the work linear in the size of a term.
_MOST_ADDENDS = 12
_SUMMED = TermsWhere(lambda term: term.linear is not None or not _weights(term))


def linear_form(term: Term) -> tuple[dict[Term, int], int]:
    """Coefficients and a constant: `term` is their sum, modulo its width."""
    if term.op is CONST:
        return {}, term.value
    for inner in subterms([term], known=_SUMMED) if term.linear is None else ():
        addends: dict[Term, int] = {}
        constant = -1 if inner.op is NOT else 0
        for arg, weight in zip(inner.args, _weights(inner), strict=False):
            arg_addends, arg_constant = linear_form(arg)
            constant += weight * arg_constant
            for addend, coefficient in arg_addends.items():
                addends[addend] = (addends.get(addend, 0) + weight * coefficient) & inner.ones
        addends = {addend: weight for addend, weight in addends.items() if weight}
        inner.linear = (addends, constant & inner.ones) if len(addends) <= _MOST_ADDENDS else ()
    return term.linear or ({term: 1}, 0)


def base_and_offset(term: Term) -> tuple[Term | None, int]:
    """Split a term into a base and the signed number that is added to it. A number has no base."""
    addends, number = linear_form(term)
    if list(addends.values()) not in ([], [1]):
        return term, 0
    return next(iter(addends), None), to_signed(number, term.width)


def symbol_plus_number(term: Term) -> Term | None:
    """Return a term as a number, or as a symbol plus a number, if its sum shows it to be one."""
    base, number = base_and_offset(term)
    if base is None:
        return const(number, term.width)
    return base + number if base.op is SYMBOL else None


def offset(a: Term, b: Term) -> int | None:
    """`a - b` as a signed number, where their sums show it to be constant."""
    (a_addends, a_constant), (b_addends, b_constant) = linear_form(a), linear_form(b)
    if a_addends != b_addends:
        return None
    return to_signed((a_constant - b_constant) & a.ones, a.width)


def may_overlap(a: Term, a_size: int, b: Term, b_size: int) -> bool:
    """False only where the sums show that the two runs of bytes lie apart."""
    distance = offset(a, b)
    return distance is None or -a_size < distance < b_size


def _weights(term: Term) -> tuple[int, ...]:
    """What each leading argument is multiplied by, if `term` is a linear operation."""
    if term.op is ADD:
        return 1, 1
    if term.op is SUB:
        return 1, -1
    if term.op is NOT:
        return (-1,)
    if term.op in (MUL, SHL) and term.args[1].op is CONST:
        factor = term.args[1].value
        return (factor if term.op is MUL else 1 << min(factor, term.width),)
    return ()
