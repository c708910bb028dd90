"""Between PowerPC instructions and bytes, through Keystone and Capstone."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import capstone

from mcsynth.errors import InputError
from mcsynth.formats.assembler import assemble
from mcsynth.formats.assembly.statement import split_statement
from mcsynth.formats.disassembly import Disassembled, decode, disassemble
from mcsynth.machine import Address, Code, Disassembler, Instruction, Relocation
from mcsynth.term import Term, const, leaves

from . import syntax
from .table import RETURN, RETURN_BYTES

_MODE = capstone.CS_MODE_32 | capstone.CS_MODE_BIG_ENDIAN
_DETAILED = capstone.Cs(capstone.CS_ARCH_PPC, _MODE)
_DETAILED.detail = True


class PowerPcDecoder:
    def __init__(self) -> None:
        self.engine: Disassembler = capstone.Cs(capstone.CS_ARCH_PPC, _MODE)

    def split(self, data: bytes) -> Iterator[tuple[int, Disassembled]]:
        return disassemble(self.engine, data, step=4)

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        match relocations:
            case []:
                return RETURN if piece.data == RETURN_BYTES else _decoded(piece)
            case [Relocation(2, 2, value, False)]:
                # A set bit keeps an instruction such as ori from being read as another.
                _, filled = next(self.split(piece.data[:2] + b"\0\1"))
                return syntax.with_symbol(_decoded(filled), value)
        raise InputError("a relocation does not cover one of its operands")


@lru_cache(1 << 16)
def _decoded(piece: Disassembled) -> Instruction:
    if piece.mnemonic not in syntax.MNEMONICS:
        raise InputError("it is not a modelled instruction")
    [decoded] = _DETAILED.disasm(piece.data, 0)
    # Capstone names extended mnemonics, which the reader of assembly knows how to expand.
    instruction = syntax.read(piece.mnemonic, [*map(_spelled, decoded.operands)])
    if _word(instruction) != piece.data:  # Capstone leaves out reserved bits
        raise InputError("it has bits that its text does not show")
    return instruction


def _spelled(operand: Any) -> str:
    """Write one of Capstone's operands. It has no register where r0 stands for the number 0."""
    if operand.type == capstone.CS_OP_MEM:
        return f"{operand.mem.disp}({_DETAILED.reg_name(operand.mem.base, '0')})"
    if operand.type == capstone.CS_OP_REG:
        return str(_DETAILED.reg_name(operand.reg, "0"))
    return str(operand.imm)


def _word(instruction: Instruction) -> bytes:
    return assemble("PPC", ("PPC32", "BIG_ENDIAN"), syntax.write(instruction))


@lru_cache(1 << 16)
def encode(decoder: PowerPcDecoder, instruction: Instruction) -> Code:
    if instruction == RETURN:
        return Code(RETURN_BYTES)
    last = instruction.operands[-1] if instruction.operands else None
    field = last.displacement if isinstance(last, Address) else last
    linked = leaves([field]) if isinstance(field, Term) else []
    relocations = tuple(Relocation(2, 2, value) for value in linked)
    plain = syntax.with_last(instruction, const(0, 32)) if linked else instruction
    try:
        syntax.read(*split_statement(syntax.write(plain)))  # Keystone sees only what fits
        code = Code(_word(plain), relocations)
        if decode(decoder, code, 0).program != (syntax.canonical(instruction),):
            raise InputError(f"Keystone gives {code.data.hex()}, which means something else")
    except InputError as error:
        raise InputError(f"{syntax.write(instruction)} cannot be encoded: {error.cause}") from None
    return code
