"""Enumeration for code that reads or writes memory, such as a function's stack arguments.

It searches as if what is read were in registers already, and what is stored were to be left in
one. The guided search then folds the accesses back into the instructions that use them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..budget import Budget
from ..machine import Location
from ..spec import Goal, Spec
from ..term import TRUE, Term, const, leaves, resize, store, substitute, subterms
from ..term.operators import LOAD
from .enumerate import Enumerator
from .guided import QUICK, guided
from .guided.cells import store_chain
from .planner.allocate import Part
from .planner.parts import PartSolver
from .task import Task, computed_by

_FOLDING = 0.2  # nominal seconds
_MOST_STORES = 2


class _Homes(NamedTuple):
    """The register that stands for each load, and for the value of each store."""

    loads: dict[Term, Location]
    stores: dict[Term, Location]


def enumerate_loaded(task: Task, budget: Budget, jobs: int) -> Iterator[None]:
    solver, memory = PartSolver(task, budget), task.spec.isa.initial_memory
    if not (homes := _homes(task.spec, solver.general)):
        return
    inner, seen = task.subtask(_on_registers(task.spec, homes), budget), None
    if not Enumerator.applies(inner):
        return
    loaded = {home.initial: resize(read, home.width) for read, home in homes.loads.items()}
    loads = [Part(((home, loaded[home.initial]),), None, ()) for home in homes.loads.values()]
    stores = [
        Part((), store(memory, each.args[1], resize(home.initial, each.args[2].width)), ())
        for each, home in homes.stores.items()
    ]
    for _ in Enumerator(inner, jobs=jobs).steps(budget):
        yield
        if inner.best and inner.best is not seen:
            seen = inner.best
            pieces = [*map(solver.solve, loads), seen.program, *map(solver.solve, stores)]
            if None not in pieces:
                task.offer(sum(filter(None, pieces), ()), budget)
            hints = substitute(computed_by(inner.spec, seen.program), loaded)
            passes = [each._replace(generous=True) for each in QUICK]
            yield from guided(task, budget.share(_FOLDING), task.spec, hints.copy, passes)


def _homes(spec: Spec, general: list[Location]) -> _Homes | None:
    """Loads get registers that the spec does not read, and stores get scratch ones."""
    isa, stores = spec.isa, store_chain(spec.memory)
    if spec.relation is not TRUE or spec.events or len(stores) > _MOST_STORES:
        return None
    if (stores[0].args[0] if stores else spec.memory) is not isa.initial_memory:
        return None
    roots = [spec.pre, spec.memory, *spec.goal_values]
    reads = [term for term in subterms(roots) if term.op is LOAD]
    used, pointers = leaves(roots), leaves(each.args[1] for each in stores)
    general = sorted(general, key=lambda at: (not spec.goals[at].is_free, at.initial in used))
    unread = [at for at in general if at.initial not in used]
    scratch = [at for at in general if spec.goals[at].is_free and at.initial not in pointers]
    widths = [*(read.width for read in reads), *(each.args[2].width for each in stores)]
    if (
        len(reads) > len(unread)
        or len(stores) > len(scratch)
        or not 0 < max(widths, default=0) <= isa.word
    ):
        return None
    return _Homes(dict(zip(reads, unread, strict=False)), dict(zip(stores, scratch, strict=False)))


def _on_registers(spec: Spec, homes: _Homes) -> Spec:
    names = {read: resize(home.initial, read.width) for read, home in homes.loads.items()}
    pointers = leaves(each.args[1] for each in homes.stores)
    goals = dict(spec.goals)
    goals |= {
        at: Goal.exactly(at.initial) for at in goals if at.initial in pointers and goals[at].is_free
    }
    for each, home in homes.stores.items():
        goals[home] = Goal(resize(each.args[2], home.width), const(each.args[2].ones, home.width))
    goals = {at: Goal(*substitute([goal.value, goal.care], names)) for at, goal in goals.items()}
    [pre], memory = substitute([spec.pre], names), spec.isa.initial_memory
    return replace(
        spec, goals=goals, memory=memory, pre=pre, allowed=(), free_bytes=(), temporaries=None
    )
