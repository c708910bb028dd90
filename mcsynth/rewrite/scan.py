"""Finding the windows of a whole program that can be made cheaper."""

from __future__ import annotations

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from ..budget import Budget
from ..opt.rules.cache import RuleCache
from ..parallel import Executor
from ..program.analysis import Analysis
from ..program.windows import Window
from ..search import Settings
from .draft import Change
from .findings import Place
from .improve import improve

log = logging.getLogger("mcsynth")

UNREACHED = "not reached in the time"

_MOST_INSTRUCTIONS = 12
_SHARE_FOR_WINDOWS = 0.4  # of the time that the analysis leaves


class Coverage(NamedTuple):
    """How much of a program was looked at."""

    instructions: int
    left: Mapping[str, int]  # the instructions that are in no window, by the reason
    windows: int  # distinct ones
    searched: int


@dataclass
class Survey:
    """The windows that can be improved, in their order of priority."""

    coverage: Coverage
    changes: dict[Window, list[Change]] = field(default_factory=dict)
    places: dict[Window, list[Place]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scanner:
    settings: Settings
    cache: RuleCache
    executor: Executor
    in_place: bool

    def survey(self, analysis: Analysis, heat: Mapping[int, int], budget: Budget) -> Survey:
        """The hottest windows are searched first, then the most frequent."""
        places, covered = _places(analysis, heat, budget.seconds_left * _SHARE_FOR_WINDOWS)
        left = dict(analysis.left)
        if unreached := analysis.instructions - sum(left.values()) - covered:
            left[UNREACHED] = unreached
        if self.in_place and self.settings.cost == "size":  # padding would undo every gain
            return Survey(Coverage(analysis.instructions, left, len(places), 0))
        log.info("%s: searching %d distinct windows", analysis.binary.file, len(places))

        def priority(window: Window) -> tuple[int, int]:
            return sum(place.samples for place in places[window]), len(places[window])

        results = dict(self.improve(sorted(places, key=priority, reverse=True), budget))
        changes = {window: found for window, found in results.items() if found}
        coverage = Coverage(analysis.instructions, left, len(places), len(results))
        return Survey(coverage, changes, {window: places[window] for window in changes})

    def improve(
        self, windows: Iterable[Window], budget: Budget
    ) -> Iterator[tuple[Window, list[Change]]]:
        return improve(
            windows,
            self.settings,
            in_place=self.in_place,
            cache=self.cache,
            executor=self.executor,
            seconds=None if budget.seconds_left == math.inf else budget.seconds_left,
        )


def _places(
    analysis: Analysis, heat: Mapping[int, int], seconds: float
) -> tuple[dict[Window, list[Place]], int]:
    """Each window's places, and how many instructions they hold in all."""
    budget, sampled = Budget(seconds=seconds), sorted(heat)
    below = [0, *accumulate(heat[address] for address in sampled)]
    hottest = sorted(heat, key=heat.__getitem__, reverse=True)
    places: dict[Window, list[Place]] = defaultdict(list)
    covered = 0
    for site in analysis.sites(_MOST_INSTRUCTIONS, first=hottest):
        if budget.exhausted:
            break
        start, end = (bisect_left(sampled, site.address + size) for size in (0, site.size))
        places[site.window].append(
            Place(site.address, site.section, site.symbol, below[end] - below[start])
        )
        covered += site.instructions
    return places, covered
