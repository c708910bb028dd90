"""Other ways to a lane's value, for operators that a target may lack at that size of lane.

They only suggest values to compute. No identity is trusted, and none names an instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...term import (
    Term,
    ashr,
    binary,
    bit,
    concat,
    const,
    eq,
    extract,
    ite,
    msb,
    sext,
    slt,
    ult,
    zext,
)
from ...term.operators import (
    ASHR,
    DIVISIONS,
    EQ,
    ITE,
    LSHR,
    MUL,
    SDIV,
    SHL,
    SLT,
    SREM,
    UDIV,
    ULT,
    UREM,
)
from ..restate import quotient_by_reciprocal

_WIDEST_DIVIDED = 16  # bits; long division of wider lanes is too long to be proved


class Hint(NamedTuple):
    """A value that is likely to be a step or two from its `parts`, however it is written."""

    term: Term
    parts: tuple[Hint | Term, ...]
    lane: int = 0  # bits, where the step is likely to work on narrower lanes


Cut = tuple[Hint | Term, ...]


def cuts(term: Term) -> Iterator[Cut]:
    """Yield sets of values, other than its arguments, from which a term is soon computed."""
    op, (a, b) = term.op, (term.args[0], term.args[-1])
    width = b.width
    if op is ITE and term.width > 1:
        yield ~a, *term.args[1:]
    if width < 8 or width & width - 1 or len(term.args) != 2:
        return
    top = 1 << width - 1
    if op is ULT:
        yield (slt(a ^ top, b ^ top),)
        if width == 64:
            yield (~a & b | ~(a ^ b) & a - b,)
    if op in (EQ, SLT) and width == 64:
        halves = [_by_halves(each, a, b) for each in (eq, slt)[: 1 + (op is SLT)]]
        yield (*halves, *[a - b] * (op is SLT))
    if op is MUL and width == 64:
        crossed = _low_product(a >> 32, b), _low_product(a, b >> 32)
        total = Hint(crossed[0].term + crossed[1].term, crossed)
        yield _low_product(a, b), Hint(total.term << 32, (total,))
    if op is ASHR and b.is_const:
        yield a >> b, const(top, width) >> b
    if op in (SHL, LSHR, ASHR) and not b.is_const:
        yield (_shifted_in_steps(term),)
    if op in DIVISIONS:
        yield from ((each,) for each in _divided(term))


def _by_halves(compare: Callable[[Term, Term], Term], a: Term, b: Term) -> Hint:
    half = a.width // 2
    masks = (sext(compare(extract(a, n, half), extract(b, n, half)), half) for n in (half, 0))
    return Hint(concat(*masks), (a, b), half)


def _low_product(a: Term, b: Term) -> Hint:
    x, y = (zext(extract(each, 0, each.width // 2), each.width) for each in (a, b))
    return Hint(x * y, (a, b))


def _shifted_in_steps(shift: Term) -> Term:
    """Restate a shift by a variable as one choice for each bit of the count."""
    (value, count), width = shift.args, shift.width
    by = {SHL: Term.__lshift__, LSHR: Term.__rshift__, ASHR: ashr}[shift.op]
    for step in range(width.bit_length() - 1):
        value = ite(bit(count, step), by(value, 1 << step), value)
    is_masked = count.args and count.args[-1].is_const and count is count & width - 1
    beyond = by(shift.args[0], width - (shift.op is ASHR))
    return value if is_masked else ite(eq(count & -width, 0), value, beyond)


def _divided(term: Term) -> Iterator[Term]:
    op, (a, b), width = term.op, term.args, term.width
    if b.is_const and abs(b.signed) > 1:
        quotient = quotient_by_reciprocal(a, b, signed=op in (SDIV, SREM))
        yield quotient if op in (UDIV, SDIV) else a - quotient * b
    elif width <= _WIDEST_DIVIDED and op in (UDIV, UREM):
        quotient, rest = const(0, width), a
        for step in reversed(range(width)):
            is_short = ult(rest >> step, b)
            rest = rest - (b << step & ~sext(is_short, width))
            quotient |= ~sext(is_short, width) & 1 << step
        yield quotient if op is UDIV else rest
    elif width <= _WIDEST_DIVIDED:
        a_sign, b_sign = (sext(msb(each), width) for each in (a, b))
        size = binary(UDIV if op is SDIV else UREM, (a ^ a_sign) - a_sign, (b ^ b_sign) - b_sign)
        sign = a_sign ^ b_sign if op is SDIV else a_sign
        yield (size ^ sign) - sign
