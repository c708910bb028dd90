"""What each instruction of an x86 text is, by its words and by any bytes beside them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from mcsynth.errors import InputError, suggestion
from mcsynth.machine import ORIGIN, Code, Form, Instruction
from mcsynth.term import Term

from ..body import Written
from ..expression import read_sum
from ..labels import listed_address
from ..reachable import Return
from ..source import statements_in
from ..statement import split_statement
from . import att, debuggers, dump, intel
from .dialect import PREFIXES, REGISTERS, RETURN, dialect_of, is_mnemonic, word_size_declared
from .matcher import statement_of
from .operands import Statement, value_of
from .shortest import equivalents, shortest

if TYPE_CHECKING:
    from .codec import X86Codec

_ATT_OPERAND = re.compile(r"%[a-z]{2}|%r\d|(?<!offset)[\s,]\$[-~(\w.]", re.I)
_NOP = re.compile(r"((data16|cs) )*nop[wlq]?( .*)?")
_FILLER = re.compile(r"int3|int 3|ud2|xchgw? %?ax,%?ax|(leal?|movl?) .*(%?e[sd]i)\b.*\2.*")
_NEAR_JUMP = 5  # bytes


class Reader:
    def __init__(self, codec: X86Codec, text: str) -> None:
        self._codec, self._matcher = codec, codec.matcher
        self._word = codec.matcher.registers.word
        statements = statements_in(text)
        self._dialect = dialect_of(text)
        assembler = self._dialect.assembler
        instructions = [each for each in statements if each[0] not in ".%"]
        self._att = assembler in ("", "gas") and any(map(self._shows_att, instructions))
        self.semicolon_separates = self._att or (assembler == "gas" if assembler else None)
        self._from_debugger = not assembler and any(map(debuggers.names_usual_segment, statements))
        self._declared_word = word_size_declared(statements) or self._word
        self._relocated = bool(re.search(r"\bR_(386|X86_64)_", text))
        self._object_file = bool(re.search(r"\.o(bj)?:\s+file format", text))

    def may_be_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        if self._dialect.assembler == "gas":
            return True
        if not is_mnemonic(mnemonic):
            return self._att and bool(_ATT_OPERAND.search(text)) and len(text.split()) <= 3
        if mnemonic in PREFIXES:
            return bool(operands) and is_mnemonic(operands[0].partition(" ")[0].lower())
        bare = re.sub(r"(?i)\b([dq]?word|byte|ptr|offset|short|near)\b", "", ",".join(operands))
        return not re.search(r"\w\s+\w|[=!]", bare)

    def is_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        if not mnemonic.isalnum() or mnemonic == "int":
            return False
        has_register = any(each.lstrip("%").upper() in REGISTERS for each in operands)
        return has_register or (is_mnemonic(mnemonic) and self.may_be_code(text))

    def is_padding(self, written: Written) -> bool:
        return bool(_NOP.fullmatch(_plain(written)) or _FILLER.fullmatch(_plain(written)))

    def is_landing(self, written: Written) -> bool:
        return _plain(written) == f"endbr{self._word}"

    def read(self, written: Written) -> Instruction | Return | tuple[Form, Term | str]:
        if self._declared_word != self._word:
            raise InputError(f"the text declares {self._declared_word}-bit code; is the ISA right?")
        return self._return(written) or self._jump(written) or self._instruction(written)

    def _shows_att(self, statement: str) -> bool:
        mnemonic = statement.partition(" ")[0].lower()
        suffixed = att.has_suffix(mnemonic, self._matcher.mnemonics)
        return bool(_ATT_OPERAND.search(statement)) or (suffixed and "[" not in statement)

    def _radix(self, written: Written) -> int | None:
        radix = written.row.radix
        return None if radix == 10 and self._from_debugger else radix

    def _return(self, written: Written) -> Return | None:
        found, data = RETURN.fullmatch(_plain(written)), written.row.data
        if not found:
            return None
        if data:
            _, piece = next(self._codec.decoder.split(data))
            if not (decoded := self._codec.decoder.returned(piece)) or piece.data != data:
                raise InputError(f"its bytes say {piece}")
            return decoded
        count = debuggers.in_radix((found[1] or "0").upper().lstrip("$"), self._radix(written))
        total = read_sum(count, 8 if self._att else self._dialect.leading_zero_radix)
        if total.names or not 0 <= total.number < 1 << 16:
            raise InputError("a return pops from 0 to 65535 bytes")
        return Return(total.number)

    def _jump(self, written: Written) -> tuple[Form, Term | str] | None:
        jumps, row = self._codec.jumps, written.row
        if not (form := jumps.named.get(written.mnemonic)):
            return None
        text = ",".join(written.operands)
        text = text if row.radix == 10 else debuggers.jump_target(text)
        decoded = jumps.decode(row.data, row.address or 0) if row.data else None
        if decoded and decoded.form is not form:
            raise InputError(f"its bytes say {decoded.form.mnemonic}")
        if row.mentions and (decoded or not row.data):
            return form, jumps.outside(row.mentions[0].target.removesuffix("-0x4"))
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
            if (is_unfilled and distance == len(row.data)) or (
                may_be_near and distance == _NEAR_JUMP
            ):
                raise dump.hidden_symbol()
        return form, target

    def _may_be_unlinked(self, address: int) -> bool:
        return not self._relocated and (self._object_file or address < dump.LOWEST_ADDRESS)

    def _instruction(self, written: Written) -> Instruction:
        row = written.row
        if row.mentions and not row.data:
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
        if not is_listed or row.mentions:
            return self._matcher.instruction(statement)
        instruction = self._matcher.instruction(dump.with_target(statement, written.comment))
        if not self._relocated and not (row.data and _symbol_in(statement)):
            size = len(self._codec.encode((instruction,), row.address or 0).data) if row.data else 0
            if dump.hides_symbol(statement, row, size, self._object_file):
                raise dump.hidden_symbol()
        return instruction

    def _encode(self, statement: Statement) -> Code:
        return self._codec.encode((self._matcher.instruction(statement),))

    def _from_bytes(self, written: Written) -> Statement:
        row = written.row
        relocations = tuple(dump.relocation(mention, row, self._word) for mention in row.mentions)
        readings = [] if relocations else list(self._readings(written))
        for said in filter(_symbol_in, readings):
            if row.address is None or dump.awaits_linking(self._encode(said), row.data):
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

    def _readings(self, written: Written) -> Iterator[Statement]:
        """What the text beside some bytes may mean, as far as it can be read."""
        for radix in 10, 16:
            with suppress(InputError):
                yield statement_of(self._matcher.instruction(self._from_text(written, radix)))

    def _from_text(self, written: Written, radix: int | None) -> Statement:
        mnemonic, operands = written.mnemonic, written.operands
        if _NOP.fullmatch(_plain(written)):
            return Statement("nop")
        if re.match(r"rep bsf", _plain(written)):  # how gcc writes tzcnt
            mnemonic, operands = split_statement("tzcnt" + ",".join(operands)[3:])
        else:
            self._require_modelled(written)
        operands = [debuggers.in_radix(each, radix) for each in operands]
        if self._is_att(written):
            return att.read(self._matcher.registers, mnemonic, operands, self._matcher.mnemonics)
        operands = list(map(debuggers.without_tool_names, operands))
        if self._word == 64 and self._dialect.assembler == "masm":
            # IDA's and MSVC's marks for what counts from RIP
            operands = [each.replace("cs:", "ds:") for each in operands]
            if mnemonic == "lea":
                operands = [each.removeprefix("OFFSET ") for each in operands]
        return intel.read(self._matcher.registers, mnemonic, operands, self._dialect)

    def _is_att(self, written: Written) -> bool:
        return written.syntax == "att" if written.syntax else self._att

    def _require_modelled(self, written: Written) -> None:
        mnemonic, known = written.mnemonic, self._matcher.mnemonics
        if mnemonic in known or (self._is_att(written) and att.has_suffix(mnemonic, known)):
            return
        if is_mnemonic(mnemonic) or mnemonic.endswith(":"):
            raise InputError(_why_not(mnemonic))
        suffixed = [name + suffix for name in known for suffix in "bwlq" * self._is_att(written)]
        hint = suggestion(mnemonic, [*known, *suffixed, *self._codec.jumps.named, "ret"])
        raise InputError(f"{mnemonic} is not an instruction{hint}")


def _symbol_in(statement: Statement, with_origin: bool = False) -> str:
    names = (value_of(operand).symbol for operand in statement.operands)
    return next((name for name in names if name and (with_origin or name != ORIGIN)), "")


def _plain(written: Written) -> str:
    return " ".join(f"{written.mnemonic} {','.join(written.operands)}".lower().split())


def _why_not(mnemonic: str) -> str:
    if mnemonic in PREFIXES or mnemonic.endswith(":"):
        return f"the prefix {mnemonic.rstrip(':')} is not modelled"
    if mnemonic.startswith(("j", "call", "loop", "ret")):
        return "only direct jumps and near returns are modelled"
    if mnemonic.startswith("endbr"):
        return "it can only stand first, in code of its word size"
    return f"{mnemonic} is not a modelled instruction"
