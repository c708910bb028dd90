"""The states that a search has stored, and the hashes that keep them distinct."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...term.tape import Array
from . import loops, new_states

MOST_STATES = 12_000_000  # with their hash table, about 600 MB
_SHARE_A_STEP = 0.9  # so that deep states leave room for shallow ones that come later
_FEW_STATES = 1 << 17  # past this, all room is reserved: pages take no memory until written
_SORTED_AT_ONCE = 1 << 18
ALIGNMENT = 16  # the most states that the kernel takes as parents at once


@dataclass(frozen=True)
class Bucket:
    """The states reached by a move of each of `tiers`, and in no cheaper way found before."""

    tiers: tuple[int, ...]
    start: int
    stop: int
    parents_stop: int
    cheapest: int

    def __len__(self) -> int:
        return self.stop - self.start


ROOT = Bucket((), loops.STAY, loops.STAY + 1, loops.STAY + 1, 0)


class Store:
    def __init__(self, known: int, distinct: bool) -> None:
        self.states = np.zeros(1 << 10, loops.STATE)
        self.states["known"][loops.STAY] = known
        self.table = np.zeros(1 if distinct else 0, np.uint64)
        self.count = self._sorted = ROOT.stop

    def start_bucket(self) -> int:
        self.count = self._sorted = self.count + -self.count % ALIGNMENT
        return self.count

    def add(self, children: Array, keys: Array, depth: int) -> bool:
        """Keep the new ones, whose parents are at `depth`; false if the store is full."""
        total = self.count + len(children)
        if total > MOST_STATES * _SHARE_A_STEP**depth:
            return False
        if total > len(self.states):
            grown = np.zeros(8 * total if total < _FEW_STATES else MOST_STATES, loops.STATE)
            grown[: self.count].view(np.int32)[:] = self.states[: self.count].view(np.int32)
            self.states = grown
        room = self.states[self.count : total]
        if 0 < len(self.table) < 1.35 * total:
            old, self.table = self.table, np.zeros(min(4 << total.bit_length(), 1 << 24), np.uint64)
            new_states.enter(self.table, old, children[:0], room)
        if len(self.table):
            self.count += new_states.enter(self.table, keys, children, room)[0]
        else:
            room[:], self.count = children, total
        return True

    def sort(self, more_to_come: bool) -> None:
        """Put the latest states of a kind together, so that whole blocks can be skipped."""
        if more_to_come and self.count - self._sorted < _SORTED_AT_ONCE:
            return
        new, self._sorted = self.states[self._sorted : self.count], self.count
        order = np.argsort(new["kind"], kind="stable")
        new.view(np.int32)[:] = new.take(order).view(np.int32)

    def path(self, state: int) -> list[int]:
        moves = []
        while state != loops.STAY:
            moves.append(int(self.states["move"][state]))
            state = int(self.states["parent"][state])
        return moves[::-1]
