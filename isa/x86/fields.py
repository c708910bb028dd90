"""Between operands and the fields of iced-x86's instructions."""

from collections.abc import Iterable, Mapping
from typing import Any

import iced_x86 as iced
from iced_x86 import OpCodeOperandKind as Field
from iced_x86 import OpKind, Register

from mcsynth.errors import InputError
from mcsynth.machine import Code, Location, Relocation
from mcsynth.term import symbol, to_signed

from .effects import MNEMONICS, REGISTER_NAMES
from .operands import Memory, Value, Written, value_of
from .registers import Registers

MARKERS = {Memory: 0x7A5B3C1D, Value: 0x6E4F2D1C}  # numbers that stand in for symbols

_NUMBERS: dict[str, Any] = {name: number for number, name in REGISTER_NAMES.items()}


def memory_of(decoded: iced.Instruction, registers: Registers) -> Memory | None:
    """Return the address of an instruction decoded at 0; None for one of an unusual width."""
    word, is_relative = registers.word, decoded.memory_base == Register.RIP
    base, index = (
        registers.by_name.get(REGISTER_NAMES[each])
        for each in (decoded.memory_base, decoded.memory_index)
    )
    is_whole = all(not part or part.width == word for part in (base, index))
    has_offset = Field.MEM_OFFS in decoded.op_code().op_kinds()
    size = 4 if has_offset else word // 8
    if not is_whole or decoded.memory_displ_size not in (0, 1, size):
        return None
    if has_offset and word == 64:
        return None
    number = to_signed(decoded.memory_displacement, word) - decoded.len * is_relative
    scale = decoded.memory_index_scale if index else 1
    return Memory(0, Value(number), base, index, scale, is_relative)


def with_operands(
    template: iced.Instruction, operands: Mapping[int, Written], word: int
) -> iced.Instruction:
    """Return the template with operands at some positions, and a marker for each symbol."""
    filled = template.copy()
    filled.len = filled.next_ip = 0
    for position, operand in operands.items():
        value = value_of(operand)
        number = MARKERS[type(operand)] if value.symbol else value.number
        if isinstance(operand, Location):
            filled.set_op_register(position, _NUMBERS[operand.name])
        elif isinstance(operand, Memory):
            filled.set_op_kind(position, OpKind.MEMORY)
            _set_address(filled, operand, number, word)
        else:
            filled.set_immediate_i64(position, number)
    return filled


def _set_address(filled: iced.Instruction, memory: Memory, number: int, word: int) -> None:
    base, index = (_NUMBERS[at.name if at else "NONE"] for at in (memory.base, memory.index))
    filled.memory_base = Register.RIP if memory.relative else base
    if not filled.is_vsib:
        filled.memory_index, filled.memory_index_scale = index, memory.scale
    filled.memory_displacement = number % (1 << word)
    # Given one byte, iced takes more where the displacement needs them.
    filled.memory_displ_size = int(number != 0) if memory.base else word // 8


def encoded(filled: iced.Instruction, operands: Iterable[Written], word: int) -> Code:
    """Encode what `with_operands` gave, with a relocation for each symbol of the operands."""
    encoder = iced.Encoder(word)
    try:
        encoder.encode(filled, 0)
    except ValueError as error:
        raise InputError(f"{MNEMONICS[filled.mnemonic]} cannot be encoded: {error}") from None
    data, fields = bytearray(encoder.take_buffer()), encoder.get_constant_offsets()
    relocations = []
    for operand in operands:
        if not (value := value_of(operand)).symbol:
            continue
        offset, size = fields.immediate_offset, fields.immediate_size
        if isinstance(operand, Memory):
            offset, size = fields.displacement_offset, fields.displacement_size
        data[offset : offset + size] = bytes(size)
        target = symbol(value.symbol, word) + value.number
        is_relative = isinstance(operand, Memory) and operand.relative
        relocations.append(Relocation(offset, size, target, is_relative))
    return Code(bytes(data), tuple(relocations))
