"""Operands as the result will have them: by name, and in a way that links as the original does."""

from __future__ import annotations

from dataclasses import replace

from ...machine import (
    Address,
    Instruction,
    Location,
    Operand,
)
from ...machine.idioms import move
from ...term import Term, leaves, symbol
from .linked import SLOT
from .routine import AddressSpace, NumberUse


def named(addresses: AddressSpace, instruction: Instruction) -> Instruction:
    """Return an instruction with a symbol in place of each address of the original file."""

    def with_name(operand: Operand) -> Operand:
        if isinstance(operand, Location):
            return operand
        if isinstance(operand, Term):
            return addresses.named(operand, NumberUse.OTHER)
        use = NumberUse.INDEXED if operand.index else NumberUse.ACCESSED
        if operand.base or not (operand.width or instruction.form.opaque):
            use = NumberUse.OTHER
        return replace(operand, displacement=addresses.named(operand.displacement, use))

    return replace(instruction, operands=tuple(map(with_name, instruction.operands)))


def fits_code_model(addresses: AddressSpace, instruction: Instruction) -> bool:
    """Whether a new instruction links wherever the original does, after `through_table`."""
    if not addresses.is_position_independent or _table_symbol(addresses, instruction):
        return True
    for operand in instruction.operands:
        if isinstance(operand, Term) and leaves([operand]):
            return False
        if isinstance(operand, Address) and (symbols := leaves([operand.displacement])):
            is_slot = any(each.name.endswith(SLOT) for each in symbols)
            if operand.base or operand.index or (is_slot and operand.displacement not in symbols):
                return False
            if any(each.name in addresses.through_table for each in symbols):
                return False
    return True


def through_table(addresses: AddressSpace, instruction: Instruction) -> Instruction:
    """Turn taking the address of another file's symbol into a load from its slot."""
    if not (name := _table_symbol(addresses, instruction)):
        return instruction
    isa, register = addresses.isa, instruction.operands[0]
    return move(isa, register, Address(isa.word, symbol(name + SLOT, isa.word))) or instruction


def _table_symbol(addresses: AddressSpace, instruction: Instruction) -> str:
    """Return the symbol whose address an instruction takes, if only its slot holds that."""
    operands = instruction.operands
    source = operands[1] if len(operands) == 2 else None
    if not addresses.is_position_independent or not isinstance(source, Address) or source.width:
        return ""
    if operands[0].width != addresses.isa.word or move(addresses.isa, *operands) != instruction:
        return ""
    name = "" if source.base or source.index else source.displacement.name
    return name if name in addresses.through_table else ""
