"""What each instruction of an x86 text is, where a listing's bytes and addresses say more."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcsynth.errors import InputError
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.formats.assembly.labels import listed_address
from mcsynth.formats.assembly.source import statements_in
from mcsynth.machine import ORIGIN, Code, Codec, Control, Form, Instruction
from mcsynth.term import Term

from . import debuggers, dump
from .dialect import RETURN, word_size_declared
from .jumps import Jumps, returning
from .matcher import Matcher, statement_of
from .operands import Statement, value_of
from .shortest import equivalents, shortest
from .text import TextReader

_NEAR_JUMP = 5  # bytes


class X86Reader(TextReader):
    def __init__(self, codec: Codec, matcher: Matcher, jumps: Jumps, text: str) -> None:
        super().__init__(matcher, jumps, text)
        self._codec = codec
        self._declared_word = word_size_declared(statements_in(text)) or self._word
        self._relocated = bool(re.search(r"\bR_(386|X86_64)_", text))
        self._object_file = bool(re.search(r"\.o(bj)?:\s+file format", text))

    def read(self, written: SourceInstruction) -> Instruction | tuple[Form, Term | str]:
        if self._declared_word != self._word:
            raise InputError(f"the text declares {self._declared_word}-bit code; is the ISA right?")
        return self._return(written) or self._jump(written) or self._instruction(written)

    def _return(self, written: SourceInstruction) -> Instruction | None:
        found, data = RETURN.fullmatch(written.plain), written.row.data
        if not found:
            return None
        if data:
            decoded = self._jumps.decode(data, 0)
            if not decoded or decoded.form.control is not Control.RETURN:
                _, other = self._codec.decode_one(data)
                raise InputError(f"its bytes say {self._codec.format(other)} ({data.hex()})")
            return decoded
        count = debuggers.in_radix((found[1] or "0").upper().lstrip("$"), self._radix(written))
        total = read_sum(count, 8 if self._att else self._dialect.leading_zero_radix)
        if total.names or not 0 <= total.number < 1 << 16:
            raise InputError("a return pops from 0 to 65535 bytes")
        return returning(total.number)

    def _jump(self, written: SourceInstruction) -> tuple[Form, Term | str] | None:
        jumps, row = self._jumps, written.row
        if not (form := jumps.named.get(written.mnemonic)):
            return None
        text = ",".join(written.operands)
        text = text if row.radix == 10 else debuggers.jump_target(text)
        decoded = jumps.decode(row.data, row.address or 0) if row.data else None
        if decoded and decoded.form is not form:
            raise InputError(f"its bytes say {decoded.form.mnemonic}")
        if row.relocations and (decoded or not row.data):
            return form, jumps.outside(row.relocations[0].target.removesuffix("-0x4"))
        is_unfilled = row.data.endswith(bytes(4))
        if decoded and row.address is not None and not is_unfilled:
            address = value_of(statement_of(decoded).operands[0]).number % (1 << self._word)
            if re.match(r"0x|\d.* <", text) and listed_address(text) not in (address, None):
                raise InputError(f"its bytes lead to {address:#x}")
            return form, hex(address)
        target = jumps.direct_target(text)
        if row.address is not None and self._may_be_unlinked(row.address):
            distance = (listed_address(target) or 0) - row.address
            may_be_near = form is jumps.always and not row.data
            size = len(row.data) if is_unfilled else _NEAR_JUMP if may_be_near else None
            if distance == size:
                raise dump.hidden_symbol()
        return form, target

    def _may_be_unlinked(self, address: int) -> bool:
        return not self._relocated and (self._object_file or address < dump.LOWEST_ADDRESS)

    def _instruction(self, written: SourceInstruction) -> Instruction:
        row = written.row
        if row.relocations and not row.data:
            said = self._from_text(written, self._radix(written))
            row = replace(row, data=dump.unlisted_bytes(said, row, self._encode))
            written = replace(written, row=row)
        if row.data:
            statement = self._from_bytes(written)
        else:
            statement = self._from_text(written, self._radix(written))
            if row.radix != 10 and (name := _symbol_in(statement)):
                raise InputError(f"{name} may be a debugger's name for a local; list the bytes too")
        is_listed = row.address is not None or dump.names_target(written.comment)
        if not is_listed or row.relocations:
            return self._matcher.instruction(statement)
        instruction = self._matcher.instruction(dump.with_target(statement, written.comment))
        if not self._relocated and not (row.data and _symbol_in(statement)):
            size = len(self._codec.encode((instruction,), row.address or 0).data) if row.data else 0
            if dump.hides_symbol(statement, row, size, self._object_file):
                raise dump.hidden_symbol()
        return instruction

    def _encode(self, statement: Statement) -> Code:
        return self._codec.encode((self._matcher.instruction(statement),))

    def _from_bytes(self, written: SourceInstruction) -> Statement:
        row = written.row
        relocations = tuple(dump.relocation(listed, row, self._word) for listed in row.relocations)
        readings = [] if relocations else list(self._readings(written))
        for said in filter(_symbol_in, readings):
            if dump.awaits_linking(self._encode(said), row.data):
                return said
        try:
            program = self._codec.decode(Code(row.data, relocations), row.address or 0).program
        except InputError:
            self._require_modelled(written)
            raise
        if len(program) != 1:
            raise InputError(f"{row.data.hex()} is not one {self._word}-bit instruction")
        decoded, registers = statement_of(program[0]), self._matcher.registers
        if row.address is None and _symbol_in(decoded, with_origin=True):
            return self._from_text(written, self._radix(written))
        plain = [shortest(said, registers) for said in readings if not _symbol_in(said)]
        was_edited = not any(shortest(decoded, registers) in equivalents(said) for said in plain)
        if len(plain) == len(readings) > 0 and was_edited:
            raise InputError(f"its bytes say {self._codec.format(program[0])}")
        return decoded

    def _readings(self, written: SourceInstruction) -> Iterator[Statement]:
        """What the text beside some bytes may mean, as far as it can be read."""
        for radix in 10, 16:
            with suppress(InputError):
                yield statement_of(self._matcher.instruction(self._from_text(written, radix)))


def _symbol_in(statement: Statement, with_origin: bool = False) -> str:
    names = (value_of(operand).symbol for operand in statement.operands)
    return next((name for name in names if name and (with_origin or name != ORIGIN)), "")
