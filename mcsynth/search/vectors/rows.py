"""Values as rows of bytes, the least significant first, and terms as functions of such rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...term import Term, broadcast, extract, lanes, leaves, rebuild, subterms, var, zext
from ...term.lanewise import WIDEST_LANE
from ...term.operators import ASHR, CONCAT, CONST, EXTRACT, ITE, LSHR, SEXT, SHL, SLT
from ...term.words import Words
from .templates import InputBits, grouped, lane_width

# The last axis has a register's bytes. The one before it, if any, runs over tests.
Rows = NDArray[np.uint8]
Array = NDArray[Any]


@cache
def lane_type(width: int) -> np.dtype[Any]:
    """Return the narrowest type of number that holds so many bits."""
    size = max(1, 1 << (width - 1).bit_length() >> 3)
    return np.dtype(f"<u{size}") if width <= WIDEST_LANE else np.dtype(object)


def as_lanes(rows: Array, width: int) -> Array:
    return (rows if rows.strides[-1] == rows.itemsize else rows.copy()).view(lane_type(width))


def rows_of(numbers: Iterable[int], size: int) -> Rows:
    mask = (1 << 8 * size) - 1
    data = b"".join((int(each) & mask).to_bytes(size, "little") for each in numbers)
    return np.frombuffer(data, np.uint8).reshape(len(data) // size, size)


def numbers_of(rows: Rows) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def splat(numbers: Iterable[int], width: int, size: int) -> Rows:
    """Return a row for each number, which has it in every lane."""
    return np.tile(rows_of(numbers, width // 8), 8 * size // width)


def digests(rows: Array) -> Array:
    """Return a 64-bit hash for each index of the first axis."""
    words = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1).view(np.uint64)
    mixed = words >> np.uint64(31)
    mixed ^= words
    return np.asarray(mixed @ _multipliers(words.shape[1]))


@cache
def _multipliers(count: int) -> Array:
    return np.asarray(
        np.random.default_rng(0).integers(0, 1 << 64, count, np.uint64) | np.uint64(1)
    )


def lane_values(roots: Sequence[Term], inputs: Mapping[Term, Array]) -> dict[Term, Array]:
    """Evaluate terms on arrays of lanes, each in the narrowest type that holds it."""
    values = dict(inputs)
    for term in subterms(roots, known=inputs):
        values[term] = _function(term)(*(values[arg] for arg in term.args))
    return values


def _function(term: Term) -> Callable[..., Array]:
    op, kind = term.op, lane_type(term.width)
    if op is CONST:
        number = np.array([term.value], kind)
        return lambda: number
    given = term.args[-1].width
    if max(term.width, given) > WIDEST_LANE or not (op.compute or op is EXTRACT):
        return _generic(term)
    raw, ones = _raw(term, given), kind.type(term.ones)
    if term.width in (1, 8 * kind.itemsize) and not (term.width == given == 1 or op is EXTRACT):
        return lambda *args: raw(*args).astype(kind, copy=False)
    return lambda *args: raw(*args).astype(kind, copy=False) & ones


def _raw(term: Term, given: int) -> Callable[..., Array]:
    """Return `term`'s operator, which may leave any bits above the result."""
    op, kind, count = term.op, lane_type(term.width), term.args[-1]
    signed = np.dtype(f"<i{lane_type(given).itemsize}")
    is_whole = given == 8 * signed.itemsize
    if op is EXTRACT:
        return (lambda a: a >> term.value) if term.value else lambda a: a
    if op is CONCAT:
        if term.args[0].is_const and not term.args[0].value:
            return lambda _, low: low
        return lambda high, low: high.astype(kind) * kind.type(1 << given) | low
    if op is ITE:
        return lambda condition, a, b: b ^ (a ^ b) * condition
    if op is SEXT:
        top = kind.type(1 << given - 1)
        return (lambda a: a.view(signed)) if is_whole else lambda a: (a.astype(kind) ^ top) - top
    if op is SLT and is_whole:
        return lambda a, b: a.view(signed) < b.view(signed)
    if op is SHL and count.is_const:
        return lambda a, _: a * kind.type(1 << count.value)
    if op is LSHR and count.is_const:
        return lambda a, _: a >> count.value
    if op is ASHR and count.is_const and is_whole:
        return lambda a, _: a.view(signed) >> min(count.value, given - 1)
    compute, ones = op.compute, lane_type(given).type(count.ones)
    assert compute
    return lambda *args: compute(ones, given, *args)


