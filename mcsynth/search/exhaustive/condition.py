"""The cheapest way to get a truth value into the flags, in any form that code can test."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache, partial

from ...budget import Budget
from ...machine import Cpu, Form, Isa, Program
from ...proof import Verdict
from ...spec import Goal
from ...term import Term, eq, leaves, substitute, subterms
from ..task import Answer, Task
from .shapes import blank_run
from .strategy import Exhaustive
from .tables import TRUTH


@dataclass(frozen=True)
class Condition:
    """After `program`, the wanted truth value is `test`, a term over the flags' `initial`s."""

    program: Program
    test: Term


def cheapest_condition(task: Task, wanted: Term, budget: Budget) -> Condition | None:
    """Proved code that meets `task.spec` and leaves `wanted` for a flag-reading instruction.

    The spec says what may be overwritten, so it must leave flags free. The search goes on until
    nothing cheaper is left or the budget is spent.
    """
    readers = _readers(task.spec.isa, task.forms)
    spec = replace(task.spec, goals={**task.spec.goals, TRUTH: Goal.exactly(wanted)})
    inner = _ConditionTask(spec, (*task.forms, *readers), task.cost, task.tests, counts=task.counts)
    inner.outer, inner.wanted, inner.readers = task, wanted, readers
    if Exhaustive.applies(inner):
        Exhaustive(inner).run(budget)
    if not inner.best:
        return None
    return Condition(inner.best.program[:-1], readers[inner.best.program[-1].form])


class _ConditionTask(Task):
    """Its programs end in a reader, and are proved as a relation on the flags before it."""

    outer: Task
    wanted: Term
    readers: dict[Form, Term]

    def offer(self, program: Program, budget: Budget) -> Verdict | None:
        real, spec = program[:-1], self.outer.spec
        if [step.form in self.readers for step in program] != [False] * len(real) + [True]:
            return None
        finals = {flag.initial: flag.final for flag in spec.isa.flags}
        (test,) = substitute([self.readers[program[-1].form]], finals)
        spec = replace(spec, relation=spec.relation & eq(test, self.wanted))
        task = replace(self.outer, spec=spec, best=self.best)
        verdict = task.offer(real, budget)
        if task.best and task.best is not self.best:
            self.best = Answer(program, task.best.code, task.best.price)
        return verdict


@lru_cache(maxsize=16)
def _readers(isa: Isa, forms: tuple[Form, ...]) -> dict[Form, Term]:
    """Nameless forms that set `TRUTH`, one for each test of the flags and for its negation.

    A form tests the flags if its result depends on them through one truth value alone.
    """
    flags = {flag.initial for flag in isa.status_flags}
    tests: dict[Term, None] = {}
    for form in forms:
        results = [value for value in blank_run(isa, form).written.values() if value.width > 1]
        used = {arg for term in subterms(results) if term.width > 1 for arg in term.args}
        used = {arg for arg in used if arg.width == 1 and flags.intersection(leaves([arg]))}
        if len(used) == 1 and flags.issuperset(leaves(used)):
            tests |= dict.fromkeys(test for term in used for test in (term, ~term))
    return {Form("", (), partial(_read, test)): test for test in tests}


def _read(test: Term, cpu: Cpu) -> None:
    cpu[TRUTH] = test
