"""Copies and small constants that are shorter as a push and a pop."""

from __future__ import annotations

from functools import cache
from itertools import product

from ...machine import Address, Cpu, Instruction, Location, Operand, Program
from ...machine.idioms import pops, pushes
from ..idioms import Idioms
from .validate import is_move_through_stack


@cache
def through_stack(idioms: Idioms, instruction: Instruction) -> Program:
    """Return a push and a pop that are proved and shorter, or else the instruction itself."""
    move = _move(idioms, instruction)
    pairs = product(pushes(idioms.isa, move[0]), pops(idioms.isa, move[1])) if move else ()
    shortest = min([(instruction,), *pairs], key=lambda code: idioms.size(*code))
    is_proved = len(shortest) > 1 and is_move_through_stack(idioms.isa, instruction, shortest)
    return shortest if is_proved else (instruction,)


def _move(idioms: Idioms, instruction: Instruction) -> tuple[Operand, Operand] | None:
    """Return the source and target of an instruction that only copies a register or constant."""
    cpu, stack = Cpu(idioms.isa).run([instruction]), idioms.isa.stack_pointer
    target: Operand
    match instruction.operands, list(cpu.written), cpu.accesses:
        case (Location(), source), [target], [] if target is not stack:
            value = cpu.written[target]
        case (Address() as target, source), [], [access] if access.writes:
            value = cpu.memory.args[-1]
        case _:
            return None
    is_copy = isinstance(source, Location) and value is source.initial
    return (source, target) if is_copy else (value, target) if value.is_const else None
