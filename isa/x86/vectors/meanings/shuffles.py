"""Rearranging lanes."""

from mcsynth.term import Term, bit, const, from_lanes, ite, lanes, msb

from ..families import BLOCK, IMMEDIATE, Geometry, Lanes, blockwise, pick, sized, whole


@blockwise({"pshufd": 32})
def shuffle_four(four: Lanes, order: Term) -> Lanes:
    return [pick(four, order, 2 * n) for n in range(4)]


@blockwise({"pshuflw": 16})
def pshuflw(words: Lanes, order: Term) -> Lanes:
    return shuffle_four(words[:4], order) + words[4:]


@blockwise({"pshufhw": 16})
def pshufhw(words: Lanes, order: Term) -> Lanes:
    return words[:4] + shuffle_four(words[4:], order)


@blockwise(sized("punpckl", "bw wd dq qdq"), sized("unpckl", "ps pd"))
def interleave_low(a: Lanes, b: Lanes) -> Lanes:
    return _interleaved(a, b)[: len(a)]


@blockwise(sized("punpckh", "bw wd dq qdq"), sized("unpckh", "ps pd"))
def interleave_high(a: Lanes, b: Lanes) -> Lanes:
    return _interleaved(a, b)[len(a) :]


def _interleaved(a: Lanes, b: Lanes) -> Lanes:
    return [lane for pair in zip(a, b, strict=True) for lane in pair]


@blockwise({"pshufb": 8})
def pshufb(row: Lanes, indexes: Lanes) -> Lanes:
    return [ite(msb(index), const(0, 8), pick(row, index)) for index in indexes]


@blockwise({"shufps": 32})
def shufps(a: Lanes, b: Lanes, order: Term) -> Lanes:
    return shuffle_four(a, order)[:2] + shuffle_four(b, order)[2:]


@whole({"shufpd": 64})
def shufpd(shape: Geometry, a: Term, b: Term, order: Term) -> Term:
    blocks = _interleaved(lanes(a, BLOCK), lanes(b, BLOCK))
    return from_lanes([pick(lanes(block, 64), order, n) for n, block in enumerate(blocks)])


@whole({"movsldup": 32, "movddup": 64})
def duplicate_even(shape: Geometry, source: Term) -> Term:
    even = lanes(source, shape.lane)[::2]
    return from_lanes(_interleaved(even, even))


@whole({"movshdup": 32})
def duplicate_odd(shape: Geometry, source: Term) -> Term:
    odd = lanes(source, shape.lane)[1::2]
    return from_lanes(_interleaved(odd, odd))


@blockwise({"vpermilps": 32})
def vpermilps(four: Lanes, order: Term | Lanes) -> Lanes:
    if isinstance(order, Term):
        return shuffle_four(four, order)
    return [pick(four, index) for index in order]


@whole({"vpermilpd": 64})
def vpermilpd(shape: Geometry, source: Term, order: Term) -> Term:
    if order.width == IMMEDIATE:
        return shufpd(shape, source, source, order)
    pairs, indexes = [lanes(block, 64) for block in lanes(source, BLOCK)], lanes(order, 64)
    return from_lanes([pick(pairs[n // 2], index, 1) for n, index in enumerate(indexes)])


@whole({"vpermq": 64, "vpermpd": 64})
def permute_four(shape: Geometry, source: Term, order: Term) -> Term:
    return from_lanes(shuffle_four(lanes(source, 64), order))


@whole({"vpermd": 32, "vpermps": 32})
def permute_eight(shape: Geometry, indexes: Term, source: Term) -> Term:
    eight = lanes(source, 32)
    return from_lanes([pick(eight, index) for index in lanes(indexes, 32)])


@whole({"vperm2i128": BLOCK, "vperm2f128": BLOCK})
def permute_blocks(shape: Geometry, a: Term, b: Term, order: Term) -> Term:
    blocks, zero = lanes(a, BLOCK) + lanes(b, BLOCK), const(0, BLOCK)
    return from_lanes([ite(bit(order, low + 3), zero, pick(blocks, order, low)) for low in (0, 4)])
