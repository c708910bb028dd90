"""Programs without registers: graphs of operations on inputs, loads and constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ...machine import Location
from ...term import Term
from .encodings import File
from .operations import VectorOp
from .rows import Array, Rows


class VersionedCell(NamedTuple):
    """Bytes in memory, which are accessed after the first `version` stores of the spec."""

    address: Term
    size: int
    version: int


@dataclass(frozen=True, eq=False)
class Node:
    """A value, and how it is got. Equal nodes are one object."""

    file: File
    source: VectorOp | Location | VersionedCell | bytes | None  # None for the initial flags
    args: tuple[Node, ...] = ()

    @property
    def is_constant(self) -> bool:
        return isinstance(self.source, bytes)

    @property
    def is_fetched(self) -> bool:
        """Whether it is a load or a constant, which an instruction may take as an operand."""
        return isinstance(self.source, bytes | VersionedCell)

    @property
    def operation(self) -> VectorOp:
        assert isinstance(self.source, VectorOp)
        return self.source

    @cached_property
    def _below(self) -> tuple[Node, ...]:
        return nodes_under(self.args)

    @cached_property
    def length(self) -> int:
        """The operations that it takes."""
        return sum(bool(each.args) for each in self._below) + bool(self.args)

    def __repr__(self) -> str:
        if isinstance(self.source, bytes):
            return self.source.hex()
        return f"{self.source}{list(self.args) or ''}"


_interned: WeakValueDictionary[object, Node] = WeakValueDictionary()


def leaf(file: File, source: Location | VersionedCell | bytes | None) -> Node:
    return _interned.setdefault((file, source), Node(file, source))


def constant(file: File, row: Rows) -> Node:
    return leaf(file, row.tobytes())


def applied(operation: VectorOp, *args: Node) -> Node:
    return _interned.setdefault((operation, args), Node(operation.output, operation, args))


def is_feasible(node: Node) -> bool:
    """Whether its operation can take its arguments: some come only from memory."""
    return all(node.args[index].is_fetched for index in node.operation.family.from_memory)


def nodes_under(roots: Iterable[Node]) -> tuple[Node, ...]:
    """Return each node under the roots once, arguments first."""
    return tuple(dict.fromkeys(each for root in roots for each in (*root._below, root)))


def replaced(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    roots, new = list(roots), dict(replacements)
    for node in nodes_under(roots):
        if node not in new:
            new[node] = (
                applied(node.operation, *map(new.__getitem__, node.args)) if node.args else node
            )
    return [new[root] for root in roots]


class Pattern(NamedTuple):
    """What a value must be on some tests, in the bits that are set in `care`."""

    file: File
    value: Rows
    care: Rows
    stored: int = 0  # bytes, if the file is memory

    def on(self, tests: Array | slice) -> Pattern:
        return self._replace(value=self.value[tests], care=self.care[tests])

    def misses(self, rows: Rows) -> Array:
        """Return, for each test, whether the rows differ where it matters."""
        wrong = ((rows ^ self.value) & self.care).view(np.uint64)
        found = wrong[..., 0]
        for word in range(1, wrong.shape[-1]):
            found = found | wrong[..., word]
        return np.asarray(found != 0)

    @property
    def key(self) -> tuple[object, ...]:
        return self.file, self.stored, (self.value & self.care).tobytes(), self.care.tobytes()

    @property
    def is_condition(self) -> bool:
        """Whether it is a general register that holds 0 or 1."""
        value = self.value & self.care
        return self.file is File.GENERAL and value[:, 0].max() == 1 and not value[:, 1:].any()

    @property
    def as_constant(self) -> Rows | None:
        """A row that matches on all tests, if there is one."""
        ones = np.bitwise_or.reduce(self.value & self.care)
        return None if (ones & ~self.value & self.care).any() else ones
