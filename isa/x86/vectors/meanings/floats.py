"""Floating-point arithmetic and comparisons, as unknown functions of each lane's operands.

The rounding mode and the treatment of denormals belong to the functions, so a proof holds under
any of them, as long as the code does not change them. No function commutes: of two NaNs the
first one wins. The sticky exception flags are left out; see `Form.floating`.
"""

from collections.abc import Callable
from functools import partial
from operator import add, mul, sub, truediv

import numpy as np

from mcsynth.term import FALSE, Term, bit, const, extract, from_lanes, ult
from mcsynth.term.functions import UnknownFunction

from ...registers import CF, PF, STATUS_FLAGS, ZF
from .. import ieee
from ..families import (
    BLOCK,
    IMMEDIATE,
    Flags,
    Geometry,
    Lanes,
    blockwise,
    lanewise,
    lowest,
    pick,
    sized,
    whole,
    with_lowest,
)
from .arithmetic import horizontal
from .logic import mask_of

_LETTERS = {32: "s", 64: "d"}

Operation = Callable[..., Term]


def _unknown(name: str, arity: int, exact: Callable[..., int] | None) -> Operation:
    """Return a function that takes lanes of either width."""
    by_width = {
        width: UnknownFunction(
            f"{name}{width}", (width,) * arity, width, exact and partial(exact, width)
        )
        for width in _LETTERS
    }
    return lambda *operands: by_width[operands[0].width](*operands)


def _declare(stem: str, operation: Operation, arity: int, kept: int = 0, wide: bool = True) -> None:
    """Declare the packed and the scalar forms, those for 64 bits only if `wide`.

    A scalar form keeps the upper lanes of its first source, which it reads no further if `kept`.
    """

    def scalar(shape: Geometry, *sources: Term) -> Term:
        operands = (x if x.width == IMMEDIATE else lowest(x, shape.lane) for x in sources[kept:])
        return with_lowest(sources[0], operation(*operands))

    lanewise(sized(stem, "ps pd" if wide else "ps"), floating=True, sources=arity)(operation)
    whole(sized(stem, "ss sd" if wide else "ss"), floating=True, sources=arity + kept)(scalar)


def _arithmetic(name: str, arity: int, operation: Callable[..., object]) -> Operation:
    return _unknown(name, arity, partial(ieee.arithmetic, operation))


_ADD, _SUBTRACT = _arithmetic("fadd", 2, add), _arithmetic("fsub", 2, sub)
_declare("add", _ADD, 2)
_declare("sub", _SUBTRACT, 2)
_declare("mul", _arithmetic("fmul", 2, mul), 2)
_declare("div", _arithmetic("fdiv", 2, truediv), 2)
_declare("min", _unknown("fmin", 2, ieee.minimum), 2)
_declare("max", _unknown("fmax", 2, ieee.maximum), 2)
_declare("sqrt", _arithmetic("fsqrt", 1, np.sqrt), 1, kept=1)
# Each kind of processor has its own estimates. They exist for 32 bits alone.
_declare("rcp", UnknownFunction("frcp32", (32,), 32, None), 1, kept=1, wide=False)
_declare("rsqrt", UnknownFunction("frsqrt32", (32,), 32, None), 1, kept=1, wide=False)

_ROUND = {n: UnknownFunction(f"fround{n}", (n, 3), n, partial(ieee.rounded, n)) for n in _LETTERS}
_declare("round", lambda a, mode: _ROUND[a.width](a, extract(mode, 0, 3)), 2, kept=1)

# Processors need not agree on which operand comes first here, so these are functions of their own.
blockwise(sized("hadd", "ps pd"), floating=True)(horizontal(_arithmetic("fhadd", 2, add)))
blockwise(sized("hsub", "ps pd"), floating=True)(horizontal(_arithmetic("fhsub", 2, sub)))


def _alternating(even: Operation, odd: Operation) -> Callable[..., Lanes]:
    return lambda *rows: [(even, odd)[n % 2](*x) for n, x in enumerate(zip(*rows, strict=True))]


blockwise(sized("addsub", "ps pd"), floating=True, sources=2)(_alternating(_SUBTRACT, _ADD))

_DOT = {n: UnknownFunction(f"fdot{n}", (BLOCK, BLOCK, IMMEDIATE), BLOCK, None) for n in _LETTERS}


@blockwise(sized("dp", "ps pd"), floating=True)
def dot_product(a: Lanes, b: Lanes, control: Term) -> Lanes:
    return [_DOT[a[0].width](from_lanes(a), from_lanes(b), control)]


_SIGNS = {"fmadd": (1, 1), "fmsub": (1, -1), "fnmadd": (-1, 1), "fnmsub": (-1, -1)}
_FUSED = {
    name: _arithmetic(name, 3, partial(ieee.multiply_add, *signs)) for name, signs in _SIGNS.items()
}


def _declare_fused(order: str) -> None:
    """The digits of `order` name the operands that are the two factors and the addend."""

    def ordered(name: str) -> Operation:
        return lambda *operands: _FUSED[name](*(operands[int(digit) - 1] for digit in order))

    for name in _FUSED:
        _declare(f"v{name}{order}", ordered(name), 3)
    for name, even, odd in ("addsub", "fmsub", "fmadd"), ("subadd", "fmadd", "fmsub"):
        declare = blockwise(sized(f"vfm{name}{order}", "ps pd"), floating=True, sources=3)
        declare(_alternating(ordered(even), ordered(odd)))


for _order in "132", "213", "231":
    _declare_fused(_order)

_LESS = {n: UnknownFunction(f"fless{n}", (n, n), 1, partial(ieee.is_less, n)) for n in _LETTERS}


def _is_nan(a: Term) -> Term:
    return ult(const(ieee.infinity(a.width), a.width), a & a.ones >> 1)


def _relation(a: Term, b: Term) -> tuple[Term, Term, Term]:
    """Return whether the operands are unordered, and whether the first is less or greater."""
    unordered, less = _is_nan(a) | _is_nan(b), _LESS[a.width]
    return unordered, ~unordered & less(a, b), ~unordered & less(b, a)


def _compare(a: Term, b: Term, predicate: Term) -> Term:
    """Bit 2 of a predicate negates it, and bit 3 changes its answer for unordered operands."""
    unordered, less, greater = _relation(a, b)
    at_most = ~(unordered | greater)
    holds = pick([at_most & ~less, less, at_most, unordered], predicate)
    return mask_of(holds ^ (unordered & bit(predicate, 3)) ^ bit(predicate, 2), a.width)


_declare("vcmp", _compare, 3)
_declare("cmp", lambda a, b, predicate: _compare(a, b, predicate & 7), 3)


@whole(sized("comi", "ss sd"), sized("ucomi", "ss sd"), floating=True)
def compare_to_flags(shape: Geometry, a: Term, b: Term) -> Flags:
    unordered, less, greater = _relation(lowest(a, shape.lane), lowest(b, shape.lane))
    found = {ZF: ~(less | greater), PF: unordered, CF: unordered | less}
    return dict.fromkeys(STATUS_FLAGS, FALSE) | found
