"""Cutting bytes into instructions with Capstone, for any target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from mcsynth.errors import InputError
from mcsynth.machine import Code, Instruction, Relocation, Snippet

_CHUNK = 4096


class Disassembled(NamedTuple):
    """One instruction's bytes and text. Bytes that are no instruction have no mnemonic."""

    data: bytes
    mnemonic: str = ""
    operands: str = ""

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}".strip() + f" ({self.data.hex()})"


class Decoder(Protocol):
    def split(self, data: bytes) -> Iterator[tuple[int, Disassembled]]: ...

    def is_return(self, piece: Disassembled) -> bool: ...

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction: ...


def disassemble(engine: Any, data: bytes, step: int) -> Iterator[tuple[int, Disassembled]]:
    """Every piece with its offset. Capstone stops silently at a bad byte; this goes on."""
    position = 0
    while position < len(data):
        start = position
        for _, size, mnemonic, operands in engine.disasm_lite(data[start : start + _CHUNK], start):
            yield position, Disassembled(data[position : position + size], mnemonic, operands)
            position += size
        if position == start:
            yield position, Disassembled(data[position : position + step])
            position += step


def decode(decoder: Decoder, code: Code, address: int) -> Snippet:
    program = []
    waiting = sorted(code.relocations, key=lambda relocation: -relocation.offset)
    returns = False
    for offset, piece in decoder.split(bytes(code.data)):
        end, own = offset + len(piece.data), []
        if not piece.mnemonic:
            shown = code.data[offset : offset + 8].hex()
            raise InputError(f"the bytes {shown} at offset {offset} are not a whole instruction")
        if returns := decoder.is_return(piece) and end == len(code.data):
            break
        while waiting and offset <= waiting[-1].offset <= end - waiting[-1].size:
            own.append(replace(waiting[-1], offset=waiting.pop().offset - offset))
        try:
            program.append(decoder.instruction(piece, address + offset, own))
        except InputError as error:
            raise InputError(f"{piece} at offset {offset}: {error.cause}") from None
    if waiting:
        raise InputError(f"the relocation at offset {waiting[-1].offset} is in no instruction")
    return Snippet(tuple(program), returns)


def sweep(
    decoder: Decoder, data: bytes, address: int
) -> Iterator[tuple[int, int, Instruction | None]]:
    for offset, piece in decoder.split(bytes(data)):
        try:
            instruction = decoder.instruction(piece, address + offset)
        except InputError:
            instruction = None
        yield address + offset, len(piece.data), instruction
