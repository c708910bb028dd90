"""Improvements to a pruned block that need no search. Its proof comes after them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...machine import Address
from .facts import World
from .forms import with_operands
from .graph import Node
from .narrow import Kept, Needs
from .prune import Pruned
from .simulation import ForgetfulCpu
from .stack import with_fewer_stack_steps


def tidied(world: World, node: Node, block: Pruned) -> Pruned:
    world.check_clock()
    if not block.kept or node.is_carried:
        return block
    kept = _without_dead(list(_without_reloads(world, node, block)), block.kept[-1].after)
    return replace(block, kept=with_fewer_stack_steps(kept))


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
                if cpu.peek(at) is value and at.whole is not isa.stack_pointer
                for each in with_operands(isa, kept.instruction, (*operands[:-1], at))
            )
            kept = Kept.of(kept.step, next(choices, kept.instruction), kept.after)
        before = dict(cpu.written)
        cpu.run([kept.instruction])
        if before != cpu.written or alone.stored_values or alone.shared:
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
