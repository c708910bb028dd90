"""Making many windows cheaper, in rounds: the cheapest and most promising effort comes first."""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ..opt.rules.cache import RuleCache
from ..parallel import Executor, Lost
from ..program.windows import Window
from ..search import Settings
from .draft import Change
from .rounds import Job, Progress

log = logging.getLogger("mcsynth")

# Of the time that is left. The first windows thus reach later rounds even if the last reach none.
_SHARE_OF_A_ROUND = 0.75
_LEAST_SECONDS = 0.05
_PATIENCE = 120  # seconds for one window, after which its worker is taken to hang


def improve(
    windows: Iterable[Window],
    settings: Settings,
    *,
    in_place: bool,
    cache: RuleCache,
    executor: Executor,
    seconds: float | None = None,
    searches: bool = True,
) -> Iterator[tuple[Window, list[Change]]]:
    """Yield each window that was reached, with proved changes that may be applied together.

    Earlier windows have priority. With `in_place`, a change fits the bytes that it replaces and is
    a gain even after padding. Ctrl-C ends the work as the lapse of `seconds` does.
    """
    end = time.time() + (math.inf if seconds is None else seconds)
    job = Job(settings, in_place, RuleCache() if callable(settings.cost) else cache, searches)
    schedule = _Schedule(iter(windows), executor)
    rounds = range(len(job.rounds))
    while time.time() < end - _LEAST_SECONDS and not executor.has_stopped:
        for number in rounds:
            now = time.time()
            schedule.run(replace(job, round=number, deadline=now + (end - now) * _SHARE_OF_A_ROUND))
        if not schedule.fresh and not any(map(schedule.due, rounds)):
            break
    if schedule.lost and not executor.has_stopped:
        log.warning("warning: gave up %d windows whose workers died or hung", len(schedule.lost))
    for window, progress in schedule.reached.items():
        yield window, [each for each in progress.changes if each.applies]


@dataclass
class _Schedule:
    fresh: Iterator[Window] | None
    executor: Executor
    reached: dict[Window, Progress] = field(default_factory=dict)
    lost: set[Window] = field(default_factory=set)

    def run(self, job: Job) -> None:
        sent: deque[Window] = deque()

        def send(waiting: Iterator[Progress]) -> Iterator[Progress]:
            while time.time() < job.deadline and (progress := next(waiting, None)):
                sent.append(progress.window)
                yield progress

        waiting = self._waiting(job.round)
        for done in self.executor.map(job, send(waiting), patience=_PATIENCE):
            window = sent.popleft()
            if isinstance(done, Lost):
                self.lost.add(window)
            else:
                self.reached[window] = done

    def due(self, number: int) -> list[Progress]:
        due = (each for each in self.reached.values() if each.rounds == number)
        return [each for each in due if each.window not in self.lost]

    def _waiting(self, number: int) -> Iterator[Progress]:
        yield from self.due(number)
        if number == 0:
            for window in self.fresh or ():
                if window not in self.reached:
                    yield self.reached.setdefault(window, Progress(window))
            self.fresh = None
