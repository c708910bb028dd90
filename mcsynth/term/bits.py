"""Common bit manipulations, said in the basic operators."""

from functools import reduce

from .build import concat, eq, extract, ite, zext
from .node import Term, const


def bit(term: Term, index: int) -> Term:
    return extract(term, index, 1)


def msb(term: Term) -> Term:
    return bit(term, term.width - 1)


def resize(term: Term, width: int) -> Term:
    """Cut to `width`, or extended with zeros."""
    return extract(term, 0, width) if width < term.width else zext(term, width)


def insert(whole: Term, part: Term, low: int) -> Term:
    """`whole` with `part` in place of its bits from `low` up."""
    top = low + part.width
    above = [extract(whole, top, whole.width - top)] if top < whole.width else []
    below = [extract(whole, 0, low)] if low else []
    return concat(*above, part, *below)


def swap_bytes(term: Term) -> Term:
    return concat(*(extract(term, low, 8) for low in range(0, term.width, 8)))


def parity(term: Term) -> Term:
    """Whether an odd number of bits is set."""
    return reduce(Term.__xor__, (bit(term, index) for index in range(term.width)))


def popcount(term: Term) -> Term:
    """The number of set bits; the width is a power of two."""
    field = 1
    while field < term.width:
        alternate = term.ones // ((1 << field) + 1)
        term = (term & alternate) + ((term >> field) & alternate)
        field *= 2
    return term


def leading_zeros(term: Term) -> Term:
    """Count the zeros by binary search; the width is a power of two."""
    width = term.width
    count, rest, step = const(0, width), term, width // 2
    while step:
        empty = eq(rest >> (width - step), 0)
        count, rest = ite(empty, count | step, count), ite(empty, rest << step, rest)
        step //= 2
    return ite(eq(term, 0), const(width, width), count)


def trailing_zeros(term: Term) -> Term:
    """Count the zeros by binary search; the width is a power of two."""
    width = term.width
    count, rest, step = const(0, width), term, width // 2
    while step:
        empty = eq(rest << (width - step), 0)
        count, rest = ite(empty, count | step, count), ite(empty, rest >> step, rest)
        step //= 2
    return ite(eq(term, 0), const(width, width), count)


def place_in_progression(term: Term, first: int, step: int) -> Term:
    """A permutation of the words that takes `first + i * step` to `i` while `i * step` fits.

    Multiplying by the inverse of the step's odd part leaves `i` times a power of two, which a
    rotation removes. Both steps can be undone, so no other word gives the same result.
    """
    zeros = (step & -step).bit_length() - 1
    inverse = pow(step >> zeros, -1, 1 << term.width)
    scaled = term * inverse - first * inverse
    return scaled >> zeros | scaled << term.width - zeros
