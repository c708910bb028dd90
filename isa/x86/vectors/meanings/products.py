"""Integer and carry-less multiplication."""

from functools import reduce

from mcsynth.term import Term, bit, const, extract, ite, lanes, sext, zext

from ..families import Lanes, blockwise, lanewise, lowest, pick, sized
from .arithmetic import add_signed


def _signed_product(a: Term, b: Term) -> Term:
    return sext(a, 2 * a.width) * sext(b, 2 * a.width)


def _unsigned_product(a: Term, b: Term) -> Term:
    return zext(a, 2 * a.width) * zext(b, 2 * a.width)


@lanewise(sized("pmull", "w d"))
def low_product(a: Term, b: Term) -> Term:
    return a * b


@lanewise({"pmulhw": 16})
def pmulhw(a: Term, b: Term) -> Term:
    return extract(_signed_product(a, b), 16, 16)


@lanewise({"pmulhuw": 16})
def pmulhuw(a: Term, b: Term) -> Term:
    return extract(_unsigned_product(a, b), 16, 16)


@lanewise({"pmulhrsw": 16})
def pmulhrsw(a: Term, b: Term) -> Term:
    return extract(_signed_product(a, b) + 0x4000, 15, 16)


@lanewise({"pmuludq": 64})
def pmuludq(a: Term, b: Term) -> Term:
    return _unsigned_product(lowest(a, 32), lowest(b, 32))


@lanewise({"pmuldq": 64})
def pmuldq(a: Term, b: Term) -> Term:
    return _signed_product(lowest(a, 32), lowest(b, 32))


@lanewise({"pmaddwd": 32})
def pmaddwd(a: Term, b: Term) -> Term:
    low, high = map(_signed_product, lanes(a, 16), lanes(b, 16))
    return low + high


@lanewise({"pmaddubsw": 16})
def pmaddubsw(a: Term, b: Term) -> Term:
    pairs = zip(lanes(a, 8), lanes(b, 8), strict=True)
    return add_signed(*(zext(x, 16) * sext(y, 16) for x, y in pairs))


@blockwise({"pclmulqdq": 64})
def pclmulqdq(a: Lanes, b: Lanes, halves: Term) -> Lanes:
    x, y = pick(a, halves), pick(b, halves, 4)

    def total(shifted: Lanes) -> Term:
        addends = (ite(bit(y, n), each, const(0, 64)) for n, each in enumerate(shifted))
        return reduce(Term.__xor__, addends)

    return [total([x << n for n in range(64)]), total([x >> 64 - n for n in range(64)])]
