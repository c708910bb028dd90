"""Values that code goes through on its way to a term, where a formula does not show them."""

from collections.abc import Iterator

from mcsynth.machine import ORIGIN
from mcsynth.machine.jumps import address_of
from mcsynth.term import Term, const, extract, insert, symbol, zext
from mcsynth.term.operators import ADD, AND, EXTRACT, MUL, OR, SYMBOL

from .immediates import bitmask_encodings
from .symbols import IN_PAGE, PAGE, operand_of


def stepping_stones(term: Term) -> Iterator[Term]:
    last = term.args[-1] if term.args else term
    if term.width == 1 and term.op in (AND, OR):  # a conditional comparison joins them
        yield from (zext(held, 32) for each in term.args for held in (each, ~each))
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
    elif term.op is EXTRACT and term.value and last.width == 64:
        yield last >> term.value
    elif term.op is MUL and last.is_const:
        yield from _partial_products(term.args[0], last.signed)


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
    near = (insert(whole, const(filler, 16), low) for low in lows for filler in fillers)
    starts += [each for each in near if each.value in masks]
    value = max(starts, key=lambda x: sum(extract(x, at, 16) is halves[at] for at in lows))
    for low, half in halves.items():
        if extract(value, low, 16) is not half:
            yield from (value, zext(half, whole.width))
            value = insert(value, half, low)


def _partial_products(value: Term, factor: int) -> Iterator[Term]:
    """Yield multiples from which one more shifted operand gives the product."""
    zeros = (factor & -factor).bit_length() - 1
    odd = factor >> zeros
    yield from (value * odd, value << zeros) if zeros and abs(odd) > 1 else ()
    for near in (factor + 1, -factor + 1, -factor - 1):
        if near > 0 and near.bit_count() == 1:
            yield value << near.bit_length() - 1
