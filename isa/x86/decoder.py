"""Bytes to instructions. Of Capstone only the text is used, and checked against the prefixes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import capstone

from mcsynth.errors import InputError
from mcsynth.machine import ORIGIN, Disassembler, Instruction, Operand, Relocation

from ..disassembly import Disassembled, disassemble
from ..reachable import Return
from . import intel
from .matcher import Matcher
from .operands import Memory, Statement, Value, Written, value_of

_PREFIXES = bytes.fromhex("66 67 f0 f2 f3 26 2e 36 3e 64 65")
_OPERAND_SIZE, _REPEAT = 0x66, 0xF3
_RETURNS, _POPPING_RETURN = (b"\xc3", b"\xf3\xc3"), 0xC2
_CAPSTONE = intel.Dialect()


class Decoder:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        mode = capstone.CS_MODE_64 if matcher.registers.word == 64 else capstone.CS_MODE_32
        self.engine: Disassembler = capstone.Cs(capstone.CS_ARCH_X86, mode)
        self._anywhere = lru_cache(1 << 16)(self._unplaced)

    def split(self, data: bytes) -> Iterator[tuple[int, Disassembled]]:
        return disassemble(self.engine, data, step=1)

    def returned(self, piece: Disassembled) -> Return | None:
        if piece.data[0] == _POPPING_RETURN and piece.mnemonic:
            return Return(int.from_bytes(piece.data[1:], "little"))
        return Return() if piece.data in _RETURNS else None

    def models(self, piece: Disassembled) -> bool:
        return piece.mnemonic in self._matcher.mnemonics

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        """`relocations` count from the start of the piece."""
        if not relocations and "rip" not in piece.operands:
            return self._anywhere(piece)
        statement = self._relocated(piece, relocations) if relocations else self._statement(piece)
        operands = [_from_origin(each, address + len(piece.data)) for each in statement.operands]
        return self._checked(piece, replace(statement, operands=tuple(operands)))

    def operands(self, piece: Disassembled, address: int, like: str) -> tuple[Operand, ...]:
        """Those of an instruction that has no form, but takes what the mnemonic `like` does."""
        written = self._statement(piece._replace(mnemonic=like)).operands
        placed = tuple(_from_origin(each, address + len(piece.data)) for each in written)
        return self._matcher.instruction(Statement(like, placed)).operands

    def _unplaced(self, piece: Disassembled) -> Instruction:
        return self._checked(piece, self._statement(piece))

    def _statement(self, piece: Disassembled) -> Statement:
        if not self.models(piece):
            raise InputError("it is not a modelled instruction")
        if piece.mnemonic == "nop":
            return Statement("nop")
        texts = piece.operands.split(",") if piece.operands else []
        return intel.read(self._matcher.registers, piece.mnemonic, texts, _CAPSTONE)

    def _checked(self, piece: Disassembled, statement: Statement) -> Instruction:
        """Capstone's text hides some prefixes, so each must be one that the form calls for."""
        instruction = self._matcher.instruction(statement)
        form, opcode = instruction.form, piece.data.lstrip(_PREFIXES)
        prefixes = set(piece.data[: -len(opcode)])
        wanted = {_REPEAT} if form.mnemonic in ("popcnt", "lzcnt", "tzcnt") else set()
        if form.mnemonic in ("cbw", "cwd") or (form.kinds and form.kinds[0].width == 16):
            wanted.add(_OPERAND_SIZE)
        if self._matcher.registers.word == 64 and opcode[0] >> 4 == 4:
            opcode = opcode[1:]
            if opcode[0] >> 4 == 4 or opcode[0] in _PREFIXES:
                raise InputError("its REX prefix is out of place")
        if form.mnemonic == "nop":
            prefixes -= {_OPERAND_SIZE, 0x2E}
            if not opcode.startswith((b"\x90", b"\x0f\x1f")):
                raise InputError("it is a hint, which processors may act on")
        if prefixes != wanted:
            raise InputError(f"its prefix {min(prefixes ^ wanted):#x} is not modelled")
        return instruction

    def _relocated(self, piece: Disassembled, relocations: Sequence[Relocation]) -> Statement:
        """A relocation belongs to the operand that follows what is put in its bytes."""
        trials = [self._filled(piece, relocations, trial) for trial in (0, 1)]
        waiting = {
            (_filler(relocation, 0), _filler(relocation, 1)): relocation
            for relocation in relocations
        }
        operands = []
        for first, second in zip(trials[0].operands, trials[1].operands, strict=False):
            relocation = waiting.pop((value_of(first).number, value_of(second).number), None)
            operands.append(_with_symbol(first, relocation) if relocation else first)
        if waiting or len(set(relocations)) != len({each.offset for each in relocations}):
            raise InputError("a relocation does not cover one of its operands")
        return Statement(trials[0].mnemonic, tuple(operands))

    def _filled(
        self, piece: Disassembled, relocations: Sequence[Relocation], trial: int
    ) -> Statement:
        data = bytearray(piece.data)
        for relocation in relocations:
            filler = _filler(relocation, trial).to_bytes(relocation.size, "little")
            data[relocation.offset : relocation.offset + relocation.size] = filler
        _, filled = next(self.split(bytes(data)))
        if len(filled.data) != len(piece.data) or not {r.size for r in relocations} <= {4, 8}:
            raise InputError("a relocation does not cover one of its operands")
        return self._statement(filled)


def _filler(relocation: Relocation, trial: int) -> int:
    return int.from_bytes(bytes([0x21 + 0x20 * trial + relocation.offset]) * relocation.size)


def _with_symbol(operand: Written, relocation: Relocation) -> Written:
    value = replace(Value.of_term(relocation.value), full=relocation.size == 8)
    if relocation.relative != (isinstance(operand, Memory) and operand.relative):
        raise InputError("a relocation is relative and its operand not, or the reverse")
    if relocation.relative and not value.symbol:
        raise InputError("a relative relocation names no symbol")
    return replace(operand, displacement=value) if isinstance(operand, Memory) else value


def _from_origin(operand: Written, end: int) -> Written:
    if isinstance(operand, Memory) and operand.relative and not operand.displacement.symbol:
        return replace(operand, displacement=Value(end + operand.displacement.number, ORIGIN))
    return operand
