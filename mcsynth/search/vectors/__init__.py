"""The search for vector code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...budget import Budget
from ...machine import Isa, Program
from ...machine.liveness import demanded
from ...spec import Spec
from ...term import TRUE, subterms
from ...term.functions import UnknownFunction
from ...term.lanewise import Slicer
from ..task import Task
from .cells import MemoryPlan
from .encodings import File, fact_cache
from .operations import Catalog, catalog
from .problem import is_unchanged
from .repertoire import BLOCK
from .rounds import ROUNDS, Round
from .search import VectorSearch

__all__ = ["ROUNDS", "can_follow", "search_vectors"]


def search_vectors(
    task: Task, budget: Budget, guide: Program = (), rounds: Sequence[Round] = ROUNDS
) -> Iterator[None]:
    """Search with each catalog that suits the spec. `guide` is a program that meets it."""
    if task.spec.relation is not TRUE or not task.tests:
        return
    try:
        searches = [VectorSearch(task, each, budget, guide) for each in _catalogs(task, guide)]
        for each in rounds:
            for search in searches if not budget.exhausted else ():
                yield from search.steps([each])
    finally:
        fact_cache(task.spec.isa).save()


def can_follow(isa: Isa, program: Program) -> bool:
    """Whether each instruction is one of the operations that the search knows."""
    return all(fact_cache(isa).summary(each.form) for each in program)


def _catalogs(task: Task, guide: Program) -> Iterator[Catalog]:
    """Forms that clear the rest of a register go first: they need fewer copies."""
    spec, isa = task.spec, task.spec.isa
    terms = subterms([spec.memory, *spec.goal_values])
    has_floats = any(isinstance(each.op, UnknownFunction) for each in terms)
    vector_forms = isa.vector_forms_with(spec.features)
    forms = (*(each for each in vector_forms if has_floats or not each.floating), *task.forms)
    summaries = filter(None, (fact_cache(isa).summary(each.form) for each in guide))
    # Code that clears upper halves is slow beside code that keeps them.
    must_merge = any(each.clears for each in summaries) and not _allows(spec, BLOCK, clears=True)
    has_wide = isa.implied(spec.features) >= {*isa.vector_features.values()}
    size = 2 * BLOCK if has_wide and (must_merge or _is_wide(spec)) else BLOCK
    for clears in (True, False) if size == BLOCK else (True,):
        if _allows(spec, size, clears):
            chosen = catalog(isa, forms, size, clears)
            if any(each.output is File.VECTOR for each in chosen.families):
                yield chosen
                if task.cost.name != "size":
                    return


def _is_wide(spec: Spec) -> bool:
    """Whether more than a block of some register or of memory is read or written."""
    goals = [goal for at, goal in spec.goals.items() if not is_unchanged(at, goal)]
    plan, slicer, roots = MemoryPlan(spec, 2 * BLOCK), Slicer(), []
    cells = [*plan.loaded, *(cell for layout in plan.layouts for cell, _ in layout)]
    for at, goal in spec.goals.items():
        if goal in goals and at.is_vector:
            upper = [slicer(x, 8 * BLOCK, 8 * BLOCK) for x in (goal.value, goal.care, at.initial)]
            if (upper[0] & upper[1]) not in (upper[2] & upper[1], upper[1] ^ upper[1]):
                return True
            roots.append((slicer(goal.value, 0, 8 * BLOCK), -1))
        elif goal in goals:
            roots.append((goal.value, -1))
    read = demanded(spec.isa, [*roots, (spec.memory, -1)])
    is_read = any(at.is_vector and bits >> 8 * BLOCK for at, bits in read.items())
    return is_read or any(cell.size > BLOCK for cell in cells)


def _allows(spec: Spec, size: int, clears: bool) -> bool:
    """Whether each changed register may have the bytes past `size` cleared, or else kept."""
    slicer = Slicer()
    for at in spec.vectors:
        if not is_unchanged(at, goal := spec.goals[at]):
            value, care, old = (
                slicer(x, 8 * size, at.width - 8 * size)
                for x in (goal.value, goal.care, at.initial)
            )
            if value & care is not (care ^ care if clears else old & care):
                return False
    return True
