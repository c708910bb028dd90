"""Between x86 instructions, bytes and text. Each library is loaded when first needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mcsynth.formats import disassembly
from mcsynth.machine import Code, Control, Form, Instruction, Program, Relocation, Snippet, Syntax
from mcsynth.machine.linkage import PseudoForm

from . import att, intel, jumps
from .matcher import Matcher, statement_of
from .registers import Registers
from .shortest import shortest

if TYPE_CHECKING:
    from .decoder import X86Decoder
    from .encoder import Encoder

# Intel's recommended no-ops, by length.
_NOPS = [
    bytes.fromhex(text)
    for text in (
        *("", "90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000"),
        *("0f1f8000000000", "0f1f840000000000", "660f1f840000000000"),
    )
]


class X86Codec:
    def __init__(self, registers: Registers, forms: Sequence[Form]) -> None:
        self.matcher = Matcher(registers, forms)
        self.jumps = jumps.Jumps(registers)

    @cached_property
    def decoder(self) -> X86Decoder:
        from .decoder import X86Decoder

        return X86Decoder(self.matcher, self.jumps)

    @cached_property
    def _encoder(self) -> Encoder:
        from .encoder import Encoder

        return Encoder(self.matcher, self.decoder, self.jumps)

    def encode(self, program: Program, address: int = 0) -> Code:
        return self._encoder.encode(program, address)

    def decode(self, code: Code, address: int = 0) -> Snippet:
        return disassembly.decode(self.decoder, code, address, self.jumps.always)

    def decode_one(
        self,
        data: bytes,
        address: int = 0,
        relocations: Sequence[Relocation] = (),
        vectors: bool = False,
    ) -> tuple[int, Instruction]:
        return self.decoder.decode_one(data, address, relocations, vectors)

    def sweep(self, data: bytes, address: int = 0) -> Iterator[tuple[int, int, Instruction | None]]:
        return self.decoder.sweep(data, address)

    def parse(self, text: str, file: str, function: str = "") -> Snippet:
        from mcsynth.formats.assembly.source import parse

        from .reader import X86Reader

        return parse(
            X86Reader(self, self.matcher, self.jumps, text), text, file, function, self.jumps
        )

    def recognizes(self, text: str) -> bool:
        from .dialect import word_size_shown

        return word_size_shown(text) == self.matcher.registers.word

    def format(self, instruction: Instruction, syntax: Syntax = "intel") -> str:
        if isinstance(instruction.form, PseudoForm):
            return " ".join([instruction.form.mnemonic, *map(str, instruction.operands)])
        if instruction.form.jumps:
            return jumps.write(instruction)
        if instruction.form.control is Control.RETURN:
            return jumps.write_return(instruction, syntax)
        if instruction.form.opaque or instruction.form.transfers:
            return self.decoder.opaque.format(instruction, syntax)
        registers = self.matcher.registers
        statement = shortest(statement_of(instruction), registers)
        if syntax == "intel" and intel.can_write(statement):
            return intel.write(statement)
        if instruction.form.vector:
            from .vectors.names import in_att

            text = att.written_as(in_att(statement), statement.operands)
        else:
            text = att.write(statement, registers.word)
        return text if syntax == "att" else f".att_syntax; {text}; .intel_syntax noprefix"

    def padding(self, size: int) -> bytes:
        longest, rest = divmod(size, len(_NOPS) - 1)
        return _NOPS[-1] * longest + _NOPS[rest]
