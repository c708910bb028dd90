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
from .operations import Catalog, Family, Operation
from .rows import Rows, as_lanes, splat

_MOST_STEPS = 3


@lru_cache(maxsize=64)
def guesses(numbers: tuple[int, ...], width: int, size: int) -> Rows:
    """Return a row for each likely constant lane, the likeliest first. Bytes get all values."""
    top = 1 << width - 1
    near = [sign * n + step for step in (0, 1, -1) for n in numbers for sign in (1, -1)]
    powers = [(sign << n) - step for n in range(width) for sign in (1, -1) for step in (0, 1)]
    ones = [(1 << width) // 0xFF, (1 << width) // 0xFFFF]
    every = [
        0,
        -1,
        1,
        top,
        *near,
        *(n ^ top for n in near),
        *powers,
        *ones,
        *range(256 * (width == 8)),
    ]
    return splat(dict.fromkeys(n % (1 << width) for n in every), width, size)


def solve_lanes(
    operation: Operation,
    hole: int,
    other: Rows,
    goal: Pattern,
    numbers: Sequence[int],
    budget: Budget,
) -> Rows | None:
    """Return a constant for one input with which a lane-wise operation gives `goal`."""
    width = min(max(operation.lane, 8), WIDEST_LANE)
    options = guesses(tuple(numbers), width, operation.size)
    if operation.output is not File.VECTOR:
        options = options * (np.arange(operation.size) < width // 8).astype(np.uint8)
        width = 0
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


def _on_vectors(catalog: Catalog) -> Iterator[Family]:
    for family in catalog.families:
        is_plain = not family.summary.unknowns and not family.from_memory
        if is_plain and {*family.inputs, family.output} == {File.VECTOR} and len(family.inputs) < 3:
            yield family


def _unary_steps(catalog: Catalog) -> Iterable[Operation]:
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
