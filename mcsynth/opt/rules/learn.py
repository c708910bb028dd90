"""Learning rules: searching the commonest parts of some programs, and generalizing each gain.

Each rule is proved in its encoded form, under the rules for whole files: stores and shared loads
keep their order, and nothing relies on a red zone.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from ...budget import Budget
from ...deadline import cut_off
from ...errors import InputError
from ...machine import Cost, Program
from ...parallel import Executor, Lost
from ...program.windows import Window
from ...search.examples import examples
from ...search.guided import Pass
from ...search.task import Task
from ...search.windows import Sweep
from ...spec.region import Region
from .analogies import analogies
from .cache import RuleCache
from .entries import entry_for, replacement_in
from .from_example import is_gain, learned_rule
from .index import RuleIndex, with_rules
from .keys import Numbering
from .pack import MOST_RULES, Pack
from .parts import WindowPart, frequent_parts

log = logging.getLogger("mcsynth")

# A batch knows the rules of the earlier ones, so the result does not depend on the workers.
_PARTS_A_JOB, _JOBS_A_BATCH = 25, 8
_GUIDED, _EXHAUSTIVE = Sweep(0, 0, 0.03, (Pass(2, wide=True),)), Sweep(0, 0, 0.01)
_LONGEST_ENUMERATED = 1
_COMMON_MNEMONICS = 18
_SHARE_FOR_READING = 0.15  # of a time-out; sorting the parts into kinds takes about as long
_PATIENCE = 600  # seconds for one job


class Learning(NamedTuple):
    pack: Pack
    searched: int  # parts
    is_cut_short: bool


def learn(
    windows: Iterable[Window],
    cost: Cost,
    features: tuple[str, ...],
    most_parts: int,
    cache: RuleCache,
    executor: Executor,
    budget: Budget,
) -> Learning:
    """Return the rules that searching `most_parts` parts gives. Ctrl-C keeps those found so far."""
    pack, searched = Pack.of(cost.isa, ()), 0
    parts = frequent_parts(_read(windows, budget))[:most_parts]
    parts.sort(key=lambda part: part.end - part.start)  # a short rule makes longer ones needless
    used = Counter(
        x.form.mnemonic for each in parts for x in each.window.program[each.start : each.end]
    )
    common = tuple(mnemonic for mnemonic, _ in used.most_common(_COMMON_MNEMONICS))
    jobs = [parts[start : start + _PARTS_A_JOB] for start in range(0, len(parts), _PARTS_A_JOB)]
    for _, numbered in groupby(enumerate(jobs), lambda pair: pair[0] // _JOBS_A_BATCH):
        if executor.has_stopped or budget.exhausted:
            break
        batch = [job for _, job in numbered]
        learner = _Learner(pack, cost, features, cache, common)
        results = executor.map(learner, batch, patience=_PATIENCE)
        for job, found in zip(batch, results, strict=False):
            if not isinstance(found, Lost):
                searched += len(job)
                for example, record in found:
                    pack = _extended(pack, record, example.region(), cost)
        log.info("searched %d of %d parts: %d rules", searched, len(parts), len(pack.records))
    return Learning(pack, searched, searched < len(parts) or budget.exhausted)


def _read(windows: Iterable[Window], budget: Budget) -> Counter[Window]:
    """Count windows for a share of the time. That starts once a whole program has been analysed."""
    counts, reading = Counter[Window](), None
    with cut_off(budget):
        for window in windows:
            reading = reading or Budget(seconds=budget.seconds_left * _SHARE_FOR_READING)
            counts[window] += 1
            if reading.exhausted:
                break
    return counts


def _extended(pack: Pack, record: int, example: Region, cost: Cost) -> Pack:
    """Add a rule, unless the others do as well on its example."""
    wider = replace(pack, records=(*pack.records, record))
    is_new = cost(_by_rules(wider, example, cost)) < cost(_by_rules(pack, example, cost))
    return wider if is_new and len(wider.records) <= MOST_RULES else pack


@lru_cache(maxsize=4)
def _index(pack: Pack) -> RuleIndex:
    return RuleIndex([pack])


def _by_rules(pack: Pack, region: Region, cost: Cost) -> Program:
    return with_rules(_index(pack), cost, region.body, region.live_out, region.frame)


@dataclass(frozen=True)
class _Learner:
    known: Pack
    cost: Cost
    features: tuple[str, ...]
    cache: RuleCache
    mnemonics: tuple[str, ...]  # the common ones

    def __call__(self, parts: list[WindowPart]) -> list[tuple[Window, int]]:
        """Return the record of each new rule, with its example."""
        pack, cost, found = self.known, self.cost, []

        def learns(window: Window, better: Program) -> bool:
            nonlocal pack
            region = window.region()
            if cost(better) >= cost(_by_rules(pack, region, cost)):
                return False
            if (record := learned_rule(region, better, cost)) is not None:
                pack = replace(pack, records=(*pack.records, record))
                found.append((window, record))
            return record is not None

        for part in parts:
            window = part.window.part(part.start, part.end)
            better = self._search(window.region(), part.is_first)
            if better is not None and learns(window, better):
                for old, new in analogies(cost.isa, window.program, better, self.mnemonics):
                    if is_gain(cost, old, new):
                        learns(replace(window, code=cost.isa.codec.encode(old)), new)
        return found

    def _search(self, region: Region, is_thorough: bool) -> Program | None:
        """Return cheaper code for a region, from the cache if it has been searched before."""
        isa, cost = region.isa, self.cost
        numbering = Numbering(isa, region.body, region.live_out)
        key = [
            ["learn", cost.name, cost.cpu, self.features, repr(isa.codec.encode(region.body))],
            sorted(at.name for at in region.frame or ()),
            [region.live_out.get(at, 0) for at in isa.locations],
        ]
        if known := self.cache.get(
            isa, key, lambda rows: rows and replacement_in(numbering, rows[0])
        ):
            return known.found
        try:
            spec = region.spec()
        except InputError:
            return None
        forms = tuple(form for form in isa.forms_with(self.features) if not form.synchronizes)
        budget, best = Budget(), region.body
        task = Task(spec, forms, cost, examples(spec, budget.share(_GUIDED.work)))
        is_short = len(best) <= _LONGEST_ENUMERATED and not (spec.allowed or spec.events)
        for sweep in (_GUIDED, _EXHAUSTIVE)[: 1 + (is_short and is_thorough)]:
            if (found := sweep.search(task, best, budget)) is not None:
                best = found
        gains = cost(best) < cost(region.body)
        self.cache.put(
            isa, key, _GUIDED.work, [entry_for(numbering, best, exact=True)] if gains else None
        )
        return best if gains else None
