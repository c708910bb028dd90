"""How a program may end: on the goals themselves, or on goals one fixed step back from them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...spec import Goal
from ...term import TRUE
from ...term.tape import Array
from .footprint import SlotLayout
from .shapes import INTRICATE, NARROW_CONSTANT
from .tables import STATE_SLOTS
from .vectors import InputVectors


class Tier(NamedTuple):
    """Moves, with the record and the fingerprints of each."""

    moves: Array
    records: Array
    prints: Array
    interim: Array  # whether each may come before the last step


@dataclass
class Choices:
    """The moves to try at one step, by tier. Only what they do to the `relevant` slots counts."""

    relevant: int
    tiers: list[Array] = field(default_factory=list)
    _seen: dict[int, int] = field(default_factory=dict)

    def add(self, tier: Tier, fit: Array, pruners: Collection[str]) -> None:
        """Add the next tier's moves that fit, but for twins of earlier ones that cost no less."""
        chosen = np.flatnonzero(fit & (tier.records["writes"] & self.relevant != 0))
        if "twins" in pruners:
            slots = [slot for slot in range(STATE_SLOTS) if self.relevant >> slot & 1]
            changes = tier.prints["change"][:, slots][chosen].sum(axis=1).tolist()
            costs = tier.records["cost"][chosen].tolist()
            chosen = chosen[np.fromiter(map(self._is_new, changes, costs), bool)]
        self.tiers.append(tier.moves[chosen])

    def _is_new(self, change: int, cost: int) -> bool:
        if not change or cost >= self._seen.get(change, cost + 1):
            return False
        self._seen[change] = cost
        return True


@dataclass(eq=False)
class Ending:
    """A middle and a last step that meet `goals`, then the moves of `tail`."""

    goals: dict[int, Goal]
    middles: Choices
    lasts: Choices
    tail: tuple[int, ...] = ()
    wait: float = 0  # how unlikely it is, in tiers
    reads_flags: bool = False  # the last step does nothing but test them

    def add_tier(
        self, tier: Tier, layout: SlotLayout, vectors: InputVectors, pruners: Collection[str]
    ) -> None:
        records = tier.records
        if len(self.middles.tiers) == len(self.lasts.tiers):
            self.middles.add(tier, tier.interim, pruners)
        solvable = sum(1 << slot for slot, goal in self.goals.items() if self._settles(goal))
        solvable &= ~layout.flags
        fit = np.where(records["writes"] & solvable, ~records["covered"], records["solves"] == 0)
        if self.reads_flags:
            fit &= (records["needs"] != 0) & (records["needs"] & ~layout.flags == 0)
            fit &= records["writes"] == self.lasts.relevant
        # The probes show the whole range only of a simple move.
        intricate = records["rarity"] + np.bitwise_count(records["traits"] & ~NARROW_CONSTANT) > 1
        intricate |= records["traits"] & INTRICATE != 0
        for slot, goal in self.goals.items() if "out-of-range" in pruners else ():
            if goal.value.width > 1:
                unjudged = intricate | (records["tapes"][:, slot] < 0)
                fit &= unjudged | _in_range(tier.prints[:, slot], goal, vectors)
            if self.lasts.relevant == 1 << slot and goal.care.is_const:
                fit &= tier.prints["flips"][:, slot] & np.uint64(goal.care.value) != 0
        self.lasts.add(tier, fit, pruners)

    def _settles(self, goal: Goal) -> bool:
        """Whether one test of this goal gives all that matters of an immediate."""
        care = goal.care.value if goal.care.is_const else 0
        alone = self.lasts.relevant.bit_count() == 1
        return care == goal.care.ones or (alone and care > 0 and care & (care + 1) == 0)


def _in_range(prints: Array, goal: Goal, vectors: InputVectors) -> Array:
    """Which moves can give every pattern of bits that the goal shows."""
    value, care = vectors.values([goal.value, goal.care])
    shown = {"ones": value, "zeros": ~value, "edges": (value ^ value >> 1) & care >> 1}
    missing = [np.bitwise_or.reduce(bits & care) & ~prints[name] for name, bits in shown.items()]
    return np.asarray(np.bitwise_or.reduce(missing) == 0)


def tails(
    layout: SlotLayout, vectors: InputVectors, tier: Tier, middles: Choices
) -> Iterator[Ending]:
    """Endings in which a move of the tier copies, or extends, the only result into its place."""
    footprint, records = layout.footprint, tier.records
    if len(footprint.changed) != 1 or footprint.spec.relation is not TRUE:
        return
    ((place, goal),) = footprint.changed.items()
    slot = layout.slots[place]
    wanted, care = vectors.values([goal.value, goal.care])
    width = int(np.bitwise_or.reduce(wanted & care)).bit_length()
    copies = (records["writes"] == 1 << slot) & (records["copies"] >= max(width, 1))
    others = {other: kept for other, kept in layout.goals.items() if other != slot}
    taken = set(others)
    for index in sorted(np.flatnonzero(copies), key=lambda index: records["copies"][index]):
        source = int(records["reads"][index]).bit_length() - 1
        if source in layout.writable and source not in taken:
            taken.add(source)
            low = Goal(goal.value, goal.care & (1 << int(records["copies"][index])) - 1)
            goals, tail = others | {source: low}, (int(tier.moves[index]),)
            watched = layout.watched & ~(1 << slot) | 1 << source
            if width == 1 and source == slot and not others:
                # A truth value most often comes straight from the flags.
                yield Ending(goals, Choices(layout.flags), Choices(watched), tail, -3, True)
            wait = 2 if source == slot else 3 if width > 1 else 4
            yield Ending(goals, middles, Choices(watched), tail, wait)
