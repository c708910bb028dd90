"""The window optimizer: cheaper code for straight-line regions, on one budget for them all."""

from __future__ import annotations

from dataclasses import replace

from ..budget import Budget
from ..errors import InputError
from ..machine import Isa, Program
from ..machine.effects import effects
from ..search import Settings, search
from ..spec.region import Region
from ..term import FALSE
from .rules.start import after_rules

_LEAST_WORK, _MOST_WORK = 0.02, 1.0  # nominal seconds for one region


class WindowOptimizer:
    """Shares the effort of `settings`, or its time-out, among an expected number of regions.

    Each region is searched as a whole, and with the sliding windows of `search.windows`.
    """

    def __init__(self, settings: Settings, regions: int = 1) -> None:
        self.interrupted = False
        self._settings, self._regions_left = settings, regions
        timeout, work = settings.timeout, settings.work_after_answer
        self._budget = Budget(work) if timeout is None else Budget(seconds=timeout)
        self._found: dict[object, Program] = {}

    def optimize(self, region: Region, division_work: float = 0) -> Program:
        """Return proved code for the region: its own body, unless something is cheaper.

        Without a time-out, the region gets `division_work` too if its share leaves a division.
        """
        if region.key not in self._found:
            is_over = self.interrupted or self._budget.exhausted
            found = region.body if is_over else self._search(region, 0)
            may_retry = division_work and self._settings.timeout is None and not is_over
            if may_retry and not self.interrupted and _divides(region.isa, found):
                found = self._search(region, division_work)
            self._found[region.key] = found
        self._regions_left = max(1, self._regions_left - 1)
        return self._found[region.key]

    def _search(self, region: Region, extra_work: float) -> Program:
        try:
            spec = region.spec()
        except InputError:
            return region.body
        budget, regions = self._budget, self._regions_left
        work = min(max(budget.work_left / regions, _LEAST_WORK), _MOST_WORK)
        timeout = self._settings.timeout and max(budget.seconds_left, 0) / regions
        settings = replace(self._settings, work_after_answer=work + extra_work, timeout=timeout)
        settings = settings.with_features(spec.features)
        outcome = search(spec, settings, start := after_rules(spec, settings, region.body))
        budget.spend(_LEAST_WORK if outcome.optimal or extra_work else work)
        self.interrupted = outcome.stopped == "interrupted"
        return outcome.answers[0].program if outcome.answers else start


def _divides(isa: Isa, program: Program) -> bool:
    return any(effects(isa, each.form).faults is not FALSE for each in program)
