"""Cutting bytes into instructions with Capstone, for any target."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast

from ..errors import InputError
from ..machine import ORIGIN, Code, Form, Instruction, Isa, Program, Relocation, Snippet
from ..machine.jumps import retargeted
from ..term import Term, symbol
from ..term import offset as distance
from .reachable import MOST_INSTRUCTIONS, TOO_LONG, Item, is_return, reachable, snippet_of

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

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        """Decode what a snippet may hold: a modelled instruction, a direct jump or a return."""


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


def decode(decoder: Decoder, code: Code, address: int, always: Form | None = None) -> Snippet:
    """Decode all of the code. `always` is the target's unconditional jump."""
    items: list[Item] = []
    offsets: list[int] = []
    is_straight = True
    waiting = sorted(code.relocations, key=lambda relocation: -relocation.offset)
    for offset, piece in decoder.split(bytes(code.data)):
        end, own = offset + len(piece.data), []
        if not piece.mnemonic:
            shown = code.data[offset : offset + 8].hex()
            raise InputError(f"the bytes {shown} at offset {offset} are not a whole instruction")
        offsets.append(offset)
        if len(offsets) > MOST_INSTRUCTIONS:
            raise InputError(TOO_LONG)
        while waiting and offset <= waiting[-1].offset <= end - waiting[-1].size:
            own.append(replace(waiting[-1], offset=waiting.pop().offset - offset))
        try:
            items.append(found := decoder.instruction(piece, address + offset, own))
            is_straight &= not found.form.transfers
        except InputError as error:
            items.append(InputError(f"{piece} at offset {offset}: {error.cause}"))
            if is_straight:
                raise cast(InputError, items[-1]) from None
    if waiting:
        raise InputError(f"the relocation at offset {waiting[-1].offset} is in no instruction")
    if is_straight:
        return Snippet(cast(Program, tuple(items)))
    offsets.append(len(code.data))
    items = [_linked(item, index, offsets, address) for index, item in enumerate(items)]
    reached, runs_off = reachable(items.__getitem__, len(items))
    if (last := max(reached)) < len(items) - 1 and is_return(items[last]) and not runs_off:
        raise InputError(f"code follows the return at offset {offsets[last]}")
    return snippet_of(reached, runs_off, always)


def decode_program(isa: Isa, code: Code) -> Program:
    """Decode every instruction of the code, calls, returns and opaque ones included."""
    items, offsets = [], [0]
    waiting = sorted(code.relocations, key=lambda relocation: relocation.offset)
    while (offset := offsets[-1]) < len(code.data):
        first = bisect_left(waiting, offset, key=lambda relocation: relocation.offset)
        near = [replace(each, offset=each.offset - offset) for each in waiting[first : first + 2]]
        size, instruction = isa.codec.decode_one(code.data[offset : offset + _CHUNK], offset, near)
        items.append(instruction)
        offsets.append(offset + size)
    linked = [_linked(item, index, offsets, 0) for index, item in enumerate(items)]
    for error in (each for each in linked if isinstance(each, InputError)):
        raise error
    return cast(Program, tuple(linked))


def _linked(item: Item, index: int, offsets: list[int], address: int) -> Item:
    """Make a jump to an address within the code count instructions."""
    if not isinstance(item, Instruction) or not item.form.jumps:
        return item
    target = item.operands[0]
    assert isinstance(target, Term)
    place = distance(target, symbol(ORIGIN, target.width) + address)
    if place is None or not 0 <= place <= offsets[-1]:
        return item
    if offsets[within := bisect_left(offsets, place)] != place:
        return InputError(f"the jump at offset {offsets[index]} lands inside an instruction")
    return retargeted(item, within - index - 1)


def sweep(
    decoder: Decoder, data: bytes, address: int
) -> Iterator[tuple[int, int, Instruction | None]]:
    for offset, piece in decoder.split(bytes(data)):
        try:
            instruction = decoder.instruction(piece, address + offset)
        except InputError:
            instruction = None
        is_plain = instruction and not instruction.form.transfers
        yield address + offset, len(piece.data), instruction if is_plain else None