def _generic(term: Term) -> Callable[..., Array]:
    names = [var(f"%{index}", arg.width) for index, arg in enumerate(term.args)]
    shape, kind = rebuild(term, names), lane_type(term.width)

    def run(*args: Array) -> Array:
        wide = (each if each.dtype == object else each.astype(np.uint64) for each in args)
        return broadcast([shape], dict(zip(names, wide, strict=True)))[0].astype(kind)

    return run


class RowFunction:
    """A term over `inputs` as a function of their rows. The result is padded with zeros."""

    def __init__(self, term: Term, inputs: Sequence[Term], size: int) -> None:
        self._size, self._width = size, min(lane_width(term) or WIDEST_LANE, WIDEST_LANE)
        padded = zext(term, -(-term.width // self._width) * self._width)
        parts = [_narrowed(part) for part in lanes(padded, self._width)]
        self._groups = []
        self.work = 0.0  # passes over the rows
        for template in grouped(parts):
            terms = subterms([template.term])
            used = leaves([template.term])
            readers = [_reader(template.operands[name], inputs) for name in used]
            computed = [each for each in terms if not each.name]
            place = {each: index for index, each in enumerate([*used, *computed])}
            steps = [(_function(each), [place[arg] for arg in each.args]) for each in computed]
            self._groups.append((_index(template.positions), readers, steps))
            weight = sum(_weight(each) for each in computed if each.args)
            self.work += (1 + weight) * len(template.positions) / (8 * size)
        self._is_whole = len(self._groups) == 1 and padded.width == 8 * size

    def __call__(self, *args: Rows) -> Rows:
        shape = (*np.broadcast_shapes(*(each.shape[:-1] for each in args)), self._size)
        result = None
        for positions, readers, steps in self._groups:
            values = [read(args) for read in readers]
            for function, operands in steps:
                values.append(function(*[values[index] for index in operands]))
            if self._is_whole and values[-1].nbytes == np.multiply.reduce(shape):
                return np.ascontiguousarray(values[-1]).view(np.uint8)
            result = np.zeros(shape, np.uint8) if result is None else result
            as_lanes(result, self._width)[..., positions] = values[-1]
        assert result is not None
        return result


def _weight(term: Term) -> int:
    is_slow = term.width > WIDEST_LANE or not (term.op.compute or term.op is EXTRACT)
    is_variable = term.op in (SHL, LSHR, ASHR) and not term.args[1].is_const
    return 20000 if is_slow else max(8, term.width) * (12 if is_variable else 1)


def _narrowed(lane: Term) -> Term:
    """Return a lane with no term wider than a machine word in it, where that can be had."""
    inner = subterms([lane])
    wide = (each for each in inner if each.args and each.args[-1].width > WIDEST_LANE)
    is_plain = all(each.op is EXTRACT and not each.args[0].args for each in wide)
    if is_plain and all(each.width <= WIDEST_LANE or each.name for each in inner):
        return lane
    return extract(Words(WIDEST_LANE)[lane][0], 0, lane.width)


def _reader(
    fields: Sequence[InputBits], inputs: Sequence[Term]
) -> Callable[[Sequence[Rows]], Array]:
    """Return a function that gathers one field for each lane."""
    width, kind = fields[0].width, lane_type(fields[0].width)
    if fields[0].source.is_const:
        numbers = np.array([each.source.value for each in fields], kind)
        return lambda _: numbers
    sources = list(dict.fromkeys(inputs.index(each.source) for each in fields))
    places = [each.low // (8 * kind.itemsize) for each in fields]
    if len(sources) == 1:
        index, only = _index(places), sources[0]
        return lambda args: as_lanes(args[only], width)[..., index]
    owners = np.array([sources.index(inputs.index(each.source)) for each in fields])

    def gather(args: Sequence[Rows]) -> Array:
        parts = np.broadcast_arrays(*(as_lanes(args[each], width) for each in sources))
        return np.asarray(np.concatenate(parts, -1).take(owners * parts[0].shape[-1] + places, -1))

    return gather


def _index(places: Sequence[int]) -> slice | list[int]:
    step = places[1] - places[0] if len(places) > 1 else 1
    is_even = step > 0 and list(places) == list(range(places[0], places[-1] + 1, step))
    return slice(places[0], places[-1] + 1, step) if is_even else list(places)
