"""One round's work on one window, as a worker does it."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from ..budget import Budget
from ..machine import Cost, Isa
from ..opt.rules.cache import RuleCache
from ..opt.rules.entries import entry_for, replacement_in
from ..opt.rules.index import rule_index
from ..opt.rules.keys import Numbering
from ..program.windows import Window
from ..search import Settings
from ..search.guided import Pass
from ..search.windows import Sweep
from ..term.warm_up import has_done_without
from .base_registers import base_registers
from .cached_draft import CachedDraft
from .draft import Change, Draft, Step
from .idioms import Idioms
from .tidy import by_rules, dead_code, shorter_encodings

log = logging.getLogger("mcsynth")


_NARROW, _WIDE = (Pass(2, wide=True),), (Pass(8, wide=True),)
# The searches of each round. The first round also takes the steps that need none.
SEARCHES: tuple[tuple[Sweep, ...], ...] = (
    (Sweep(1, 1, 0.02, _NARROW),),
    (Sweep(2, 1, 0.02, _NARROW),),
    (Sweep(3, 1, 0.02, _NARROW),),
    (Sweep(6, 3, 0.04, _NARROW),),
    (Sweep(1, 1, 0.01), Sweep(2, 1, 0.01)),
    (Sweep(12, 6, 0.08, _WIDE),),
)


@dataclass(frozen=True)
class Progress:
    """How many rounds a window has had, and its changes so far."""

    window: Window
    rounds: int = 0
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Job:
    """One round, to be run on each window."""

    settings: Settings
    in_place: bool
    cache: RuleCache
    searches: bool = True
    round: int = 0
    deadline: float = math.inf

    @property
    def rounds(self) -> tuple[tuple[Sweep, ...], ...]:
        """Return each round's searches. For size the first has none, and saves the most."""
        if not self.searches:
            return ((),)
        return ((), *SEARCHES) if self.settings.cost == "size" else SEARCHES

    def __call__(self, progress: Progress) -> Progress:
        try:
            return self._advance(progress, Budget(seconds=self.deadline - time.time()))
        except MemoryError:
            raise
        except Exception:  # one window must not cost a run of hours
            code = progress.window.code.data.hex()
            log.exception("mcsynth has a bug that shows on %s; please report this:", code)
            return replace(progress, rounds=len(self.rounds))

    def _advance(self, progress: Progress, budget: Budget) -> Progress:
        window, settings, isa = progress.window, self.settings, progress.window.target
        cost = Cost.of(isa, settings.cost, settings.cpu)
        earlier = {Step(c.start, c.end, c.program(isa)): c for c in progress.changes}
        idioms = idioms_for(isa, tuple(settings.features))
        draft = Draft(window, cost, self.in_place, idioms, earlier)
        context = [cost.name, cost.cpu, sorted(settings.features), self.in_place]
        key, rounds = [context, repr(window) if self.searches else None], self.round
        is_first = self.searches and not (rounds or earlier)
        known = self.cache.get(isa, key, partial(_loaded_steps, draft)) if is_first else None
        if known and all(draft.take(step, budget) for step in known.found) and known.effort >= 1:
            rounds = int(min(known.effort, len(self.rounds)))
            _take_all(draft, self._by_rules, budget)  # the packs may be newer than the entry
        else:
            self._work(CachedDraft(draft, self.cache, context), budget)
            rounds += not budget.exhausted
        if self.searches and (not known or rounds > known.effort or draft.edits):
            # Rounds that had to do without the kernels are left for a later run.
            effort = min(rounds, 1) if has_done_without() else rounds
            self.cache.put(isa, key, effort, _stored_steps(draft))
        changes = (earlier.get(edit) or draft.change(edit, budget) for edit in draft.edits)
        return Progress(window, rounds, tuple(changes))

    def _work(self, code: CachedDraft, budget: Budget) -> None:
        """Run this round, and after a gain the earlier ones, which may now find more."""
        before = code.draft.edits
        self._run(self.round, code, budget)
        for earlier in range(self.round if code.draft.edits != before else 0):
            self._run(earlier, code, budget)

    def _run(self, number: int, code: CachedDraft, budget: Budget) -> None:
        proposers = dead_code, base_registers, self._by_rules, shorter_encodings
        for propose in proposers if number == 0 else ():
            _take_all(code.draft, propose, budget)
        for sweep in self.rounds[number]:
            for _ in sweep.over(code, budget):
                pass

    def _by_rules(self, draft: Draft) -> Iterator[Step]:
        return by_rules(draft, rule_index(draft.isa, draft.cost.name, self.settings.packs))


def _stored_steps(draft: Draft) -> list[object]:
    rows: list[object] = []
    for step, (start, end, new) in zip(draft.steps, draft.edits, strict=True):
        numbering = Numbering(draft.isa, draft.window.program[start:end], {})
        rows.append((step.start, step.end, entry_for(numbering, new, exact=True)))
    return rows


def _loaded_steps(draft: Draft, rows: Any) -> list[Step]:
    steps, old = list[Step](), draft.window.program
    for start, end, entry in rows:
        shift = sum(each.growth for each in steps)
        # Release 0.1.0 numbered the whole window.
        code = old if isinstance(entry, list) else old[start - shift : end - shift]
        new = replacement_in(Numbering(draft.isa, code, draft.live[-1]), entry)
        steps.append(Step(int(start), int(end), new))
    return steps


def _take_all(draft: Draft, propose: Callable[[Draft], Iterator[Step]], budget: Budget) -> None:
    while any(draft.take(step, budget) for step in propose(draft)):
        pass


@cache
def idioms_for(isa: Isa, features: tuple[str, ...]) -> Idioms:
    """Return the idioms of all forms but atomic ones, which would be new barriers."""
    return Idioms(
        isa, tuple(form for form in isa.forms_with(features) if not form.synchronizes), features
    )
