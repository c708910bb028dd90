"""Guided searches that start from the best program so far."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..budget import Budget
from ..machine import Cpu
from ..spec import Goal, Spec
from ..term import subterms
from .explicit import MOST_GUIDED_TERMS, explicit_spec, is_short
from .guided import Pass, guided
from .task import Task, computed_by
from .variants import with_double_shifts

POLISH = (Pass(2, generous=True, ties=True), Pass(16, True, True), Pass(8, True, True, ties=True))
_DOUBLING = (Pass(4, generous=True), Pass(16, True, True))
_DOUBLING_WORK = 0.15  # nominal seconds


def polish(task: Task, budget: Budget, passes: Sequence[Pass] = POLISH) -> Iterator[None]:
    """Search among the values that the best program computes, to place them anew."""
    if task.best and (explicit := explicit_spec(task)) and is_short(explicit):
        computed = computed_by(task.spec, task.best.program)
        if len(subterms(computed)) < MOST_GUIDED_TERMS:
            yield from follow_double_shifts(task, budget, _spec_of_best(task))
            yield from guided(task, budget, explicit, lambda: computed, passes)


def follow_double_shifts(task: Task, budget: Budget, spec: Spec) -> Iterator[None]:
    """Double shifts are slow and long, so only a count of instructions gains by them."""
    if task.cost.name == "length" and (doubled := with_double_shifts(spec)):
        variant, operands = doubled
        hints = [term for shift, parts in operands.items() for term in (shift, *parts)]
        yield from guided(
            task, budget.share(_DOUBLING_WORK), variant, hints.copy, _DOUBLING, operands
        )


def _spec_of_best(task: Task) -> Spec:
    """The task's spec, with the registers' goals said as the best program computes them."""
    assert task.best
    cpu, spec = Cpu(task.spec.isa).run(task.best.program), task.spec
    goals = {at: Goal(cpu.peek(at), spec.goals[at].care) for at in spec.isa.registers}
    return replace(spec, goals={**spec.goals, **goals})
