"""What one instruction shows about who can reach a function's stack frame."""

from __future__ import annotations

from functools import cache

from ..ir import live_sets
from ..machine import Address, Cpu, Instruction, Isa
from ..machine.flow import Role, Shape
from ..term import offset, subterms
from ..term.operators import LOAD


@cache
def copies_of(isa: Isa, shape: Shape, sources: int) -> int:
    """Return the registers that get a value computed from `sources`, or all if memory gets one.

    Both are `LiveSets`. What is loaded through a register is not computed from it.
    """
    if shape.role is not Role.PLAIN or not shape.instruction:
        return 0
    sets, cpu = live_sets(isa), Cpu(isa).run([shape.instruction])
    results = {
        at: value for at, value in cpu.written.items() if at in isa.registers or at.is_vector
    }
    derived = {at.initial for at in sets.unpack(sources)}
    for term in subterms([*results.values(), *cpu.stored_values]):
        if term.op is not LOAD and not derived.isdisjoint(term.args):
            derived.add(term)
    if not derived.isdisjoint(cpu.stored_values):
        return sets.everything
    return sets.of(at for at, value in results.items() if value in derived)


def may_address_below_stack(isa: Isa, instruction: Instruction) -> bool:
    """Whether an instruction names a place that counts down from the stack pointer."""
    return any(
        isinstance(at, Address)
        and at.base is isa.stack_pointer
        and (bool(at.index) or not at.displacement.is_const or at.displacement.signed < 0)
        for at in instruction.operands
    )


def may_read_below_stack(isa: Isa, instruction: Instruction) -> bool:
    """Whether an instruction loads from anywhere but a fixed address or above the stack pointer."""
    operands = (at for at in instruction.operands if isinstance(at, Address) and at.width)
    if any(not (at.base or at.index) for at in operands):
        return False
    loads = (each for each in Cpu(isa).run([instruction]).accesses if not each.writes)
    heights = (offset(each.address, isa.stack_pointer.initial) for each in loads)
    return any(height is None or height < 0 for height in heights)
