"""Running the compiled kernel in short slices, on several threads, and charging for its work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...term.tape import LANES, Array
from . import last_steps, loops, new_states
from .endings import Ending
from .moves import Moves
from .store import ALIGNMENT, Bucket, Store
from .vectors import InputVectors
from .workspace import Workspace

# A stored state, a middle and a last move, and the last one's immediate if it was solved.
Hit = list[int]

# Nominal seconds.
_SECONDS_A_STEP = 5e-11  # of a tape, in one lane
_SECONDS_A_CALL, _SECONDS_A_WORKSPACE = 5e-5, 5e-4
_SECONDS_A_STATE, _SECONDS_A_CANDIDATE = 4e-7, 1e-10
_WORTH_SHARING = 0.003

_SLICE = round(0.01 / _SECONDS_A_STEP)
_CHILDREN_A_CALL = 1 << 16


class Runner:
    """Each `allowance` gives the cost to stay below; it may fall between two slices."""

    workspace: Workspace

    def __init__(
        self,
        moves: Moves,
        vectors: InputVectors,
        counts: Counter[str],
        pruners: Collection[str],
        threads: int,
    ) -> None:
        self.moves, self.vectors, self._counts = moves, vectors, counts
        self._pruners, self._threads = pruners, threads
        self._pool = ThreadPoolExecutor(threads)

    def refresh(self) -> float:
        """Take in new moves or tests, and return the work done."""
        self.workspace = Workspace(self.moves.layout, self.moves, self.vectors)
        return _SECONDS_A_WORKSPACE

    def expand(
        self, store: Store, bucket: Bucket, moves: Array, allowance: Callable[[], int]
    ) -> Generator[float, None, bool]:
        """Store the states one move on from a bucket, and return whether all found room."""
        pairs = self.vectors.pairs if "lost-bits" in self._pruners else 0
        parents = ALIGNMENT * (1 + _CHILDREN_A_CALL // ALIGNMENT // len(moves))
        shape = (self._threads, min(parents, len(bucket)) * len(moves))
        children, keys = np.empty(shape, loops.STATE), np.empty(shape, np.uint64)
        first, has_room = bucket.start, True
        while first < bucket.stop and has_room and bucket.cheapest + 1 < allowance():
            firsts = range(first, bucket.stop, parents)[: self._threads]
            progress, before, calls = _progress(firsts), store.count, []
            for i, buffers in enumerate(self.workspace.thread_buffers(len(firsts))):
                first = min(firsts[i] + parents, bucket.stop)
                states = self._range(bucket, allowance())._replace(stop=first)
                results = children[i], keys[i], progress[i]
                calls.append((buffers, store.states, states, moves, pairs, *results))
            self._run(new_states.propose, calls)
            for i, found in enumerate(progress[:, loops.FOUND]):
                has_room &= store.add(children[i, :found], keys[i, :found], len(bucket.tiers))
            store.sort(first < bucket.stop and has_room)
            self._counts["states"] += store.count - before
            progress[:, loops.TRIED] = progress[:, loops.FOUND]
            yield self._charge(progress)
        return has_room

    def finish(
        self,
        store: Store,
        bucket: Bucket,
        middles: Array,
        lasts: Array,
        ending: Ending,
        allowance: Callable[[], int],
    ) -> Iterator[tuple[float, list[Hit]]]:
        """Try each middle and last move after each state; yield each slice's work and hits."""
        stride, firsts, steps = self._divide(bucket, middles, lasts)
        progress, hits = _progress(firsts), np.empty((len(firsts), 2 * LANES, 4), np.uint64)
        while len(parts := np.flatnonzero(progress[:, loops.AT_STATE] < bucket.stop)):
            goals = self.workspace.goal_table(ending)
            states = self._range(bucket, allowance(), stride)
            calls = [
                (buffers, store.states, states, *steps[i], goals, hits[i], progress[i])
                for i, buffers in zip(parts, self.workspace.thread_buffers(len(parts)), strict=True)
            ]
            self._run(last_steps.finish, calls)
            found = [hit for i in parts for hit in hits[i, : progress[i, loops.FOUND]].tolist()]
            yield self._charge(progress[parts]), found

    def _range(self, bucket: Bucket, allowance: int, stride: int = LANES) -> loops.StateRange:
        unread = 0 if "footprint" in self._pruners else -1
        unused = 0 if "dead-steps" in self._pruners else -1
        return loops.StateRange(
            bucket.stop, stride, bucket.parents_stop, allowance, unread, unused, _SLICE
        )

    def _divide(
        self, bucket: Bucket, middles: Array, lasts: Array
    ) -> tuple[int, Sequence[int], list[tuple[Array, Array]]]:
        """The stride between a thread's blocks, and each one's first state, middles and lasts."""
        seconds = estimated_seconds(len(bucket), len(middles) * len(lasts))
        count = self._threads if seconds > _WORTH_SHARING else 1
        if len(bucket) > 4 * count * LANES:
            firsts = range(bucket.start, bucket.stop, LANES)[:count]
            return count * LANES, firsts, [(middles, lasts)] * count
        if len(middles) >= count:
            steps = [(middles[i::count].copy(), lasts) for i in range(count)]
        else:
            steps = [(middles, lasts[i::count].copy()) for i in range(count)]
        return LANES, [bucket.start] * count, steps

    def _run(self, loop: Callable[..., None], calls: Sequence[tuple[object, ...]]) -> None:
        """Call a compiled loop with each tuple of arguments, the first on this thread."""
        others = [self._pool.submit(loop, *arguments) for arguments in calls[1:]]
        loop(*calls[0])
        for other in others:
            other.result()

    def _charge(self, progress: Array) -> float:
        """Threads work at the same time, so only the busiest counts."""
        self._counts["candidates"] += int(progress[:, loops.TRIED].sum())
        return _SECONDS_A_CALL + int(progress[:, loops.STEPS].max()) * _SECONDS_A_STEP


def estimated_seconds(states: int, breadth: int) -> float:
    """The work of trying so many pairs of last steps after each of so many states."""
    return states * _SECONDS_A_STATE + (states + LANES // 2) * breadth * _SECONDS_A_CANDIDATE


def _progress(firsts: Sequence[int]) -> Array:
    """A row for each thread, which starts at the given state."""
    progress = np.zeros((len(firsts), loops.STEPS + 1), np.int64)
    progress[:, loops.AT_STATE] = firsts
    return progress
