"""Searching the parts of a window, each pattern once."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..machine import Isa, Price, Program
from ..machine.dataflow import Dataflow, dataflow
from ..program.windows import Window, window_spec
from ..search.examples import examples
from ..search.exhaustive import Exhaustive, kernel_for
from ..search.guided import Pass, guided
from ..search.task import Answer, Task
from .cache import RuleCache
from .draft import Draft, Step
from .pattern import Pattern
from .tidy import plainer


class Sweep(NamedTuple):
    """Parts of `length` instructions, `stride` apart, each searched for `work` nominal seconds."""

    length: int
    stride: int
    work: float
    passes: tuple[Pass, ...] = ()  # of the guided search; without any, the search is exhaustive
    most_misses: float = math.inf  # after which parts with an outline that never gained are skipped


@dataclass
class _Part(Task):
    window: Window = field(kw_only=True)

    def price(self, program: Program) -> Price:
        return super().price(program) if self.window.admits(program) else (math.inf,)


@dataclass(frozen=True)
class Searcher:
    draft: Draft
    cache: RuleCache
    context: object  # all else that a search's result depends on, as JSON

    def run(self, sweep: Sweep, budget: Budget) -> None:
        """From the end, since a change can make what comes before it dead."""
        draft = self.draft
        end = len(draft.program)
        while end > 0 and not budget.exhausted:
            start, length = max(0, end - sweep.length), len(draft.program)
            if sweep.stride == 1:  # shorter parts have had sweeps of their own
                is_new = end - start == sweep.length and _is_linked(
                    draft.isa, draft.program[start:end]
                )
            else:
                is_new = end - start > sweep.stride
            if is_new and self._improve(start, end, sweep, budget):
                end += len(draft.program) - length
            else:
                end = end - sweep.stride if start else 0

    def _improve(self, start: int, end: int, sweep: Sweep, budget: Budget) -> bool:
        draft, isa = self.draft, self.draft.isa
        old = draft.program[start:end]
        try:
            part = draft.part(start, end)
        except InputError:
            return False
        pattern = Pattern(isa, old, draft.live[end])
        moved = {term.name for each in old for term in dataflow(isa, each).outputs}
        kept = [name for name in part.keeps if name in moved or name == isa.stack_pointer.name]
        roles = [pattern.names(isa.named(names)) for names in (part.frame, kept)]
        kind = [self.context, bool(sweep.passes), len(part.code.data)]
        key = [*kind, roles, pattern.liveness(), pattern.dump(old)]
        known = self.cache.get(isa, key, lambda rows: rows if rows is None else pattern.load(rows))
        if known and known.found is None and known.effort >= sweep.work:
            return False
        if known and known.found is not None and self._take(start, end, known.found, budget):
            return True
        outline = [*kind, pattern.outline()]
        misses, has_gained = self.cache.get(isa, outline, bool) or (0, False)
        if misses >= sweep.most_misses and not has_gained:
            return False
        if not sweep.passes and not kernel_for(isa).is_ready(budget):
            return False
        found = self._search(part, old, sweep, budget.share(sweep.work))
        if found is not None or not budget.exhausted:
            self.cache.put(isa, key, sweep.work, None if found is None else pattern.dump(found))
            self.cache.put(isa, outline, misses + (found is None), has_gained or found is not None)
        return found is not None and self._take(start, end, found, budget)

    def _take(self, start: int, end: int, found: Program, budget: Budget) -> bool:
        step = Step(start, end, found)
        return self.draft.take(plainer(self.draft, step), budget) or self.draft.take(step, budget)

    def _search(self, part: Window, old: Program, sweep: Sweep, budget: Budget) -> Program | None:
        try:
            spec = window_spec(part)
        except InputError:
            return None
        cost = self.draft.cost
        task = _Part(spec, self.draft.idioms.forms, cost, [], window=part)
        task.best = first = Answer(old, part.code, cost.price(old))
        if self.draft.in_place:
            task.max_bytes = len(part.code.data)
        if sweep.passes:
            task.tests += examples(spec, budget)
            for _ in guided(task, budget, passes=sweep.passes):
                pass
        elif not spec.allowed and not spec.events and Exhaustive.applies(task):
            task.tests += examples(spec, budget)
            Exhaustive(task).run(budget)
        return task.best.program if task.bound < first.price[0] else None


def _is_linked(isa: Isa, program: Program) -> bool:
    """Whether the first instruction has to do with the last, by way of any others."""
    flows = [dataflow(isa, each) for each in program]

    def follows(earlier: Dataflow, later: Dataflow) -> bool:
        return (
            not set(earlier.outputs).isdisjoint(later.inputs)
            or any(term.width > 1 and term in later.outputs for term in earlier.inputs)
            or not {*earlier.stores, *earlier.loads}.isdisjoint(later.loads)
            or not (earlier.inputs or later.inputs)
        )

    reached = flows[:1]
    for flow in flows[1:]:
        if any(follows(each, flow) for each in reached):
            reached.append(flow)
    return reached[-1] is flows[-1]
