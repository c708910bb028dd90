"""The search as a whole: strategies take turns on one task until there is a reason to stop."""

from __future__ import annotations

import math
from dataclasses import replace

from ..budget import Budget
from ..deadline import cut_off
from ..machine import Cost, Program
from ..machine.jumps import has_jumps
from ..spec import Spec
from .advice import advice
from .examples import examples
from .portfolio import Portfolio
from .settings import Answer, Outcome, Settings, Stop
from .task import LEAKY, LONG, UNLINKABLE, GoodEnough, Task, may_jump
from .vector_strategies import gains_by_vectors, strategies_for

_SHARE_FOR_LONG_CODE = 0.85  # of the time for several programs, since annealing finds many
_PART_WORK, _PART_WORK_AFTER_ANSWER = 2.0, 0.1  # for each piece between jumps
_BORROWING = 4  # instructions save, fill, read and restore a vector register that must be kept


def search(spec: Spec, settings: Settings, start: Program | None = None) -> Outcome:
    """`start` is a program that is known to do the job; nothing costlier is returned."""
    if settings.count > 1:
        return _several(spec, settings, start)
    if skips_vectors := spec.has_vectors and not gains_by_vectors(spec, start):
        spec = spec.without_vectors()
    timeout = settings.timeout
    budget = Budget(settings.work_without_answer) if timeout is None else Budget(seconds=timeout)
    task = Task.of(spec, settings, start)
    portfolio = Portfolio(task, budget, settings, strategies_for(spec))
    jumps = may_jump(spec, settings, start)
    stopped: Stop = "timeout"
    try:
        if start is not None:
            task.offer(start, Budget())
        with cut_off(budget):
            task.tests[:0] = examples(spec, budget)
            if jumps:
                _with_jumps(task, budget, settings, start)
            if task.max_bytes < math.inf and not task.best:
                _fit_first(task, budget, settings, start)
            stopped = portfolio.run()
    except GoodEnough:
        stopped = "max-cost"
    except KeyboardInterrupt:
        stopped = "interrupted"
    if task.best and task.best.program != start and stopped != "interrupted":
        task.drop_unread_results()
    # The lower bounds speak of straight-line code, and it takes two instructions to branch.
    lower_bound = min(task.lower_bound, task.cost.least(2)) if jumps else task.lower_bound
    if skips_vectors and task.max_bytes >= _BORROWING:
        lower_bound = min(lower_bound, task.cost.least(_BORROWING, computes=True))
    if task.counts[UNLINKABLE] or task.counts[LEAKY]:  # it may have stood for one that would do
        lower_bound = min(lower_bound, task.cost.least(1))
    stopped = "exhausted" if stopped == "optimal" and task.bound > lower_bound else stopped
    outcome = Outcome("undecided", searched=portfolio.searched, stopped=stopped)
    outcome = replace(outcome, counts=dict(task.counts), runners_up=tuple(task.runners_up))
    if task.best and (settings.max_cost is None or stopped == "max-cost"):
        optimal = task.bound <= lower_bound
        return replace(outcome, status="ok", answers=(task.best,), optimal=optimal)
    limit = math.inf if settings.max_cost is None else math.nextafter(settings.max_cost, math.inf)
    status = "none" if lower_bound >= limit else "undecided"
    if task.best:
        claim = "no program costs" if status == "none" else "found no program that costs"
        message = f"{claim} at most {settings.max_cost:g}; the cheapest found costs {task.bound:g}"
    else:
        message = "no program exists" if status == "none" else "found no program"
        if stopped != "interrupted":
            message += f": {advice(task, status == 'none')}"
    return replace(outcome, status=status, message=message)  # type: ignore[arg-type]


def _with_jumps(task: Task, budget: Budget, settings: Settings, start: Program | None) -> None:
    from .branching import offer_better_blocks, offer_branching

    def solve(spec: Spec, known: Program | None) -> Program | None:
        timeout = None if settings.timeout is None else max(0, budget.seconds_left) / 8
        part = replace(settings, max_cost=None, max_bytes=None, timeout=timeout, branches=not known)
        part = replace(
            part, work_after_answer=_PART_WORK_AFTER_ANSWER, work_without_answer=_PART_WORK
        )
        outcome = search(spec, part, known)
        if outcome.stopped == "interrupted":
            raise KeyboardInterrupt
        budget.spend(_PART_WORK_AFTER_ANSWER if outcome.answers else _PART_WORK)
        return outcome.answers[0].program if outcome.answers else None

    if start and has_jumps(start):
        offer_better_blocks(task, budget, start, solve)
    else:
        offer_branching(task, budget, solve)


def _several(spec: Spec, settings: Settings, start: Program | None) -> Outcome:
    """Part of the time goes to the cheapest program, and the rest to others."""
    from .variety import with_variety

    timeout = settings.timeout
    budget = Budget(seconds=math.inf if timeout is None else timeout)
    is_long = len(start or ()) > LONG
    share = _SHARE_FOR_LONG_CODE if spec.isa.backend and is_long else 0.5
    outcome = search(spec, replace(settings, count=1, timeout=timeout and timeout * share), start)
    answers = _with_runners_up(outcome, spec, settings, start, budget)
    if len(answers) >= settings.count - settings.spare * is_long:  # breeding long code is slow
        return replace(outcome, answers=answers)
    return with_variety(outcome, spec, settings, budget, start) if outcome.answers else outcome


def _with_runners_up(
    outcome: Outcome, spec: Spec, settings: Settings, start: Program | None, budget: Budget
) -> tuple[Answer, ...]:
    """Return the answer, and as many other proved programs as the search came by and are wanted."""
    answers = {each.program: each for each in outcome.answers}
    for program in outcome.runners_up if answers and settings.max_cost is None else ():
        if program not in answers and len(answers) < settings.count and not budget.exhausted:
            task = Task.of(spec, settings, start)
            task.offer(program, budget)
            answers |= {program: task.best} if task.best else {}
    return tuple(answers.values())


def _fit_first(task: Task, budget: Budget, settings: Settings, start: Program | None) -> None:
    """Programs that are too long are the way to one that fits, so search by size until one does."""
    sized = Task(task.spec, task.forms, Cost(task.spec.isa, "size"), task.tests)
    sized.counts, sized.good_enough, sized.exposed = task.counts, task.max_bytes, task.exposed
    sized.guarded = task.guarded
    patient = replace(settings, work_after_answer=math.inf)
    try:
        if start is not None:
            sized.offer(start, Budget())
        Portfolio(sized, budget, patient, strategies_for(task.spec)).run()
    except GoodEnough:
        assert sized.best
        task.offer(sized.best.program, Budget())
