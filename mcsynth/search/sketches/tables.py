"""Results that depend on a small key: the input, a field of it, or the place of one of its bits.

The key's table is then fitted by a line, by a multiplicative hash, or held in a constant.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice, product
from operator import or_

import numpy as np

from ...term import Term, Vector, ashr, bit, const, ite, to_signed, ult, zext
from .behaviour import SampledFunction
from .toolkit import Toolkit

# The result for each value of a key.
Table = dict[int, int]

_MOST_ENTRIES, _MOST_INTERVALS, _MOST_LINES, _MOST_CUTS = 130, 3000, 3, 8
_FEW_ENTRIES, _MOST_WORDS = 12, 4
_STRIDES = (1, 2, 4, 8, 3, 5, 9, 6, 7, 16)


def formulas(behaviour: SampledFunction) -> Iterator[Term]:
    tools, has_lines = behaviour.tools, False
    for key, keys, results in _keys(behaviour):
        yield from (lines := list(_lines(key, keys, results)))
        has_lines |= bool(lines) and key is not behaviour.x
        if len(keys) <= _MOST_ENTRIES and not has_lines:
            table = dict(zip(keys.tolist(), results.tolist(), strict=True))
            yield from _hashes(key, table)
            yield from _lookups(tools, key, table, const(-1, key.width))
    yield from _guarded(behaviour)
    yield from _staircases(behaviour)


def _keys(behaviour: SampledFunction) -> Iterator[tuple[Term, Vector, Vector]]:
    """Terms that decide the result, each with its values in order and the result for each."""
    x, tools, seen = behaviour.x, behaviour.tools, set[bytes]()

    def deciding(key: Term) -> Iterator[tuple[Term, Vector, Vector]]:
        values = behaviour.values(key)
        keys, firsts, kinds = np.unique(values, return_index=True, return_inverse=True)
        results = behaviour.results[firsts]
        if (results[kinds] == behaviour.results).all() and values.tobytes() not in seen:
            seen.add(values.tobytes())
            yield key, keys, results

    used = int(np.bitwise_or.reduce(behaviour.points[0])) & ~behaviour.ignored
    lowest = max((used & -used).bit_length() - 1, 0)
    for key in (x, x & used, x >> lowest, (x & used) >> lowest):
        yield from deciding(key)
    if len(np.unique(behaviour.results)) > x.width + 1:
        return
    sources = (x, x & used, ~x, x - 1, x + 1, x + x + 1, x ^ ashr(x, x.width - 1), ~x & used)
    for does in tools.counters:
        found = (each for source in sources for each in deciding(tools.apply(does, source)))
        yield from (first := list(islice(found, 2)))
        # Setting a bit cuts off the end of the table at which the results no longer change.
        for places in (range(x.width), reversed(range(x.width))) if first or used == x.ones else ():
            for place in islice(places, _MOST_CUTS):
                if not (cut := list(deciding(tools.apply(does, x | 1 << place)))) and place:
                    break
                yield from cut


def _lines(key: Term, keys: Vector, results: Vector) -> Iterator[Term]:
    """Formulas `key * slope + intercept >> shift`, for results that only rise or only fall."""
    if max(int(keys.max()), int(results.max())) >> 30:
        return
    xs, ys = keys.astype(np.int64), results.astype(np.int64)
    steps = np.diff(ys)
    if not steps.any() or (steps.min() < 0 < steps.max()):
        return
    corners = np.append(True, steps != 0) | np.append(steps != 0, True)
    xs, ys = xs[corners], ys[corners]
    slope, found = _flattest_slope(xs, ys), 0
    for shift in range(min(key.width, 62) - int(ys.max()).bit_length() + 1):
        nearest = round(slope * (1 << shift))
        for factor in (nearest, nearest + 1, nearest - 1):
            gaps = (ys << shift) - factor * xs
            least, most = int(gaps.max()), int(gaps.min()) + (1 << shift) - 1
            if least <= 0 <= most:
                yield key * factor >> shift
                return
            if least <= most and (found := found + 1) <= _MOST_LINES:
                yield key * factor + least >> shift
                if factor == -1:
                    yield from ((key ^ most) >> shift, const(most, key.width) - key >> shift)


def _staircases(behaviour: SampledFunction) -> Iterator[Term]:
    """The input plus a multiple of a line's value, as a remainder or a change of base is."""
    xs, results = behaviour.points[0], behaviour.results
    if max(int(xs.max()), int(results.max())) >> 30 or (np.diff(xs.astype(np.int64)) <= 0).any():
        return
    rest = results.astype(np.int64) - xs.astype(np.int64)
    if factor := int(np.gcd.reduce(rest - rest[0]) * np.sign(rest[-1] - rest[0])):
        for line in _lines(behaviour.x, xs, np.abs((rest - rest[0]) // factor)):
            yield behaviour.x + line * factor + int(rest[0])


def _flattest_slope(xs: Vector, ys: Vector) -> float:
    """The slope of the narrowest band that holds all points; its width is convex in the slope."""
    steepest = float(np.abs(np.diff(ys) / np.diff(xs)).max())
    low, high = -steepest, steepest
    for _ in range(60):
        slope = (low + high) / 2
        gaps = ys - slope * xs
        low, high = (slope, high) if xs[gaps.argmax()] > xs[gaps.argmin()] else (low, slope)
    return low


def _hashes(key: Term, table: Table) -> Iterator[Term]:
    """Formulas `key * multiplier >> shift`: each entry narrows the intervals of multipliers."""
    size, modulus = max(table.values()).bit_length(), 1 << key.width
    shift, start = key.width - size, table.get(0, 0)
    for inner in (True, False) if start else (True,):
        intervals = [(0, modulus - 1)]
        for factor, result in table.items():
            if not factor:
                continue
            if (
                len(intervals)
                * max((factor * (b - a) >> key.width for a, b in intervals), default=0)
                > _MOST_INTERVALS
            ):
                return
            least = ((result - start) << shift) % modulus
            intervals = [
                (low, high)
                for a, b in intervals
                for wraps in range(a * factor // modulus, b * factor // modulus + 1)
                for base in [wraps * modulus + least]
                if (low := max(a, -(-base // factor)))
                <= (high := min(b, (base + (1 << shift) - 1) // factor))
            ]
        for multiplier, _ in intervals[:1]:
            yield (
                key * multiplier + (start << shift) >> shift
                if inner
                else (key * multiplier >> shift) + start
            )


def _lookups(tools: Toolkit, key: Term, table: Table, gate: Term) -> Iterator[Term]:
    """The table in a constant that the key shifts; where `gate` is zero, so is the constant."""
    width, ones = key.width, key.ones
    least = min(to_signed(result, width) for result in table.values())
    offsets, starts = dict.fromkeys((0, least, -1)), dict.fromkeys((0, min(table)))

    def in_one_word(strides: Iterable[int]) -> Iterator[Term]:
        for offset, stride, start in product(offsets, strides, starts):
            entries = [((k - start) * stride % width, y - offset & ones) for k, y in table.items()]
            amount = key * stride - start * stride
            yield from (each + offset for each in _shifted_constants(tools, amount, entries, gate))

    found = list(in_one_word(_STRIDES))
    others = sorted({*range(1, width)} - {*_STRIDES}) if len(table) <= _FEW_ENTRIES else []
    found = found or list(in_one_word(others))
    yield from found
    for offset in () if found else offsets:
        lowered = {k: y - offset & ones for k, y in table.items()}
        yield from (each + offset for each in _in_several_words(tools, key, lowered, gate))


def _in_several_words(tools: Toolkit, key: Term, table: Table, gate: Term) -> Iterator[Term]:
    """Comparisons of the key choose one of a few constants, and its low bits the entry in that."""
    mask, width = reduce(or_, table.values()), key.width
    stride = 1 << (mask.bit_length() - 1).bit_length()
    words: dict[int, int] = {}
    for index, result in table.items():
        number, place = divmod(index * stride, width)
        words[number] = words.get(number, 0) | result << place
    if 1 < len(words) <= _MOST_WORDS:
        *firsts, last = sorted(words)
        held = const(words[last], width)
        for number in reversed(firsts):
            held = ite(ult(key, (number + 1) * width // stride), const(words[number], width), held)
        yield (held & gate) >> tools.count(key * stride) & mask


def _shifted_constants(
    tools: Toolkit, amount: Term, entries: list[tuple[int, int]], gate: Term
) -> Iterator[Term]:
    """Each entry is a count, and what the constant must give when it is shifted by that."""
    width, ones = amount.width, amount.ones
    mask = reduce(or_, (result for _, result in entries))

    def solved(demands: list[tuple[int, int]]) -> Iterator[Term]:
        """The constant that has the given values under the given masks, if there is one."""
        value = reduce(or_, (wanted for wanted, _ in demands))
        if all(value & care == wanted for wanted, care in demands) and value <= ones:
            yield const(value, width) & gate

    for held in solved([(y << count, mask << count) for count, y in entries]):
        yield held >> tools.count(amount) & mask
        if mask == 1:
            yield zext(bit(held >> tools.count(amount), 0), width)
    signed = max((~y & ones if y >> width - 1 else y).bit_length() for _, y in entries) + 1
    for size, shift_down in ((mask.bit_length(), Term.__rshift__), (signed, ashr), (width, ashr)):
        rest = width - size
        tops = [(count, y << rest & ones) for count, y in entries]
        if rest >= 0 and all(top % (1 << count) == 0 for count, top in tops):
            for held in solved([(top >> n, (ones << rest & ones) >> n) for n, top in tops]):
                yield shift_down(held << tools.count(amount), rest)

    def back(value: int, count: int) -> int:
        return (value >> count | value << width - count) & ones

    for held in solved([(back(y, count), back(mask, count)) for count, y in entries]):
        yield tools.rotated(held, amount) & mask


def _guarded(behaviour: SampledFunction) -> Iterator[Term]:
    """A table for a short range of inputs, with one result for all others."""
    x, points, results = behaviour.x, behaviour.points[0], behaviour.results
    kinds, counts = np.unique(results, return_counts=True)
    usual = int(kinds[counts.argmax()])
    others = points[results != usual]
    if len(points) <= _MOST_ENTRIES or int(others.max() - others.min()) >= 2 * x.width:
        return
    last = int(others.max())
    for first in dict.fromkeys((int(others.min()), 0 if last < x.width else int(others.min()))):
        inside = (first <= points) & (points <= last)
        pairs = zip(points[inside].tolist(), results[inside].tolist(), strict=True)
        table = {point - first: result ^ usual for point, result in pairs}
        gate = -zext(ult(x - first, last - first + 1), x.width)
        yield from (each ^ usual for each in _lookups(behaviour.tools, x - first, table, gate))
