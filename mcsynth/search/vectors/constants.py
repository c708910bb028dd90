"""Constants: guessing them, solving for them lane by lane, and building them in registers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from ...budget import Budget
from ...term.lanewise import WIDEST_LANE
from .bank import evaluate
from .encodings import File
from .nodes import Node, Pattern, applied, constant, leaf
from .operations import Catalog, OpFamily, VectorOp
from .rows import Rows, as_lanes, rows_of, splat
from .states import combined

_A_PICK = 1e-8  # nominal seconds
_MOST_STEPS = 3
_MOST_SPLIT = 6  # values, for each kind of comparison


def _likely_lanes(numbers: tuple[int, ...], width: int) -> list[int]:
    """Return the constants that better code may need where the spec has `numbers`."""
    top = 1 << width - 1
    near = (
        sign * n + step ^ flip
        for group in (numbers, combined(numbers))
        for flip in (0, top)
        for step in (0, 1, -1)
        for n in group
        for sign in (1, -1)
    )
    return list(dict.fromkeys(n % (1 << width) for n in (0, -1, 1, top, top - 1, *near)))


@lru_cache(maxsize=64)
def guesses(numbers: tuple[int, ...], width: int, size: int) -> Rows:
    """Return a row for each likely constant lane, the likeliest first. Bytes get all values."""
    powers = [(sign << n) - step for n in range(width) for sign in (1, -1) for step in (0, 1)]
    ones = [(1 << width) // 0xFF, (1 << width) // 0xFFFF]
    every = [*_likely_lanes(numbers, width), *powers, *ones, *range(256 * (width == 8))]
    return splat(dict.fromkeys(n % (1 << width) for n in every), width, size)


def thresholds(values: Rows, goal: Pattern, width: int) -> Iterator[tuple[int, Rows]]:
    """Yield the index of each value that one constant splits as `goal` is split, and that one."""
    wanted, care = as_lanes(goal.value & goal.care, width), as_lanes(goal.care, width)
    is_true, is_false = (wanted == care) & (care != 0), (wanted == 0) & (care != 0)
    if not (is_true.any() and is_false.any() and (is_true | is_false | (care == 0)).all()):
        return
    lanes, size = as_lanes(values, width).view(f"<i{width // 8}"), values.shape[-1]
    if is_scalar := goal.file is File.FLAGS:
        lanes, is_true, is_false = lanes[..., 0], is_true.any(axis=1), is_false.any(axis=1)
    trues, falses = lanes[:, is_true], lanes[:, is_false]
    low, high = trues.min(axis=1), trues.max(axis=1)
    for number, splits in (
        (below := falses.max(axis=1), below < low),
        (above := falses.min(axis=1), above > high),
        (low, (low == high) & (falses != low[:, None]).all(axis=1)),
    ):
        for index in np.flatnonzero(splits)[:_MOST_SPLIT].tolist():
            found = [int(number[index]) % (1 << width)]
            yield index, (rows_of(found, size) if is_scalar else splat(found, width, size))[0]


def tables(
    operation: VectorOp, hole: int, indexes: Rows, goal: Pattern, budget: Budget
) -> Iterator[tuple[int, Rows]]:
    """Yield the number of each value that picks `goal` out of some table, and that table."""
    size, wanted = operation.size, goal.value & goal.care
    labels = np.arange(1, size + 1, dtype=np.uint8)[None]
    picked = evaluate(operation, budget, *(labels, indexes)[:: -1 if hole else 1]) * (
        goal.care != 0
    )
    found, each = np.zeros((len(indexes), size + 1), np.uint8), np.arange(len(indexes))
    found[each[:, None, None], picked] = wanted
    found[:, 0] = 0  # for the bytes that it clears
    fits = ~goal.misses(found[each[:, None, None], picked]).any(axis=1)
    budget.spend(picked.size * _A_PICK)
    for index in np.flatnonzero(fits)[:_MOST_SPLIT].tolist():
        yield index, found[index, 1:]


def _read_off(other: Rows, goal: Pattern, width: int) -> Rows:
    """Return constants that the tests suggest: results, and results divided by their inputs."""
    odd, results = as_lanes(other, width) | 1, as_lanes(goal.value, width)
    inverse = odd
    for _ in range(width.bit_length() - 2):  # Newton's method doubles the bits that are right
        inverse = inverse * (2 - odd * inverse)
    return np.concatenate([results, results * inverse]).view(np.uint8)


def _any_word(operation: VectorOp, hole: int, other: Rows, goal: Pattern, budget: Budget) -> Rows:
    """Return some of all 16-bit constants that suit the first lane that matters."""
    given, wanted, care = (as_lanes(each, 16) for each in (other, goal.value, goal.care))
    lane, left = int(care.any(axis=0).argmax()), np.arange(1 << 16, dtype=np.uint16)
    count = operation.family.summary.output.size // 2
    for test in np.flatnonzero(care[:, lane]).tolist():
        options = np.zeros((-(-len(left) // count), operation.size // 2), np.uint16)
        options[:, :count] = np.resize(left, (len(options), count))
        args = np.full_like(options[:1], given[test, lane]).view(np.uint8), options.view(np.uint8)
        results = as_lanes(evaluate(operation, budget, *args[:: 1 if hole else -1]), 16)[:, :count]
        left = left[((results.ravel() ^ wanted[test, lane]) & care[test, lane])[: len(left)] == 0]
        if not len(left):
            break
    return splat(left[:: 1 + len(left) // 32].tolist(), 16, operation.size)


def solve_lanes(
    operation: VectorOp,
    hole: int,
    other: Rows,
    goal: Pattern,
    numbers: Sequence[int],
    budget: Budget,
    is_thorough: bool,
) -> Rows | None:
    """Return a constant for one input with which a lane-wise operation gives `goal`."""
    width = min(max(operation.lane, 8), WIDEST_LANE)
    options = guesses(tuple(numbers), width, operation.size)
    if operation.output is not File.VECTOR:
        options = options * (np.arange(operation.size) < width // 8).astype(np.uint8)
        width = 0
    elif width > 8:
        options = np.concatenate([options, _read_off(other, goal, width)])
        if width == 16 and is_thorough:
            options = np.concatenate([options, _any_word(operation, hole, other, goal, budget)])
    fits = None
    for tests in (slice(0, 2), slice(2, None)):
        args = [other[tests], other[tests]]
        args[hole] = options[:, None]
        wrong = (evaluate(operation, budget, *args) ^ goal.value[tests]) & goal.care[tests]
        wrong = np.bitwise_or.reduce(wrong.view(np.uint64), axis=1).view(np.uint8)
        right = as_lanes(wrong, width) == 0 if width else ~wrong.any(-1, keepdims=True)
        fits = right if fits is None else fits & right
        if not fits.any(axis=0).all():
            return None
        is_useful = fits.any(axis=1)
        options, fits = options[is_useful], fits[is_useful]
    assert fits is not None
    # Each lane takes the option that suits the most lanes, among those that suit it.
    chosen = (fits * fits.sum(axis=1, keepdims=True)).argmax(axis=0)
    per_byte = np.repeat(chosen, operation.size // len(chosen))
    return np.asarray(options[per_byte, np.arange(operation.size)])


def built(catalog: Catalog, node: Node) -> Iterator[Node]:
    """Yield ways to make a vector constant without a pool, the shortest first."""
    assert isinstance(node.source, bytes)
    if known := _buildable(catalog).get(node.source):
        yield known
    yield from _from_immediates(catalog, np.frombuffer(node.source, np.uint8))


@lru_cache(maxsize=8)
def _buildable(catalog: Catalog) -> dict[bytes, Node]:
    """Return the constants that a few shifts and the like make of those that need no input."""
    steps = list(_unary_steps(catalog))
    seeds = (x.at().with_itself for x in _on_vectors(catalog) if not x.has_control)
    known = {data: leaf(File.VECTOR, data) for data in seeds if data}
    newest = list(known)
    for level in range(_MOST_STEPS - 1):
        rows = np.frombuffer(b"".join(newest), np.uint8).reshape(len(newest), -1)
        sources, newest = [known[each] for each in newest], []
        for operation in steps:
            results = operation(*[rows] * len(operation.inputs))
            for source, data in zip(sources, map(bytes, results), strict=True):
                if data not in known:
                    known[data] = applied(operation, *[source] * len(operation.inputs))
                    newest += [data] * (not level)
        if not newest:
            break
    return known


def _on_vectors(catalog: Catalog) -> Iterator[OpFamily]:
    for family in catalog.families:
        is_plain = not family.summary.unknowns and not family.from_memory
        if is_plain and {*family.inputs, family.output} == {File.VECTOR} and len(family.inputs) < 3:
            yield family


def _unary_steps(catalog: Catalog) -> Iterable[VectorOp]:
    for family in _on_vectors(catalog):
        if not family.has_control and family.at().work < 100:
            yield family.at()
        elif family.is_shift:
            yield from map(family.at, range(1, family.at(1).lane))
        elif family.has_control and len(family.inputs) == 1 and len(family.selections) < 20:
            yield from map(family.at, family.selections)


def _from_immediates(catalog: Catalog, row: Rows) -> Iterator[Node]:
    """Yield a word from a general register, spread out by one shuffle if need be."""
    for entry in catalog.families:
        if (entry.inputs, entry.output) != (
            (File.GENERAL,),
            File.VECTOR,
        ) or not entry.summary.copies:
            continue
        word = row * (np.arange(len(row)) < entry.summary.inputs[0].size).astype(np.uint8)
        moved = applied(entry.at(), constant(File.GENERAL, word))
        if (word == row).all():
            yield moved
        for family in _on_vectors(catalog):
            for control, sources in family.selections.items() if len(family.inputs) == 1 else ():
                if (np.append(word, np.uint8(0))[sources] == row).all():
                    yield applied(family.at(control), moved)
                    break
