"""Partial evaluation: a routine for the inputs that are left, once some are known."""

from collections.abc import Iterable

from ..budget import Budget
from .routine.explore import explore
from .routine.facts import World
from .routine.graph import Graph
from .routine.places import read_facts
from .routine.source import Routine


def graph_of(routine: Routine, known: Iterable[str], unroll: int, clock: Budget) -> Graph:
    """With known branches decided and known loops unrolled. `rebuild` makes code of it."""
    return explore(World(routine, folds=True, clock=clock), read_facts(routine, known), unroll)
