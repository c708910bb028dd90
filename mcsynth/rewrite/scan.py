"""Finding the windows of a whole program that can be made cheaper."""

from __future__ import annotations

import logging
import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import numpy as np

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


class Occurrences:
    """The distinct windows of a program, and where they occur. There are millions of places."""

    def __init__(self, analysis: Analysis, heat: Mapping[int, int], budget: Budget) -> None:
        self.file, self._ranges = analysis.binary.file, analysis.parts[0].regions
        share, covered = Budget(seconds=budget.seconds_left * _SHARE_FOR_WINDOWS), 0
        numbers: dict[Window, int] = {}
        rows, sampled = array("q"), sorted(heat)
        below = [0, *accumulate(heat[address] for address in sampled)]
        hottest = sorted(heat, key=heat.__getitem__, reverse=True)
        for site in analysis.sites(_MOST_INSTRUCTIONS, first=hottest):
            if share.exhausted:
                break
            start, end = (bisect_left(sampled, site.address + size) for size in (0, site.size))
            number = numbers.setdefault(site.window, len(numbers))
            rows.extend((number, site.address, below[end] - below[start]))
            covered += site.instructions
        self.windows = list(numbers)
        self._rows = np.frombuffer(rows, np.int64).reshape(-1, 3)
        left = dict(analysis.left)
        if unreached := analysis.instructions - sum(left.values()) - covered:
            left[UNREACHED] = unreached
        self.coverage = Coverage(analysis.instructions, left, len(numbers), 0)

    def by_priority(self) -> Iterator[Window]:
        """Yield the hottest windows first, then the most frequent."""
        numbers, _, samples = self._rows.T
        order = np.lexsort((-np.bincount(numbers), -np.bincount(numbers, samples)))
        return map(self.windows.__getitem__, order)

    def places(self, wanted: Collection[Window]) -> dict[Window, list[Place]]:
        found: dict[Window, list[Place]] = {window: [] for window in wanted}
        numbers = [number for number, window in enumerate(self.windows) if window in found]
        for number, address, samples in self._rows[np.isin(self._rows[:, 0], numbers)].tolist():
            code = self._ranges[bisect_right(self._ranges, address, key=attrgetter("start")) - 1]
            found[self.windows[number]].append(
                Place(address, code.section.name, code.name, samples)
            )
        return found


@dataclass(frozen=True)
class Scanner:
    settings: Settings
    cache: RuleCache
    executor: Executor
    in_place: bool
    searches: bool = True  # otherwise it takes only the steps that need no search

    def survey(self, found: Occurrences, budget: Budget) -> Survey:
        """Search the windows of a program, in their order of priority."""
        if self.in_place and self.settings.cost == "size":  # padding would undo every gain
            return Survey(found.coverage)
        log.info("%s: searching %d distinct windows", found.file, len(found.windows))
        results = dict(self.improve(found.by_priority(), budget))
        changes = {window: proved for window, proved in results.items() if proved}
        coverage = found.coverage._replace(searched=len(results))
        return Survey(coverage, changes, found.places(changes))

    def improve(
        self, windows: Iterable[Window], budget: Budget
    ) -> Iterator[tuple[Window, list[Change]]]:
        return improve(
            windows,
            self.settings,
            in_place=self.in_place,
            searches=self.searches,
            cache=self.cache,
            executor=self.executor,
            seconds=None if budget.seconds_left == math.inf else budget.seconds_left,
        )
