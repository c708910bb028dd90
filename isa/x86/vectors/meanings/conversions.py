"""Conversions of floating-point numbers, as unknown functions like those of `floats`."""

import math
from collections.abc import Callable
from functools import partial

from mcsynth.term import Term, extract, from_lanes, lanes
from mcsynth.term.functions import UnknownFunction

from .. import ieee
from ..families import Geometry, lowest, whole, with_lowest

Conversions = dict[tuple[int, int], UnknownFunction]  # by the old width and the new one

_WORDS = [(old, new) for old in (32, 64) for new in (32, 64)]


def _unknown(name: str, exact: Callable[..., int], pairs: list[tuple[int, int]]) -> Conversions:
    return {
        (old, new): UnknownFunction(name.format(old, new), (old,), new, partial(exact, old, new))
        for old, new in pairs
    }


_RESIZED = _unknown("f{}-to-f{}", ieee.converted, [(32, 64), (64, 32), (16, 32)])
_FROM_INTEGER = _unknown("i{}-to-f{}", ieee.from_integer, _WORDS)
_ROUNDED = _unknown("f{}-round-to-i{}", partial(ieee.to_integer, round), _WORDS)
_TRUNCATED = _unknown("f{}-truncate-to-i{}", partial(ieee.to_integer, math.trunc), _WORDS)
_TO_HALF = UnknownFunction("f32-to-f16", (32, 3), 16, None)


def _packed(name: str, conversions: Conversions, old: int, new: int) -> None:
    @whole({name: new}, floating=True)
    def convert(shape: Geometry, source: Term) -> Term:
        return from_lanes(map(conversions[old, new], lanes(source, old)[: shape.count]))


_packed("cvtdq2ps", _FROM_INTEGER, 32, 32)
_packed("cvtdq2pd", _FROM_INTEGER, 32, 64)
_packed("cvtps2dq", _ROUNDED, 32, 32)
_packed("cvtpd2dq", _ROUNDED, 64, 32)
_packed("cvttps2dq", _TRUNCATED, 32, 32)
_packed("cvttpd2dq", _TRUNCATED, 64, 32)
_packed("cvtps2pd", _RESIZED, 32, 64)
_packed("cvtpd2ps", _RESIZED, 64, 32)
_packed("vcvtph2ps", _RESIZED, 16, 32)


@whole({"vcvtps2ph": 32}, floating=True)
def to_halves(shape: Geometry, source: Term, mode: Term) -> Term:
    return from_lanes(_TO_HALF(lane, extract(mode, 0, 3)) for lane in lanes(source, 32))


@whole({"cvtsi2ss": 32, "cvtsi2sd": 64}, floating=True)
def from_integer(shape: Geometry, upper: Term, number: Term) -> Term:
    return with_lowest(upper, _FROM_INTEGER[number.width, shape.lane](number))


@whole({"cvtsd2ss": 32, "cvtss2sd": 64}, floating=True)
def resize_lowest(shape: Geometry, upper: Term, source: Term) -> Term:
    old = 64 if shape.lane == 32 else 32
    return with_lowest(upper, _RESIZED[old, shape.lane](lowest(source, old)))


@whole({"cvtss2si": 32, "cvtsd2si": 64}, floating=True)
def round_to_integer(shape: Geometry, source: Term) -> Term:
    return _ROUNDED[shape.lane, shape.width](lowest(source, shape.lane))


@whole({"cvttss2si": 32, "cvttsd2si": 64}, floating=True)
def truncate_to_integer(shape: Geometry, source: Term) -> Term:
    return _TRUNCATED[shape.lane, shape.width](lowest(source, shape.lane))
