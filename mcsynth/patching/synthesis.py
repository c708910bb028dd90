"""Synthesis of code that may leave: a test for each decision, then code for each outcome."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from ..budget import Budget
from ..machine import Code, Cost, Form, Isa, Program
from ..machine.jumps import jump
from ..proof import Proved, check
from ..search import Settings, search
from ..search.branching import splits
from ..search.examples import examples
from ..search.task import Task
from ..spec import Spec
from ..term import FALSE, TRUE, Term, ite, substitute
from ..term.operators import AND, ITE, NOT, OR
from .exits import NEXT, exit_of, leaving

# In nominal seconds. A patch has several parts and may have many sites, so each search is brief.
_WORK_AFTER_ANSWER, _WORK_TO_SHRINK = 0.01, 0.5
_SHARE_OF_TIME = 0.25  # of what is left, for one search


class NoCodeFound(Exception):
    """No code was found, or it was not proved."""


class Synthesizer:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._settings = replace(settings, work_after_answer=_WORK_AFTER_ANSWER, branches=True)
        self._budget = budget

    def program(
        self, spec: Spec, next_pc: Term, restated: Callable[[Term], Term], work: float, small: bool
    ) -> Program | None:
        """Return code whose paths each end in an exit. `restated` applies to the branches."""
        settings = replace(self._settings, work_without_answer=work)
        if small:
            settings = replace(settings, cost="size", work_after_answer=_WORK_TO_SHRINK)

        def in_terms_of_spec(chosen: Term) -> Term:
            if chosen.op is not ITE:
                return chosen
            return ite(restated(chosen.args[0]), *map(in_terms_of_spec, chosen.args[1:]))

        return self._leaving(spec, in_terms_of_spec(next_pc), settings)

    def _leaving(self, spec: Spec, next_pc: Term, settings: Settings) -> Program | None:
        isa = spec.isa
        if next_pc.op is not ITE:
            body = self._straight(spec, settings)
            return None if body is None else (*body, leaving(isa, next_pc))
        condition = next_pc.args[0]
        while condition.op in (AND, OR, NOT):  # one comparison at a time, as compilers do
            condition = condition.args[0]
        tests = examples(spec, Budget(settings.work_without_answer))
        task = Task(spec, isa.forms_with(settings.features), Cost(isa), tests)
        targets = [substitute([next_pc], {condition: each})[0] for each in (FALSE, TRUE)]
        for test, form, arms in splits(
            task, condition, self._budget, lambda part, _: self._straight(part, settings)
        ):
            possible = [(arm, target) for arm, target in zip(arms, targets, strict=True) if arm]
            if len(possible) == 1:
                return self._leaving(spec, possible[0][1], settings)
            stay, taken = (self._leaving(arm, target, settings) for arm, target in possible)
            if stay and taken:
                return test + _branch(isa, form, stay, taken)
        return None

    def _straight(self, spec: Spec, settings: Settings) -> Program | None:
        if isinstance(check(spec, Code(b""), Budget(_WORK_TO_SHRINK)), Proved):
            return ()
        left = self._budget.seconds_left
        timeout = None if left == math.inf else max(left, 0) * _SHARE_OF_TIME
        outcome = search(spec, replace(settings, timeout=timeout))
        if outcome.stopped == "interrupted":
            raise KeyboardInterrupt
        return outcome.answers[0].program if outcome.answers else None


def _branch(isa: Isa, form: Form, stay: Program, taken: Program) -> Program:
    """Join two arms by a branch. An arm that only leaves needs no code. The onward arm is last."""
    assert isa.branching
    onward = leaving(isa, NEXT)
    if len(stay) == 1 and (len(taken) > 1 or taken[0] == onward):
        form, stay, taken = isa.branching.opposites[form], taken, stay
    if len(taken) == 1 and (target := exit_of(taken[0])):
        return (jump(form, target), *stay)
    return (jump(form, len(stay)), *stay, *taken)
