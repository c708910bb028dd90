"""Finding values that hold the bytes of a pattern, for the search on byte positions to arrange."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ...budget import Budget
from .bank import Bank
from .encodings import File
from .moves import move_table
from .nodes import Node, Pattern, constant, nodes_under
from .operations import ZERO
from .problem import VectorProblem
from .rows import Array, Rows
from .shuffles import ANY, ByteLabels, Shuffler

_MOST_SOURCES = 17
_MOST_SCANNED = 20000  # values of a bank
_FIRST_CHOICES = 3
_A_BYTE = 1.5e-9  # nominal seconds


class Gathering:
    """A pattern byte by byte. A byte is known by a hash of what it is on all tests."""

    def __init__(self, problem: VectorProblem, goal: Pattern) -> None:
        self._problem, self._goal = problem, goal
        care = np.bitwise_or.reduce(goal.care)
        self._matters, self._mask = care != 0, np.bitwise_or.reduce(care)
        self._wanted = _columns(goal.value & self._mask)
        is_steady = (goal.value == goal.value[0]).all(axis=0)
        self._varies = self._matters & ~is_steady
        self._constant = goal.value[0] * (is_steady & self._matters)
        is_uniform = (goal.care[:, self._matters] == self._mask).all()
        self.applies = bool(goal.file is not File.FLAGS and is_uniform and self._varies.any())

    def covers(self, candidates: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
        """Yield small sets of the candidates that together hold all the bytes."""
        usable = [each for each in candidates if each.file in (File.VECTOR, File.GENERAL)]
        usable = [each for each in usable if not each.is_constant]
        if not usable:
            return
        columns = np.stack([_columns(self._problem[each] & self._mask) for each in usable])
        has = (columns[:, :, None] == self._wanted[self._varies]).any(axis=1)
        lengths = np.array([each.length + (each.file is not File.VECTOR) / 2 for each in usable])
        seen = set()
        for first in np.lexsort((lengths, -has.sum(axis=1)))[:_FIRST_CHOICES].tolist():
            chosen, missing = [first], ~has[first]
            while missing.any() and (gains := has[:, missing].sum(axis=1)).any():
                chosen.append(int(np.lexsort((lengths, -gains))[0]))
                missing &= ~has[chosen[-1]]
            if has[first].any() and not missing.any() and frozenset(chosen) not in seen:
                seen.add(frozenset(chosen))
                yield tuple(usable[each] for each in chosen)

    def holders(self, bank: Bank, budget: Budget) -> list[Node]:
        """Return the cheapest values of a bank among those that hold the most bytes."""
        indexes = bank.in_file[File.VECTOR][:_MOST_SCANNED]
        wanted = np.unique(_columns(self._goal.value[bank.tests] & self._mask)[self._varies])
        rows = bank.rows[indexes] & self._mask
        budget.spend(rows.nbytes * _A_BYTE)
        columns = _columns(rows)
        at = np.minimum(np.searchsorted(wanted, columns), len(wanted) - 1)
        bits = np.bitwise_or.reduce((wanted[at] == columns) << at.astype(np.int64), axis=1)
        _, firsts = np.unique(bits, return_index=True)
        counts = np.bitwise_count(bits)
        best = firsts[np.lexsort((firsts, -counts[firsts].astype(int)))][:6]
        whole = np.flatnonzero(counts == len(wanted))[:_FIRST_CHOICES]
        useful = [n for n in dict.fromkeys([*whole, *best]) if 4 * counts[n] >= len(wanted)]
        return [bank.node(int(indexes[each])) for each in useful]

    def shuffler(self, cover: Sequence[Node], budget: Budget) -> tuple[Shuffler, ByteLabels] | None:
        """Values under the cover are sources too where they have wanted bytes, as they are free."""
        wanted, size = self._wanted[self._varies], self._problem.size
        sources = [
            each for each in nodes_under(cover) if each in cover or self._holds(each, wanted)
        ]
        sources += [constant(File.VECTOR, self._constant)] * bool(self._constant.any())
        if len(sources) > _MOST_SOURCES:
            return None
        columns = [_columns(self._problem[each] & self._mask).tolist() for each in sources]
        labels = {0: ZERO}
        for number, column in enumerate(each for row in columns for each in row):
            labels.setdefault(column, number)
        table = np.array([labels[each] for row in columns for each in row]).reshape(-1, size)
        arranged = [
            labels[x] if matters else ANY
            for x, matters in zip(self._wanted.tolist(), self._matters, strict=True)
        ]
        goal = ByteLabels.of(self._goal.file, np.array(arranged), self._goal.stored)
        return Shuffler(move_table(self._problem.catalog), sources, table, budget), goal

    def _holds(self, node: Node, wanted: Array) -> bool:
        is_held = node.file in (File.VECTOR, File.GENERAL) and not node.is_constant
        return is_held and bool(np.isin(_columns(self._problem[node] & self._mask), wanted).any())


def _columns(rows: Rows) -> Array:
    """Hash each byte over the tests. A byte that is always zero gets zero."""
    total = np.zeros((*rows.shape[:-2], rows.shape[-1]), np.uint64)
    if rows.ndim == 2:
        return np.asarray(_KEYS[: len(rows)] @ rows.astype(np.uint64))
    for test in range(rows.shape[-2]):
        total += rows[..., test, :] * _KEYS[test]
    return total


_KEYS = np.random.default_rng(2).integers(0, 1 << 64, 1 << 12, np.uint64)
