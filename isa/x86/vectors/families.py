"""Declaring a family of vector instructions: one function for all widths and encodings.

A family is declared by its legacy mnemonics, and serves those with a `v` too. Its function takes
the values of the last operands, as many as it has parameters, so the first source is the
destination of a legacy form and an operand of its own in a VEX form. iced-x86 knows the forms.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, Literal, TypeVar

from mcsynth.machine import Location
from mcsynth.term import Term, bit, from_lanes, ite, lanes

Function = TypeVar("Function", bound=Callable[..., Any])
Lanes = list[Term]
Flags = dict[Location, Term]
Access = Literal["load", "store", "none"]

BLOCK = 128  # bits, across which few instructions move data
IMMEDIATE = 8  # bits

_ANY_ACCESS: tuple[Access, ...] = ("load", "store", "none")
_LANE_OF_SUFFIX = {"b": 8, "w": 16, "d": 32, "q": 64, "ps": 32, "pd": 64, "ss": 32, "sd": 64}
_LANE_OF_SUFFIX |= {"bw": 8, "wd": 16, "dq": 32, "qdq": 64}


@dataclass(frozen=True, slots=True)
class Geometry:
    """The bits in a lane, and those in the destination."""

    lane: int
    width: int

    @property
    def count(self) -> int:
        return self.width // self.lane


@dataclass(frozen=True, slots=True)
class VectorFamily:
    """`compute(shape, *sources)` gives flags, or a value that is fitted to the destination."""

    compute: Callable[..., Term | Flags]
    sources: int
    lane: int
    accesses: Sequence[Access]  # of the forms that it is for
    floating: bool


FAMILIES: dict[str, list[VectorFamily]] = {}


def sized(stem: str, suffixes: str) -> dict[str, int]:
    """Return the mnemonics of a stem, each with the size of lane that its suffix names."""
    return {stem + suffix: _LANE_OF_SUFFIX[suffix] for suffix in suffixes.split()}


def _declarer(
    apply: Callable[..., Term | Flags],
    *names: Mapping[str, int],
    accesses: Sequence[Access] = _ANY_ACCESS,
    floating: bool = False,
    sources: int = 0,
) -> Callable[[Function], Function]:
    """`names` give each mnemonic's lane. `sources` is for a function that takes any number."""

    def declare(function: Function) -> Function:
        count = sources or function.__code__.co_argcount - (apply is call)
        for name, lane in (pair for each in names for pair in each.items()):
            family = VectorFamily(partial(apply, function), count, lane, accesses, floating)
            FAMILIES.setdefault(name, []).append(family)
        return function

    return declare


def _each_lane(function: Callable[..., Term], shape: Geometry, *sources: Term) -> Term:
    return from_lanes([function(*row) for row in _rows(sources, shape.lane)])


def _each_block(function: Callable[..., Lanes], shape: Geometry, *sources: Term) -> Term:
    result = []
    for row in _rows(sources, BLOCK):
        result += function(*(x if x.width == IMMEDIATE else lanes(x, shape.lane) for x in row))
    return from_lanes(result)


def _rows(sources: Sequence[Term], bits: int) -> list[tuple[Term, ...]]:
    count = sources[0].width // bits
    columns = ([x] * count if x.width == IMMEDIATE else lanes(x, bits) for x in sources)
    return list(zip(*columns, strict=True))


# These declare a function of a `Geometry` and whole operands; of one lane of each vector; and from
# the lanes of one block of each vector to those of the result. Immediates are passed as they are.
whole = partial(_declarer, call)
lanewise = partial(_declarer, _each_lane)
blockwise = partial(_declarer, _each_block)


def pick(choices: Sequence[Term], index: Term, low: int = 0) -> Term:
    """Return the choice that the bits of `index` from `low` up name; there are 2^n choices."""
    if index.is_const:
        return choices[(index.value >> low) % len(choices)]
    while len(choices) > 1:
        is_odd, pairs = bit(index, low), zip(choices[::2], choices[1::2], strict=True)
        choices, low = [ite(is_odd, odd, even) for even, odd in pairs], low + 1
    return choices[0]


def lowest(vector: Term, bits: int) -> Term:
    return lanes(vector, bits)[0]


def with_lowest(vector: Term, value: Term) -> Term:
    return from_lanes([value, *lanes(vector, value.width)[1:]])
