"""Polynomials with integer coefficients over numbered unknowns."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

# A product of unknowns, in ascending order; the empty product is 1.
Monomial = tuple[int, ...]
Polynomial = dict[Monomial, int]

_Key = TypeVar("_Key")


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def combine(*weighted: tuple[int, Mapping[_Key, int]]) -> dict[_Key, int]:
    """Return the sum of some polynomials, each times a factor."""
    return _collect((key, weight * c) for weight, addend in weighted for key, c in addend.items())


def multiply(
    a: Mapping[_Key, int], b: Mapping[_Key, int], join: Callable[[_Key, _Key], _Key]
) -> dict[_Key, int]:
    """Return the product of two polynomials. `join` multiplies two monomials."""
    return _collect((join(m, n), c * d) for m, c in a.items() for n, d in b.items())


def times(a: Monomial, b: Monomial) -> Monomial:
    return tuple(sorted(a + b))


def modulo(polynomial: Mapping[_Key, int], modulus: int) -> dict[_Key, int]:
    """Reduce each coefficient to its smallest magnitude modulo `modulus`."""
    below = (modulus - 1) // 2
    return {key: r for key, c in polynomial.items() if (r := (c + below) % modulus - below)}


def _collect(addends: Iterable[tuple[_Key, int]]) -> dict[_Key, int]:
    total: dict[_Key, int] = {}
    for key, coefficient in addends:
        total[key] = total.get(key, 0) + coefficient
    return {key: coefficient for key, coefficient in total.items() if coefficient}
