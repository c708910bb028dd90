"""Between AArch64 instructions, bytes and text. The table is loaded when first needed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mcsynth.errors import InputError
from mcsynth.formats import disassembly
from mcsynth.formats.disassembly import Disassembled
from mcsynth.machine import (
    Code,
    Control,
    Disassembler,
    Instruction,
    Program,
    Relocation,
    Snippet,
    Syntax,
)

_NOP = bytes.fromhex("1f2003d5")
_DECLARED = re.compile(r"file format \S*(aarch64|arm64)|^[ \t]*+\.arch armv[89]", re.M)
_REGISTER = r"(?:[xw](?:[12]?\d|30|zr)|sp)\b"
# What follows a # is not part of the statement.
_TELLING = re.compile(
    rf"[a-z]\w* {_REGISTER} ?(?:, ?(?:{_REGISTER}|\[ ?{_REGISTER}|-?\d|$)|(?<=zr))"
    rf"|(?:adrp?|cbn?z|cset|csetm|ldr|mrs) {_REGISTER}|b\.[a-z]{{2}} "
    r"|.*(?:\bv\d\d?\.\d*[bhsd]\b|\[x\d\d?[],])|f?[a-z]+ [dswx]\d\d?, ?[dswx]\d\d?\b",
    re.I,
)


class Aarch64Codec:
    @cached_property
    def disassembler(self) -> Disassembler:
        """Capstone, which only names the instructions that are not modelled."""
        import capstone

        engine: Disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        return engine

    def encode(self, program: Program, address: int = 0) -> Code:
        data, relocations = [], list[Relocation]()
        for index, instruction in enumerate(program):
            code = self._encode_one(instruction, address + 4 * index)
            data.append(code.data)
            relocations += [replace(each, offset=4 * index) for each in code.relocations]
        return Code(b"".join(data), tuple(relocations))

    def _encode_one(self, instruction: Instruction, address: int) -> Code:
        from . import words
        from .table import FamilyForm

        if not isinstance(instruction.form, FamilyForm):
            from . import opaque

            return opaque.encode(instruction)
        return words.encode(instruction, address)

    def decode(self, code: Code, address: int = 0) -> Snippet:
        from .branches import JUMP

        return disassembly.decode(self, code, address, JUMP)

    def decode_one(
        self,
        data: bytes,
        address: int = 0,
        relocations: Sequence[Relocation] = (),
        vectors: bool = False,
    ) -> tuple[int, Instruction]:
        own = [each for each in relocations if 0 <= each.offset < 4]
        try:
            return 4, _modelled(data[:4], address, own)
        except InputError:
            if len(data) < 4 or own[1:]:
                raise
        from . import opaque

        return 4, opaque.decode(int.from_bytes(data[:4], "little"), *(x.value for x in own))

    def split(self, data: bytes) -> Iterator[tuple[int, Disassembled]]:
        for start in range(0, len(data), 4):
            word = data[start : start + 4]
            yield start, _Word(word, "?" * (len(word) == 4))

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        found = _modelled(piece.data, address, relocations)
        is_call = found.form.control is Control.CALL
        if found.form.control is Control.INDIRECT_JUMP or (is_call and not relocations):
            raise InputError("it calls or jumps to code whose effects are not known")
        return found

    def sweep(self, data: bytes, address: int = 0) -> Iterator[tuple[int, int, Instruction | None]]:
        return disassembly.sweep(self, data, address)

    def parse(self, text: str, file: str, function: str = "") -> Snippet:
        from mcsynth.formats.assembly.source import parse

        from .reader import Aarch64Reader

        reader = Aarch64Reader(text)
        return parse(reader, text, file, function, reader)

    def recognizes(self, text: str) -> bool:
        from mcsynth.formats.assembly.source import statements_in

        return bool(_DECLARED.search(text)) or any(map(_TELLING.match, statements_in(text)))

    def format(self, instruction: Instruction, syntax: Syntax = "intel") -> str:
        """Return an instruction's text, which is the same for every `syntax`."""
        from . import words
        from .table import FamilyForm

        if not isinstance(instruction.form, FamilyForm):
            from . import opaque

            return opaque.write(instruction)
        return words.write(instruction)

    def padding(self, size: int) -> bytes:
        if size % 4:
            raise InputError(f"no-ops of 4 bytes cannot fill {size} bytes")
        return _NOP * (size // 4)


CODEC = Aarch64Codec()


class _Word(Disassembled):
    """A word whose text is looked up only for a message."""

    def __str__(self) -> str:
        _, named = next(disassembly.disassemble(CODEC.disassembler, self.data, 4))
        return str(named).strip()


def _modelled(data: bytes, address: int, relocations: Sequence[Relocation]) -> Instruction:
    from . import words

    if len(relocations) > 1 or any((each.offset, each.size) != (0, 4) for each in relocations):
        raise InputError("a relocation does not cover one of its operands")
    word, linked = int.from_bytes(data, "little"), [each.value for each in relocations]
    if len(data) < 4 or not (found := words.decode(word, address, *linked)):
        raise InputError("it is not a modelled instruction")
    return found
