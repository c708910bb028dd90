"""Synthesizing the planner's parts, each shape once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ...budget import Budget
from ...machine import Access, Cost, Isa, Location, Program, RegisterKind
from ...spec import Goal, Spec
from ...term import TRUE, Term, eq, subterms, ult
from ...term.operators import ASHR, LOAD, LSHR, SHL, STORE, UDIV, UREM
from ..examples import examples
from ..guided import QUICK, Pass, guided
from ..restate import hints
from ..task import GoodEnough, Task
from .allocate import Part

_PASSES = (*QUICK, Pass(128, True, True, False))


class PartSolver:
    def __init__(self, task: Task, budget: Budget) -> None:
        self._task, self._budget, self._isa = task, budget, task.spec.isa
        self._cached = cache(self._search)
        self.general = _general_registers(self._isa)

    def solve(self, part: Part | Program) -> Program | None:
        if not isinstance(part, Part):
            return part
        # Most parts need no spare register, and then the same code serves wherever they recur.
        flags = tuple(at for at in part.scratch if at in self._isa.flags)
        spare = tuple(at for at in part.scratch if at not in flags)
        code = self._cached(part._replace(scratch=flags), QUICK[:1])
        if code is None:
            code = self._cached(part._replace(scratch=spare[:4] + flags), _PASSES)
        return code

    def _search(self, part: Part, passes: Sequence[Pass]) -> Program | None:
        spec = _spec_of(self._isa, part)
        tests = examples(spec, self._budget)
        task = Task(spec, self._task.forms, Cost(self._isa), tests, good_enough=float("inf"))
        task.counts = self._task.counts
        try:
            for _ in guided(task, self._budget, spec, lambda: hints(spec), passes):
                pass
        except GoodEnough:
            pass
        return task.best.program if task.best else None


def _spec_of(isa: Isa, part: Part) -> Spec:
    goals = {at: Goal.exactly(at.initial) for at in isa.locations}
    goals |= {at: Goal.exactly(term) for at, term in part.results}
    memory, pointer = part.memory or isa.initial_memory, isa.stack_pointer
    terms = subterms([memory, *(term for _, term in part.results)])
    allowed = tuple(
        Access(t.args[1], (t.width or t.args[2].width) // 8, t.op is STORE, pointer.initial)
        for t in terms
        if t.op in (LOAD, STORE)
    )
    pre = _guarantee(part.results[0][1]) if part.results else TRUE
    levels = (pointer.initial, goals[pointer].value)
    spec = Spec(isa, goals, memory, pre=pre, allowed=allowed, stack_values=levels)
    return spec.with_scratch(part.scratch)


def _guarantee(term: Term) -> Term:
    """What `made_total` has arranged for this operation's second operand."""
    if term.op in (SHL, LSHR, ASHR) and not term.args[1].is_const:
        return ult(term.args[1], term.width)
    return ~eq(term.args[1], 0) if term.op in (UDIV, UREM) else TRUE


def _general_registers(isa: Isa) -> list[Location]:
    """Those that most forms accept, but for the stack pointer."""
    kinds = [kind for form in isa.forms for kind in form.kinds if isinstance(kind, RegisterKind)]
    widest = max((kind.choices for kind in kinds if kind.width == isa.word), key=len)
    return [at for at in isa.registers if at in widest and at is not isa.stack_pointer]
