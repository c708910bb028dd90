"""Making many windows cheaper, in rounds: the cheapest and most promising effort comes first."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from ..budget import Budget
from ..machine import Cost
from ..parallel import Executor, Lost
from ..program.windows import Window
from ..search import Settings
from ..search.guided import Pass
from . import tidy
from .cache import RuleCache
from .draft import Change, Draft, Step
from .pattern import Pattern
from .searching import Searcher, Sweep

log = logging.getLogger("mcsynth")

Proposer = Callable[[Draft], Iterator[Step]]

_PROPOSERS: tuple[Proposer, ...] = (tidy.dead_code, tidy.shorter_encodings)
_ROUNDS: tuple[Sweep | None, ...] = (
    None,
    Sweep(3, 2, 0.02, (Pass(4, True),)),
    Sweep(3, 1, 0.02),
    Sweep(8, 4, 0.05, (Pass(8, True),)),
)
_SHARE_OF_A_ROUND = 0.6  # of the time that is left
_PATIENCE = 120  # seconds for one window, after which its worker is taken to hang


@dataclass(frozen=True)
class _Progress:
    """How far a window has come. `steps` is JSON, so that it can be sent and stored."""

    window: Window
    rounds: int = 0
    steps: tuple[object, ...] = ()
    changes: tuple[Change, ...] = ()


def improve(
    windows: Iterable[Window],
    settings: Settings,
    *,
    in_place: bool,
    cache: RuleCache,
    executor: Executor,
    seconds: float | None = None,
) -> Iterator[tuple[Window, list[Change]]]:
    """Each window that was reached, once, with proved changes that may be applied together.

    Earlier windows have priority. With `in_place`, a change fits the bytes that it replaces and is
    a gain even after padding. Ctrl-C ends the work as the lapse of `seconds` does.
    """
    end = time.time() + (math.inf if seconds is None else seconds)
    reached: dict[Window, _Progress] = {}
    lost: set[Window] = set()
    for number in range(len(_ROUNDS)):
        share = 1 if number == len(_ROUNDS) - 1 else _SHARE_OF_A_ROUND
        job = _Job(settings, in_place, cache, number, time.time() + (end - time.time()) * share)
        if number:
            waiting = iter([each for each in reached.values() if each.rounds == number])
        else:
            waiting = (_Progress(window) for window in windows if window not in reached)
        sent: list[Window] = []

        def send(progress: _Progress, job: _Job = job, sent: list[Window] = sent) -> bool:
            if time.time() >= job.deadline:
                return False
            reached[progress.window] = progress
            sent.append(progress.window)
            return True

        for index, done in enumerate(
            executor.map(job, takewhile(send, waiting), patience=_PATIENCE)
        ):
            if isinstance(done, Lost):
                lost.add(sent[index])
            else:
                reached[sent[index]] = done
    if lost:
        log.warning("warning: %d windows were given up: their workers died or hung", len(lost))
    return ((window, list(progress.changes)) for window, progress in reached.items())


@dataclass(frozen=True)
class _Job:
    settings: Settings
    in_place: bool
    cache: RuleCache
    round: int
    deadline: float

    def __call__(self, progress: _Progress) -> _Progress:
        window, settings, isa = progress.window, self.settings, progress.window.target
        budget = Budget(seconds=self.deadline - time.time())
        draft = Draft(window, Cost.of(isa, settings.cost, settings.cpu), self.in_place)
        pattern = Pattern(isa, draft.program, draft.live[-1])
        for start, end, rows in progress.steps:
            draft.take(Step(start, end, pattern.load(rows)), budget)
        context = [settings.cost, settings.cpu, sorted(settings.features), self.in_place]
        if sweep := _ROUNDS[self.round]:
            Searcher(draft, isa.forms_with(settings.features), self.cache, context).run(
                sweep, budget
            )
        else:
            for propose in _PROPOSERS:
                while any(draft.take(step, budget) for step in propose(draft)):
                    pass
        steps = tuple((s.start, s.end, pattern.dump(s.replacement)) for s in draft.steps)
        return _Progress(window, self.round + 1, steps, tuple(draft.changes(budget)))
