"""How a program may end: the goals themselves, or goals one fixed step back from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...spec import Goal
from ...term import TRUE
from ...term.tape import Array
from .footprint import Layout
from .trials import Trials


@dataclass(eq=False)
class Ending:
    """The last free step must meet `goals`; the moves of `tail` then meet the spec's."""

    goals: dict[int, Goal]
    watched: int
    tail: tuple[int, ...] = ()
    may_need: int = -1  # what the last step may read
    wait: float = 0  # how unlikely it is, in tiers
    lasts: list[Array] = field(default_factory=list)  # the last steps of each tier
    seen: dict[int, int] = field(default_factory=dict)

    def add_tier(self, moves: Array, records: Array, prints: Array | None, flags: int) -> None:
        """Keep the moves that can end it; with `prints`, one of those that do so alike."""
        solvable = sum(1 << slot for slot, goal in self.goals.items() if self._fixes(goal)) & ~flags
        writes = records["writes"]
        fits = (writes & self.watched != 0) & (records["needs"] & ~self.may_need == 0)
        fits &= np.where(writes & solvable, ~records["covered"], records["solves"] == 0)
        moves = moves[fits]
        if prints is not None:
            watched = [slot for slot in range(prints.shape[1]) if self.watched >> slot & 1]
            keys = prints[fits][:, watched].sum(axis=1)
            moves = moves[unseen(keys, records["cost"][fits], self.seen)]
        self.lasts.append(moves)

    def _fixes(self, goal: Goal) -> bool:
        """Whether one test of this goal settles all that matters of an immediate."""
        care = goal.care.value if goal.care.is_const else 0
        alone = self.watched.bit_count() == 1
        return care == goal.care.ones or (alone and care > 0 and care & (care + 1) == 0)


def unseen(keys: Array, costs: Array, seen: dict[int, int]) -> Array:
    """Which keys are not zero, nor have come before at as low a cost."""
    keep = np.zeros(len(keys), bool)
    for index, (key, cost) in enumerate(zip(keys.tolist(), costs.tolist(), strict=True)):
        if key and cost < seen.get(key, cost + 1):
            keep[index], seen[key] = True, cost
    return keep


def tails(layout: Layout, trials: Trials, moves: Array, records: Array) -> Iterator[Ending]:
    """Endings in which one of `moves` copies, or extends, the only result into its place."""
    footprint = layout.footprint
    if len(footprint.changed) != 1 or footprint.spec.relation is not TRUE:
        return
    ((place, goal),) = footprint.changed.items()
    slot = layout.slots[place]
    wanted, care = trials.values([goal.value, goal.care])
    width = int(np.bitwise_or.reduce(wanted & care)).bit_length()
    copies = (records["writes"] == 1 << slot) & (records["copies"] >= max(width, 1))
    narrowest = sorted(copies.nonzero()[0], key=lambda index: records["copies"][index])
    others = {other: kept for other, kept in layout.goals.items() if other != slot}
    taken = set(others)
    for index in narrowest:
        source = int(records["reads"][index]).bit_length() - 1
        if source in layout.writable and source not in taken:
            taken.add(source)
            low = Goal(goal.value, goal.care & (1 << int(records["copies"][index])) - 1)
            goals, tail = others | {source: low}, (int(moves[index]),)
            watched = layout.watched & ~(1 << slot) | 1 << source
            yield Ending(goals, watched, tail, wait=2 if source == slot else 3)
            if width == 1 and source == slot:
                # A truth value most often comes straight from the flags.
                yield Ending(goals, watched, tail, may_need=layout.flags, wait=-3)
