"""Between PowerPC instructions, bytes and text. Each library is loaded when first needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from mcsynth.errors import InputError
from mcsynth.formats import disassembly
from mcsynth.machine import Code, Instruction, Program, Relocation, Snippet, Syntax

from . import syntax as text_form

if TYPE_CHECKING:
    from .binary import PowerPcDecoder

_NOP = bytes.fromhex("60000000")


class PowerPcCodec:
    @cached_property
    def _decoder(self) -> PowerPcDecoder:
        from .binary import PowerPcDecoder

        return PowerPcDecoder()

    def encode(self, program: Program, address: int = 0) -> Code:
        from .binary import encode

        words = [encode(self._decoder, instruction) for instruction in program]
        relocations = (
            replace(relocation, offset=4 * place + relocation.offset)
            for place, word in enumerate(words)
            for relocation in word.relocations
        )
        return Code(b"".join(word.data for word in words), tuple(relocations))

    def decode(self, code: Code, address: int = 0) -> Snippet:
        return disassembly.decode(self._decoder, code, address)

    def decode_one(
        self,
        data: bytes,
        address: int = 0,
        relocations: Sequence[Relocation] = (),
        vectors: bool = False,
    ) -> tuple[int, Instruction]:
        """There are no opaque instructions, so it refuses what is not modelled."""
        _, piece = next(self._decoder.split(data[:4]))
        own = [each for each in relocations if 0 <= each.offset < 4]
        return 4, self._decoder.instruction(piece, address, own)

    def sweep(self, data: bytes, address: int = 0) -> Iterator[tuple[int, int, Instruction | None]]:
        return disassembly.sweep(self._decoder, data, address)

    def parse(self, text: str, file: str, function: str = "") -> Snippet:
        from mcsynth.formats.assembly.source import parse

        from .reader import PowerPcReader

        return parse(PowerPcReader(), text, file, function)

    def recognizes(self, text: str) -> bool:
        from mcsynth.formats.assembly.source import statements_in

        from .reader import is_powerpc

        return any(map(is_powerpc, statements_in(text)))

    def format(self, instruction: Instruction, syntax: Syntax = "intel") -> str:
        """Return an instruction's text, which is the same for every `syntax`."""
        return text_form.write(instruction)

    def padding(self, size: int) -> bytes:
        if size % 4:
            raise InputError(f"no-ops of 4 bytes cannot fill {size} bytes")
        return _NOP * (size // 4)
