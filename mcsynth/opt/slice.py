"""Slices that run: the part of a routine that some results need, or that some inputs affect."""

from collections.abc import Collection, Iterable

from ..budget import Budget
from ..machine import Location
from ..spec.spec import dead_bits
from ..term import Term
from .specialize.criterion import sliced
from .specialize.explore import explore
from .specialize.influence import influence
from .specialize.known import read_place
from .specialize.prune import whole_instruction
from .specialize.residual_graph import Criterion
from .specialize.routine import Routine
from .specialize.state import MOST_PLACES, AbstractState, FoldingContext, unknown
from .specialize.unfolding import Unfolding

MEMORY = "memory"


def graph_of(routine: Routine, clock: Budget, most: int = MOST_PLACES) -> Unfolding:
    """Unfold a routine with each instruction once, or once for each call that leads to it."""
    graph = explore(
        FoldingContext(routine, folds=False, clock=clock, places=most), AbstractState(), unroll=0
    )
    if not graph.exits:
        raise routine.refusal(routine.entry, "it never gets to an end, so it has no results")
    return graph


def named_results(routine: Routine, names: list[str], preserved: Collection[Location]) -> Criterion:
    """Return the criterion for `--to`. A function's slice also restores the `preserved`."""
    isa, places = routine.isa, [name for name in names if name.lower() != MEMORY]
    dead = dead_bits(isa, isa.named(places))
    bits = {at: at.mask & ~dead[at] for at in isa.locations}
    return Criterion(bits, len(places) < len(names), preserved)


def affected_results(
    graph: Unfolding, inputs: Iterable[str], results: Criterion, preserved: Collection[Location]
) -> tuple[Criterion, list[int]]:
    """Return the `results` that the inputs can affect, and the affected instructions."""
    sources = [
        term
        for text in inputs
        for name in text.split(",")
        for term in _unknowns(graph.context, name.strip())
    ]
    found = influence(graph, sources)
    bits = {at: x for at, x in results.bits.items() if at.initial in found.final}
    on_stack = not graph.context.routine.returns and any(
        unknown(cell) in found.final for step in found.steps for cell in step.cpu.stored
    )
    memory = results.memory and (found.stores or on_stack)
    addresses = sorted({step.address for step in found.steps})
    return Criterion(bits, memory, preserved), addresses


def instruction_level_size(graph: Unfolding, results: Criterion) -> int:
    """Return the size of the slice if instructions could only be kept or dropped whole."""
    return sliced(graph, results, whole_instruction).size


def _unknowns(context: FoldingContext, name: str) -> list[Term]:
    memory = context.isa.initial_memory
    if name.lower() == MEMORY:
        return [memory]
    if "[" not in name:
        return list(map(unknown, context.isa.named(name)))
    place = read_place(context.routine, name, {})
    assert not isinstance(place, Location)
    cells = map(place[0].after, range(place[1]))
    return [unknown(cell) if context.is_private(cell) else memory for cell in cells]
