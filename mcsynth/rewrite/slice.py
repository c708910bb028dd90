"""Slices that run: the part of a routine that some results need, or that some inputs affect."""

from collections.abc import Collection, Iterable

from ..budget import Budget
from ..machine import Location
from ..spec.spec import dead_bits
from ..term import Term
from .routine.explore import explore
from .routine.facts import MOST_PLACES, Facts, World, unknown
from .routine.finish import Results, sliced
from .routine.graph import Graph
from .routine.influence import influence
from .routine.places import read_place
from .routine.prune import whole_instruction
from .routine.source import Routine

MEMORY = "memory"


def graph_of(routine: Routine, clock: Budget, most: int = MOST_PLACES) -> Graph:
    """Each instruction once, or once for each call that leads to it."""
    graph = explore(World(routine, folds=False, clock=clock, places=most), Facts(), unroll=0)
    if not graph.predecessors[None]:
        raise routine.refusal(routine.entry, "it never gets to an end, so it has no results")
    return graph


def named_results(routine: Routine, names: list[str], preserved: Collection[Location]) -> Results:
    """A function's slice can be called as the function is, so it restores what that must."""
    isa, places = routine.isa, [name for name in names if name.lower() != MEMORY]
    dead = dead_bits(isa, isa.named(places))
    bits = {at: at.mask & ~dead[at] for at in isa.locations}
    return Results(bits, len(places) < len(names), preserved)


def affected_results(
    graph: Graph, inputs: Iterable[str], results: Results, preserved: Collection[Location]
) -> tuple[Results, list[int]]:
    """Those of `results` that the inputs can affect, and the addresses of all that they affect."""
    sources = [
        term
        for text in inputs
        for name in text.split(",")
        for term in _unknowns(graph.world, name.strip())
    ]
    found = influence(graph, sources)
    bits = {at: x for at, x in results.bits.items() if at.initial in found.final}
    on_stack = not graph.world.routine.returns and any(
        unknown(cell) in found.final for step in found.steps for cell in step.cpu.stored
    )
    memory = results.memory and (found.stores or on_stack)
    addresses = sorted({step.address for step in found.steps})
    return Results(bits, memory, preserved), addresses


def instruction_level_size(graph: Graph, results: Results) -> int:
    """The size of the same slice if instructions could only be kept or dropped whole."""
    return sliced(graph, results, whole_instruction).size


def _unknowns(world: World, name: str) -> list[Term]:
    memory = world.isa.initial_memory
    if name.lower() == MEMORY:
        return [memory]
    if "[" not in name:
        return list(map(unknown, world.isa.named(name)))
    place = read_place(world.routine, name, {})
    assert not isinstance(place, Location)
    cells = map(place[0].after, range(place[1]))
    return [unknown(cell) if world.is_private(cell) else memory for cell in cells]
