"""The states that a search has stored, and the hashes that keep them distinct."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...term.tape import Array
from . import loops

MOST_STATES = 12_000_000  # with their hash table, about 500 MB
_ALIGNMENT = 16  # the most states that the kernel takes as parents at once


@dataclass(frozen=True)
class Bucket:
    """The states reached by a move of each of `tiers`, and in no cheaper way found before."""

    tiers: tuple[int, ...]
    start: int
    stop: int
    parents_stop: int
    cheapest: int


ROOT = Bucket((), loops.STAY, loops.STAY + 1, loops.STAY + 1, 0)


class Store:
    def __init__(self, known: int, distinct: bool) -> None:
        self.states = np.zeros(1 << 10, loops.STATE)
        self.states["known"][loops.STAY] = known
        self.table = np.zeros(1 if distinct else 0, np.uint64)
        self.count = ROOT.stop

    def start_bucket(self) -> int:
        self.count += -self.count % _ALIGNMENT
        return self.count

    def room(self, wanted: int) -> Array | None:
        """Where to put up to so many new states, or `None` if the store is full."""
        total = self.count + wanted
        if total > MOST_STATES:
            return None
        if total > len(self.states):
            grown = np.zeros(min(4 * total, MOST_STATES), loops.STATE)
            grown[: len(self.states)].view(np.int32)[:] = self.states.view(np.int32)
            self.states = grown
        if 0 < len(self.table) < 1.35 * total:
            table = np.zeros(min(4 << total.bit_length(), 1 << 24), np.uint64)
            loops.rehash(self.table, table)
            self.table = table
        return self.states[self.count : total]

    def keep(self, count: int, writes: Array) -> None:
        """Keep states just put there, with like ones together so that blocks can be skipped."""
        new = self.states[self.count :][:count]
        kinds = new["known"].astype(np.int64) << 32 | writes[new["move"]]
        new[:] = new.take(np.argsort(kinds, kind="stable"))
        self.count += count

    def path(self, state: int) -> list[int]:
        moves = []
        while state != loops.STAY:
            moves.append(int(self.states["move"][state]))
            state = int(self.states["parent"][state])
        return moves[::-1]
