"""Bitwise operations, comparisons, blends, and masks as words and flags."""

from mcsynth.term import FALSE, Term, all_of, bit, const, eq, from_lanes, ite, lanes, msb, slt

from ...registers import CF, STATUS_FLAGS, ZF
from ..families import BLOCK, Flags, Geometry, lanewise, sized, whole


def _bitwise(name: str) -> dict[str, int]:
    return dict.fromkeys((f"p{name}", f"{name}ps", f"{name}pd"), BLOCK)


@whole(_bitwise("xor"))
def xor(shape: Geometry, a: Term, b: Term) -> Term:
    return a ^ b


@whole(_bitwise("and"))
def and_(shape: Geometry, a: Term, b: Term) -> Term:
    return a & b


@whole(_bitwise("or"))
def or_(shape: Geometry, a: Term, b: Term) -> Term:
    return a | b


@whole(_bitwise("andn"))
def and_not(shape: Geometry, a: Term, b: Term) -> Term:
    return const(0, a.width) if a is b else ~a & b


def mask_of(condition: Term, width: int) -> Term:
    return ite(condition, const(-1, width), const(0, width))


@lanewise(sized("pcmpeq", "b w d q"))
def equal(a: Term, b: Term) -> Term:
    return mask_of(eq(a, b), a.width)


@lanewise(sized("pcmpgt", "b w d q"))
def greater(a: Term, b: Term) -> Term:
    return mask_of(slt(b, a), a.width)


@lanewise({"pblendvb": 8}, sized("blendv", "ps pd"))
def blend_by_signs(a: Term, b: Term, mask: Term) -> Term:
    return ite(msb(mask), b, a)


@whole({"pblendw": 16, "vpblendd": 32}, sized("blend", "ps pd"))
def blend(shape: Geometry, a: Term, b: Term, mask: Term) -> Term:
    pairs = enumerate(zip(lanes(a, shape.lane), lanes(b, shape.lane), strict=True))
    return from_lanes([ite(bit(mask, n % mask.width), y, x) for n, (x, y) in pairs])


@whole({"pmovmskb": 8}, sized("movmsk", "ps pd"))
def signs(shape: Geometry, source: Term) -> Term:
    return from_lanes([msb(lane) for lane in lanes(source, shape.lane)])


@whole({"ptest": 64})
def ptest(shape: Geometry, a: Term, b: Term) -> Flags:
    def is_zero(value: Term) -> Term:
        return all_of(eq(lane, 0) for lane in lanes(value, min(value.width, shape.lane)))

    tested = {ZF: is_zero(a & b), CF: is_zero(and_not(shape, a, b))}
    return dict.fromkeys(STATUS_FLAGS, FALSE) | tested


@whole(sized("vtest", "ps pd"))
def test_signs(shape: Geometry, a: Term, b: Term) -> Flags:
    return ptest(shape, signs(shape, a), signs(shape, b))
