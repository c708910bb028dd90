"""Meeting in the middle: from a pattern back through last steps, to values that a bank has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np

from ...budget import Budget
from .backward import LastStep, blending, masking, selecting, with_known
from .bank import Bank, evaluate
from .constants import solve_lanes, tables, thresholds
from .encodings import File
from .moves import Lookup
from .nodes import Node, Pattern, applied, constant, is_feasible
from .operations import BITWISE, SLOW, VectorOp
from .rows import Array, Rows, digests

_STAGES = (
    slice(0, 1),
    slice(1, 4),
    slice(4, 9),
    slice(9, None),
)  # most candidates fail the first test
_MOST_HITS = 4  # of one kind for one pattern
_MOST_TIES = 16
_MANY = 30_000  # candidates; with fewer, a condition is only looked for in the flags
_MOST_SOLVED = 8  # values beside which a constant is solved for
_SIDE = 400  # of the square of pairs that is tried, after each side is filtered

# In nominal seconds.
_A_LOOK = 3e-5
_A_ROW = 2e-8
_A_STEP = 1e-4


class SearchSize(NamedTuple):
    candidates: int  # for the bank
    depth: int  # last steps that are taken backwards
    pairs: int  # tried for operations that have no inverse
    constants: int = 0  # likely ones, which join the leaves


class _Path(NamedTuple):
    """The last steps that are taken so far, and what they use."""

    steps: tuple[LastStep, ...] = ()
    uses: int = 0

    def then(self, step: LastStep) -> _Path:
        return _Path((*self.steps, step), self.uses | step.uses)


class Derivation:
    """Gives `accept` the nodes that match a pattern on the bank's tests, within `limit`.

    `accept` says whether a node is right. Each that is lowers the limit to its cost plus `slack`.
    """

    def __init__(
        self,
        bank: Bank,
        operations: Sequence[VectorOp],
        lookups: Sequence[Lookup],
        numbers: Sequence[int],
        accept: Callable[[Node], bool],
        budget: Budget,
    ) -> None:
        self._bank, self._operations, self._numbers = bank, operations, numbers
        self._lookups, self._accept, self._budget = lookups, accept, budget
        self.limit, self.slack, self._ties, self._is_thorough = 0, 0, 0, False
        self._tables: dict[object, tuple[Array, Array]] = {}

    def run(self, goal: Pattern, effort: SearchSize, limit: int, slack: int = 0) -> Iterator[None]:
        """Go breadth first, since short answers are found early and narrow the rest."""
        self.limit, self.slack, self._ties = limit, slack, 0
        self._is_thorough = bool(effort.constants)
        by_flags = goal.is_condition and effort.candidates < _MANY
        waiting, seen = [(goal, _Path(), 0)], set[object]([(goal.key, 0)])
        for pattern, path, depth in waiting:
            if self._budget.exhausted:
                return
            if self._room(path) < 0:
                continue
            self._match(pattern, path)
            is_passed_over = by_flags and pattern.file is File.GENERAL
            if depth <= effort.depth and self._room(path) > 0 and not is_passed_over:
                # There are many ways out of a vector, so each gets less.
                is_extracted = pattern.file is File.VECTOR and goal.file is File.GENERAL
                pairs = effort.pairs >> 4 * depth + 3 * is_extracted
                self._finish(pattern, path, pairs, solves=depth < 2)
            for step in self._last_steps(pattern, path, effort.depth - depth):
                self._budget.spend(_A_STEP)
                if by_flags and step.hole.file is File.VECTOR:
                    continue
                if (key := (step.hole.key, step.uses)) not in seen:
                    seen.add(key)
                    is_exit = step.hole.file is not pattern.file is not File.VECTOR
                    waiting.append((step.hole, path.then(step), depth + (not is_exit)))
            yield

    def _room(self, path: _Path) -> int:
        return self.limit - self._bank.count(path.uses) - len(path.steps)

    def _last_steps(self, goal: Pattern, path: _Path, depth: int) -> Iterator[LastStep]:
        """Past the depth, one more step may be taken to a value that the bank has as it is."""
        if self._room(path) < 1 or (depth < 0 and goal.file is File.VECTOR):
            return
        bank, operations = self._bank, self._operations
        self._budget.spend(len(operations) * _A_STEP / 8)
        last = path.steps[-1].operation.family if path.steps else None
        for step in selecting(operations, goal, bank):
            if step.operation.family is not last and (
                depth >= 0 or step.hole.file is not goal.file
            ):
                yield step
        if depth < 0:
            return
        if not (path.steps and path.steps[-1].operation.lane == BITWISE):
            yield from masking(operations, goal)
        near = self._affordable(goal.file, path, 1)
        if depth or not path.steps:
            yield from blending(operations, goal, bank, near[:200].tolist())
        if depth and self._room(path) > 2:
            yield from with_known(operations, goal, bank, near[bank.level[near] == 0].tolist())

    def _affordable(self, file: File, path: _Path, more: int) -> Array:
        bank, every = self._bank, self._bank.in_file[file]
        if not len(every):
            return np.asarray(every)
        self._budget.spend(_A_LOOK + len(every) * _A_ROW / 2)
        costs = bank.cost(bank.uses[every] | np.uint64(path.uses), bank.level[every])
        return np.asarray(every[costs <= self.limit - len(path.steps) - more])

    def _match(self, goal: Pattern, path: _Path) -> None:
        if goal.file in (File.VECTOR, File.GENERAL) and (row := goal.as_constant) is not None:
            self._offer(path, constant(goal.file, row), 0, 0)
        else:
            self._try(None, goal, path, self._affordable(goal.file, path, 0)[None])

    def _finish(self, goal: Pattern, path: _Path, pairs: int, solves: bool) -> None:
        """Look for one operation on values of the bank, or on one of those and a constant."""
        usable = {file: self._affordable(file, path, 1) for file in File}
        last = [
            each
            for each in self._operations
            if each.output is goal.file and len(each.inputs) < 3 and goal.file is not File.MEMORY
        ]
        for operation in last:
            firsts, seconds = (usable[operation.inputs[n]] for n in (0, -1))
            if self._room(path) < 1 or not (len(firsts) and len(seconds)):
                continue
            if operation.work >= SLOW:
                a, b = (x[~self._bank.entries["is_constant"][x]][:3] for x in (firsts, seconds))
                self._try(operation, goal, path, self._product(a, b, path)[: len(operation.inputs)])
            elif len(operation.inputs) == 2 and operation.inverses:
                self._inverted(operation, goal, path, firsts)
            elif len(operation.inputs) == 2 and len(operation.witnesses) == 2:
                self._filtered(operation, goal, path, firsts, min(_SIDE, 20 + isqrt(pairs) // 3))
            elif pairs > 1000:
                share = int(pairs / len(last) / (1 + operation.work / 30))
                self._streamed(operation, goal, path, firsts, seconds, share)
            if solves and pairs > 1000 and operation.inputs == operation.inputs[:1] * 2:
                self._with_constant(operation, goal, path, firsts)
        comparisons = [each for each in last if each.compares]
        for file, width in dict.fromkeys((x.inputs[0], x.lane) for x in comparisons):
            alike = [x for x in comparisons if (x.inputs[0], x.lane) == (file, width)]
            self._compared(alike, goal, path, usable[file][: max(pairs // 20, 100)])
        for lookup in self._lookups if goal.file is File.VECTOR and solves else ():
            if lookup.operation in last:
                self._looked_up(lookup, goal, path, usable[File.VECTOR][: pairs // 100])

    def _compared(
        self, comparisons: Sequence[VectorOp], goal: Pattern, path: _Path, usable: Array
    ) -> None:
        """Compare any value with a constant, which is read off the tests."""
        rows, width = self._bank.rows[usable], comparisons[0].lane
        self._budget.spend(3 * _A_LOOK + len(usable) * 8 * _A_ROW)
        for at, row in thresholds(rows, goal, width):
            for operation, hole in product(comparisons, (0, 1)):
                args = (row, rows[at])[:: -1 if hole else 1]
                if not goal.misses(evaluate(operation, self._budget, *args)).any():
                    self._beside(operation, hole, row, int(usable[at]), path)

    def _looked_up(self, lookup: Lookup, goal: Pattern, path: _Path, usable: Array) -> None:
        """Take any value for the indexes into a table, which is read off the tests."""
        usable = usable[~self._bank.entries["is_constant"][usable]]
        for at, row in tables(
            lookup.operation, 1 - lookup.position, self._bank.rows[usable], goal, self._budget
        ):
            self._beside(lookup.operation, 1 - lookup.position, row, int(usable[at]), path)

    def _inverted(self, operation: VectorOp, goal: Pattern, path: _Path, usable: Array) -> None:
        """Look up the one argument that goes with each small value, or with a constant."""
        bank = self._bank
        small = usable[bank.level[usable] <= 1][:3000]
        hashes, owners = self._table(goal)
        for hole, inverse in list(operation.inverses.items())[: 2 - operation.commutes]:
            needed = digests(inverse(goal.value, bank.rows[small]) & goal.care)
            self._budget.spend(3 * _A_LOOK + len(small) * 12 * _A_ROW)
            at = np.minimum(np.searchsorted(hashes, needed), len(hashes) - 1)
            args = np.stack([owners[at], small])[:, hashes[at] == needed]
            self._try(operation, goal, path, args[::-1] if hole else args)

            varying = usable[~bank.entries["is_constant"][usable]]
            head = inverse(goal.value[:2], bank.rows[varying, :2])
            is_steady = ~Pattern(goal.file, head[:, 0], goal.care[0] & goal.care[1]).misses(
                head[:, 1]
            )
            self._budget.spend(2 * _A_LOOK + len(varying) * 3 * _A_ROW)
            for index in varying[is_steady][:_MOST_HITS].tolist():
                row = goal._replace(value=inverse(goal.value, bank.rows[index])).as_constant
                self._beside(operation, hole, row, index, path)

    def _table(self, goal: Pattern) -> tuple[Array, Array]:
        """Return the bank's sorted hashes of the bits that matter, and the owner of each."""
        bank, key = self._bank, (goal.file, goal.care.tobytes())
        if key not in self._tables:
            owners = bank.in_file[goal.file]
            if (goal.care == 0xFF).all():
                hashes = bank.entries["digest"][owners] - np.uint64(goal.file)
            else:
                owners = owners[:8000]
                hashes = digests(bank.rows[owners] & goal.care)
                self._budget.spend(len(owners) * 8 * _A_ROW)
            order = np.argsort(hashes, kind="stable")
            self._budget.spend(_A_LOOK + len(owners) * 4 * _A_ROW)
            self._tables[key] = hashes[order], owners[order]
        return self._tables[key]

    def _filtered(
        self, operation: VectorOp, goal: Pattern, path: _Path, usable: Array, most: int
    ) -> None:
        """Try pairs of those values that could each be an argument, as a superset can of `and`."""
        sides = []
        for hole, witness in list(operation.witnesses.items())[: 2 - operation.commutes]:
            left = usable if goal.file is File.VECTOR else usable[: 4 * most]
            for tests in _STAGES:
                if len(left) and len(goal.value[tests]):
                    own = self._bank.rows[left, tests]
                    args = (own, witness(goal.value[tests], own))[:: -1 if hole else 1]
                    results = evaluate(operation, self._budget, *args)
                    self._budget.spend(_A_LOOK + len(left) * _A_ROW)
                    left = left[~goal.on(tests).misses(results).any(axis=1)]
            sides.append(left[:most])
        self._try(operation, goal, path, self._product(sides[0], sides[-1], path))

    def _streamed(
        self,
        operation: VectorOp,
        goal: Pattern,
        path: _Path,
        firsts: Array,
        seconds: Array,
        most: int,
    ) -> None:
        """Try the cheapest values with each leaf, with themselves, and with each other."""
        if len(operation.inputs) == 1:
            self._try(operation, goal, path, firsts[None, : 4 * most])
            return
        bank, side = self._bank, int((most / 3) ** 0.5)
        options = [self._product(firsts[:side], seconds[:side], path)]
        for hole, is_constant in product(range(operation.commutes, 2), (False, True)):
            leaves, others = (seconds, firsts) if hole else (firsts, seconds)
            leaves = leaves[bank.level[leaves] == 0]
            leaves = leaves[bank.entries["is_constant"][leaves] == is_constant]
            pairs = self._product(others[: most // (1 + len(leaves))], leaves, path)
            options.append(pairs if hole else pairs[::-1])
        if operation.inputs[0] is operation.inputs[1]:
            options.append(np.stack([firsts[:most]] * 2))
        self._try(operation, goal, path, np.concatenate(options, axis=1))

    def _product(self, firsts: Array, seconds: Array, path: _Path) -> Array:
        args = np.stack([np.repeat(firsts, len(seconds)), np.tile(seconds, len(firsts))])
        self._budget.spend(_A_LOOK + args.size * _A_ROW / 2)
        return np.asarray(args[:, self._costs(args, path, 1) <= self.limit])

    def _costs(self, args: Array, path: _Path, more: int) -> Array:
        bank, first, last = self._bank, args[0], args[-1]
        levels = bank.level[first] + bank.level[last] * (first != last)
        uses = bank.uses[first] | bank.uses[last] | np.uint64(path.uses)
        return bank.cost(uses, levels + len(path.steps) + more)

    def _with_constant(
        self, operation: VectorOp, goal: Pattern, path: _Path, usable: Array
    ) -> None:
        is_lanewise = 8 <= operation.lane <= 64 and operation.work < 100
        if not is_lanewise or operation.inverses or self._room(path) < 1:
            return
        bank = self._bank
        is_leaf = bank.level[usable] <= (operation.inputs[0] is not File.VECTOR)
        varying = usable[is_leaf & ~bank.entries["is_constant"][usable]][:_MOST_SOLVED]
        is_thorough = self._is_thorough and not path.steps
        for index in varying.tolist():
            for hole in range(operation.commutes, 2):
                row = solve_lanes(
                    operation,
                    hole,
                    bank.rows[index],
                    goal,
                    self._numbers,
                    self._budget,
                    is_thorough,
                )
                self._beside(operation, hole, row, index, path)

    def _beside(
        self, operation: VectorOp, hole: int, row: Rows | None, index: int, path: _Path
    ) -> None:
        if row is not None:
            bank = self._bank
            args = (constant(operation.inputs[hole], row), bank.node(index))[:: -1 if hole else 1]
            self._offer(
                path, applied(operation, *args), int(bank.uses[index]), int(bank.level[index]) + 1
            )

    def _try(self, operation: VectorOp | None, goal: Pattern, path: _Path, args: Array) -> None:
        """Offer the cheapest of some choices of arguments that match. Each column is one."""
        bank = self._bank
        for tests in _STAGES:
            if not args.size:
                return
            if tests.start >= len(goal.value):
                break
            given = [bank.rows[each, tests] for each in args]
            results = evaluate(operation, self._budget, *given) if operation else given[0]
            self._budget.spend(_A_LOOK + args.size * _A_ROW)
            args = args[:, ~goal.on(tests).misses(results).any(axis=1)]
        costs = self._costs(args, path, bool(operation))
        for column in np.argsort(costs, kind="stable")[:_MOST_HITS].tolist():
            chosen = args[:, column].tolist()
            nodes = [bank.node(each) for each in chosen]
            node = applied(operation, *nodes) if operation else nodes[0]
            levels = sum(int(bank.level[each]) for each in set(chosen)) + bool(operation)
            self._offer(path, node, int(np.bitwise_or.reduce(bank.uses[chosen])), levels)

    def _offer(self, path: _Path, node: Node, uses: int, level: int) -> None:
        cost = self._bank.count(uses | path.uses) + level + len(path.steps)
        if cost > self.limit:
            return
        for step in reversed(path.steps):
            node = step.on(node)
        self._budget.spend(2 * _A_STEP)
        if (not node.args or is_feasible(node)) and self._accept(node):
            self._ties = 0 if cost + self.slack < self.limit else self._ties + 1
            self.limit = min(self.limit, cost + self.slack)
            if self._ties > _MOST_TIES:
                self.limit, self._ties = self.limit - 1, 0
