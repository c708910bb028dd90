"""Integer sums, differences and extremes, lane by lane and across neighbouring lanes."""

from collections.abc import Callable
from functools import reduce

from mcsynth.term import Term, const, eq, extract, from_lanes, ite, lanes, sext, slt, ult, zext

from ..families import BLOCK, Geometry, Lanes, blockwise, lanewise, pick, sized, whole


def saturated(value: Term, width: int, signed: bool = True) -> Term:
    """Return the number of `width` bits that is nearest to a wider, signed one."""
    least = -(1 << width - 1) if signed else 0
    most = least + (1 << width) - 1
    capped = ite(slt(const(most, value.width), value), const(most, width), extract(value, 0, width))
    return ite(slt(value, least), const(least, width), capped)


@lanewise(sized("padd", "b w d q"))
def add(a: Term, b: Term) -> Term:
    return a + b


@lanewise(sized("psub", "b w d q"))
def subtract(a: Term, b: Term) -> Term:
    return a - b


@lanewise(sized("padds", "b w"))
def add_signed(a: Term, b: Term) -> Term:
    return saturated(sext(a, 2 * a.width) + sext(b, 2 * a.width), a.width)


@lanewise(sized("psubs", "b w"))
def subtract_signed(a: Term, b: Term) -> Term:
    return saturated(sext(a, 2 * a.width) - sext(b, 2 * a.width), a.width)


@lanewise(sized("paddus", "b w"))
def add_unsigned(a: Term, b: Term) -> Term:
    return ite(ult(a + b, a), const(-1, a.width), a + b)


@lanewise(sized("psubus", "b w"))
def subtract_unsigned(a: Term, b: Term) -> Term:
    return ite(ult(a, b), const(0, a.width), a - b)


@lanewise(sized("pmins", "b w d"))
def signed_minimum(a: Term, b: Term) -> Term:
    return ite(slt(a, b), a, b)


@lanewise(sized("pmaxs", "b w d"))
def signed_maximum(a: Term, b: Term) -> Term:
    return ite(slt(a, b), b, a)


@lanewise(sized("pminu", "b w d"))
def unsigned_minimum(a: Term, b: Term) -> Term:
    return ite(ult(a, b), a, b)


@lanewise(sized("pmaxu", "b w d"))
def unsigned_maximum(a: Term, b: Term) -> Term:
    return ite(ult(a, b), b, a)


@lanewise(sized("pavg", "b w"))
def average(a: Term, b: Term) -> Term:
    return extract(zext(a, 2 * a.width) + zext(b, 2 * a.width) + 1, 1, a.width)


@lanewise(sized("pabs", "b w d"))
def absolute(a: Term) -> Term:
    return ite(slt(a, 0), -a, a)


@lanewise(sized("psign", "b w d"))
def with_sign(a: Term, b: Term) -> Term:
    return ite(slt(b, 0), -a, ite(eq(b, 0), const(0, a.width), a))


@blockwise({"packsswb": 16, "packssdw": 32})
def pack_signed(a: Lanes, b: Lanes) -> Lanes:
    return [saturated(lane, lane.width // 2) for lane in a + b]


@blockwise({"packuswb": 16, "packusdw": 32})
def pack_unsigned(a: Lanes, b: Lanes) -> Lanes:
    return [saturated(lane, lane.width // 2, signed=False) for lane in a + b]


def horizontal(operation: Callable[[Term, Term], Term]) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: list(map(operation, (a + b)[::2], (a + b)[1::2]))


blockwise(sized("phadd", "w d"))(horizontal(add))
blockwise(sized("phsub", "w d"))(horizontal(subtract))
blockwise({"phaddsw": 16})(horizontal(add_signed))
blockwise({"phsubsw": 16})(horizontal(subtract_signed))


@blockwise({"phminposuw": 16})
def minimum_and_position(words: Lanes) -> Lanes:
    least, position = words[0], const(0, 16)
    for number, word in enumerate(words):
        is_less = ult(word, least)
        least, position = ite(is_less, word, least), ite(is_less, const(number, 16), position)
    return [least, position]


def _sum_of_distances(a: Lanes, b: Lanes) -> Term:
    distances = (ite(ult(x, y), y - x, x - y) for x, y in zip(a, b, strict=True))
    return reduce(add, (zext(each, 16) for each in distances))


@lanewise({"psadbw": 64})
def psadbw(a: Term, b: Term) -> Term:
    return zext(_sum_of_distances(lanes(a, 8), lanes(b, 8)), 64)


@whole({"mpsadbw": 16})
def mpsadbw(shape: Geometry, a: Term, b: Term, control: Term) -> Term:
    sums = []
    for block, (x, y) in enumerate(zip(lanes(a, BLOCK), lanes(b, BLOCK), strict=True)):
        fixed, row = lanes(pick(lanes(y, 32), control, 3 * block), 8), lanes(x, 8)
        moving = [pick([row[n], row[n + 4]], control, 3 * block + 2) for n in range(11)]
        sums += [_sum_of_distances(moving[n : n + 4], fixed) for n in range(8)]
    return from_lanes(sums)
