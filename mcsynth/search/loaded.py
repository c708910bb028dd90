"""Enumeration for code that reads memory, such as a function's arguments on the stack.

It searches as if what is read were in registers already. The guided search then folds the loads
back into the instructions that use them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..budget import Budget
from ..machine import Location
from ..spec import Goal, Spec
from ..term import TRUE, Term, leaves, resize, substitute, subterms
from ..term.operators import LOAD
from .enumerate import Enumerator
from .guided import QUICK, guided
from .planner.allocate import Part
from .planner.parts import PartSolver
from .task import Task, computed_by

_FOLDING = 0.2  # nominal seconds


def enumerate_loaded(task: Task, budget: Budget, jobs: int) -> Iterator[None]:
    solver = PartSolver(task, budget)
    homes = _homes(task.spec, solver.general)
    if not homes:
        return
    spec = _on_registers(task.spec, homes)
    inner = task.subtask(spec, budget)
    if not Enumerator.applies(inner):
        return
    seen = None
    loaded = {home.initial: resize(read, home.width) for read, home in homes.items()}
    for _ in Enumerator(inner, jobs=jobs).steps(budget):
        yield
        if inner.best and inner.best is not seen:
            seen = inner.best
            parts = (Part(((home, loaded[home.initial]),), None, ()) for home in homes.values())
            loads = [solver.solve(part) for part in parts]
            if None not in loads:
                task.offer(sum(filter(None, loads), ()) + seen.program, budget)
            hints = substitute(computed_by(spec, seen.program), loaded)
            passes = [each._replace(generous=True) for each in QUICK]
            yield from guided(task, budget.share(_FOLDING), task.spec, hints.copy, passes)


def _homes(spec: Spec, general: list[Location]) -> dict[Term, Location]:
    """A register that the spec does not read, for each load; none unless all have one."""
    isa = spec.isa
    if spec.memory is not isa.initial_memory or spec.relation is not TRUE or spec.events:
        return {}
    roots = [spec.pre, *spec.goal_values]
    reads = [term for term in subterms(roots) if term.op is LOAD]
    used = leaves(roots)
    unread = [register for register in general if register.initial not in used]
    if len(reads) > len(unread) or any(read.width > isa.word for read in reads):
        return {}
    return dict(zip(reads, unread, strict=False))


def _on_registers(spec: Spec, homes: dict[Term, Location]) -> Spec:
    names = {read: resize(home.initial, read.width) for read, home in homes.items()}
    goals = {at: Goal(*substitute([g.value, g.care], names)) for at, g in spec.goals.items()}
    [pre] = substitute([spec.pre], names)
    return replace(spec, goals=goals, pre=pre, allowed=(), free_bytes=(), temporaries=None)
