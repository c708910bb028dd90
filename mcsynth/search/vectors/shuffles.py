"""The search on byte positions, for a value whose bytes are all at hand in other values.

Bytes are known by labels. The search goes backwards from the wanted arrangement, through moves
that can give it, until it meets a table of all that one move makes of the sources.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ...budget import Budget
from .encodings import File
from .moves import Move, MoveTable
from .nodes import Node, applied, constant, is_feasible
from .operations import ZERO
from .rows import Array

ANY = -2  # the label of a byte that does not matter
_MOST_PAIRED = 3  # sources of which every pair goes into the table with every move
_MOST_OPTIONS = 300

# In nominal seconds.
_A_MOVE = 5e-7
_AN_OPTION = 2.5e-5
_A_CALL = 5e-4


class ByteLabels(NamedTuple):
    file: File
    labels: bytes  # 16-bit numbers
    stored: int = 0

    @staticmethod
    def of(file: File, labels: Array, stored: int = 0) -> ByteLabels:
        return ByteLabels(file, labels.astype(np.int16).tobytes(), stored)

    @property
    def array(self) -> Array:
        return np.frombuffer(self.labels, np.int16)


class _Option(NamedTuple):
    """A last move, and what its inputs must be."""

    build: Callable[..., Node]
    length: int
    parts: tuple[ByteLabels, ...]


class _Found(NamedTuple):
    length: int
    node: Node


class Shuffler:
    """`labels` has a row for each source. A label counts from the first byte with that content."""

    def __init__(
        self, table: MoveTable, sources: Sequence[Node], labels: Array, budget: Budget
    ) -> None:
        self._table, self._size, self.budget = table, table.size, budget
        zeros = constant(File.VECTOR, np.zeros(self._size, np.uint8))
        self._sources = [*sources, zeros]
        self._labels = np.vstack([labels, np.full(self._size, ZERO)]).astype(np.int16)
        self._kinds: dict[tuple[object, ...], list[int]] = {}
        for number, move in enumerate(table.moves):
            self._kinds.setdefault(
                (move.output, move.stored, move.inputs, move.narrows, move.length), []
            ).append(number)
        self._tabulate()
        self._bitsets: dict[tuple[int, int], int] = {}
        self._near: dict[ByteLabels, _Found | None] = {}
        self._options: dict[ByteLabels, list[list[_Option]]] = {}
        self._failed: dict[tuple[ByteLabels, int], int] = {}  # with that breadth, up to a length

    def _tabulate(self) -> None:
        """List the sources, and the result of each single move on them."""
        sources, moves = self._sources, self._table.moves
        self._blocks: list[tuple[list[int], tuple[int, ...], tuple[File, int]]] = [
            ([-1], (n,), (each.file, 0)) for n, each in enumerate(sources)
        ]
        results = [self._labels]
        for numbers in self._kinds.values():
            first = moves[numbers[0]]
            if first.length > 1 or first.narrows:
                continue
            if len(first.inputs) == 2 and len(sources) > _MOST_PAIRED + 1:
                numbers = numbers[:64]
            choices = (
                [n for n, x in enumerate(sources) if x.file is file] for file in first.inputs
            )
            for args in product(*choices):
                if len(set(args)) == len(args) and args != (len(sources) - 1,):
                    given = np.append(self._labels[list(args)], np.int16(ZERO))
                    results.append(given[self._table.sources[numbers]])
                    self._blocks.append((numbers, args, (first.output, first.stored)))
        self._results = np.ascontiguousarray(np.concatenate(results).T)
        self._starts = np.cumsum([0, *(len(each[0]) for each in self._blocks)])
        self._of_kind: dict[tuple[File, int], int] = {}
        for (numbers, _, kind), start in zip(self._blocks, self._starts.tolist(), strict=False):
            self._of_kind[kind] = self._of_kind.get(kind, 0) | (1 << len(numbers)) - 1 << start
        self.budget.spend(4 * _A_CALL + self._results.shape[1] * _A_MOVE / 3)

    def solutions(self, goal: ByteLabels, limit: int, breadth: int) -> list[Node]:
        """Return some of the shortest ways to an arrangement that take at most `limit` moves."""
        if near := self._nearby(goal):
            return [near.node, *self._looked_up(goal)] if near.length <= limit else []
        for length in range(2, limit + 1):
            if found := [
                x.node for x, _ in zip(self._deeper(goal, length, breadth), range(12), strict=False)
            ]:
                return found
        return []

    def _shortest(self, goal: ByteLabels, limit: int, breadth: int) -> _Found | None:
        if near := self._nearby(goal):
            return near if near.length <= limit else None
        for length in range(self._failed.get((goal, breadth), 1) + 1, limit + 1):
            if found := next(self._deeper(goal, length, breadth), None):
                return found
            if self.budget.exhausted:
                break
            self._failed[goal, breadth] = length
        return None

    def _deeper(self, goal: ByteLabels, limit: int, breadth: int) -> Iterator[_Found]:
        """All last moves are tried whose inputs are near, and the most promising of the others."""
        if self.budget.exhausted:
            return
        for options in self._last_moves(goal):
            tries = breadth
            for option in options:
                spare = limit - option.length - sum(map(self._least, option.parts))
                is_far = not all(map(self._nearby, option.parts))
                if spare < 0 or (is_far and not tries):
                    continue
                tries -= is_far
                parts = []
                for part in option.parts:
                    if found := self._shortest(part, self._least(part) + spare, breadth):
                        spare -= found.length - self._least(part)
                        parts.append(found.node)
                    else:
                        break
                else:
                    if is_feasible(node := option.build(*parts)):
                        yield _Found(limit - spare, node)

    def _least(self, goal: ByteLabels) -> int:
        return near.length if (near := self._nearby(goal)) else 2

    def _nearby(self, goal: ByteLabels) -> _Found | None:
        if goal not in self._near:
            self.budget.spend(_AN_OPTION)
            self._near[goal] = self._tabulated(goal)
            if not self._near[goal] and (node := next(self._looked_up(goal), None)):
                self._near[goal] = _Found(1, node)
        return self._near[goal]

    def _tabulated(self, goal: ByteLabels) -> _Found | None:
        rows = self._of_kind.get((goal.file, goal.stored), 0)
        for key in enumerate(goal.array.tolist()):
            if key[1] != ANY:
                if key not in self._bitsets:
                    bits = np.packbits(self._results[key[0]] == key[1], bitorder="little")
                    self._bitsets[key] = int.from_bytes(bits.tobytes(), "little")
                if not (rows := rows & self._bitsets[key]):
                    return None
        while rows:
            row = (rows & -rows).bit_length() - 1
            block = int(np.searchsorted(self._starts, row, "right")) - 1
            numbers, args, _ = self._blocks[block]
            nodes = [self._sources[each] for each in args]
            if numbers == [-1]:
                return _Found(0, nodes[0])
            node = self._table.moves[numbers[row - self._starts[block]]].build(*nodes)
            if is_feasible(node):
                return _Found(1, node)
            rows &= rows - 1
        return None

    def _looked_up(self, goal: ByteLabels) -> Iterator[Node]:
        """Yield single operations on a source and a constant that is solved for."""
        wanted, table = goal.array, self._table
        is_free, needed = wanted == ANY, set(wanted.tolist()) - {ANY, ZERO}
        for source, labels in zip(self._sources, self._labels, strict=True):
            if not (goal.file is source.file is File.VECTOR and needed <= set(labels.tolist())):
                continue
            self.budget.spend(_AN_OPTION * (1 + len(table.lookups)))
            if table.mask and (is_free | (wanted == ZERO) | (wanted == labels)).all():
                yield self._masked(wanted, source)
            for lookup in table.lookups:
                brought = np.append(labels, np.int16(ZERO))[lookup.sources]
                if control := lookup.control((brought == wanted) | is_free):
                    yield lookup.on(control, source)

    def _masked(self, wanted: Array, node: Node) -> Node:
        assert self._table.mask
        return applied(
            self._table.mask, node, constant(File.VECTOR, (wanted >= 0) * np.uint8(0xFF))
        )

    def _last_moves(self, goal: ByteLabels) -> list[list[_Option]]:
        """Return the options of each shape, the most promising first."""
        if goal not in self._options:
            options = [*self._undone(goal), *self._split(goal)]
            options = list({x.parts: x for x in reversed(options) if goal not in x.parts}.values())[
                ::-1
            ]
            parts = list(dict.fromkeys(part for each in options for part in each.parts))
            rows = np.frombuffer(b"".join(each.labels for each in parts), np.int16)
            disorder = dict(
                zip(parts, _disorder(rows.reshape(-1, self._size)).tolist(), strict=True)
            )
            options.sort(key=lambda x: x.length + sum(disorder[part] for part in x.parts))
            groups = [
                [x for x in options if (len(x.parts), x.length > 1) == kind][:_MOST_OPTIONS]
                for kind in ((1, True), (1, False), (2, False))
            ]

            def outlook(option: _Option) -> float:
                rest = (self._least(x) + disorder[x] * (not self._nearby(x)) for x in option.parts)
                return option.length + sum(rest)

            self._options[goal] = [sorted(each, key=outlook) for each in groups]
            self.budget.spend(_A_CALL + len(options) * _AN_OPTION / 4)
        return self._options[goal]

    def _undone(self, goal: ByteLabels) -> Iterator[_Option]:
        wanted, size = goal.array, self._size
        places = np.flatnonzero(wanted != ANY)
        for kind, numbers in self._kinds.items():
            if kind[:2] != (goal.file, goal.stored):
                continue
            first: Move = self._table.moves[numbers[0]]
            sources = self._table.sources[numbers][:, places]
            inputs = np.full((len(numbers), len(first.inputs) * size + 1), ANY, np.int16)
            rows = np.arange(len(numbers))[:, None]
            inputs[rows, sources] = wanted[places]
            inputs[:, ZERO] = ZERO
            fitting = np.flatnonzero((inputs[rows, sources] == wanted[places]).all(axis=1))
            self.budget.spend(_A_CALL / 10 + len(numbers) * _A_MOVE)
            if first.narrows:
                halves = inputs[:, :-1].reshape(len(numbers), -1, 2, first.narrows)
                halves[:, :, 1] = np.where((halves[:, :, :1] != ANY).any(-1), ZERO, ANY)
                inputs[:, :-1] = halves.reshape(len(numbers), -1)
            for row in fitting.tolist():
                data = inputs[row].tobytes()
                parts = (
                    ByteLabels(file, data[2 * size * n : 2 * size * (n + 1)])
                    for n, file in enumerate(first.inputs)
                )
                yield _Option(self._table.moves[numbers[row]].build, first.length, tuple(parts))

    def _split(self, goal: ByteLabels) -> Iterator[_Option]:
        """Yield masking, and the joining of two parts that are each zero where the other counts."""
        wanted, table, places = goal.array, self._table, np.arange(self._size)
        is_data = wanted >= 0
        if goal.file is not File.VECTOR or not is_data.any():
            return
        if table.mask and (wanted == ZERO).any():
            part = ByteLabels.of(goal.file, np.where(is_data, wanted, ANY))
            yield _Option(partial(self._masked, wanted), 1, (part,))
        first = int(is_data.argmax())
        keys = wanted // self._size, wanted - places, places % 2, places // 2 % 2, places // 4 % 2
        for key in keys if table.join else ():
            is_first = key == key[first]
            if table.join and (is_data & ~is_first).any():
                halves = (np.where(is_data & side, ZERO, wanted) for side in (~is_first, is_first))
                parts = tuple(ByteLabels.of(goal.file, each) for each in halves)
                yield _Option(partial(applied, table.join), 1, parts)

    def piecewise(self, goal: ByteLabels) -> Node | None:
        """Return a long way that always exists: shift and mask the bytes that move alike."""
        wanted, join = goal.array, self._table.join
        steps, node = wanted - np.arange(self._size), None
        keys = steps * self._size + wanted // self._size
        for key in dict.fromkeys(keys[wanted >= 0].tolist()) if goal.file is File.VECTOR else ():
            own = np.where((keys == key) | (wanted < 0), wanted, ZERO)
            if not join or not (found := self._shortest(ByteLabels.of(goal.file, own), 4, 2)):
                return None
            node = applied(join, node, found.node) if node else found.node
        return node


def _disorder(labels: Array) -> Array:
    """Estimate the moves that arrangements need, from the blocks that are not in one piece."""
    size = labels.shape[1]
    steps = labels - np.arange(size, dtype=np.int16)
    low, high = np.where(labels >= 0, steps, 30000), np.where(labels >= 0, steps, -30000)
    has_zero, total, unit = labels == ZERO, np.zeros(len(labels)), 1
    while unit < size:
        unit *= 2
        low, high = np.minimum(low[:, ::2], low[:, 1::2]), np.maximum(high[:, ::2], high[:, 1::2])
        has_zero = has_zero[:, ::2] | has_zero[:, 1::2]
        is_broken = (low < high) | ((low == high) & (low % unit != 0))
        total += (
            (is_broken + 0.3 * ((low == high) & has_zero)).sum(axis=1)
            * (0.4 + unit / 20)
            * 8
            / size
        )
    owners = np.sort(np.where(labels >= 0, labels // size, -1), axis=1)
    return np.asarray(
        total + (np.diff(owners, axis=1) > 0).sum(axis=1) / 2 - (owners[:, 0] < 0) / 2
    )
