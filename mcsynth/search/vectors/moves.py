"""The operations that only move bytes, as tables: where each byte of the result comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from .encodings import File
from .nodes import Node, applied, constant
from .operations import BITWISE, ZERO, Catalog, OpFamily, VectorOp
from .repertoire import BLOCK
from .rows import Array, as_lanes, splat

_CONTROLS = (0x80, *range(32))


class Move(NamedTuple):
    """`sources` counts through the bytes of the first input and then those of the second."""

    build: Callable[..., Node]
    inputs: tuple[File, ...]
    output: File
    stored: int
    length: int  # instructions
    sources: Array
    narrows: int = 0  # bytes of each element that it takes, whose upper half must be zero


class Lookup(NamedTuple):
    """An operation in which each element of a constant says where that element comes from."""

    operation: VectorOp
    position: int  # of the constant
    unit: int  # bytes in an element
    sources: Array  # for each of `_CONTROLS`

    def control(self, fits: Array) -> Node | None:
        """Return the constant, given whether each control brings the right byte to each place."""
        elements = fits.reshape(len(_CONTROLS), -1, self.unit).all(axis=2)
        if not elements.any(axis=0).all():
            return None
        chosen = np.array(_CONTROLS)[elements.argmax(axis=0)]
        return constant(File.VECTOR, chosen.astype(f"<u{self.unit}").view(np.uint8))

    def on(self, control: Node, node: Node) -> Node:
        return applied(self.operation, *((control, node)[:: -1 if self.position else 1]))


class MoveTable:
    def __init__(self, catalog: Catalog) -> None:
        self.size = catalog.size
        self._families = [
            x for x in catalog.families if not x.summary.unknowns and len(x.inputs) < 3
        ]
        plain = [move for family in self._families for move in self._plain(family)]
        every = [*plain, *self._narrowing(), *self._compound(plain)]
        distinct: dict[object, Move] = {}
        for move in sorted(every, key=lambda each: each.length):
            key = move.inputs, move.output, move.stored, move.narrows, move.sources.tobytes()
            distinct.setdefault(key, move)
        self.moves = list(distinct.values())
        self.sources = np.stack([each.sources for each in self.moves])

    def _plain(self, family: OpFamily) -> Iterator[Move]:
        stored = family.summary.output.size * (family.output is File.MEMORY)
        is_copy = family.summary.copies and family.inputs == (family.output,)
        if is_copy and family.summary.inputs[0].size == self.size:
            return
        for control, sources in family.selections.items():
            build = partial(_build, family, control)
            move = Move(build, family.inputs, family.output, stored, 1, sources)
            yield move
            if family.inputs == (File.VECTOR,) * 2 and not family.from_memory:
                yield self._twice(move)

    def _twice(self, move: Move) -> Move:
        sources = np.where(move.sources == ZERO, ZERO, move.sources % self.size).astype(np.int16)
        return move._replace(
            build=lambda x: move.build(x, x), inputs=move.inputs[:1], sources=sources
        )

    def _binary(self) -> Iterator[VectorOp]:
        for family in self._families:
            is_plain = not family.has_control and not family.selections and not family.from_memory
            if is_plain and (*family.inputs, family.output) == (File.VECTOR,) * 3:
                yield family.at()

    def _narrowing(self) -> Iterator[Move]:
        """Yield the operations that saturate, and so only move bytes if nothing overflows."""
        labels = np.arange(0x81, 0x81 + 2 * self.size, dtype=np.uint8).reshape(2, 1, -1)
        for operation in (each for each in self._binary() if each.lane > 64 and each.work < 200):
            for half in (1, 2):
                given = labels * (np.arange(self.size) // half % 2 == 0).astype(np.uint8)
                result = operation(*given)[0]
                used = result[: operation.family.summary.output.size]
                if np.isin(used, given[given != 0]).all() and len(set(used.tolist())) == len(used):
                    sources = np.where(result, result.astype(np.int16) - 0x81, ZERO).astype(
                        np.int16
                    )
                    build = partial(applied, operation)
                    move = Move(build, operation.inputs, File.VECTOR, 0, 1, sources, half)
                    yield from (move, self._twice(move))

    def _compound(self, plain: list[Move]) -> Iterator[Move]:
        """Yield short programs that use one value twice, which a tree would pay for twice."""
        on_vectors = [x for x in plain if {*x.inputs, x.output} == {File.VECTOR}]
        unary = [each for each in on_vectors if len(each.inputs) == 1]
        filling = [each for each in unary if (each.sources == ZERO).any() and self.join]
        by_zeros = {(each.sources == ZERO).tobytes(): each for each in reversed(filling)}
        for first in filling:
            second = by_zeros.get((first.sources != ZERO).tobytes())
            if second and first.sources[0] != ZERO:
                sources = np.maximum(first.sources, second.sources)
                yield first._replace(
                    build=partial(self._both, first, second), length=3, sources=sources
                )
        upper = np.arange(BLOCK, 2 * BLOCK)
        lowering = next((x for x in unary if (x.sources[:BLOCK] == upper).all()), None)
        for move in on_vectors if lowering else ():
            if lowering and len(move.inputs) == 2 and (move.sources[BLOCK:] == ZERO).all():
                both = np.concatenate([np.arange(self.size), lowering.sources, [ZERO]]).astype(
                    np.int16
                )
                build = partial(_with_own, move, lowering)
                yield lowering._replace(build=build, length=2, sources=both[move.sources])

    def _both(self, first: Move, second: Move, node: Node) -> Node:
        assert self.join
        return applied(self.join, first.build(node), second.build(node))

    @cached_property
    def join(self) -> VectorOp | None:
        return self._bitwise(0b1110)

    @cached_property
    def mask(self) -> VectorOp | None:
        return self._bitwise(0b1000)

    def _bitwise(self, table: int) -> VectorOp | None:
        a, b, wanted = splat([0b1100, 0b1010, table], 8, self.size)[:, None]
        fitting = (x for x in self._binary() if x.lane == BITWISE and (x(a, b) == wanted).all())
        return next(fitting, None)

    @cached_property
    def lookups(self) -> list[Lookup]:
        found = []
        for each in self._binary():
            if each.lane > 64 and not each.commutes:
                facts, form = each.family.facts, each.family.form
                if how := facts.get(form, ("lookup", self.size), partial(_lookup, each)):
                    found.append(Lookup(each, *how))
        return sorted(found, key=lambda each: each.unit)


def _lookup(operation: VectorOp) -> tuple[int, int, Array] | None:
    size = operation.size
    labels = np.arange(1, size + 1, dtype=np.uint8)
    data = np.stack([labels, labels * np.uint8(37) | np.uint8(0x80)])[:, None]
    for position in (1, 0):
        for unit in (1, 4):
            controls = splat(_CONTROLS, 8 * unit, size)[None]
            plain, noisy = operation(*((controls, data)[:: -1 if position else 1]))
            sources = plain.astype(np.int16) - 1
            is_moved = (sources < size).all() and (np.append(data[1], 0)[sources] == noisy).all()
            firsts = as_lanes(plain, 8 * unit)[:, :2]
            is_even = (firsts[:, 0] == firsts[:, 1]).all() and (
                unit > 1 or (plain[:, 0] == plain[:, 3]).all()
            )
            if is_moved and is_even and len(set(firsts[:, 0].tolist())) > 3:
                return position, unit, sources
    return None


def _build(family: OpFamily, control: int | None, *args: Node) -> Node:
    return applied(family.at(control), *args)


def _with_own(move: Move, inner: Move, node: Node) -> Node:
    return move.build(node, inner.build(node))


move_table = lru_cache(maxsize=8)(MoveTable)
