"""Arithmetic on values of which only some bits are known, compiled.

A value is a pair: the bits that are surely set, and those that may be. They are also its least
and its greatest. Every result covers all that the operation can give, and is exact when the
arguments are.
"""

from typing import Any

import numpy as np

from ...term.jit import inlined, internal
from .nodes import ADD, AND, ASHR, EQ, LSHR, MUL, OR, SHL, SUB, UDIV, ULT, XOR

Word = Any
Pair = tuple[Word, Word]

ZERO, ONE, ALL = np.uint64(0), np.uint64(1), ~np.uint64(0)
_LANE, _TOP = np.uint64(64), np.uint64(63)
_NO_OVERFLOW = 1.8e19  # safely below 2 ** 64


@inlined
def ones(width: int) -> Word:
    return ALL >> np.uint64(64 - width)


@inlined
def excludes(low: Word, high: Word, value: Word) -> Word:
    """The bits in which `value` differs from what is known."""
    return low & ~value | value & ~high


@inlined
def _with_unknown(value: Word, unknown: Word) -> Pair:
    return value & ~unknown, value | unknown


@internal
def _smeared(value: Word) -> Word:
    for distance in (1, 2, 4, 8, 16, 32):
        value |= value >> np.uint64(distance)
    return value


@internal
def _product(al: Word, ah: Word, bl: Word, bh: Word) -> Pair:
    """The known parts' product, plus a rest that is small or a multiple of a power of two."""
    a_open, b_open, least = al ^ ah, bl ^ bh, al * bl
    if not a_open | b_open:
        return least, least
    lowest = (a_open & -a_open) * (bh & -bh) | (b_open & -b_open) * (ah & -ah)
    rest = lowest | -lowest
    if float(a_open) * float(bh) + float(b_open) * float(al) < _NO_OVERFLOW:
        rest &= _smeared(a_open * bh + b_open * al)
    return _with_unknown(least, least ^ (least + rest) | rest)


@internal
def _moved(op: int, value: Word, count: Word) -> Word:
    if op == ASHR:
        return np.uint64(np.int64(value) >> np.int64(min(count, _TOP)))
    if count > _TOP:
        return ZERO
    return value << count if op == SHL else value >> count


@internal
def _shifted(op: int, width: int, al: Word, ah: Word, bl: Word, bh: Word) -> Pair:
    if op == ASHR:
        padding = np.uint64(64 - width)
        al, ah = _moved(op, al << padding, padding), _moved(op, ah << padding, padding)
    low, high, open_bits = _moved(op, al, bl), _moved(op, ah, bl), bl ^ bh
    while open_bits:
        count = open_bits & -open_bits
        low, high = low & _moved(op, low, count), high | _moved(op, high, count)
        open_bits = open_bits ^ count if count < _LANE else ZERO
    return low, high


@inlined
def combine(op: int, width: int, al: Word, ah: Word, bl: Word, bh: Word) -> Pair:
    """Apply a binary operation to two partly known values. The caller cuts it to `width`."""
    if op in (SHL, LSHR, ASHR):
        return _shifted(op, width, al, ah, bl, bh)
    if op == AND:
        return al & bl, ah & bh
    if op == OR:
        return al | bl, ah | bh
    unknown = al ^ ah | bl ^ bh
    if op == XOR:
        return _with_unknown(al ^ bl, unknown)
    if op == ADD:
        return _with_unknown(al + bl, (al + bl) ^ (ah + bh) | unknown)
    if op == SUB:
        return _with_unknown(al - bl, (ah - bl) ^ (al - bh) | unknown)
    if op == MUL:
        return _product(al, ah, bl, bh)
    if op == EQ:
        possible = np.uint64(al & ~bh | bl & ~ah == ZERO)
        return ZERO if unknown else possible, possible
    if op == ULT:
        return np.uint64(ah < bl), np.uint64(al < bh)
    if op == UDIV and bl:
        return _with_unknown(al // bh, _smeared(al // bh ^ ah // bl))
    return ZERO if bh else ALL, ALL  # the divisor may be zero
