"""One function of a linked program as text for the GNU assembler, with names for its addresses."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from ..errors import InputError, unknown_name
from ..formats.assembly.writing import quoted
from ..formats.image import Binary
from ..formats.stubs import import_at
from ..machine import LONGEST_INSTRUCTION, Control, Instruction
from ..machine.jumps import address_of
from ..machine.linkage import IMAGE, Irregular, Transcript
from ..machine.operands import mapped
from ..term import Term, symbol


def transcribe_linked(binary: Binary, name: str) -> Transcript:
    """An address that no symbol covers counts from `IMAGE`. Jump tables are not read."""
    known = {each.name: each for section in binary.sections for each in section.functions}
    if name not in known:
        raise unknown_name("function", name, known, binary.file)
    span = range(known[name].address, known[name].address + known[name].size)
    if binary.kind == "pe" or binary.foreign_table:
        raise InputError("of this kind of program only simple functions are taken", binary.file)
    if any(frame.exceptions and frame.address in span for frame in binary.frames):
        raise Irregular(f"{name} handles exceptions; give its object or assembly")
    label = quoted(name)
    lines = [f".globl {label}", f"{label}:", *_Transcriber(binary, span).lines()]
    return Transcript([(line, 0) for line in lines], {})


class _Transcriber:
    def __init__(self, binary: Binary, span: range) -> None:
        self._binary, self._span, self._word = binary, span, binary.isa.word
        self._symbols = sorted((each.address, each.size, each.name) for each in binary.symbols)

    def lines(self) -> Iterator[str]:
        binary, address = self._binary, self._span.start
        while address < self._span.stop:
            data = binary.code_at(address, min(LONGEST_INSTRUCTION, self._span.stop - address))
            size, instruction = binary.isa.codec.decode_one(data, address)
            section = binary.section_at(address)
            if section and any(at in section.relocated for at in range(address, address + size)):
                raise Irregular(f"the loader rewrites its code at {address:#x}")
            yield f".L{address:x}:"
            yield binary.isa.codec.format(self._named(instruction, data[:size]), "att")
            address += size

    def _named(self, instruction: Instruction, data: bytes) -> Instruction:
        assert self._binary.isa.flow
        is_page = next(self._binary.isa.flow().steps(data)).shape.starts_pair

        def named(term: Term) -> Term:
            if (address := address_of(term)) is None:
                return term
            if is_page:  # the offset that goes with it is a plain number
                return symbol(IMAGE, self._word) + address
            name, addend = self._callee(address, instruction) or self._place(address)
            return symbol(name, self._word) + addend

        return mapped(instruction, immediate=named)

    def _callee(self, address: int, instruction: Instruction) -> tuple[str, int] | None:
        binary, is_call = self._binary, instruction.form.control is Control.CALL
        if not instruction.form.jumps:
            return None
        if address in self._span and not (is_call and address == self._span.start):
            return f".L{address:x}", 0
        if binary.is_thunk(address):
            raise Irregular("it depends on its own address; give its object file")
        return (f"{name}@PLT", 0) if (name := import_at(binary, address)) else None

    def _place(self, address: int) -> tuple[str, int]:
        if name := self._binary.imports.get(address):
            return f"{name}@GOTPCREL", 0
        place = bisect_right(self._symbols, address, key=lambda each: each[0])
        start, size, name = self._symbols[place - 1] if place else (0, 0, "")
        is_within = name and "@" not in name and (address == start or address < start + size)
        return (name, address - start) if is_within else (IMAGE, address)
