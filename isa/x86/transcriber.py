"""Any instruction of a pasted x86 text, modelled or not, as text for the GNU assembler."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from mcsynth.errors import InputError
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.labels import listed_address
from mcsynth.formats.assembly.statement import split_statement
from mcsynth.formats.assembly.transcript import DirectJump
from mcsynth.machine import ORIGIN, Control, Instruction

from . import att, debuggers, dump, intel
from .dialect import PREFIXES, is_mnemonic
from .matcher import statement_of
from .operands import Statement, value_of
from .reader import X86Reader

_CALLS = ("call", "callq", "calll")
_CONTROLS = {
    "jmp": Control.JUMP,
    "j|loop": Control.BRANCH,
    "call": Control.CALL,
    r"(rep\w* )?(ret|ud2|int3|hlt|nop)": Control.TRAP,
}
_INDIRECT = re.compile(r"(?i)\*|.*\[(?!abi:|clone )|.*\bptr\b(?<!near ptr)|%?[er]\w\w?$")
_LISTED_NAME = re.compile(r"[^<]*<(.+?)(@plt)?>")
# What only instructions outside the table have, though their mnemonic is in it.
_RARE_OPERAND = re.compile(
    r"(?i)\b([xyz]?mm\d|[fg]s\s*:|st\b)|_GLOBAL_OFFSET_TABLE_|@\w*(tls|poff)"
)
_REGISTER = re.compile(r"(?i)([xyzt]?mm\d+|k\d|st(\(\d\))?|[c-gs]s)\s*(\{.*\})?|\{.*\}")
_SIZED = re.compile(
    r"(?i)(?:(?P<size>[dqotyzf]?word|t?byte|[xyz]?mmword)\b\s*(?:ptr\b\s*)?)?"
    r"(?P<open>\[?)\s*(?:(?P<segment>[fg]s)\s*:)?(?P<rest>.*)"
)
_NASM_SIZES = {"oword": "xmmword", "yword": "ymmword", "zword": "zmmword", "tword": "tbyte"}


class X86Transcriber(X86Reader):
    def control(self, text: str) -> Control:
        found = (control for start, control in _CONTROLS.items() if re.match(start, text.lower()))
        return next(found, Control.NEXT)

    def transcribe(self, written: SourceInstruction) -> str | DirectJump:
        mnemonic, target = written.mnemonic, written.text[len(written.mnemonic) :].strip()
        is_transfer = mnemonic in _CALLS or mnemonic in self._jumps.named
        if is_transfer and not _INDIRECT.match(target.partition("<")[0]):
            return self._transfer(written, target)._replace(is_call=mnemonic in _CALLS)
        try:
            instruction = self.read(written)
            assert isinstance(instruction, Instruction)
        except InputError:
            is_rare = not self._is_in_table(written) or _RARE_OPERAND.search(written.text)
            if not (is_mnemonic(mnemonic) and is_rare):
                raise
            return (
                self._from_listed_bytes(written) if written.row.data else self._respelled(written)
            )
        return self._codec.format(instruction, "att")

    def _is_in_table(self, written: SourceInstruction) -> bool:
        known = self._matcher.mnemonics
        return written.mnemonic in known or att.has_suffix(written.mnemonic, known)

    def _transfer(self, written: SourceInstruction, target: str) -> DirectJump:
        """A call is read as the jump that it would be without its return address."""
        row, mnemonic = written.row, written.mnemonic
        if mnemonic in _CALLS:
            data = b"\xe9" + row.data[1:] if row.data[:1] == b"\xe8" else row.data
            written, mnemonic = (
                replace(written, mnemonic="jmp", row=replace(row, data=data)),
                "call",
            )
        else:
            mnemonic = self._jumps.named[mnemonic].mnemonic
        if row.relocations:
            name = row.relocations[0].target.removesuffix("-0x4")
            if name.startswith("."):
                raise InputError("the listing does not name its target; give the object file")
            return DirectJump(mnemonic, "", name + "@PLT" * ("PLT" in row.relocations[0].kind))
        if row.address is None and "(" in target:  # a demangled name
            return DirectJump(mnemonic, "", target)
        found = self._jump(written)
        place = found[1] if found else None
        assert isinstance(place, str)
        if listed := _LISTED_NAME.fullmatch(target):
            return DirectJump(mnemonic, place, listed[1] + "@PLT" * bool(listed[2]))
        address = None if row.address is None else listed_address(place)
        name = re.sub(r"(?i)\s+wrt\s+\.\.plt$|@plt$", "@PLT", place)
        return DirectJump(mnemonic, place, name if address is None else f"{ORIGIN}+{address:#x}")

    def _from_listed_bytes(self, written: SourceInstruction) -> str:
        row = written.row
        relocations = [dump.relocation(each, row, self._word) for each in row.relocations]
        if bytes(4) in row.data and self._may_be_unlinked(row.address or 0):
            raise dump.hidden_symbol()
        size, instruction = self._codec.decode_one(row.data, row.address or 0, relocations)
        if size != len(row.data):
            raise InputError(f"{row.data.hex()} is not one {self._word}-bit instruction")
        text, statement = self._codec.format(instruction, "att"), statement_of(instruction)
        named = statement if relocations else dump.with_target(statement, written.comment)
        for old, new in zip(statement.operands, named.operands, strict=True):
            if old != new:
                text = text.replace(value_of(old).spelled(), value_of(new).spelled())
        return text

    def _respelled(self, written: SourceInstruction) -> str:
        """The assembler reads the mnemonic, and so only the dialect of the operands matters."""
        words, operands = [written.mnemonic], written.operands
        while words[-1] in PREFIXES and operands:
            mnemonic, operands = split_statement(",".join(operands))
            words.append(mnemonic)
        operands = [debuggers.in_radix(each, self._radix(written)) for each in operands]
        if self._is_att(written):
            return " ".join([*words, ", ".join(operands)])
        text = " ".join([*words, ", ".join(map(self._intel_operand, operands))])
        return f".intel_syntax noprefix; {text}; .att_syntax"

    def _intel_operand(self, text: str) -> str:
        parts = _SIZED.fullmatch(debuggers.without_tool_names(text))
        if _REGISTER.fullmatch(text) or not parts:
            return re.sub(r"(?i)^st(\d)$", r"st(\1)", text)
        size, segment, place = (parts[name] or "" for name in ("size", "segment", "rest"))
        place = f"[{place}]" if (size or segment) and "[" not in text else parts["open"] + place
        with suppress(*[InputError] * (self._dialect.assembler in ("", "gas"))):
            [operand] = intel.read(self._matcher.registers, "", [place], self._dialect).operands
            size = _NASM_SIZES.get(size.lower(), size) + " ptr " * bool(size)
            return size + segment + ":" * bool(segment) + intel.write(Statement("", (operand,)))
        return text
