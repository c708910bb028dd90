"""What the words of an x86 instruction mean, in the dialect that its text shows."""

from __future__ import annotations

import re

from mcsynth.errors import InputError, suggestion
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.source import statements_in
from mcsynth.formats.assembly.statement import split_statement

from . import att, debuggers, intel
from .dialect import PREFIXES, REGISTERS, dialect_of, is_mnemonic
from .jumps import Jumps
from .matcher import Matcher
from .operands import Statement

_ATT_OPERAND = re.compile(r"%[a-z]{2}|%r\d|(?<!offset)[\s,]\$(?!\w++::)[-~(\w.]", re.I)
_VECTOR_REGISTER = re.compile(r"(?<![\w.$@])[xy]mm\d+(?![\w.$@]|\(%)", re.I)
_KEYWORD = re.compile(r"\b([dqoy]?word|[xyz]?mmword|byte|ptr|offset|short|near)\b", re.I)
_MASKING = re.compile(r"\{(%?k\d|z|1to\d+|(r.-)?sae)\}", re.I)
_NOP = re.compile(r"((data16|cs) )*nop[wlq]?( .*)?")
_FILLER = re.compile(r"int3|int 3|ud2|xchgw? %?ax,%?ax|(leal?|movl?) .*(%?e[sd]i)\b.*\2.*")


class TextReader:
    def __init__(self, matcher: Matcher, jumps: Jumps, text: str) -> None:
        self._matcher, self._jumps = matcher, jumps
        self._word = matcher.registers.word
        statements = statements_in(text)
        self._dialect = dialect_of(text)
        assembler = self._dialect.assembler
        instructions = [each for each in statements if each[0] not in ".%"]
        self._att = assembler in ("", "gas") and any(map(self._shows_att, instructions))
        self.hash_marks_numbers = False
        self.semicolon_separates = self._att or (assembler == "gas" if assembler else None)
        self._from_debugger = not assembler and any(map(debuggers.names_usual_segment, statements))

    def is_mnemonic(self, word: str) -> bool:
        return is_mnemonic(word)

    def may_be_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        if self._dialect.assembler == "gas":
            return True
        if not is_mnemonic(mnemonic):
            return self._att and bool(_ATT_OPERAND.search(text)) and len(text.split()) <= 3
        if mnemonic in PREFIXES:
            return bool(operands) and is_mnemonic(operands[0].partition(" ")[0].lower())
        bare = _KEYWORD.sub("", ",".join(operands))
        return not re.search(r"\w\s+\w|[=!]", bare)

    def is_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        if not mnemonic.isalnum() or mnemonic == "int":
            return False
        has_register = any(each.lstrip("%").upper() in REGISTERS for each in operands)
        return has_register or (is_mnemonic(mnemonic) and self.may_be_code(text))

    def is_padding(self, written: SourceInstruction) -> bool:
        return bool(_NOP.fullmatch(written.plain) or _FILLER.fullmatch(written.plain))

    def is_landing(self, written: SourceInstruction) -> bool:
        return written.plain == f"endbr{self._word}"

    def _shows_att(self, statement: str) -> bool:
        mnemonic = statement.partition(" ")[0].lower()
        suffixed = att.has_suffix(mnemonic, self._matcher.mnemonics)
        suffixed = suffixed and not _VECTOR_REGISTER.search(statement)
        return bool(_ATT_OPERAND.search(statement)) or (suffixed and "[" not in statement)

    def _radix(self, written: SourceInstruction) -> int | None:
        radix = written.row.radix
        return None if radix == 10 and self._from_debugger else radix

    def _from_text(self, written: SourceInstruction, radix: int | None) -> Statement:
        mnemonic, operands = written.mnemonic, written.operands
        if _NOP.fullmatch(written.plain):
            return Statement("nop")
        if written.plain.startswith("rep bsf"):  # how gcc writes tzcnt
            mnemonic, operands = split_statement("tzcnt" + ",".join(operands)[3:])
        else:
            self._require_modelled(written)
        operands = [debuggers.in_radix(each, radix) for each in operands]
        if self._is_att(written) and self._is_vector(written):
            from .vectors.names import from_att

            return from_att(att.read(self._matcher.registers, mnemonic, operands, ()))
        if self._is_att(written):
            return att.read(self._matcher.registers, mnemonic, operands, self._matcher.mnemonics)
        operands = list(map(debuggers.without_tool_names, operands))
        if self._word == 64 and self._dialect.assembler == "masm":
            # IDA's and MSVC's marks for what counts from RIP
            operands = [each.replace("cs:", "ds:") for each in operands]
            if mnemonic == "lea":
                operands = [each.removeprefix("OFFSET ") for each in operands]
        return intel.read(self._matcher.registers, mnemonic, operands, self._dialect)

    def _is_att(self, written: SourceInstruction) -> bool:
        return written.syntax == "att" if written.syntax else self._att

    def _is_scalar(self, written: SourceInstruction) -> bool:
        mnemonic, known = written.mnemonic, self._matcher.mnemonics
        return mnemonic in known or (self._is_att(written) and att.has_suffix(mnemonic, known))

    def _is_vector(self, written: SourceInstruction) -> bool:
        is_ambiguous = self._is_scalar(written) or written.mnemonic in ("movsd", "cmpsd")
        if is_ambiguous and not _VECTOR_REGISTER.search(written.plain):
            return False
        from .vectors.names import SPELLINGS

        return written.mnemonic in SPELLINGS

    def _require_modelled(self, written: SourceInstruction) -> None:
        mnemonic, known = written.mnemonic, self._matcher.mnemonics
        if _MASKING.search(written.plain):
            raise InputError("the masks, broadcasts and rounding of AVX-512 are not modelled")
        if self._is_scalar(written) or self._is_vector(written):
            return
        if is_mnemonic(mnemonic) or mnemonic.endswith(":"):
            raise InputError(_why_not(mnemonic))
        suffixed = [name + suffix for name in known for suffix in "bwlq" * self._is_att(written)]
        from .vectors.names import SPELLINGS

        hint = suggestion(mnemonic, [*known, *suffixed, *SPELLINGS, *self._jumps.named, "ret"])
        raise InputError(f"{mnemonic} is not an instruction{hint}")


def _why_not(mnemonic: str) -> str:
    if mnemonic in PREFIXES or mnemonic.endswith(":"):
        return f"the prefix {mnemonic.rstrip(':')} is not modelled"
    if mnemonic.startswith(("j", "call", "loop", "ret")):
        return "only direct jumps and near returns are modelled"
    if mnemonic.startswith("endbr"):
        return "it can only stand first, in code of its word size"
    return f"{mnemonic} is not a modelled instruction"
