"""What the processor's floating-point operations give in its default mode, on bit patterns.

No proof relies on this. It lets tests and counterexamples have the values of a real run.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from mcsynth.term import to_signed

FRACTION_BITS = {16: 10, 32: 23, 64: 52}

_ROUNDINGS = (np.rint, np.floor, np.ceil, np.trunc)  # by their number in an immediate
_CURRENT_MODE = 4  # the bit of an immediate that asks for the processor's own rounding


def infinity(width: int) -> int:
    return (1 << width - 1) - (1 << FRACTION_BITS[width])


def _is_nan(width: int, bits: int) -> bool:
    return bits % (1 << width - 1) > infinity(width)


def _number(width: int, bits: int) -> Any:
    return np.frombuffer(bits.to_bytes(width // 8, "little"), f"<f{width // 8}")[0]


def _bits(width: int, number: Any) -> int:
    with np.errstate(all="ignore"):
        return int.from_bytes(np.array(number).astype(f"<f{width // 8}").tobytes(), "little")


def arithmetic(operation: Callable[..., Any], width: int, *operands: int) -> int:
    """The first NaN among the operands is the result, made quiet. A new NaN is negative."""
    quiet = 1 << FRACTION_BITS[width] - 1
    if nans := [each for each in operands if _is_nan(width, each)]:
        return nans[0] | quiet
    with np.errstate(all="ignore"):
        result = _bits(width, operation(*(_number(width, each) for each in operands)))
    return 1 << width - 1 | infinity(width) | quiet if _is_nan(width, result) else result


def is_less(width: int, a: int, b: int) -> int:
    if _is_nan(width, a) or _is_nan(width, b):
        return 0
    return int(_number(width, a) < _number(width, b))


def minimum(width: int, a: int, b: int) -> int:
    return a if is_less(width, a, b) else b


def maximum(width: int, a: int, b: int) -> int:
    return a if is_less(width, b, a) else b


def rounded(width: int, a: int, mode: int) -> int:
    return arithmetic(_ROUNDINGS[0 if mode & _CURRENT_MODE else mode], width, a)


def multiply_add(product_sign: int, addend_sign: int, a: Any, b: Any, c: Any) -> Any:
    """Return a signed product plus a signed addend, rounded once."""
    a, c = a * product_sign, c * addend_sign
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return _nearest(exact, np.finfo(a.dtype)) if exact else 0.0


def _nearest(exact: Fraction, format: Any) -> float:
    """Round a number whose denominator is a power of two."""
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, format.minexp) - format.nmant)
    size = round(abs(exact) / unit) * unit
    return (float(size) if size < 2**format.maxexp else math.inf) * (-1 if exact < 0 else 1)


def converted(old: int, new: int, a: int) -> int:
    """Change a number's format. A NaN keeps the leading bits of its payload."""
    if not _is_nan(old, a):
        return _bits(new, _number(old, a))
    payload = a % (1 << FRACTION_BITS[old]) << FRACTION_BITS[new] >> FRACTION_BITS[old]
    return a >> old - 1 << new - 1 | infinity(new) | 1 << FRACTION_BITS[new] - 1 | payload


def from_integer(old: int, new: int, a: int) -> int:
    return _bits(new, np.int64(to_signed(a, old)))


def to_integer(to_whole: Callable[[float], int], old: int, new: int, a: int) -> int:
    """What is out of range gives the least integer."""
    least = -1 << new - 1
    if a & infinity(old) == infinity(old):
        return least
    whole = to_whole(float(_number(old, a)))
    return whole if least <= whole < -least else least
