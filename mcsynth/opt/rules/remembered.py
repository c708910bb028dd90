"""Optimizing one piece of code with the help of the rule cache."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ...budget import Budget
from ...machine import Cost, Program
from ...machine.jumps import has_jumps
from ...search import Outcome, Settings, search
from ...search.dispatch import guarded_extensions
from ...search.task import Task
from ...search.timing_leaks import exposed_inputs
from ...spec import Spec
from ...term.warm_up import has_done_without
from .cache import RuleCache
from .entries import entry_for, replacement_in
from .keys import Numbering
from .start import after_rules

_LONGEST = 1000  # instructions; the time to make a key grows with the square of their number


def remembered_search(spec: Spec, settings: Settings, code: Program, cache: RuleCache) -> Outcome:
    """Search from the cached result for similar code, unless this very search is cached."""
    limits = settings.max_cost, settings.max_bytes
    is_plain = limits == (None, None) and settings.count == 1 and not settings.branches
    if not is_plain or callable(settings.cost) or has_jumps(code) or len(code) > _LONGEST:
        return search(spec, settings, after_rules(spec, settings, code))
    isa, live = spec.isa, spec.live_bits
    clock = Budget(seconds=settings.timeout or 0)
    numbering = Numbering(isa, code, live)
    context = ["opt", settings.cost, settings.cpu, sorted(settings.features)]
    similar = [context, numbering.liveness(), numbering.key()]
    same = [context, repr((isa.codec.encode(code), live, spec.temporaries)), spec.pre.rank]
    effort = settings.work_after_answer if settings.timeout is None else settings.timeout
    cost = Cost.of(isa, settings.cost, settings.cpu)
    task = Task(spec, isa.forms_with(settings.features), cost, [])
    task.exposed, task.guarded = exposed_inputs(spec, code), guarded_extensions(spec.isa, code)
    exact, rule = (
        cache.get(isa, key, partial(replacement_in, numbering)) for key in (same, similar)
    )
    for known in filter(None, (exact, rule)):
        if set(task.forms) >= {each.form for each in known.found if each not in code}:
            task.offer(known.found, Budget())
    if (ruled := after_rules(spec, settings, code)) != code:
        task.offer(ruled, Budget())
    if exact and task.best and task.best.program == exact.found and exact.effort >= effort:
        searched = "nothing anew, as the cache has the result of this search; --no-cache repeats it"
        return Outcome("ok", (task.best,), searched=searched, stopped="work")
    is_better = task.best and task.best.price < task.price(code)
    settings = replace(settings, timeout=settings.timeout and max(0, clock.seconds_left))
    outcome = search(spec, settings, task.best.program if task.best and is_better else code)
    for answer in outcome.answers:
        # A claim to be optimal is never taken from the cache, so such a search is made again.
        is_spent = not outcome.optimal and outcome.stopped != "interrupted"
        cache.put(
            isa,
            same,
            effort if is_spent and not has_done_without() else -1,
            entry_for(numbering, answer.program, exact=True),
        )
        if answer.program != code:
            cache.put(isa, similar, 0, entry_for(numbering, answer.program))
    return outcome
