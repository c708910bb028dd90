"""A draft as a sweep sees it: the rule cache answers for the parts that were searched before."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ..budget import Budget
from ..errors import InputError
from ..machine import Price, Program
from ..machine.dataflow import dataflow, linked
from ..opt.rules.cache import RuleCache
from ..opt.rules.entries import entry_for, replacement_in
from ..opt.rules.keys import Numbering
from ..program.windows import Window
from ..search import Settings, search
from ..search.enumerate import kernel_for
from ..search.examples import examples
from ..search.task import Task
from ..search.windows import Sweep
from ..spec import Spec
from ..spec.region import Region
from .draft import Draft, Step
from .tidy import plainer

_VECTOR_EFFORT = 2  # times a sweep's work
_WORK_A_VECTOR_STEP = 0.08  # more, since the values amid a window are searched for first


@dataclass
class _Part(Task):
    window: Window = field(kw_only=True)

    def price(self, program: Program) -> Price:
        return (
            (math.inf,) if self.window.disturbs_unwinding(program[:-1]) else super().price(program)
        )


@dataclass(frozen=True)
class CachedDraft:
    draft: Draft
    cache: RuleCache
    context: object  # all else that a search's result depends on, as JSON

    @property
    def program(self) -> Program:
        return self.draft.program

    def improve(self, start: int, end: int, sweep: Sweep, budget: Budget) -> bool:
        draft, isa = self.draft, self.draft.isa
        old = draft.program[start:end]
        if sweep.stride == 1:  # shorter parts have had sweeps of their own
            if len(old) < sweep.length or len(old) - 1 not in linked(isa, old):
                return False
        elif len(old) <= sweep.stride:
            return False
        region = draft.region(start, end)
        numbering = Numbering(isa, old, draft.live[end])
        moved = {term.name for each in old for term in dataflow(isa, each).outputs}
        kept = [
            name for name in draft.window.keeps if name in moved or name == isa.stack_pointer.name
        ]
        roles = [numbering.names(region.frame or ()), numbering.names(isa.named(kept))]
        kind = [self.context, bool(sweep.passes), draft.idioms.size(*old)]
        key = [*kind, roles, numbering.liveness(), numbering.key()]
        known = self.cache.get(
            isa, key, lambda rows: rows if rows is None else replacement_in(numbering, rows)
        )
        if known and known.found is None and known.effort >= sweep.work:
            return False
        if known and known.found is not None and self._take(start, end, known.found, budget):
            return True
        outline = [*kind, numbering.outline()]
        misses, has_gained = self.cache.get(isa, outline, bool) or (0, False)
        if sweep.stride == 1 and misses and not has_gained:  # short parts like this never gain
            return False
        if not sweep.passes and not kernel_for(isa).is_ready(budget):
            return False
        found = self._search(region, sweep, budget)
        if found is not None or not budget.exhausted:
            self.cache.put(
                isa, key, sweep.work, None if found is None else entry_for(numbering, found)
            )
            self.cache.put(isa, outline, misses + (found is None), has_gained or found is not None)
        return found is not None and self._take(start, end, found, budget)

    def _take(self, start: int, end: int, found: Program, budget: Budget) -> bool:
        step = Step(start, end, found)
        return self.draft.take(plainer(self.draft, step), budget) or self.draft.take(step, budget)

    def _search(self, region: Region, sweep: Sweep, budget: Budget) -> Program | None:
        try:
            spec = region.spec()
        except InputError:
            return None
        if not sweep.passes and (spec.allowed or spec.events or spec.has_vectors):
            return None
        if spec.has_vectors:
            return self._search_vectors(spec, region.body, sweep, budget)
        draft, share = self.draft, budget.share(sweep.work)
        task = _Part(
            spec, draft.idioms.forms, draft.cost, examples(spec, share), window=draft.window
        )
        task.max_bytes = draft.idioms.size(*region.body) if draft.in_place else math.inf
        found = sweep.search(task, region.body, share)
        return found if task.bound < draft.cost(region.body) else None

    def _search_vectors(
        self, spec: Spec, old: Program, sweep: Sweep, budget: Budget
    ) -> Program | None:
        draft, work = self.draft, sweep.work * _VECTOR_EFFORT
        work += _WORK_A_VECTOR_STEP * min(len(old) - 1, 3)
        settings = Settings(
            draft.cost.name,
            draft.cost.cpu,
            sorted(draft.vector_features(old)),
            max_bytes=int(draft.idioms.size(*old)) if draft.in_place else None,
            work_after_answer=work,
            work_without_answer=work,
        )
        outcome = search(spec, settings, old)
        if outcome.stopped == "interrupted":
            raise KeyboardInterrupt
        budget.spend(work)
        return next((x.program for x in outcome.answers if x.price[0] < draft.cost(old)), None)
