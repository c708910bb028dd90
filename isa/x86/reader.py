"""One text of x86 assembly: whose dialect it is in, and what each of its instructions is."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from mcsynth.errors import InputError
from mcsynth.machine import Code, Instruction

from ..listing import split_statement
from ..source import Written, statements_in
from . import att, dump, intel
from .matcher import statement_of
from .operands import Statement, value_of
from .registers import HIGH_BYTES, NAMES
from .shortest import equivalents, shortest

if TYPE_CHECKING:
    from .codec import X86Codec

_GAS = intel.Dialect(name_is_memory=True, leading_zero_radix=8)
_NASM = intel.Dialect(name_is_memory=False, leading_zero_radix=10, full_addresses=True)
_MASM = intel.Dialect(True, leading_zero_radix=10, names_are_relative=True, full_addresses=True)

# Patterns for whole statements.
_SIGNS_OF = {
    _MASM: r"\S+ (proc|endp|segment)\b.*|\.(model|code|[3-6]86p?)\b.*|\S+ ?= ?\w+ ptr\b.*",
    _NASM: r"\[?(section|segment|global|extern|bits|default|%define) .*|.*\b([dq]?word|byte) ?\[.*",
    _GAS: r"\.[a-z]\w+.*",
}
_IDA_MARGIN = re.compile(r"^\s*[.\w]+:[0-9A-F]{8,16}\s", re.M)
_ATT_OPERAND = re.compile(r"%[a-z]{2}|%r\d|(?<!offset)[\s,]\$[-~(\w.]", re.I)
_REGISTERS = {*HIGH_BYTES}.union(*NAMES.values())
_ONLY_64 = {"RIP", *NAMES[64], *NAMES[32][8:], *NAMES[16][8:], *NAMES[8][4:]}
_SIGN_OF_64 = re.compile(r"^(?:=>)?[ \t]*(?:(?:0x)?[0-9a-f]{16}[ :]|retq\b)|\bendbr64\b", re.M)
_PREFIXES = ("lock", "rep", "repe", "repz", "repne", "repnz", "notrack", "addr32", "addr16")
_RETURN = re.compile(r"(repz? )?ret[nlq]?( 0)?")
_NOP = re.compile(r"((data16|cs) )*nop[wlq]?( .*)?")
_FILLER = re.compile(r"int3|int 3|ud2|xchgw? %?ax,%?ax|(leal?|movl?) .*(%?e[sd]i)\b.*\2.*")
_FRAME_SLOT = re.compile(r"\b(?:var|arg)_[0-9A-F]+\b|[\w$]+\$\d*(?=\[[er][sb]p)")
_IDA_VARIABLE = re.compile(r"(?:\w\w:)?([dq]?word|byte)_[0-9A-F]+\b.*")


def word_size_shown(text: str) -> int | None:
    """64 or 32 if the text is x86 code, by the registers and the file format that it names."""
    statements = statements_in(text)
    if mode := _mode_declared(statements) or re.search(r"file format \S*?(x86-64|i386)", text):
        return 64 if "64" in mode[1] else 32
    shown: set[str] = set()
    for mnemonic, operands in map(split_statement, statements):
        names = set(re.findall(r"[\w.$@]+", " ".join(operands).upper()))
        if not mnemonic.startswith(".") and not _could_be_risc(mnemonic, operands):
            shown |= names & (_REGISTERS | _ONLY_64)
    if not shown:
        return None
    is_wide = shown & _ONLY_64 or _SIGN_OF_64.search(text) or _has_sysv_argument(statements, shown)
    return 64 if is_wide else 32


def _has_sysv_argument(statements: list[str], registers: set[str]) -> bool:
    """A 32-bit function has its arguments on the stack, and must save EDI there to use it."""
    stack = {"ESP", "EBP"} & registers or any(map(re.compile("(?i)push|pop").match, statements))
    returns = any(_RETURN.fullmatch(statement.lower()) for statement in statements)
    addresses = re.search(r"[\[(]", " ".join(each for each in statements if each[0] != "."))
    return returns and bool({"EDI", "DI"} & registers) and not stack and not addresses


def _could_be_risc(mnemonic: str, operands: list[str]) -> bool:
    """Other targets have an r8 too."""
    numbered = all(re.fullmatch(r"(?i)%?c?r\d+|[-\w@.]*\(%?r\d+\)|-?\d\w*", op) for op in operands)
    if not numbered or re.search(r"(?i)r\d+[bwd]\b", " ".join(operands)):
        return False
    if len(operands) > 2:
        return mnemonic.removesuffix("q") not in ("imul", "shld", "shrd", "rorx", "andn", "mulx")
    return not _is_mnemonic(mnemonic) or (mnemonic, len(operands)) in (("neg", 2), ("not", 2))


def _mode_declared(statements: list[str]) -> re.Match[str] | None:
    modes = (re.fullmatch(r"(?i)(?:\[?bits\s+|use|\.code)(16|32|64)\]?", s) for s in statements)
    return next(filter(None, modes), None)


@cache
def _all_mnemonics() -> set[str]:
    from capstone import x86_const

    names = {name[8:].lower() for name in dir(x86_const) if name.startswith("X86_INS_")}
    return names | {*_PREFIXES, *att.INTEL_NAMES, "retn"}


def _is_mnemonic(word: str) -> bool:
    stems = word, word[:-1] if word[-1:] in "bwlq" else word
    conditional = re.fullmatch(r"(j|set|cmov)n?([abgl]e?|[ecsopz])[wlq]?|mov[sz][bwl][wlq]", word)
    return bool(conditional) or not _all_mnemonics().isdisjoint(stems)


class Reader:
    def __init__(self, codec: X86Codec, text: str) -> None:
        self._codec, self._matcher = codec, codec.matcher
        self._word = codec.matcher.registers.word
        statements = [" ".join(each.split()) for each in statements_in(text)]
        shown = (
            dialect
            for dialect, signs in _SIGNS_OF.items()
            if any(map(re.compile(signs, re.I).fullmatch, statements))
        )
        dialect = _MASM if _IDA_MARGIN.search(text) else next(shown, None)
        instructions = [each for each in statements if each[0] not in ".%"]
        self._att = dialect in (None, _GAS) and any(map(self._shows_att, instructions))
        self._dialect = dialect or intel.Dialect()
        if "default rel" in map(str.lower, statements):
            self._dialect = replace(self._dialect, names_are_relative=True)
        self.semicolon_separates = self._att or (dialect is _GAS if dialect else None)
        self._mode = _mode_declared(statements)
        self._relocated = bool(re.search(r"\bR_(386|X86_64)_", text))
        self._object_file = bool(re.search(r"\.o(bj)?:\s+file format", text))

    def looks_like_code(self, text: str) -> bool:
        if self._dialect is _GAS:
            return True
        mnemonic, operands = split_statement(text)
        if not _is_mnemonic(mnemonic):
            return self._att and bool(_ATT_OPERAND.search(text)) and len(text.split()) <= 3
        if mnemonic in _PREFIXES:
            return bool(operands) and _is_mnemonic(operands[0].partition(" ")[0].lower())
        bare = re.sub(r"(?i)\b([dq]?word|byte|ptr|offset|short|near)\b", "", ",".join(operands))
        return not re.search(r"\w\s+\w|[=!]", bare)

    def is_return(self, written: Written) -> bool:
        return bool(_RETURN.fullmatch(_plain(written)))

    def is_padding(self, written: Written) -> bool:
        return bool(_NOP.fullmatch(_plain(written)) or _FILLER.fullmatch(_plain(written)))

    def instruction(self, written: Written) -> Instruction:
        if self._mode and int(self._mode[1]) != self._word:
            raise InputError(f"the text declares {self._mode[1]}-bit code; is the ISA right?")
        if written.row.data or written.row.mentions:
            statement = self._from_bytes(written)
        else:
            statement = self._from_text(written)
        listed = written.row.address is not None and not written.row.mentions
        named = dump.with_target(statement, written.comment) if listed else statement
        instruction = self._matcher.instruction(named)
        if listed and not self._relocated:
            size = len(self._codec.encode((instruction,)).data) if written.row.data else 0
            if dump.hides_symbol(statement, written.row, size, self._object_file):
                raise InputError(
                    "this may be a symbol, which an unlinked object shows as 0; list it with "
                    "objdump -dr, or if it is a number, give only the instructions' text"
                )
        return instruction

    def _shows_att(self, statement: str) -> bool:
        mnemonic = statement.partition(" ")[0].lower()
        suffixed = att.has_suffix(mnemonic, self._matcher.mnemonics)
        return bool(_ATT_OPERAND.search(statement)) or (suffixed and "[" not in statement)

    def _from_bytes(self, written: Written) -> Statement:
        row = written.row
        relocations = tuple(dump.relocation(mention, row, self._word) for mention in row.mentions)
        program = self._codec.decode(Code(row.data, relocations), row.address or 0).program
        if len(program) != 1:
            raise InputError(f"{row.data.hex()} is not one {self._word}-bit instruction")
        if not relocations and self._contradicts(written, program[0]):
            raise InputError(f"its bytes say {self._codec.format(program[0])}")
        return statement_of(program[0])

    def _contradicts(self, written: Written, decoded: Instruction) -> bool:
        """Whether the text beside the bytes was edited, as far as it can be read."""
        try:
            said = statement_of(self._matcher.instruction(self._from_text(written)))
        except InputError:
            return False
        if any(value_of(operand).symbol for operand in said.operands):
            return False
        registers = self._matcher.registers
        readings = equivalents(shortest(said, registers))
        return shortest(statement_of(decoded), registers) not in readings

    def _from_text(self, written: Written) -> Statement:
        mnemonic, operands = written.mnemonic, written.operands
        if _NOP.fullmatch(_plain(written)):
            return Statement("nop")
        if mnemonic == "rep" and _plain(written).startswith("rep bsf"):  # how gcc writes tzcnt
            mnemonic, operands = split_statement("tzcnt" + ",".join(operands)[3:])
        if mnemonic in _PREFIXES:
            raise InputError(f"the prefix {mnemonic} is not modelled")
        known = self._matcher.mnemonics
        is_att = written.syntax == "att" if written.syntax else self._att
        if mnemonic not in known and not (is_att and att.has_suffix(mnemonic, known)):
            if _is_mnemonic(mnemonic):
                raise InputError(_why_not(mnemonic))
            self._matcher.require(mnemonic)
        if is_att:
            return att.read(self._matcher.registers, mnemonic, operands, known)
        operands = list(map(self._without_ida_names, operands))
        return intel.read(self._matcher.registers, mnemonic, operands, self._dialect)

    def _without_ida_names(self, operand: str) -> str:
        if slot := _FRAME_SLOT.search(operand):
            raise InputError(f"the offset {slot[0]} is unknown; include the line that defines it")
        if self._word == 64 and self._dialect is _MASM:
            operand = operand.replace("cs:", "ds:")  # IDA's mark for what counts from RIP
        variable = _IDA_VARIABLE.fullmatch(operand)
        return f"{variable[1]} ptr {operand}" if variable else operand


def _plain(written: Written) -> str:
    return " ".join(f"{written.mnemonic} {','.join(written.operands)}".lower().split())


def _why_not(mnemonic: str) -> str:
    if mnemonic.startswith(("j", "call", "loop", "ret")):
        return "only direct jumps and a plain ret are modelled"
    if mnemonic.startswith("endbr"):
        return "it can only stand first, in code for opt, lift or verify"
    return f"{mnemonic} is not a modelled instruction"
