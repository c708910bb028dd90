"""Improvements to a pruned block that need no search. Its proof comes after them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ...machine import Address
from ...machine.dataflow import dataflow
from ...term import offset
from .facts import World
from .forms import stack_step, with_operands
from .graph import Node
from .narrow import Needs
from .prune import Kept, Pruned
from .simulation import ForgetfulCpu


def tidied(world: World, node: Node, block: Pruned) -> Pruned:
    if not block.kept or node.is_carried:
        return block
    kept = _without_dead(list(_without_reloads(world, node, block)), block.kept[-1].after)
    return replace(block, kept=list(_with_stack_steps_joined(kept)))


def _without_reloads(world: World, node: Node, block: Pruned) -> Iterator[Kept]:
    """What a register still holds is not read from the frame."""
    cpu, isa = ForgetfulCpu(world, node, block.before), world.isa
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
                if cpu.peek(at) is value
                for each in with_operands(isa, kept.instruction, (*operands[:-1], at))
            )
            kept = kept._replace(instruction=next(choices, kept.instruction))
        before = dict(cpu.written)
        cpu.run([kept.instruction])
        if before != cpu.written or alone.stored_values:
            yield kept


def _without_dead(kept: list[Kept], needs: Needs) -> list[Kept]:
    """With what is needed after each instruction worked out anew."""
    found = []
    for each in reversed(kept):
        cpu = each.effects
        if needs.stores_of(cpu) or needs.registers_of(cpu):
            found.append(each._replace(after=needs))
            needs = needs.before(each.instruction, cpu)
    return found[::-1]


def _with_stack_steps_joined(kept: list[Kept]) -> Iterator[Kept]:
    """Dead pushes and inlined calls leave many of them in a row."""
    for is_step, group in groupby(kept, lambda each: _stack_distance(each) is not None):
        first, *others = run = list(group)
        distance = sum(filter(None, map(_stack_distance, run))) if is_step else None
        if distance is None or (distance and not others):
            yield from run
        elif distance:
            yield Kept(first.step, stack_step(first.step.cpu.isa, distance), run[-1].after)


def _stack_distance(kept: Kept) -> int | None:
    """How far the stack pointer moves, if nothing else is needed of the instruction."""
    cpu, stack = kept.effects, kept.effects.isa.stack_pointer
    if cpu.accesses or kept.after.registers_of(cpu) != [stack]:
        return None
    if cpu.world.may_drift and dataflow(cpu.isa, kept.instruction).inputs != (stack.initial,):
        return None
    return offset(cpu.stack_values[-1], cpu.stack_values[0])
