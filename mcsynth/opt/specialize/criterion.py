"""The slicing criterion: the results that were asked for, and all else that a function owes."""

from __future__ import annotations

from dataclasses import replace
from operator import or_

from ...ir import END, Contract, Label, Signature, dataflow, entry_value, known_values
from ...machine import Location
from .prune import Residualizer, prune
from .residual import residual_code
from .residual_graph import Criterion, LiveState, ResidualGraph
from .routine import MemoryCell, cell_at
from .state import STACK
from .unfolding import Unfolding


def sliced(
    graph: Unfolding, criterion: Criterion, residualize: Residualizer = residual_code
) -> ResidualGraph:
    """Prune for a criterion. A register is restored, or a byte wiped, only if it is written."""
    isa, memory = graph.context.isa, criterion.memory
    bits = {at: mask for at, mask in criterion.bits.items() if mask}
    bits[isa.stack_pointer] = isa.stack_pointer.mask
    live = LiveState(bits, _left_on_stack(graph) if memory else frozenset(), memory)
    wiped = _wiped(graph) if memory else frozenset()
    while True:
        found = prune(graph, live, residualize)
        changed = found.changed_registers.intersection(criterion.restored)
        owed = live | LiveState(
            {at: at.mask for at in isa.locations if at in changed},
            wiped & {cell for each in found.kept for cell in each.effects.stored},
            _may_leave_clobbered(graph, found),
        )
        if owed == live:
            return found
        live = owed


def spared_registers(graph: Unfolding) -> list[Location]:
    """Return the registers that the routine's own instructions leave as they were.

    Its callers may rely on them, under another convention or because the compiler saw its code.
    """
    isa = graph.context.isa
    convention = replace(isa.convention(), preserved=isa.registers)
    contract = Contract(convention, {}, default_signature=Signature((), 0, convention.results))
    final = known_values(graph.function, contract).get(END)
    registers = (at for at in isa.registers if at is not isa.stack_pointer)
    return [at for at in registers if final and final.registers.get(at) is entry_value(at)]


def _may_leave_clobbered(graph: Unfolding, found: ResidualGraph) -> bool:
    """Whether vector or x87 registers, which count as memory, might not be restored."""
    keeps_opaque = any(each.effects.is_opaque for each in found.kept)
    return keeps_opaque and any(step.cpu.clobbers_preserved for step in graph.steps)


def _wiped(graph: Unfolding) -> frozenset[MemoryCell]:
    """Return the bytes of a function's private frame that it writes and never reads again.

    A compiler keeps such a store only if it is told to, as for the wipe of a secret.
    """
    context, wiped = graph.context, set[MemoryCell]()
    if not (context.is_ordered and context.private):
        return frozenset()

    def read_from(label: Label, later: frozenset[MemoryCell]) -> frozenset[MemoryCell]:
        return later.union(*(step.cpu.cells_read for step in graph.traces[label].steps))

    start = dict.fromkeys(graph.traces, frozenset[MemoryCell]())
    for label, later in dataflow(graph.function.predecessors, start, read_from, or_).items():
        read = set(later)
        for step in reversed(graph.traces[label].steps):
            wiped |= step.cpu.stored.keys() - read
            read.update(step.cpu.cells_read)
    return frozenset(filter(context.is_private, wiped))


def _left_on_stack(graph: Unfolding) -> frozenset[MemoryCell]:
    """Return the bytes of the frame that a snippet writes and does not release."""
    context, isa = graph.context, graph.context.isa
    if context.routine.returns:
        return frozenset()
    ends = (graph.traces[label].final_state.value(isa.stack_pointer) for label in graph.exits)
    tops = [top and cell_at(top) for top in ends]
    stored = {cell for step in graph.steps for cell in step.cpu.stored}
    return frozenset(
        cell
        for cell in filter(context.is_private, stored)
        if not isa.frees_released_stack
        or any(not top or top.base != STACK or top <= cell for top in tops)
    )
