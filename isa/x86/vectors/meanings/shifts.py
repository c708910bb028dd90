"""Shifts of lanes by bits, and of blocks by bytes. No count wraps around."""

from collections.abc import Callable

from mcsynth.term import Term, ashr, bit, const, from_lanes, ite, lanes, resize, ult

from ..families import Geometry, Lanes, blockwise, lanewise, lowest, sized, whole

Shift = Callable[[Term, Term], Term]


def _by_one_count(shift: Shift) -> Callable[[Geometry, Term, Term], Term]:
    def compute(shape: Geometry, source: Term, count: Term) -> Term:
        count, lane = lowest(count, min(count.width, 64)), shape.lane
        if count.width > lane:
            count = ite(ult(count, lane), resize(count, lane), const(lane, lane))
        return from_lanes([shift(each, resize(count, lane)) for each in lanes(source, lane)])

    return compute


def _declare(stem: str, shift: Shift, suffixes: str) -> None:
    whole(sized(stem, suffixes))(_by_one_count(shift))
    lanewise(sized(f"v{stem}v", suffixes.removeprefix("w")), sources=2)(shift)


_declare("psll", Term.__lshift__, "w d q")
_declare("psrl", Term.__rshift__, "w d q")
_declare("psra", ashr, "w d")


@blockwise({"psrldq": 8})
def shift_down(row: Lanes, count: Term) -> Lanes:
    for power in range(count.width):
        moved = row[1 << power :] + [const(0, 8)] * min(1 << power, len(row))
        row = [ite(bit(count, power), new, old) for new, old in zip(moved, row, strict=True)]
    return row


@blockwise({"pslldq": 8})
def shift_up(row: Lanes, count: Term) -> Lanes:
    return shift_down(row[::-1], count)[::-1]


@blockwise({"palignr": 8})
def palignr(a: Lanes, b: Lanes, count: Term) -> Lanes:
    return shift_down(b + a, count)[: len(a)]
