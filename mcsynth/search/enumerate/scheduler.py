"""The order of the search: which states to store, and which last steps to try after them.

Moves come in tiers. A job covers all programs whose steps come from given tiers, and the job
with the least work, weighed by how unlikely its programs are, always runs next. So a short
program with one rare instruction is found about as soon as a long one made of common ones.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...machine import Form
from ...term import Valuation
from ...term.tape import Array
from . import loops
from .constants import Constants, operand_widths
from .endings import Choices, Ending, Tier, tails
from .footprint import Footprint
from .hits import Event, sift
from .moves import TIERS, Moves, Pricing
from .runner import Hit, Runner, estimated_seconds
from .store import ROOT, Bucket, Store
from .tables import STATE_SLOTS, form_groups
from .vectors import InputVectors

Key = tuple[object, ...]

_SECONDS_A_MOVE = 3e-6
_WORTH_REMEMBERING = 0.003  # nominal seconds of a job that is not run again after a restart
_TIER_ODDS, _DEPTH_ODDS = 2.1, 2.1
_TIER_DUE = (0, 0.02, 0.2, 0.5, 1.0)
_MOST_RERUNS = 2
_NO_MIDDLE = np.array([loops.STAY])
_UNLIMITED = (1 << loops.COST_BITS) - 1


@dataclass(order=True)
class _PendingJob:
    priority: float
    serial: int
    depth: int = field(compare=False)  # of the shortest programs that wait for it
    events: Iterator[Event] = field(compare=False)


class Scheduler:
    """The jobs of one footprint. `allowance` gives the cost to stay below, which may fall."""

    def __init__(
        self,
        footprint: Footprint,
        forms: tuple[Form, ...],
        pricing: Pricing,
        tests: list[Valuation],
        allowance: Callable[[], float],
        counts: Counter[str],
        pruners: Collection[str],
        threads: int,
    ) -> None:
        self._pricing, self._allowance, self._pruners = pricing, allowance, pruners
        widths = operand_widths(footprint)
        usual = [f for f in form_groups(footprint.spec.isa, forms) if not widths.get(f.width)]
        self.layout = layout = footprint.layout([form for group in usual for form in group.usable])
        self._vectors = InputVectors(layout, tests)
        self.constants = Constants(footprint, self._vectors.masks())
        self._moves = Moves(layout, forms, self.constants, pricing)
        self._runner = Runner(self._moves, self._vectors, counts, pruners, threads)
        self._steps = Choices(layout.may_write)
        self._endings = [Ending(layout.goals, self._steps, Choices(layout.watched))]
        self._tiers: list[Tier] = []
        self._least = 1  # the cost of the cheapest move
        self.reach = 0  # the length of the longest programs tried
        self._serials = itertools.count()
        self._runs: Counter[Key] = Counter()
        self._start_over()

    @property
    def priority(self) -> float:
        return self._jobs[0].priority if self._jobs else np.inf

    @property
    def depth(self) -> int | None:
        """The length up to which all programs have been tried; `None` if there is no end to it."""
        waiting = [*(job.depth for job in self._jobs), *self._cut_short]
        return min(waiting) - 1 if waiting else None

    def step(self) -> Event:
        """Do a little more. There is something to do while `priority` is finite."""
        job = self._jobs[0]
        event = next(job.events, None)
        if event is not None:
            self._work += event if isinstance(event, float) else 0
            return event
        heapq.heappop(self._jobs)
        for new in self._new_jobs:
            heapq.heappush(self._jobs, new)
        self._new_jobs.clear()
        # States that the old tests could not tell apart were merged, the right one perhaps.
        to_redo = self._work - self._remembered
        if self._stale and (not self._jobs or to_redo < max(0.02, self._remembered / 3)):
            self._start_over()
        return 0.0

    def _start_over(self) -> None:
        self._store = Store(self.layout.known, "duplicates" in self._pruners)
        self._buckets = [ROOT]
        self._scheduled: set[Key] = set()
        self._new_jobs: list[_PendingJob] = []
        self._cut_short: list[int] = []
        self._stale, self._work, self._remembered = False, 0.0, 0.0
        self._schedule(ROOT)
        self._schedule_tier()
        self._jobs, self._new_jobs = sorted(self._new_jobs), []

    def _add(self, priority: float, depth: int, events: Iterator[Event]) -> None:
        self._new_jobs.append(_PendingJob(priority, next(self._serials), depth, events))

    def _schedule_tier(self) -> None:
        if (tier := len(self._tiers)) < TIERS:
            self._add(_TIER_DUE[tier], 1, self._open(tier))

    def _schedule(self, bucket: Bucket) -> None:
        """Add the jobs that start from a bucket, are new, and could beat the best program."""
        depth, size = len(bucket.tiers), len(bucket)
        steps = (self._left() - bucket.cheapest - 1) // self._least
        for ending in self._endings:
            middles: dict[tuple[int, ...], Array] = {(): _NO_MIDDLE} if depth < 2 else {}
            if depth and steps > 1:
                middles |= {(tier,): moves for tier, moves in enumerate(ending.middles.tiers)}
            for middle, (tier, lasts) in itertools.product(middles, enumerate(ending.lasts.tiers)):
                path, breadth = (*bucket.tiers, *middle, tier), len(middles[middle]) * len(lasts)
                key = (ending, *path)
                if breadth and self._is_new(key) and self._runs[key] <= _MOST_RERUNS:
                    events = self._finish(key, bucket, middles[middle], lasts, ending)
                    priority = self._priority(size, breadth, path, ending)
                    self._add(priority, len(path) + len(ending.tail), events)
        after = 2 if depth else 1
        if steps > after and depth + 1 + after <= loops.DEEPEST:
            for tier, moves in enumerate(self._steps.tiers):
                if len(moves) and self._is_new((*bucket.tiers, tier)):
                    path = (*bucket.tiers, tier, *[0] * after)
                    breadth = len(self._steps.tiers[0]) ** after // 4
                    best = min(self._endings, key=lambda ending: ending.wait)
                    priority = self._priority(size * len(moves) // 4, breadth, path, best)
                    self._add(priority, len(path), self._expand(bucket, tier, after))

    def _is_new(self, key: Key) -> bool:
        new = key not in self._scheduled
        self._scheduled.add(key)
        return new

    def _priority(self, states: int, breadth: int, tiers: tuple[int, ...], ending: Ending) -> float:
        odds = _TIER_ODDS ** (sum(tiers) + ending.wait) * _DEPTH_ODDS ** len(tiers)
        return float(estimated_seconds(states, breadth) * odds)

    def _left(self, ending: Ending | None = None) -> int:
        tail = self._moves.records["cost"][list(ending.tail)].sum() if ending else 0
        return int(min(self._allowance(), _UNLIMITED) - tail)

    def _open(self, tier: int) -> Iterator[Event]:
        if tier and self._left() <= 1:
            return
        yield from self._moves.gather(tier)
        moves = self._moves.admit(tier)
        yield self._runner.refresh() + len(moves) * _SECONDS_A_MOVE
        prints = self._runner.workspace.fingerprints(moves)
        new = Tier(moves, self._moves.records.take(moves), prints, self._interim(moves))
        self._tiers.append(new)
        if not tier and not self._pricing.adds_up and len(moves):
            self._least = int(new.records["cost"].min())
        if tier < 2:
            self._endings += tails(self.layout, self._vectors, new, self._steps)
        for ending in self._endings:
            for missing in self._tiers[len(ending.lasts.tiers) :]:
                ending.add_tier(missing, self.layout, self._vectors, self._pruners)
        if not tier:
            lasts = self._endings[0].lasts.tiers
            lasts[0] = np.append(loops.STAY, lasts[0])
        for bucket in self._buckets:
            self._schedule(bucket)
        self._schedule_tier()

    def _interim(self, moves: Array) -> Array:
        """Which moves may come before the last: of the stack pointer's, only those to its goal."""
        records, layout = self._moves.records.take(moves), self.layout
        slot = layout.slots.get(layout.isa.stack_pointer, STATE_SLOTS)
        moves_stack, unsolved = records["writes"] >> slot & 1 != 0, records["solves"] == 0
        if slot in layout.goals:
            goal = {slot: layout.goals[slot]}
            for index in np.flatnonzero(moves_stack & unsolved & (records["tier"] < 2)):
                moves_stack[index] = len(
                    self._runner.workspace.failures([int(moves[index])], 0, goal)
                )
        return np.asarray(unsolved & ~moves_stack)

    def _expand(self, bucket: Bucket, tier: int, after: int) -> Iterator[Event]:
        """Store the states one move on from a bucket that leave room for `after` more moves."""
        store, moves = self._store, self._steps.tiers[tier]
        start = store.start_bucket()

        def allowance() -> int:
            return self._left() - after * self._least

        if not (yield from self._runner.expand(store, bucket, moves, allowance)):
            self._cut_short.append(len(bucket.tiers) + 1 + after)
        if store.count > start:
            cheapest = int(store.states["cost"][start : store.count].min())
            self._buckets.append(
                Bucket((*bucket.tiers, tier), start, store.count, bucket.stop, cheapest)
            )
            self._schedule(self._buckets[-1])

    def _finish(
        self, key: Key, bucket: Bucket, middles: Array, lasts: Array, ending: Ending
    ) -> Iterator[Event]:
        """Try all of `middles`, then all of `lasts`, after each state of a bucket."""
        costs, allowance = self._moves.records["cost"], partial(self._left, ending)
        least = bucket.cheapest + sum(costs[m].min(initial=_UNLIMITED) for m in (middles, lasts))
        slices = self._runner.finish(self._store, bucket, middles, lasts, ending, allowance)
        work, misled = 0.0, False
        while least < allowance() and (done := next(slices, None)):
            spent, hits = done
            work += spent
            yield spent
            misled |= yield from sift(self._runner, self._affordable(hits, ending), ending)
        if least < allowance():
            self.reach = max(self.reach, len(key) - 1 + len(ending.tail))
        if misled:
            self._runs[key] += 1
            self._stale |= self._runs[key] <= _MOST_RERUNS
        elif work > _WORTH_REMEMBERING:
            self._runs[key] = _MOST_RERUNS + 1
            self._remembered += work

    def _affordable(self, hits: list[Hit], ending: Ending) -> Iterator[tuple[list[int], int]]:
        """The moves and the solved immediate of each hit that would beat the best program."""
        for state, middle, last, solved in hits:
            path = [move for move in (*self._store.path(state), middle, last) if move != loops.STAY]
            if self._moves.records["cost"][path].sum() < self._left(ending):
                yield path, solved
