"""Values that code goes through on its way to a term, where a formula does not show them."""

from collections.abc import Iterator
from itertools import chain

from mcsynth.machine import ORIGIN
from mcsynth.machine.jumps import address_of
from mcsynth.term import (
    Term,
    concat,
    const,
    extract,
    insert,
    rebuild,
    resize,
    swap_bytes,
    symbol,
    zext,
)
from mcsynth.term.node import node
from mcsynth.term.operators import ADD, AND, ASHR, CONCAT, EXTRACT, LSHR, MUL, OR, SHL, SYMBOL, XOR

from .immediates import bitmask_encodings
from .symbols import IN_PAGE, PAGE, operand_of


def stepping_stones(term: Term) -> Iterator[Term]:
    last = term.args[-1] if term.args else term
    if term.width == 1 and term.op in (AND, OR):  # a conditional comparison joins them
        yield from (zext(held, 32) for each in term.args for held in (each, ~each))
    if term.width == 16 and term.op is CONCAT and (byte := term.args[0]).op is EXTRACT:
        word = resize(byte.args[0], 32)  # a halfword may be stored after `rev16`
        yield concat(*(swap_bytes(extract(word, low, 16)) for low in (16, 0)))
    if term.width not in (32, 64):
        return
    if term.is_const:
        yield from _partial_constants(term)
    elif term.width == 64 and (place := address_of(term)) is not None:
        yield symbol(ORIGIN, 64) + (place & ~IN_PAGE)
        yield const(place & IN_PAGE, 64)
    elif term.op is SYMBOL and term.width == 64 and "@" not in term.name:
        yield operand_of(symbol(f"{term.name}@{PAGE}", 64))[1]
    elif term.op is ADD and last.is_const and IN_PAGE < abs(last.signed) < 1 << 24:
        low = abs(last.signed) & IN_PAGE
        yield term + (-low if last.signed > 0 else low)
        yield const(low, term.width)
    elif term.op in (AND, OR, XOR) and last.is_const:
        yield from _partly_masked(term)
    elif term.op is EXTRACT and term.value and last.width == 64:
        yield last >> term.value
    elif term.op is MUL and last.is_const:
        yield from _partial_products(term.args[0], last.signed)


def _partly_masked(term: Term) -> Iterator[Term]:
    """Yield the result of one of two bitmasks, and a field before an operand's shift places it."""
    value, mask = term.args
    changed = ~mask if term.op is AND else mask
    for first, second in _two_masks(changed, overlapping=term.op is XOR):
        first, second = (~first, ~second) if term.op is AND else (first, second)
        yield from (rebuild(term, (value, first)), second)
    if term.op is AND and (low := _trailing_zeros(mask.value)) and mask.signed > 0:
        is_shifted = value.op in (LSHR, ASHR) and value.args[1].is_const
        count = value.args[1] + low if is_shifted else const(low, term.width)
        yield (value.args[0] if is_shifted else value) >> count & mask >> low
        yield const(low, term.width)


def _two_masks(whole: Term, overlapping: bool) -> Iterator[tuple[Term, Term]]:
    """Yield two bitmasks whose XOR is a constant that is not one itself."""
    masks, value = bitmask_encodings(whole.width), whole.value
    firsts = (x for x in masks if x ^ value in masks and (overlapping or not x & ~value))
    if value not in masks and (first := next(firsts, None)):
        yield const(first, whole.width), whole ^ first


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def _partial_constants(whole: Term) -> Iterator[Term]:
    """Yield what one move can start a constant with, and each `movk`'s half and result."""
    lows = range(0, whole.width, 16)
    halves = {low: extract(whole, low, 16) for low in lows}
    fillers = [0, 0xFFFF, *(half.value for half in halves.values())]
    starts = [const(filler * (whole.ones // 0xFFFF), whole.width) for filler in fillers[:2]]
    starts = [insert(start, half, low) for start in starts for low, half in halves.items()]
    masks = bitmask_encodings(whole.width)
    if whole in starts or whole.value in masks:
        return
    yield from chain(*_two_masks(whole, overlapping=True))
    if whole.width == 64 and extract(whole, 32, 32) is (lower := extract(whole, 0, 32)):
        lower = zext(lower, 64)  # the term is left unfolded, to show the way
        yield node(OR, (lower, node(SHL, (lower, const(32, 64)), 64)), 64)
        yield from _partial_constants(lower)
    near = [insert(whole, const(filler, 16), low) for low in lows for filler in fillers]
    near += (const(filler * (whole.ones // 0xFFFF), whole.width) for filler in fillers)
    starts += [each for each in near if each.value in masks]
    value = max(starts, key=lambda x: sum(extract(x, at, 16) is halves[at] for at in lows))
    for low, half in halves.items():
        if extract(value, low, 16) is not half:
            yield from (value, zext(half, whole.width))
            value = insert(value, half, low)


def _partial_products(value: Term, factor: int) -> Iterator[Term]:
    """Yield multiples from which one more shifted operand gives the product."""
    zeros = _trailing_zeros(factor)
    odd = factor >> zeros
    yield from (value * odd, value << zeros) if zeros and abs(odd) > 1 else ()
    for near in (factor + 1, -factor + 1, -factor - 1):
        if near > 0 and near.bit_count() == 1:
            yield value << near.bit_length() - 1
