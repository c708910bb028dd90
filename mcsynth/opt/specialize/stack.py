"""Merging stack adjustments, of which dead pushes and dropped or inlined calls leave many."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...machine import Address
from ...machine.dataflow import dataflow
from ...machine.idioms import stack_step
from .residual_graph import LiveState, Residual, stack_distance
from .routine import cell_at
from .state import STACK
from .unfolding import TraceStep


def with_fewer_stack_steps(kept: list[Residual]) -> list[Residual]:
    return min(kept, list(_delayed(kept)), key=len)


def stepping(step: TraceStep, after: LiveState, distance: int) -> list[Residual]:
    return [Residual.of(step, stack_step(step.cpu.isa, distance), after)] if distance else []


def _delayed(kept: list[Residual]) -> Iterator[Residual]:
    """Sink each stack adjustment until an instruction depends on it, merging those that meet."""
    pending = 0
    for index, each in enumerate(kept):
        if (distance := stack_distance(each)) is not None:
            pending += distance
        elif pending and (early := _before_step(each, pending)):
            pending *= each.effects.isa.stack_pointer not in each.effects.assigned
            yield early
        else:
            yield from stepping(each.step, kept[index - 1].after, pending)
            yield each
            pending = 0
    yield from stepping(kept[-1].step, kept[-1].after, pending) if kept else ()


def _before_step(kept: Residual, distance: int) -> Residual | None:
    """Return an instruction as it must be before a stack adjustment, or None if it cannot be."""
    cpu, instruction, stack = kept.effects, kept.instruction, kept.effects.isa.stack_pointer
    if (
        cpu.accesses
        and (distance < 0 or stack in cpu.assigned)
        and not _stays_above(kept, distance)
    ):
        return None
    if stack.initial not in dataflow(cpu.isa, instruction).inputs:
        return kept
    if stack in cpu.assigned or any(
        getattr(x, "whole", None) is stack for x in instruction.operands
    ):
        return None
    operands = (
        replace(each, displacement=each.displacement + distance)
        if isinstance(each, Address) and each.base is stack
        else each
        for each in instruction.operands
    )
    return kept._replace(instruction=replace(instruction, operands=tuple(operands)))


def _stays_above(kept: Residual, distance: int) -> bool:
    """Whether an instruction leaves alone the part of the frame that is yet to be allocated."""
    cpu = kept.effects
    top, cells = cell_at(cpu.stack_values[0]), [*cpu.cells_read, *cpu.stored]
    if not top or not cpu.context.private:
        return False
    return all(cell >= top.after(-distance) for cell in cells if cell.base == STACK)
