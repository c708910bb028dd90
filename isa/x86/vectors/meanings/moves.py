"""Copying vectors and their lanes, broadcasts and extensions."""

from collections.abc import Callable

from mcsynth.term import Term, bit, const, eq, extract, from_lanes, ite, lanes, sext, zext

from ..families import BLOCK, Geometry, lowest, pick, sized, whole, with_lowest

_COPIES = ("movdqa", "movdqu", "movaps", "movups", "movapd", "movupd", "lddqu")
_LOW_HALF, _HIGH_HALF = {"movlps": 64, "movlpd": 64}, {"movhps": 64, "movhpd": 64}


@whole(dict.fromkeys(_COPIES, BLOCK), {"vzeroupper": BLOCK})
def copy(shape: Geometry, source: Term) -> Term:
    return source


@whole({"vzeroall": BLOCK})
def zero(shape: Geometry) -> Term:
    return const(0, shape.width)


@whole(sized("mov", "d q"))
@whole(sized("mov", "ss sd"), accesses=["load", "store"])
@whole(_LOW_HALF, accesses=["store"])
def lowest_lane(shape: Geometry, source: Term) -> Term:
    return lowest(source, shape.lane)


@whole(sized("mov", "ss sd"), accesses=["none"])
@whole(_LOW_HALF, accesses=["load"])
def merge_lowest_lane(shape: Geometry, a: Term, b: Term) -> Term:
    return with_lowest(a, lowest(b, shape.lane))


@whole(_HIGH_HALF, accesses=["store"])
def high_half(shape: Geometry, source: Term) -> Term:
    return lanes(source, 64)[1]


@whole(_HIGH_HALF, {"movlhps": 64}, accesses=["load", "none"])
def low_halves(shape: Geometry, a: Term, b: Term) -> Term:
    return from_lanes([lowest(a, 64), lowest(b, 64)])


@whole({"movhlps": 64})
def movhlps(shape: Geometry, a: Term, b: Term) -> Term:
    return with_lowest(a, lanes(b, 64)[1])


@whole(sized("vpbroadcast", "b w d q"), sized("vbroadcast", "ss sd"))
@whole({"vbroadcasti128": BLOCK, "vbroadcastf128": BLOCK})
def broadcast(shape: Geometry, source: Term) -> Term:
    return from_lanes([lowest(source, shape.lane)] * shape.count)


@whole(sized("pextr", "b w d q"), {"extractps": 32, "vextracti128": BLOCK, "vextractf128": BLOCK})
def extract_lane(shape: Geometry, source: Term, index: Term) -> Term:
    return pick(lanes(source, shape.lane), index)


@whole(sized("pinsr", "b w d q"), {"vinserti128": BLOCK, "vinsertf128": BLOCK})
def insert_lane(shape: Geometry, vector: Term, value: Term, index: Term) -> Term:
    new, place = lowest(value, shape.lane), index & shape.count - 1
    return from_lanes([ite(eq(place, n), new, x) for n, x in enumerate(lanes(vector, shape.lane))])


@whole({"insertps": 32})
def insertps(shape: Geometry, a: Term, b: Term, control: Term) -> Term:
    inserted = insert_lane(shape, a, pick(lanes(b, 32), control, 6), extract(control, 4, 2))
    numbered = enumerate(lanes(inserted, 32))
    return from_lanes([ite(bit(control, n), const(0, 32), lane) for n, lane in numbered])


def _extension(extend: Callable[[Term, int], Term], narrow: int) -> Callable[..., Term]:
    def compute(shape: Geometry, source: Term) -> Term:
        return from_lanes([extend(x, shape.lane) for x in lanes(source, narrow)[: shape.count]])

    return compute


for _letter, _narrow, _wider in ("b", 8, "w d q"), ("w", 16, "d q"), ("d", 32, "q"):
    whole(sized(f"pmovzx{_letter}", _wider))(_extension(zext, _narrow))
    whole(sized(f"pmovsx{_letter}", _wider))(_extension(sext, _narrow))
