"""Partial evaluation: a routine for the inputs that are left, once some are known."""

from collections.abc import Iterable

from .routine.explore import Graph, explore
from .routine.facts import World
from .routine.places import read_facts
from .routine.source import Routine


def graph_of(routine: Routine, known: Iterable[str], unroll: int) -> Graph:
    """With known branches decided and known loops unrolled. `rebuild` makes code of it."""
    return explore(World(routine, folds=True), read_facts(routine, known), unroll)
