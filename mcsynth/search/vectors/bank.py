"""Bottom-up enumeration: the cheapest way to each value that a few operations give."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, product

import numpy as np

from ...budget import Budget
from .encodings import File
from .nodes import Node, applied, nodes_under
from .operations import VectorOp
from .problem import VectorProblem
from .rows import Array, Rows, digests

_CHUNK = 1 << 18  # bytes of rows that are evaluated at once, to stay in the cache

# In nominal seconds.
_A_CALL = 1.2e-5
_A_BYTE = 1.2e-10
_A_VALUE = 2.5e-7

_ENTRY = np.dtype(
    [
        ("file", np.int8),
        ("uses", np.uint64),  # a bit for each node under the leaves
        ("level", np.int16),  # operations on top of the leaves
        ("operation", np.int16),
        ("args", np.int32, 2),
        ("is_constant", np.bool_),
        ("digest", np.uint64),
    ],
    align=True,
)


def evaluate(operation: VectorOp, budget: Budget, *args: Rows) -> Rows:
    """Apply an operation, and count the work."""
    result = operation(*args)
    budget.spend(_A_CALL * (2 + min(operation.work, 60) / 4))
    budget.spend(result.nbytes * (4 + operation.work) * _A_BYTE)
    return result


class Bank:
    """Values over some leaves. The nodes in `paid` cost nothing, since they are needed anyway."""

    def __init__(
        self,
        problem: VectorProblem,
        leaves: Sequence[Node],
        tests: Array,
        paid: Collection[Node] = (),
    ) -> None:
        self.leaves, self.tests = list(leaves), tests
        nodes = sorted(nodes_under(leaves), key=lambda each: each.is_constant)
        bits = {x: 1 << (min(n, 63) if x.is_constant else n % 63) for n, x in enumerate(nodes)}
        counted = {bit for node, bit in bits.items() if node.args and node not in paid}
        self._counted = np.uint64(sum(counted))
        self._fetched = np.uint64(sum({bit for node, bit in bits.items() if node.is_fetched}))
        self._operations: list[VectorOp] = []
        self.rows = np.stack([problem[each][tests] for each in leaves])
        self.entries = entries = np.zeros(len(leaves), _ENTRY)
        entries["file"] = [each.file for each in leaves]
        entries["uses"] = [sum({bits[x] for x in nodes_under([each])}) for each in leaves]
        entries["is_constant"] = [each.is_constant for each in leaves]
        entries["digest"] = digests(self.rows) + entries["file"].astype(np.uint64)
        self._index()

    def _index(self) -> None:
        self.uses, self.level = self.entries["uses"].copy(), self.entries["level"].copy()
        order = np.argsort(self._rank(self.entries), kind="stable")
        files = self.entries["file"][order]
        self.in_file = {file: order[files == file] for file in File}  # the cheapest first

    def cost(self, uses: Array, level: Array | int) -> Array:
        """Return how many operations values take in all."""
        return np.asarray(np.bitwise_count(uses & self._counted) + level)

    def count(self, uses: int) -> int:
        return (uses & int(self._counted)).bit_count()

    def _rank(self, entries: Array) -> Array:
        fetches = np.bitwise_count(entries["uses"] & self._fetched)
        return np.asarray(16 * self.cost(entries["uses"], entries["level"]) + fetches)

    def node(self, index: int) -> Node:
        if index < len(self.leaves):
            return self.leaves[index]
        entry = self.entries[index]
        operation = self._operations[entry["operation"]]
        return applied(operation, *map(self.node, entry["args"][: len(operation.inputs)].tolist()))

    def grow(self, operations: Sequence[VectorOp], limit: int, most: int, budget: Budget) -> None:
        """Add levels of values that cost at most `limit`, until `most` candidates are tried."""
        self._operations = [each for each in operations if len(each.inputs) <= 2]
        level = 1
        while most > 0 and level <= limit and not budget.exhausted:
            blocks = list(self._blocks(level, limit, most))
            wanted = sum(len(numbers) * len(args) for numbers, args in blocks)
            if not wanted or (level > 1 and wanted > 8 * most):
                return
            # Each kind of step keeps its cheapest arguments, and the few unary steps keep more.
            shares = [min(1, most / wanted * (1 if args[0, 1] != -1 else 3)) for _, args in blocks]
            blocks = [
                (numbers, args[: int(len(args) * share) + 1])
                for (numbers, args), share in zip(blocks, shares, strict=True)
            ]
            self._add(level, blocks if level > 1 else list(self._blocks(1, limit, most)), budget)
            most, level = most - wanted, level + 1

    def _blocks(self, level: int, limit: int, most: int) -> Iterator[tuple[list[int], Array]]:
        """Yield the numbers of some operations, with the arguments to try them on."""

        def kind(number: int) -> tuple[tuple[File, ...], bool]:
            operation = self._operations[number]
            return operation.inputs, len(operation.inputs) == 2 and operation.commutes

        for (files, commutes), group in groupby(
            sorted(range(len(self._operations)), key=kind), kind
        ):
            pools = [
                [each[self.level[each] == n] for n in range(level)]
                for each in (self.in_file[file] for file in files)
            ]
            if len(files) == 1:
                chosen = pools[0][-1]
                pairs = [np.stack([chosen, chosen], 1)]
            else:
                pairs = [
                    self._pairs(pools[0][i], pools[1][j], commutes and i == j, most)
                    for i, j in product(range(level), repeat=2)
                    if i + j == level - 1 and (i >= j or not commutes)
                ]
                twice = pools[0][-1][: (level > 1 and files[0] is files[1]) * most]
                pairs.append(np.stack([twice, twice], 1))
            args = np.concatenate(pairs)
            a, b = args.T
            costs = self.cost(self.uses[a] | self.uses[b], level)
            is_constant = self.entries["is_constant"]
            kept = np.flatnonzero((costs <= limit) & ~(is_constant[a] & is_constant[b]))
            args = args[kept[np.argsort(costs[kept], kind="stable")]]
            args[:, 1] = args[:, 1] if len(files) == 2 else -1
            if len(args):
                yield list(group), args

    @staticmethod
    def _pairs(firsts: Array, seconds: Array, is_symmetric: bool, most: int) -> Array:
        firsts = firsts[: 1 + 8 * most // (1 + len(seconds))]
        i, j = np.indices((len(firsts), len(seconds))).reshape(2, -1)
        kept = i >= j if is_symmetric else slice(None)
        return np.stack([firsts[i[kept]], seconds[j[kept]]], 1)

    def _add(self, level: int, blocks: list[tuple[list[int], Array]], budget: Budget) -> None:
        found, old = list[Rows](), len(self.entries)
        total = old + sum(len(numbers) * len(args) for numbers, args in blocks)
        entries, end = np.zeros(total, _ENTRY), old
        entries[:old], step = self.entries, max(1, _CHUNK // self.rows[0].nbytes)
        for numbers, every in blocks:
            for args in (every[at : at + step] for at in range(0, len(every), step)):
                used = args.T[: len(self._operations[numbers[0]].inputs)]
                given, uses = self.rows[used], np.bitwise_or.reduce(self.uses[used])
                for number in numbers:
                    operation = self._operations[number]
                    found.append(evaluate(operation, budget, *given))
                    new, end = entries[end : end + len(args)], end + len(args)
                    new["file"], new["uses"], new["level"] = operation.output, uses, level
                    new["operation"], new["args"] = number, args
                    new["digest"] = digests(found[-1]) + np.uint64(operation.output)
        order = np.lexsort((self._rank(entries), entries["digest"]))
        is_first = np.diff(entries["digest"][order], prepend=np.uint64(1)) != 0
        is_kept = np.arange(total) < old
        is_kept[order[is_first]] = True
        starts = np.cumsum([old, *map(len, found)]).tolist()
        parts = (
            rows[is_kept[at : at + len(rows)]] for at, rows in zip(starts, found, strict=False)
        )
        self.rows, self.entries = np.concatenate([self.rows, *parts]), entries[is_kept]
        budget.spend(total * _A_VALUE)
        self._index()
