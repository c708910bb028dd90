"""A bidirectional search for a formula of up to seven operations.

Forward, it lists every value that three operations make of the inputs. Backward, it undoes
operations on the goal, which may leave some bits free. A hash of the values joins the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from operator import add, and_, invert, lshift, mul, neg, or_, rshift, sub, xor
from typing import Any, NamedTuple

import numpy as np

from ...budget import Budget
from ...term import Term, Vector, ashr
from .behaviour import SampledFunction
from .vocabulary import Vocabulary

_TESTS = 12
_MOST_VALUES = 600_000  # of one level
_MOST_MASKS, _MOST_HITS, _MOST_COVERS = 8, 40, 400
_SECONDS_A_VALUE, _SECONDS_A_LOOKUP, _SECONDS_A_CALL = 2e-7, 6e-8, 3e-5

Operator = Callable[..., Any]  # on terms and on arrays alike


class _Batch(NamedTuple):
    """Values that lie side by side in a level, with the way to the formula of each."""

    values: Vector
    formula: Callable[[int], Term]


class _Level:
    """The new values that take some number of operations. Each column is a value."""

    def __init__(self, batches: list[_Batch], known: Vector, mixer: Vector) -> None:
        self._batches = batches
        self._starts = np.cumsum([0, *(batch.values.shape[1] for batch in batches)])
        values = np.concatenate([batch.values for batch in batches], axis=1)
        hashes, firsts = np.unique(_hashed(values, mixer), return_index=True)
        is_new = ~np.isin(hashes, known, assume_unique=True)
        self._origins = np.sort(firsts[is_new])
        self.values, self.hashes = values[:, self._origins], hashes[is_new]

    def __len__(self) -> int:
        return len(self._origins)

    def formula(self, index: int) -> Term:
        origin = self._origins[index]
        number = int(self._starts.searchsorted(origin, "right")) - 1
        return self._batches[number].formula(int(origin - self._starts[number]))


class _Subgoal(NamedTuple):
    """If a value has the `wanted` bits under `care`, then `finish` makes the goal of it."""

    wanted: Vector
    care: int
    finish: Callable[[Term], Term]
    depth: int


def formulas(behaviour: SampledFunction) -> Iterator[Term | None]:
    """Formulas that fit the behaviour, and `None` now and then."""
    search = _Search(behaviour, Vocabulary(behaviour), behaviour.tools.budget)
    for _ in range(3):
        yield from search.grow()
        yield from search.meet()


class _Search:
    def __init__(self, behaviour: SampledFunction, words: Vocabulary, budget: Budget) -> None:
        self._behaviour, self._words, self._budget = behaviour, words, budget
        self._lane: Any = np.uint32 if behaviour.width == 32 else np.uint64
        points = behaviour.points[:, np.resize(behaviour.few, _TESTS)]
        self._mixer = np.random.default_rng(0).integers(0, 1 << 64, _TESTS, np.uint64) | 1
        atoms = [*behaviour.inputs, *words.atoms]
        values = np.array([behaviour.values(atom, points) for atom in atoms], self._lane).T
        self._levels = [_Level([_Batch(values, atoms.__getitem__)], np.zeros(0), self._mixer)]
        self._counts = [
            (atom, column[:, None])
            for atom, column in zip(atoms, values.T, strict=True)
            if behaviour.values(atom).max() < behaviour.width
        ]
        goal = behaviour.values(behaviour.goal, points).astype(self._lane)[:, None]
        self._subgoals = [
            _Subgoal(goal, behaviour.goal.ones & behaviour.ones, lambda term: term, 0)
        ]
        for _ in range(2):
            depth = self._subgoals[-1].depth
            last = [each for each in self._subgoals if each.depth == depth]
            self._subgoals += [earlier for each in last for earlier in self._undone(each)]

    def grow(self) -> Iterator[None]:
        """Add the values that take one more operation."""
        batches, room, levels = [], _MOST_VALUES, self._levels
        for batch in self._successors(len(levels)):
            batches.append(batch)
            self._budget.spend(_SECONDS_A_CALL + batch.values.shape[1] * _SECONDS_A_VALUE)
            if (room := room - batch.values.shape[1]) < 0:
                break
        yield
        levels.append(
            _Level(batches, np.concatenate([each.hashes for each in levels]), self._mixer)
        )

    def _successors(self, size: int) -> Iterator[_Batch]:
        last, tools = self._levels[size - 1], self._behaviour.tools
        # The pairs of equal size are few and useful, so they come before the room runs out.
        pairs = [
            (self._levels[left], self._levels[size - 1 - left]) for left in range((size + 1) // 2)
        ]
        yield from (batch for a, b in pairs[1:] for batch in _pairings(a, b))
        for count, values in self._counts:
            for shift in (lshift, rshift):
                yield _Batch(shift(last.values, values), _applied(shift, last, tools.count(count)))
        for operator, number in self._unary():
            operands = () if number is None else (self._lane(number),)
            yield _Batch(operator(last.values, *operands), _applied(operator, last, number))
        yield from _pairings(*pairs[0])

    def _unary(self) -> Iterator[tuple[Operator, int | None]]:
        yield from ((invert, None), (neg, None))
        yield from ((shift, n) for n in self._words.counts for shift in (rshift, lshift))
        yield _shifted_with_sign, self._behaviour.width - 1
        yield from ((mul, n) for n in self._words.factors)
        yield from ((op, n) for op in (and_, add, or_, xor) for n in self._words.constants)

    def _undone(self, goal: _Subgoal) -> Iterator[_Subgoal]:
        """The subgoals one operation with a constant earlier."""
        wanted, care, ones = goal.wanted & self._lane(goal.care), goal.care, self._behaviour.ones
        some, every = (
            int(np.bitwise_or.reduce(wanted, None)),
            int(np.bitwise_and.reduce(wanted, None)),
        )

        def earlier(values: Vector, mask: int, operator: Operator, *number: int | Term) -> _Subgoal:
            def finish(term: Term) -> Term:
                return goal.finish(operator(term, *number))

            return _Subgoal(values, mask, finish, goal.depth + 1)

        yield earlier(~wanted, care, invert)
        if (hull := self._words.hull(some)) & care != care:
            yield earlier(wanted, care & hull, and_, hull)
        if every:
            yield earlier(wanted, care & ~every, or_, every)
        for count in self._words.counts:
            if not some >> self._behaviour.width - count:
                yield earlier(wanted << self._lane(count), care << count & ones, rshift, count)
        for amount, counts in self._counts:
            if ((lowered := wanted >> counts) << counts == wanted).all():
                yield earlier(lowered, care, lshift, self._behaviour.tools.count(amount))
        for number in self._words.constants:
            yield earlier(wanted ^ self._lane(number), care, xor, number)
            if not care & care + 1:  # a sum's low bits depend only on low bits
                yield earlier(wanted - self._lane(number), care, add, number)
        if not care & care + 1:
            yield earlier(-wanted, care, neg)

    def meet(self) -> Iterator[Term | None]:
        """Join the subgoals, and what a binary operation leaves of them, to the last level."""
        by_care: dict[int, list[_Subgoal]] = {}
        for subgoal in self._subgoals:
            by_care.setdefault(subgoal.care, []).append(subgoal)
        level = self._levels[-1]
        for care, subgoals in list(by_care.items())[:_MOST_MASKS]:
            index = _Index(level, self._lane(care), self._mixer)
            self._budget.spend(len(level) * _SECONDS_A_VALUE)
            found = (each for subgoal in subgoals for each in self._joined(subgoal, index))
            for formula in islice(found, _MOST_HITS):
                yield formula if self._behaviour.matches(formula) else None
            yield None

    def _joined(self, goal: _Subgoal, index: _Index) -> Iterator[Term]:
        self._budget.spend(_SECONDS_A_CALL)
        yield from (goal.finish(term) for _, term in index.find(goal.wanted))
        inverses: list[tuple[Operator, Operator]] = [(xor, xor)]
        if not goal.care & goal.care + 1:
            inverses += [(add, sub), (sub, add), (_subtracted_from, _subtracted_from)]
        for level in self._levels[: (4, 2, 0)[goal.depth]]:
            for operator, inverse in inverses[: 2 if len(level) > _MOST_VALUES // 8 else None]:
                self._budget.spend(_SECONDS_A_CALL + len(level) * _SECONDS_A_LOOKUP)
                for column, term in index.find(inverse(goal.wanted, level.values)):
                    yield goal.finish(operator(term, level.formula(column)))
        if not goal.depth or (goal.depth == 1 and goal.care != self._subgoals[0].care):
            yield from map(goal.finish, self._covers(goal, and_, goal.wanted, 0))
            yield from map(goal.finish, self._covers(goal, or_, ~goal.wanted, self._behaviour.ones))

    def _covers(
        self, goal: _Subgoal, operator: Operator, needed: Vector, flip: int
    ) -> Iterator[Term]:
        """Pairs whose AND, or OR, is the goal: each of the two has all the bits that it needs."""
        care, covers, excesses = self._lane(goal.care), [], []
        for level in self._levels:
            columns = np.arange(len(level))
            for row, bits in zip(level.values, needed & care, strict=True):
                columns = columns[(row[columns] ^ self._lane(flip)) & bits == bits]
            columns = columns[:_MOST_COVERS]
            self._budget.spend(_SECONDS_A_CALL + len(level) * _SECONDS_A_LOOKUP / 4)
            covers += [(level, column) for column in columns.tolist()]
            excesses.append((level.values[:, columns] ^ self._lane(flip)) & ~needed & care)
        excess = np.concatenate(excesses, axis=1)
        firsts, seconds = np.triu(excess[0, :, None] & excess[0] == 0, 1).nonzero()
        for row in excess[1:]:
            apart = row[firsts] & row[seconds] == 0
            firsts, seconds = firsts[apart], seconds[apart]
        for pair in np.argsort(firsts + seconds)[:4].tolist():
            a, b = (covers[side[pair]] for side in (firsts, seconds))
            yield operator(a[0].formula(a[1]), b[0].formula(b[1]))


class _Index:
    """Finds a level's values by the bits that matter."""

    def __init__(self, level: _Level, care: Vector, mixer: Vector) -> None:
        self._level, self._care, self._mixer = level, care, mixer
        self._hashes, self._firsts = np.unique(_hashed(level.values & care, mixer), True)

    def find(self, wanted: Vector) -> Iterator[tuple[int, Term]]:
        """For the first few columns of `wanted` that the level has: the column, and a formula."""
        hashes = _hashed(wanted & self._care, self._mixer)
        places = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        for column in np.flatnonzero(self._hashes[places] == hashes)[:4].tolist():
            yield column, self._level.formula(int(self._firsts[places[column]]))


def _pairings(a: _Level, b: _Level) -> Iterator[_Batch]:
    for operator in (add, xor, and_, or_, sub, _subtracted_from):
        values = operator(a.values[:, :, None], b.values[:, None, :]).reshape(_TESTS, -1)
        yield _Batch(values, _combined(operator, a, b))


def _hashed(values: Vector, mixer: Vector) -> Vector:
    hashes = np.zeros(values.shape[1], np.uint64)
    for row, factor in zip(values, mixer, strict=True):
        hashes = (hashes ^ hashes >> np.uint64(29) ^ row) * factor
    return hashes


def _applied(
    operator: Operator, level: _Level, operand: Term | int | None
) -> Callable[[int], Term]:
    operands = () if operand is None else (operand,)
    return lambda index: operator(level.formula(index), *operands)


def _combined(operator: Operator, a: _Level, b: _Level) -> Callable[[int], Term]:
    return lambda index: operator(a.formula(index // len(b)), b.formula(index % len(b)))


def _subtracted_from(a: Any, b: Any) -> Any:
    return b - a


def _shifted_with_sign(value: Any, count: Any) -> Any:
    return ashr(value, count) if isinstance(value, Term) else -(value >> count)
