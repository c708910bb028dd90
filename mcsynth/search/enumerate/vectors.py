"""The test inputs of a search, as arrays, and which of them the kernel runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...term import Term, Valuation, broadcast, leaves, to_signed
from ...term.operators import COMPARISONS
from ...term.states import Flavour, StateDrawer, constants_of
from ...term.tape import Array
from ..restate import dependents
from .footprint import SlotLayout

_DRAWN = 192
_MOST_PAIRS, _INNER_PAIRS = 5, 3
_FEW_ACTIVE, _MANY_ACTIVE = 32, 64
_MOST_CONDITIONS = 16


@lru_cache(maxsize=256)
def assorted(rows: int, states: int, word: int, constants: tuple[int, ...]) -> Array:
    """A column of mixed words for each state. The result is shared, so it must not be changed."""
    drawer = StateDrawer(constants)
    columns = [drawer.values([word] * rows, Flavour.MIXED) for _ in range(states)]
    return np.array(columns, np.uint64).T


class InputVectors:
    """The task's tests and more like them. Hits must pass all; the kernel runs the `active`.

    The active ones start with `pairs` of tests that differ in one bit and in their goals.
    """

    def __init__(self, layout: SlotLayout, tests: list[Valuation]) -> None:
        footprint, word = layout.footprint, layout.isa.word
        self._layout, self._tests, self._taken = layout, tests, 0
        used = leaves([*footprint.leaves, *layout.starts.values()])
        self._leaves = [leaf for leaf in used if leaf not in layout.finals]
        self._ones = np.array([leaf.ones for leaf in self._leaves], np.uint64)[:, None]
        self._rng = np.random.default_rng(0)
        # One row for each leaf, and a last one for whatever is undefined.
        self._inputs = np.empty((len(self._leaves) + 1, 0), np.uint64)
        self.catch_up()
        tops = [1 << width - 1 for width in sorted({word, *(t.width for t in footprint.terms)})]
        self._draw((*tops, *constants_of(footprint.terms)))
        self._spread = self._by_variety()
        wanted = self.values([goal.value & goal.care for goal in layout.goals.values()])
        self.is_yes_or_no = len({column.tobytes() for column in wanted.T}) == 2
        self._pairs = self._pair_up()
        self._promoted: list[int] = []

    def __len__(self) -> int:
        return int(self._inputs.shape[1])

    @property
    def pairs(self) -> int:
        return len(self._pairs) // 2

    @property
    def noise(self) -> Array:
        return np.asarray(self._inputs[-1])

    @property
    def active(self) -> Array:
        count = _FEW_ACTIVE if len(self._promoted) <= 10 else _MANY_ACTIVE
        return np.resize(np.array([*self._pairs, *self._promoted[::-1], *self._spread]), count)

    @property
    def order(self) -> Array:
        """In which to run the active tests.

        One test ends nearly all candidates, unless the goal has only two values. Then a test ends
        half of them, but a pair nearly all: few answers turn on the one bit that differs.
        """
        tests = np.arange(len(self.active))
        if self.is_yes_or_no:
            return np.concatenate([tests[: len(self._pairs)][::-1], tests[len(self._pairs) :]])
        return np.roll(tests, -len(self._pairs))

    def values(self, terms: Sequence[Term], inputs: Array | None = None) -> Array:
        """A row for each term, a column for each test."""
        inputs = self._inputs if inputs is None else inputs
        table = np.empty((len(terms), inputs.shape[1]), np.uint64)
        for row, vector in enumerate(
            broadcast(terms, dict(zip(self._leaves, inputs, strict=False)))
        ):
            table[row] = vector
        return table

    def promote(self, test: int) -> None:
        self._promoted.append(test)

    def catch_up(self) -> bool:
        """Take in the tests that the task has gained, and say whether there were any."""
        new, self._taken = self._tests[self._taken :], len(self._tests)
        if new:
            given = [[state.value(leaf) for state in new] for leaf in self._leaves]
            noise = self._rng.integers(0, 1 << self._layout.isa.word, (1, len(new)), np.uint64)
            self._append(np.concatenate([np.array(given, np.uint64), noise]))
        return bool(new)

    def masks(self) -> list[int]:
        """For each register that is a goal, the bits that are always set, and those that may be."""
        layout = self._layout
        goals = [goal.value for goal in layout.footprint.changed.values() if goal.value.width > 1]
        rows = self.values(goals)
        masks = (*np.bitwise_and.reduce(rows, axis=1), *np.bitwise_or.reduce(rows, axis=1))
        return [to_signed(int(mask), layout.isa.word) for mask in masks]

    def _append(self, columns: Array) -> None:
        self._inputs = np.concatenate([self._inputs, columns], axis=1)

    def _draw(self, constants: tuple[int, ...]) -> None:
        """Where `pre` rejects a drawn state, keep only a part of it, over a state that passes."""
        shape = (len(self._inputs), _DRAWN)
        drawn = assorted(*shape, self._layout.isa.word, constants).copy()
        drawn[:-1] &= self._ones
        drawn[-1] = self._rng.integers(0, 1 << self._layout.isa.word, _DRAWN, np.uint64)
        if len(self):
            given = self._inputs[:, np.arange(_DRAWN) % len(self)]
            mixed = np.where(self._rng.random(shape) < 0.5, drawn, given)
            drawn = np.where(self._allowed(drawn), drawn, mixed)
        self._append(drawn[:, self._allowed(drawn)])

    def _allowed(self, inputs: Array) -> Array:
        return np.asarray(self.values([self._layout.footprint.spec.pre], inputs)[0], bool)

    def _by_variety(self) -> list[int]:
        """All tests, taking in turn from each way in which the spec's conditions can fall."""
        footprint = self._layout.footprint
        final = dependents(footprint.terms, self._layout.finals)
        truths = [t for t in footprint.terms if t.op in COMPARISONS or t in footprint.roots]
        truths = [t for t in reversed(truths) if t.width == 1 and t not in final][:_MOST_CONDITIONS]
        seen: dict[bytes, int] = {}
        turns = []
        for column in self.values(truths).T:
            turns.append(seen.get(column.tobytes(), 0))
            seen[column.tobytes()] = turns[-1] + 1
        return sorted(range(len(self)), key=turns.__getitem__)

    def _pair_up(self) -> list[int]:
        """Code loses bits at the ends of a register first, so flip the outermost that matter."""
        layout = self._layout
        slots = [slot for slot in layout.writable[::-1] if layout.known >> slot & 1]
        tests = self._inputs[:, self._spread[:_FEW_ACTIVE]]
        flips = [(slot, bit) for slot in slots for bit in range(layout.starts[slot].width)]
        twins = np.repeat(tests[:, None, :], len(flips), axis=1)
        for index, (slot, bit) in enumerate(flips):
            twins[self._leaves.index(layout.starts[slot]), index] ^= np.uint64(1 << bit)
        flat = twins.reshape(len(tests), -1)
        terms = [term for goal in layout.goals.values() for term in (goal.value, goal.care)]
        before = self.values(terms, tests)[:, None, :]
        after = self.values(terms, flat).reshape(len(terms), *twins.shape[1:])
        differs = ((before[::2] ^ after[::2]) & before[1::2] & after[1::2]).any(axis=0)
        differs &= self._allowed(flat).reshape(differs.shape)
        matter = [[i for i, f in enumerate(flips) if f[0] == s and differs[i].any()] for s in slots]
        chosen = dict.fromkeys(found[end] for end in (-1, 0) for found in matter if found)
        first, outer = len(self), list(chosen)[:_MOST_PAIRS]
        rest = [flip for found in matter for flip in found if flip not in outer]
        inner = rest[len(rest) // 5 :: len(rest) // _INNER_PAIRS + 1] if self.is_yes_or_no else []
        for turn, flip in enumerate(outer + inner):
            telling = differs[flip].nonzero()[0]
            test = telling[turn % len(telling)]
            self._append(np.stack([tests[:, test], twins[:, flip, test]], axis=1))
        return list(range(first, len(self)))
