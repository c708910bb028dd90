"""A formula as written, beside its simplified term.

Terms forget: `(bvand (load32 Mem a) #x00000000)` is just 0. The frame rule and the allowed
accesses go by what was written, so that is kept too, with definitions expanded and shared.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from ..errors import InputError
from ..machine import Location
from ..term import TRUE, Term, concat, load, offset, store
from ..term.operators import CONCAT
from .syntax import Group
from .theory import ACCESS_WIDTHS, GRANTS, LOADS, STORES

# What a formula holds somewhere, as the bits of `Formula.holds`.
PRIME, ACCESS, GRANT = 1, 2, 4

_OWN = dict.fromkeys([*LOADS, *STORES], ACCESS) | dict.fromkeys(GRANTS, GRANT)
_serials = count()


class Formula:
    """A formula as written: `head` applied to `args`. A name or a literal has neither.

    A primed register or flag has its `location`. A `select` or `store` may stand for a run of
    bytes: its `args` are then those of each byte in turn, the most significant first.
    """

    __slots__ = ("args", "group", "head", "holds", "is_final", "location", "serial", "term")

    def __init__(self, term: Term, head: str = "", args: Sequence[Formula] = ()) -> None:
        self.term, self.head, self.args = term, head, args
        self.location: Location | None = None
        self.group: Group | None = None  # where it was first written
        self.serial = next(_serials)  # higher than that of any argument
        self.holds = _OWN.get(head, 0)
        for arg in args:
            self.holds |= arg.holds
        # Whether this is Mem', if only in some case or under some stores.
        self.is_final: bool = not term.width and any(arg.is_final for arg in args)

    @staticmethod
    def primed(term: Term, location: Location | None = None) -> Formula:
        name = Formula(term)
        name.holds, name.location, name.is_final = PRIME, location, location is None
        return name

    @property
    def addresses(self) -> Sequence[Formula]:
        """Return the address of each byte of a load or a store."""
        return self.args[1 :: 2 if self.head in LOADS else 3]

    @property
    def span(self) -> tuple[Term, int]:
        """The lowest address and the size of a load or a store."""
        addresses = self.addresses
        lowest = addresses[-1 if self.args[0].term.byte_order == "little" else 0]
        return lowest.term, len(addresses) * (LOADS.get(self.head) or STORES[self.head]) // 8


def application(head: str, args: Sequence[Formula], term: Term) -> Formula:
    """The call of a built-in function, whose value is `term`."""
    if head == "concat":
        return _joined_selects(args)
    if head == "store" and args[0].head == "store":
        return _joined_stores(args, term) or Formula(term, head, args)
    written = Formula(term, head, args)
    if written.holds & GRANT and head != "and":
        if head == "=>" and len(args) == 2:
            return application("ite", [*args, Formula(TRUE)], term)
        if any(arg.holds & GRANT for arg in (args[:1] if head == "ite" else args)):
            raise InputError("may-read and may-write can stand only under assert, and, => and ite")
    return written


def _adjoin(memory: Term, high: Formula, low: Formula) -> bool:
    """Whether two addresses are those of neighbouring bytes in a word."""
    return offset(high.term, low.term) == (1 if memory.byte_order == "little" else -1)


def _joined_selects(args: Sequence[Formula]) -> Formula:
    """Merge the `select`s of a `concat` that spell one word into a load."""
    parts = [args[0]]
    for low in args[1:]:
        high = parts[-1]
        if (
            high.head == low.head == "select"
            and (memory := low.args[0].term) is high.args[0].term
            and high.term.width + low.term.width <= low.args[1].term.width
            and _adjoin(memory, high.args[-1], low.args[1])
        ):
            run = parts[-1] = Formula(
                concat(high.term, low.term), "select", [*high.args, *low.args]
            )
            if run.term.width in ACCESS_WIDTHS:
                run.term = load(memory, run.span[0], run.term.width)
        else:
            parts.append(low)
    if len(parts) == 1:
        return parts[0]
    return Formula(concat(*(part.term for part in parts)), "concat", parts)


def _joined_stores(args: Sequence[Formula], term: Term) -> Formula | None:
    """Merge a byte's `store` with those below it into one wider store, if they adjoin."""
    earlier, address, byte = args
    before = earlier.args[0]
    value = concat(*(each.term for each in earlier.args[2::3]))
    if _adjoin(term, address, earlier.args[1]):
        value, run = concat(byte.term, value), [before, address, byte, *earlier.args]
    elif _adjoin(term, earlier.args[-2], address):
        value, run = concat(value, byte.term), [*earlier.args, before, address, byte]
    else:
        return None
    if value.width > address.term.width or (value.op is CONCAT and not value.args[0].is_const):
        return None
    joined = Formula(term, "store", run)
    if value.width in ACCESS_WIDTHS:
        joined.term = store(before.term, joined.span[0], value)
    return joined
