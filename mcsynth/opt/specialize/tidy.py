"""Improvements to a pruned block that need no search. Its proof comes after them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir import Label
from ...machine import Address
from ...machine.idioms import with_operands
from ...term import offset
from .residual_graph import LiveState, Residual, ResidualBlock, ResidualGraph
from .simulation import HavocCpu
from .stack import stepping, with_fewer_stack_steps
from .state import FoldingContext
from .unfolding import BlockTrace, Unfolding


def tidied(graph: Unfolding, found: ResidualGraph) -> ResidualGraph:
    """Return the residual code as the search gets it. Skipped blocks are left empty."""
    blocks = {
        label: replace(
            block, kept=_tidied(graph, found, label) if label in found.successors else []
        )
        for label, block in found.blocks.items()
    }
    return replace(found, blocks=blocks)


def _tidied(graph: Unfolding, found: ResidualGraph, label: Label) -> list[Residual]:
    context, trace, block = graph.context, graph.traces[label], found.blocks[label]
    context.check_clock()
    kept, stack = block.kept, context.isa.stack_pointer
    if kept and not trace.is_opaque:
        kept = _without_dead(list(_without_reloads(context, trace, block)), kept[-1].after)
    wanted = found.final_stack_pointer(label)
    if distance := wanted and offset(wanted, trace.final_state.value(stack) or stack.initial):
        step = trace.steps[-1] if trace.steps else next(graph.steps)
        kept = kept + stepping(step, block.after, distance)
    return kept if trace.is_opaque else with_fewer_stack_steps(kept)


def _without_reloads(
    context: FoldingContext, trace: BlockTrace, block: ResidualBlock
) -> Iterator[Residual]:
    """Replace each load from the frame whose value a register still holds."""
    cpu, isa = HavocCpu(context, trace, block.before), context.isa
    for kept in block.kept:
        alone, operands = kept.effects, kept.instruction.operands
        source = operands[-1] if operands else None
        reloads = alone.cells_read and not (alone.reads_outside or alone.stored_values)
        if reloads and isinstance(source, Address):
            value = cpu[source]
            holders = (at for at in isa.registers + isa.parts if at.width == value.width)
            choices = (
                each
                for at in holders
                if cpu.peek(at) is value and at.whole is not isa.stack_pointer
                for each in with_operands(isa, kept.instruction, (*operands[:-1], at))
            )
            kept = Residual.of(kept.step, next(choices, kept.instruction), kept.after)
        before = dict(cpu.written)
        cpu.run([kept.instruction])
        if before != cpu.written or alone.stored_values or alone.shared:
            yield kept


def _without_dead(kept: list[Residual], live: LiveState) -> list[Residual]:
    """Drop the instructions that have become dead, and update what is live after the others."""
    found = []
    for each in reversed(kept):
        cpu = each.effects
        if live.needs_accesses(cpu) or live.registers_of(cpu):
            found.append(each._replace(after=live))
            live = live.before(each.instruction, cpu)
    return found[::-1]
