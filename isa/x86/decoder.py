"""Bytes to instructions. Modelled ones are built from Capstone's structured operands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import capstone

from mcsynth.errors import InputError
from mcsynth.formats.disassembly import Disassembled, disassemble, sweep
from mcsynth.machine import (
    LONGEST_INSTRUCTION,
    ORIGIN,
    Disassembler,
    Form,
    Instruction,
    Location,
    Relocation,
)
from mcsynth.machine.operands import terms_of

from .jumps import Jumps
from .matcher import Matcher
from .operands import Memory, Statement, Value, Written, value_of

if TYPE_CHECKING:
    from .opaque import OpaqueCodec

_PREFIXES = bytes.fromhex("66 67 f0 f2 f3 26 2e 36 3e 64 65")
_OPERAND_SIZE = 0x66
_MANDATORY_PREFIXES = {
    **dict.fromkeys(("cbw", "cwd", "adcx"), b"\x66"),
    **dict.fromkeys(("popcnt", "lzcnt", "tzcnt", "adox"), b"\xf3"),
    "crc32": b"\xf2",
}

_VECTOR = re.compile("[xy]mm|cvt|vzero")

_Read = Callable[[bytes], tuple[Form, Statement]]


class X86Decoder:
    def __init__(self, matcher: Matcher, jumps: Jumps) -> None:
        self._matcher, self._jumps = matcher, jumps
        mode = capstone.CS_MODE_64 if matcher.registers.word == 64 else capstone.CS_MODE_32
        self.engine: Disassembler = capstone.Cs(capstone.CS_ARCH_X86, mode)
        self._detailed = capstone.Cs(capstone.CS_ARCH_X86, mode)
        self._detailed.detail = True
        self._read = lru_cache(1 << 14)(self._matched)
        self._at_origin = lru_cache(1 << 16)(self._instruction)

    @cached_property
    def opaque(self) -> OpaqueCodec:
        from .opaque import OpaqueCodec

        return OpaqueCodec(self._matcher)

    def split(self, data: bytes) -> Iterator[tuple[int, Disassembled]]:
        return disassemble(self.engine, data, step=1)

    def instruction(
        self, piece: Disassembled, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        transfer = self._jumps.decode(piece.data, address, relocations)
        return transfer or self.modelled(piece.data, address, relocations)

    def sweep(self, data: bytes, address: int) -> Iterator[tuple[int, int, Instruction | None]]:
        for start, size, found in sweep(self, data, address):
            yield start, size, found if found and not found.form.vector else None

    def decode_one(
        self, data: bytes, address: int, relocations: Sequence[Relocation], vectors: bool
    ) -> tuple[int, Instruction]:
        data = bytes(data[:LONGEST_INSTRUCTION])
        sizes = (size for _, size, _, _ in self._detailed.disasm_lite(data, 0, 1))
        if size := next(sizes, 0):
            own = tuple(each for each in relocations if 0 <= each.offset < size)
            with suppress(InputError):
                transfer = self._jumps.transfer(data[:size], address, own)
                instruction = transfer or self.in_context(data[:size], address, own)
                if vectors or not instruction.form.vector:
                    return size, instruction
        return self.from_template(data, address, relocations)

    def from_template(
        self, data: bytes, address: int, relocations: Sequence[Relocation]
    ) -> tuple[int, Instruction]:
        """Like `decode_one`, but the instruction does not get a form of the table."""
        if not (size := self.opaque.size(data)):
            raise InputError(f"the bytes {data[:8].hex()} are not a whole instruction")
        own = tuple(each for each in relocations if 0 <= each.offset < size)
        return size, self._placed(self.opaque.read, data[:size], address, own)

    def modelled(
        self, data: bytes, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        """The instruction that is all of `data`, if its form is in the table."""
        return self._placed(self._read, data, address, tuple(relocations))

    def in_context(
        self, data: bytes, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        """Like `modelled`, for an instruction of a whole function or file."""
        instruction = self.modelled(data, address, relocations)
        if not _holds_amid_other_code(instruction.form):
            raise InputError("it is modelled only in a snippet")
        return instruction

    def _placed(
        self, read: _Read, data: bytes, address: int, relocations: tuple[Relocation, ...]
    ) -> Instruction:
        if relocations:
            return self._instruction(read, data, address, relocations)
        instruction = self._at_origin(read, data)
        if not address or all(term.is_const for term in terms_of(instruction)):
            return instruction
        return self._instruction(read, data, address)

    def _instruction(
        self, read: _Read, data: bytes, address: int = 0, relocations: Sequence[Relocation] = ()
    ) -> Instruction:
        form, statement = _relocated(read, data, relocations) if relocations else read(data)
        operands = (_from_origin(each, address + len(data)) for each in statement.operands)
        return self._matcher.fitted(form, tuple(operands))

    def _matched(self, data: bytes) -> tuple[Form, Statement]:
        decoded = next(self._detailed.disasm(data, 0, 1), None)
        if decoded and _VECTOR.search(f"{decoded.mnemonic} {decoded.op_str}"):
            from .vectors.codec import read

            return read(self._matcher, data)
        if not decoded or (mnemonic := decoded.insn_name()) not in self._matcher.mnemonics:
            raise InputError("it is not a modelled instruction")
        if decoded.size != len(data):
            raise InputError(f"{data.hex()} is not one instruction")
        operands = () if mnemonic == "nop" else tuple(map(self._operand, decoded.operands))
        form, statement = self._matcher.match(Statement(mnemonic, operands))
        self._check_prefixes(data, form)
        return form, statement

    def _operand(self, operand: Any) -> Written:
        if operand.type == capstone.CS_OP_IMM:
            return Value(operand.imm)
        if operand.type == capstone.CS_OP_REG:
            return self._register(operand.reg)
        parts, nothing = operand.mem, (0, capstone.x86.X86_REG_EIZ, capstone.x86.X86_REG_RIZ)
        is_relative = parts.base == capstone.x86.X86_REG_RIP
        base = None if is_relative or parts.base in nothing else self._register(parts.base)
        index = None if parts.index in nothing else self._register(parts.index)
        scale = parts.scale if index else 1
        if index and not base and scale == 1:
            base, index = index, None
        return Memory(8 * operand.size, Value(parts.disp), base, index, scale, is_relative)

    def _register(self, number: int) -> Location:
        name = self._detailed.reg_name(number)
        if not (register := self._matcher.registers.by_name.get(name.upper())):
            raise InputError(f"the register {name} is not modelled")
        return register

    def _check_prefixes(self, data: bytes, form: Form) -> None:
        """Capstone passes over some prefixes, so each must be one that the form calls for."""
        opcode = data.lstrip(_PREFIXES)
        prefixes = set(data[: -len(opcode)])
        wanted = {*_MANDATORY_PREFIXES.get(form.mnemonic, b"")}
        if form.kinds and form.kinds[form.mnemonic == "crc32"].width == 16:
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


def _holds_amid_other_code(form: Form) -> bool:
    """Whether a form's meaning says all that the code around it relies on.

    That code may read the floating-point flags or change the rounding mode, and `vzeroupper` is
    there for the speed of what follows.
    """
    return not form.vector or (bool(form.kinds) and not form.floating)


def _relocated(
    read: _Read, data: bytes, relocations: Sequence[Relocation]
) -> tuple[Form, Statement]:
    """A relocation belongs to the operand that follows what is put in its bytes."""
    misplaced = InputError("a relocation does not cover one of its operands")
    if any(each.size not in (4, 8) or each.offset + each.size > len(data) for each in relocations):
        raise misplaced
    try:
        (form, first), (_, second) = (read(_filled(data, relocations, trial)) for trial in (0, 1))
    except InputError:
        read(data)  # which may have a better reason
        raise misplaced from None
    waiting = {(_filler(each, 0), _filler(each, 1)): each for each in relocations}
    operands = []
    for one, other in zip(first.operands, second.operands, strict=False):
        relocation = waiting.pop((value_of(one).number, value_of(other).number), None)
        operands.append(_with_symbol(one, relocation) if relocation else one)
    if waiting or len(set(relocations)) != len({each.offset for each in relocations}):
        raise misplaced
    return form, replace(first, operands=tuple(operands))


def _filled(data: bytes, relocations: Sequence[Relocation], trial: int) -> bytes:
    filled = bytearray(data)
    for each in relocations:
        filled[each.offset : each.offset + each.size] = _filler(each, trial).to_bytes(each.size)
    return bytes(filled)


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
