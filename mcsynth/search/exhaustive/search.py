"""The order of the search: which states to store, and which last steps to try after them.

Moves come in tiers. A job covers all programs whose steps come from given tiers, and the job
with the least work, weighed by how unlikely its programs are, always runs next. So a short
program with one rare instruction is found about as soon as a long one made of common ones.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...machine import Form, Program
from ...term import Valuation, to_signed
from ...term.tape import LANES, Array
from . import last_steps, loops, new_states
from .constants import Constants, operand_widths
from .crew import Crew
from .endings import Choices, Ending, Tier, tails
from .footprint import Footprint
from .moves import TIERS, Moves, Pricing
from .store import ALIGNMENT, ROOT, Bucket, Store
from .tables import STATE_SLOTS, families
from .trials import Trials
from .workspace import Workspace

# Work done, in nominal seconds, or a program that passes every test.
Event = float | Program
Key = tuple[object, ...]

_SECONDS_A_STEP = 5e-11  # of a tape, in one lane
_SECONDS_A_CALL, _SECONDS_A_HIT, _SECONDS_A_WORKSPACE = 5e-5, 1e-4, 5e-4
_SECONDS_A_STATE, _SECONDS_A_CANDIDATE, _SECONDS_A_MOVE = 4e-7, 1e-10, 3e-6
_SECONDS_AN_OFFER = 4e-4
_SLICE = round(0.01 / _SECONDS_A_STEP)
_WORTH_REMEMBERING = _WORTH_SHARING = 0.003
_CHILDREN_A_CALL = 1 << 16
_TIER_ODDS, _DEPTH_ODDS = 2.1, 2.1
_TIER_DUE = (0, 0.02, 0.2, 0.5, 1.0)
_MOST_RERUNS = 2
_MOST_OFFERS = 24  # of the hits of one call
_NO_MIDDLE = np.array([loops.STAY])
_UNLIMITED = (1 << loops.COST_BITS) - 1


@dataclass(order=True)
class _Job:
    priority: float
    serial: int
    depth: int = field(compare=False)  # of the shortest programs that wait for it
    events: Iterator[Event] = field(compare=False)


class Search:
    """`allowance` gives the cost to stay below, in the units of `pricing`; it may fall at will."""

    def __init__(
        self,
        footprint: Footprint,
        forms: tuple[Form, ...],
        pricing: Pricing,
        tests: list[Valuation],
        allowance: Callable[[], float],
        counts: Counter[str],
        pruners: Collection[str],
        crew: Crew,
    ) -> None:
        self._pricing, self._allowance, self._counts = pricing, allowance, counts
        self._pruners, self._crew = pruners, crew
        widths = operand_widths(footprint)
        usual = [f for f in families(footprint.spec.isa, forms) if not widths.get(f.width)]
        self.layout = layout = footprint.layout([a for family in usual for a in family.anatomies])
        self._trials = Trials(layout, tests)
        self.constants = Constants(footprint, self._trials.masks())
        self._moves = Moves(layout, forms, self.constants, pricing)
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
        self._new_jobs: list[_Job] = []
        self._cut_short: list[int] = []
        self._stale, self._work, self._remembered = False, 0.0, 0.0
        self._schedule(ROOT)
        self._schedule_tier()
        self._jobs, self._new_jobs = sorted(self._new_jobs), []

    def _add(self, priority: float, depth: int, events: Iterator[Event]) -> None:
        self._new_jobs.append(_Job(priority, next(self._serials), depth, events))

    def _schedule_tier(self) -> None:
        if (tier := len(self._tiers)) < TIERS:
            self._add(_TIER_DUE[tier], 1, self._open(tier))

    def _schedule(self, bucket: Bucket) -> None:
        """Add the jobs that start from a bucket, are new, and could beat the best program."""
        depth, size = len(bucket.tiers), bucket.stop - bucket.start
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
        return float(_seconds(states, breadth) * odds)

    def _left(self, ending: Ending | None = None) -> int:
        tail = self._moves.records["cost"][list(ending.tail)].sum() if ending else 0
        return int(min(self._allowance(), _UNLIMITED) - tail)

    def _renew(self) -> float:
        self._space = Workspace(self.layout, self._moves, self._trials)
        self._aims: dict[Ending, loops.Aim] = {}
        return _SECONDS_A_WORKSPACE

    def _open(self, tier: int) -> Iterator[Event]:
        if tier and self._left() <= 1:
            return
        yield from self._moves.gather(tier)
        moves = self._moves.admit(tier)
        yield self._renew() + len(moves) * _SECONDS_A_MOVE
        prints = self._space.fingerprints(moves)
        new = Tier(moves, self._moves.records.take(moves), prints, self._interim(moves))
        self._tiers.append(new)
        if not tier and not self._pricing.adds_up and len(moves):
            self._least = int(new.records["cost"].min())
        if tier < 2:
            self._endings += tails(self.layout, self._trials, new, self._steps)
        for ending in self._endings:
            for missing in self._tiers[len(ending.lasts.tiers) :]:
                ending.add_tier(missing, self.layout, self._trials, self._pruners)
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
                moves_stack[index] = len(self._space.failures([int(moves[index])], 0, goal))
        return np.asarray(unsolved & ~moves_stack)

    def _span(self, bucket: Bucket, allowance: int, stride: int = LANES) -> loops.Span:
        unread, unused = (
            0 if name in self._pruners else -1 for name in ("footprint", "dead-steps")
        )
        return loops.Span(
            bucket.stop, stride, bucket.parents_stop, allowance, unread, unused, _SLICE
        )

    def _expand(self, bucket: Bucket, tier: int, after: int) -> Iterator[Event]:
        """Store the states one move on from a bucket that leave room for `after` more moves."""
        store, moves = self._store, self._steps.tiers[tier]
        start, first = store.start_bucket(), bucket.start
        pairs = self._trials.pairs if "lost-bits" in self._pruners else 0
        parents = ALIGNMENT * (1 + _CHILDREN_A_CALL // ALIGNMENT // len(moves))
        shape = (self._crew.size, min(parents, bucket.stop - first) * len(moves))
        children, keys = np.empty(shape, loops.STATE), np.empty(shape, np.uint64)
        has_room = True
        while first < bucket.stop and has_room:
            allowance = self._left() - after * self._least
            if bucket.cheapest + self._least >= allowance:
                return
            firsts = range(first, bucket.stop, parents)[: self._crew.size]
            progress, before, calls = _progress(firsts), store.count, []
            for i, bench in enumerate(self._space.benches(len(firsts))):
                first = min(firsts[i] + parents, bucket.stop)
                span = self._span(bucket, allowance)._replace(stop=first)
                results = children[i], keys[i], progress[i]
                calls.append((bench, store.states, span, moves, pairs, *results))
            self._crew.run(new_states.propose, calls)
            for i, found in enumerate(progress[:, loops.FOUND]):
                has_room &= store.add(children[i, :found], keys[i, :found], len(bucket.tiers))
            store.sort(first < bucket.stop and has_room)
            self._counts["states"] += store.count - before
            progress[:, loops.TRIED] = progress[:, loops.FOUND]
            yield self._charge(progress)
        if not has_room:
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
        costs = self._moves.records["cost"]
        least = bucket.cheapest + sum(costs[m].min(initial=_UNLIMITED) for m in (middles, lasts))
        stride, firsts, steps = self._divide(bucket, middles, lasts)
        progress, hits = _progress(firsts), np.empty((len(firsts), 2 * LANES, 4), np.uint64)
        work, misled, parts = 0.0, False, np.arange(len(firsts))
        while len(parts) and least < (left := self._left(ending)):
            if ending not in self._aims:
                merged = 0 if ending.reads_flags else -1
                self._aims[ending] = self._space.aim(ending.goals, ending.lasts.relevant, merged)
            aim, span = self._aims[ending], self._span(bucket, left, stride)
            calls = [
                (bench, self._store.states, span, *steps[i], aim, hits[i], progress[i])
                for i, bench in zip(parts, self._space.benches(len(parts)), strict=True)
            ]
            self._crew.run(last_steps.finish, calls)
            work += (spent := self._charge(progress[parts]))
            yield spent
            found = [hit for i in parts for hit in hits[i, : progress[i, loops.FOUND]].tolist()]
            misled |= yield from self._sift(found, ending)
            parts = np.flatnonzero(progress[:, loops.AT_STATE] < bucket.stop)
        if least < self._left(ending):
            self.reach = max(self.reach, len(key) - 1 + len(ending.tail))
        if misled:
            self._runs[key] += 1
            self._stale |= self._runs[key] <= _MOST_RERUNS
        elif work > _WORTH_REMEMBERING:
            self._runs[key] = _MOST_RERUNS + 1
            self._remembered += work

    def _divide(
        self, bucket: Bucket, middles: Array, lasts: Array
    ) -> tuple[int, Sequence[int], list[tuple[Array, Array]]]:
        """The stride between a thread's blocks, and each one's first state, middles and lasts."""
        size = bucket.stop - bucket.start
        seconds = _seconds(size, len(middles) * len(lasts))
        count = self._crew.size if seconds > _WORTH_SHARING else 1
        if size > 4 * count * LANES:
            firsts = range(bucket.start, bucket.stop, LANES)[:count]
            return count * LANES, firsts, [(middles, lasts)] * count
        if len(middles) >= count:
            steps = [(middles[i::count].copy(), lasts) for i in range(count)]
        else:
            steps = [(middles, lasts[i::count].copy()) for i in range(count)]
        return LANES, [bucket.start] * count, steps

    def _charge(self, progress: Array) -> float:
        """Threads work at the same time, so only the busiest counts."""
        self._counts["candidates"] += int(progress[:, loops.TRIED].sum())
        return _SECONDS_A_CALL + int(progress[:, loops.STEPS].max()) * _SECONDS_A_STEP

    def _sift(self, hits: list[list[int]], ending: Ending) -> Generator[Event, None, bool]:
        """Yield the hits that pass all tests, cheapest first; say whether a test was promoted."""
        passed: list[tuple[Program, list[int], int]] = []
        promoted, costs = False, self._moves.records["cost"]
        if self._trials.catch_up():
            yield self._renew()
        for state, middle, last, solved in hits:
            path = [move for move in (*self._store.path(state), middle, last) if move != loops.STAY]
            if len(passed) < _MOST_OFFERS and costs[path].sum() < self._left(ending):
                yield _SECONDS_A_HIT
                if len(failures := self._space.failures(path, solved, ending.goals)):
                    promoted |= yield from self._promote(failures)
                else:
                    passed.append((self._program(path, solved, ending), path, solved))
                    yield _SECONDS_AN_OFFER
        for program, path, solved in sorted(passed, key=lambda hit: self._pricing.order(hit[0])):
            if not len(self._space.failures(path, solved, ending.goals)):
                yield program
                if self._trials.catch_up():
                    yield self._renew()
                    failures = self._space.failures(path, solved, ending.goals)
                    promoted |= yield from self._promote(failures)
        return promoted

    def _promote(self, failures: Array) -> Generator[Event, None, bool]:
        if not len(failures) or np.isin(failures, self._trials.active).any():
            return False
        self._trials.promote(int(failures[0]))
        yield self._renew()
        return True

    def _program(self, path: list[int], solved: int, ending: Ending) -> Program:
        if len(ending.goals) == 1 and (care := next(iter(ending.goals.values())).care).is_const:
            width = care.value.bit_length()
            solved = to_signed(solved & (1 << width) - 1, width)
        return tuple(self._moves.instruction(move, solved) for move in (*path, *ending.tail))


def _seconds(states: int, breadth: int) -> float:
    """An estimate, for trying so many pairs of last steps after each of so many states."""
    return states * _SECONDS_A_STATE + (states + LANES // 2) * breadth * _SECONDS_A_CANDIDATE


def _progress(firsts: Sequence[int]) -> Array:
    """A row for each thread, which starts at the given state."""
    progress = np.zeros((len(firsts), loops.STEPS + 1), np.int64)
    progress[:, loops.AT_STATE] = firsts
    return progress
