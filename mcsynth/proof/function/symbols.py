"""Which data an address names."""

from __future__ import annotations

from collections.abc import Iterable

from ...machine import UNLINKED
from ...term import Term, const, linear_form, sext, zext
from ...term.operators import EXTRACT, SYMBOL


def with_whole_symbols(address: Term) -> Term:
    """A linker fills a short field with a symbol only if the symbol fits."""
    addends, number = linear_form(address)
    total = const(number, address.width)
    for addend, factor in addends.items():
        low = addend.args[-1] if addend.args else addend
        is_short = low.op is EXTRACT and low.args[0].op is SYMBOL and not low.value
        is_extended = is_short and addend in (sext(low, addend.width), zext(low, addend.width))
        total += (low.args[0] if is_extended and low.width >= 32 else addend) * factor
    return total


def holder(starts: Iterable[Term], address: Term) -> Term | None:
    """Return the start of the data that an address names, if it is among these.

    The base of position-independent code may have been reloaded, so it need not show.
    """
    addends = linear_form(address)[0].keys()

    def is_named(start: Term) -> bool:
        return any(x in addends and not x.name.startswith(UNLINKED) for x in linear_form(start)[0])

    return next(filter(is_named, starts), None)
