"""The rows that the kernel works in, filled with a search's tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

import numpy as np

from ...spec import Goal
from ...term.tape import LANES, Array, aligned_rows
from . import loops
from .endings import Ending
from .footprint import SlotLayout
from .moves import RELATION, Moves
from .shapes import tapes_of
from .tables import NOISE_SLOT, SOLVED_SLOT, STATE_SLOTS
from .vectors import InputVectors, assorted

_PROBES = 320
_WRITTEN = (
    "between",
    "ready",
    "order",
    "wheres",
    "path",
    "hashes",
)  # besides the rows


@cache
def _salts() -> Array:
    return np.asarray(np.random.default_rng(0).integers(0, 1 << 64, LANES, np.uint64) | 1)


@lru_cache(maxsize=64)
def _probes(word: int, flags: int, constants: tuple[int, ...]) -> Array:
    """Rows of values for slots, with every register on each constant in some lane."""
    rng, seeds = np.random.default_rng(0), np.array(constants, np.uint64)
    single_bits = np.uint64(1) << np.arange(word, dtype=np.uint64)
    edges = np.concatenate([seeds, -seeds, ~seeds, single_bits]) & np.uint64((1 << word) - 1)
    words = assorted(STATE_SLOTS, _PROBES, word, ()).copy()
    words[:, : len(edges)] = edges
    others = rng.integers(0, 1 << word, (len(constants) + STATE_SLOTS, _PROBES), np.uint64)
    return np.concatenate([rng.integers(0, 2, (flags, _PROBES), np.uint64), words[flags:], others])


class Workspace:
    """The kernel's buffers for one search, made anew whenever the moves or the tests change."""

    def __init__(self, layout: SlotLayout, moves: Moves, vectors: InputVectors) -> None:
        self._layout, self._moves, self._vectors = layout, moves, vectors
        self._copies: list[loops.Buffers] = []
        self.goal_table = cache(self._goal_table)
        self._active = vectors.active
        self._values = self._start_values()
        self._goals: dict[tuple[Goal, ...], tuple[Array, Array]] = {}
        tapes, tests, slots = tapes_of(layout.isa), len(self._active), len(self._values)
        writable = np.array(layout.writable, np.int64)
        read_only = [s for s in layout.starts if s >= STATE_SLOTS or layout.may_read >> s & 1]
        read_only = [
            s for s in read_only if s not in layout.writable and not layout.starts[s].is_const
        ]
        varying = np.array([*writable, *read_only, NOISE_SLOT])
        extra = loops.SPARE_ROWS + 2 * slots + tests * (len(varying) + len(writable))
        spare, rows = tapes.height, tapes.rows(extra)

        tiled = spare + loops.SPARE_ROWS + np.arange(slots)
        self._wide = tiled + slots  # a `where` with every test in a lane of its own
        blocks = self._wide[-1] + 1 + tests * np.arange(len(varying) + len(writable))
        before = np.tile(tiled, (tests, 1))
        before[:, varying] = blocks[: len(varying)] + np.arange(tests)[:, None]
        before[:, SOLVED_SLOT] = spare + loops.SOLVED
        middle_rows = np.zeros(slots, np.int64)
        middle_rows[writable] = blocks[len(varying) :]

        chosen = self._values[:, self._active].astype(rows.dtype)
        rows[tiled, :LANES] = np.tile(chosen, LANES // tests)
        for slot in varying[len(writable) :]:
            rows[before[0, slot] :][:tests] = chosen[slot, :, None]
        self.buffers = loops.Buffers(
            *(tapes.code, rows, moves.records, writable, np.array(layout.hashed, np.int64)),
            *(tiled, before, before.copy(), middle_rows),
            ready=np.zeros(tests, np.int64),
            order=vectors.order,
            wheres=np.zeros((3, slots), np.int64),
            path=np.zeros(loops.DEEPEST, np.int64),
            hashes=np.zeros(LANES, np.uint32),
            salts=_salts(),
            spare=spare,
            flags=layout.flags.bit_length(),
            together=2 if vectors.is_yes_or_no else 1,
        )

    def thread_buffers(self, count: int) -> list[loops.Buffers]:
        """A set of buffers for each of so many threads."""
        while len(self._copies) < count - 1:
            rows = aligned_rows(len(self.buffers.rows), self.buffers.rows.dtype)
            rows[:] = self.buffers.rows
            own = {name: getattr(self.buffers, name).copy() for name in _WRITTEN}
            self._copies.append(self.buffers._replace(rows=rows, **own))
        return [self.buffers, *self._copies][:count]

    def _goal_table(self, ending: Ending) -> loops.GoalTable:
        goals, watched = ending.goals, ending.lasts.relevant
        merged = 0 if ending.reads_flags else -1
        slots = [slot for slot in self._layout.writable[::-1] if watched >> slot & 1]
        wanted, care = np.zeros((2, STATE_SLOTS, len(self._active)), self.buffers.rows.dtype)
        for table, values in zip((wanted, care), self._wanted(goals), strict=True):
            table[list(goals)] = values[:, self._active]
        # Only an odd product tells what its factor was.
        solving_tests = (2 * np.bitwise_count(care) + (wanted & 1)).argmax(axis=1)
        related = np.array(self._moves.related, np.int64)
        relation = RELATION if len(related) else loops.STAY
        return loops.GoalTable(
            np.array(slots, np.int64),
            wanted,
            care,
            solving_tests,
            watched,
            merged,
            relation,
            related,
        )

    def failures(self, path: Sequence[int], solved: int, goals: Mapping[int, Goal]) -> Array:
        """The tests, active or not, that some moves fail."""
        buffers, where = self.buffers, self._wide.copy()
        values = self._values[:, -LANES:]
        lanes, rows = values.shape[1], buffers.rows
        rows[where, :lanes] = values
        rows[where[SOLVED_SLOT]] = solved
        for level, move in enumerate(path):
            row = buffers.spare + loops.PATH + level * STATE_SLOTS
            loops.apply(buffers, move, buffers.writable, where, row, lanes)
        wanted, care = (table[:, -lanes:] for table in self._wanted(goals))
        wrong = ((rows[where[list(goals)], :lanes] ^ wanted) & care).any(axis=0)
        if self._moves.related:
            row, first_slot = buffers.spare + loops.CHILDREN, np.zeros(1, np.int64)
            loops.apply(buffers, RELATION, first_slot, where, row, lanes)
            wrong |= rows[row, :lanes] == 0
        return np.asarray(np.flatnonzero(wrong) + self._values.shape[1] - lanes)

    def fingerprints(self, moves: Array) -> Array:
        """A `loops.PRINT` for each move and slot, from states of every kind."""
        layout = self._layout
        constants = {slot: term.value for slot, term in layout.starts.items() if term.is_const}
        seeds, rows = tuple(constants.values()), self.buffers.rows
        probes = _probes(layout.isa.word, layout.flags.bit_length(), seeds)
        rows[self._wide, :_PROBES] = probes[: len(self._wide)]
        rows[self._wide[list(constants)], :_PROBES] = np.array(seeds, rows.dtype)[:, None]
        prints = np.zeros((len(moves), STATE_SLOTS), loops.PRINT)
        loops.fingerprint(self.buffers._replace(tiled=self._wide), moves, _PROBES, prints)
        return prints

    def _start_values(self) -> Array:
        layout, vectors = self._layout, self._vectors
        values = np.zeros((max(layout.starts) + 1, len(vectors)), np.uint64)
        values[list(layout.starts)] = vectors.values(list(layout.starts.values()))
        values[NOISE_SLOT] = vectors.noise
        # A flag that holds nothing is the same as one left undefined.
        blank = [slot for slot in layout.writable if (layout.flags & ~layout.known) >> slot & 1]
        values[blank] = vectors.noise & np.uint64(1)
        return values

    def _wanted(self, goals: Mapping[int, Goal]) -> tuple[Array, Array]:
        key = tuple(goals.values())
        if key not in self._goals:
            wanted = self._vectors.values([goal.value for goal in key])
            self._goals[key] = wanted, self._vectors.values([goal.care for goal in key])
        return self._goals[key]
