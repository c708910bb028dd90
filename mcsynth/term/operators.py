"""The operators of terms, one row each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# An int, or a NumPy array of them: the arithmetic below has no branches, so it serves both.
Bits = Any


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """`name` is SMT-LIB's where it has one.

    `compute(ones, width, *arguments)` is given the width of the last argument and as many set
    bits; its caller cuts the result to size.
    """

    name: str
    compute: Callable[..., Bits] | None = None
    commutes: bool = False

    def __reduce__(self) -> str:
        return next(name for name, op in globals().items() if op is self)


def _sign(ones: Bits, width: int, a: Bits) -> Bits:
    return ones * (a >> (width - 1))


def _negate_if(ones: Bits, sign: Bits, a: Bits) -> Bits:
    return ((a ^ sign) - sign) & ones


def _lshr(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    return (a >> (b % width)) * (b < width)


def _ashr(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    sign = _sign(ones, width, a)
    return _lshr(ones, width, a ^ sign, b) ^ sign


def _udiv(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    return a // (b + (b == 0)) | ones * (b == 0)


def _urem(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    return a - _udiv(ones, width, a, b) * b


def _sdiv(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    a_sign, b_sign = _sign(ones, width, a), _sign(ones, width, b)
    quotient = _udiv(ones, width, _negate_if(ones, a_sign, a), _negate_if(ones, b_sign, b))
    return _negate_if(ones, a_sign ^ b_sign, quotient)


def _srem(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    return a - _sdiv(ones, width, a, b) * b


def _slt(ones: Bits, width: int, a: Bits, b: Bits) -> Bits:
    top = ones ^ (ones >> 1)
    return (a ^ top) < (b ^ top)


CONST = Op("const")
VAR = Op("var")  # a location's value, or a hole
SYMBOL = Op("symbol")  # a link-time constant
UNDEFINED = Op("undefined")  # whatever the processor chooses
MEMORY = Op("memory")

NOT = Op("bvnot", lambda ones, width, a: a ^ ones)
AND = Op("bvand", lambda ones, width, a, b: a & b, commutes=True)
OR = Op("bvor", lambda ones, width, a, b: a | b, commutes=True)
XOR = Op("bvxor", lambda ones, width, a, b: a ^ b, commutes=True)
ADD = Op("bvadd", lambda ones, width, a, b: a + b, commutes=True)
SUB = Op("bvsub", lambda ones, width, a, b: a - b)
MUL = Op("bvmul", lambda ones, width, a, b: a * b, commutes=True)
UDIV = Op("bvudiv", _udiv)
UREM = Op("bvurem", _urem)
SDIV = Op("bvsdiv", _sdiv)
SREM = Op("bvsrem", _srem)
SHL = Op("bvshl", lambda ones, width, a, b: (a << (b % width)) * (b < width))
LSHR = Op("bvlshr", _lshr)
ASHR = Op("bvashr", _ashr)
EQ = Op("=", lambda ones, width, a, b: a == b, commutes=True)
ULT = Op("bvult", lambda ones, width, a, b: a < b)
SLT = Op("bvslt", _slt)
ITE = Op("ite", lambda ones, width, condition, a, b: b ^ (a ^ b) * condition)
CONCAT = Op("concat", lambda ones, width, high, low: high << width | low)
SEXT = Op("sign_extend", lambda ones, width, a: a - (a >> (width - 1) << width))
EXTRACT = Op("extract")
LOAD = Op("load")
STORE = Op("store")

COMPARISONS = (EQ, ULT, SLT)
DIVISIONS = (UDIV, UREM, SDIV, SREM)
