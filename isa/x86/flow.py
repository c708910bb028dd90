"""Control flow and shapes of all the instructions of a file.

iced-x86 cuts the bytes into instructions and gives their constants. The decoder then sees one
instruction of each shape.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import iced_x86 as iced
from iced_x86 import Mnemonic, OpKind, Register

from mcsynth.errors import InputError
from mcsynth.machine import Address, Control, Instruction, Location, Operand
from mcsynth.machine.flow import FlagUse, Flow, IndexEntry, Role, Shape
from mcsynth.machine.jumps import jump
from mcsynth.term import Term, const, symbol, to_signed

from . import relocations
from .codec import X86Codec
from .effects import NEAR_TARGETS, control_of, flag_use
from .jumps import returning
from .operands import Statement
from .registers import NAMES

_DWARF_ORDER = {32: range(8), 64: (0, 2, 1, 3, 6, 7, 5, 4, *range(8, 16))}
_PAGE = 0x1000
_SMALL = 0x100  # immediates below it are part of a shape, since they count and mask bits
_STACK_POINTERS = (Register.ESP, Register.RSP)
_IMMEDIATES = range(OpKind.IMMEDIATE8, OpKind.IMMEDIATE32TO64 + 1)
_MEMORY = range(OpKind.MEMORY_SEG_SI, OpKind.MEMORY + 1)

_DIRECT_ROLES = {Control.BRANCH: Role.BRANCH, Control.CALL: Role.CALL}
_ROLES = {
    Control.CALL: Role.INDIRECT_CALL,
    Control.INDIRECT_JUMP: Role.INDIRECT_JUMP,
    Control.TRAP: Role.TRAP,
}

_shared = cache(Shape)
# The stack protector stores its secret, and then wipes it from the register.
_CANARY = Shape(Role.BARRIER, shields=2)
# The stack grows by a page, and the next instruction must touch it before it grows again.
_BEFORE_PROBE = Shape(Role.BARRIER, shields=1, flags=FlagUse.SETS)
_UNREADABLE = IndexEntry(1, Shape(Role.INVALID))


def flow(codec: X86Codec) -> Flow:
    registers = codec.matcher.registers
    wholes = [registers.by_name[at] for at in NAMES[registers.word] if at in registers.by_name]
    return Flow(
        steps=_Sweeper(codec).steps,
        thunk_register=partial(_thunk_register, codec),
        frame_pointer=wholes[5],
        numbered=tuple(wholes[number] for number in _DWARF_ORDER[registers.word]),
        relocations=relocations.BY_NUMBER[registers.word],
        counts_from_table=registers.word == 32,
        jump_sizes=((2, 126), (5, 1 << 31)),
    )


def _thunk_register(codec: X86Codec, data: bytes) -> Location | None:
    top = Address(32, const(0, 32), codec.matcher.registers.stack_pointer)
    try:
        size, first = codec.decode_one(data)
        is_load = first.form.mnemonic == "mov" and first.operands[1:] == (top,)
        is_thunk = is_load and codec.decode_one(data[size:])[1] == returning(0)
    except InputError:
        return None
    return first.operands[0] if is_thunk and isinstance(first.operands[0], Location) else None


class _Sweeper:
    """Reads each distinct byte string once, and builds an instruction once for each shape."""

    def __init__(self, codec: X86Codec) -> None:
        self._codec, self._word = codec, codec.matcher.registers.word
        self._steps: dict[bytes, IndexEntry] = {}
        self._shapes: dict[tuple[object, ...], Shape] = {}

    def steps(self, data: bytes, address: int | None = None) -> Iterator[IndexEntry]:
        known, data = self._steps, bytes(data)
        if len(known) > 1 << 17:
            known.clear()
        decoder, decoded, start = iced.Decoder(self._word, data), iced.Instruction(), 0
        while start < len(data):
            decoder.decode_out(decoded)
            if decoded.is_invalid:
                step, decoder.position = _UNREADABLE, start + 1
            elif (piece := data[start : decoder.position]) in known:
                step = known[piece]
            else:
                step = known[piece] = self._step(piece, decoded, decoder)
            start += step.size
            yield step

    def _step(self, data: bytes, decoded: iced.Instruction, decoder: iced.Decoder) -> IndexEntry:
        fields = decoder.get_constant_offsets(decoded)
        distance, displacement, immediate = None, 0, 0
        last = max(decoded.op_count - 1, 0)
        if decoded.op0_kind in NEAR_TARGETS:
            distance = to_signed((decoded.near_branch_target - decoded.next_ip) % (1 << 32), 32)
        elif decoded.op_kind(last) in _IMMEDIATES and decoded.mnemonic != Mnemonic.RET:
            immediate = to_signed(decoded.immediate(last), 64)
        if decoded.memory_base == Register.RIP:
            distance = to_signed((decoded.memory_displacement - decoded.next_ip) % (1 << 32), 32)
        elif fields.has_displacement:
            is_offset = decoded.memory_base or decoded.memory_index
            displacement = to_signed(decoded.memory_displacement, self._word if is_offset else 64)
        # The key has all that `_shape` looks at.
        key = (
            decoded.code,
            data[: fields.displacement_offset or fields.immediate_offset or len(data)],
            decoded.op3_register,  # it may be in the last byte
            immediate if 0 <= immediate < _SMALL or immediate == _PAGE else None,
            displacement if decoded.segment_prefix else displacement == 0,
        )
        if key not in self._shapes:
            is_far = fields.displacement_size == 8  # no modelled form has a 64-bit address
            far = _shared(Role.BARRIER, None, True)
            self._shapes[key] = far if is_far else self._shape(data, decoded)
        if decoded.memory_base in _STACK_POINTERS or self._shapes[key] is _CANARY:
            displacement = 0
        return IndexEntry(len(data), self._shapes[key], distance, displacement, immediate)

    def _shape(self, data: bytes, decoded: iced.Instruction) -> Shape:
        control = control_of(decoded)
        if decoded.op0_kind in NEAR_TARGETS:
            return self._direct_transfer(data, decoded, _DIRECT_ROLES.get(control, Role.JUMP))
        accesses = any(decoded.op_kind(at) in _MEMORY for at in range(decoded.op_count))
        accesses &= decoded.mnemonic not in (Mnemonic.LEA, Mnemonic.NOP)
        if decoded.mnemonic == Mnemonic.RET:
            return _shared(Role.RETURN)
        if control is not Control.NEXT:
            return _shared(_ROLES[control], None, accesses)
        if data in (b"\x90", b"\xcc"):  # a tracer may put a probe there
            return _shared(Role.PADDING)
        barrier = _shared(Role.BARRIER, None, accesses, flags=flag_use(decoded))
        try:
            return self._modelled(self._codec.decoder.in_context(data, 0), accesses) or barrier
        except InputError:
            is_load = decoded.mnemonic == Mnemonic.MOV and decoded.op1_kind == OpKind.MEMORY
            return _CANARY if is_load and self._codec.decoder.opaque.is_canary(decoded) else barrier

    def _direct_transfer(self, data: bytes, decoded: iced.Instruction, role: Role) -> Shape:
        instruction = self._codec.decode_one(data)[1]
        if instruction.form.opaque and 0x66 in data[:2]:  # some processors cut the target short
            return _shared(Role.INVALID)
        if instruction.form in self._codec.jumps.opposites:
            return _shared(role, jump(instruction.form, symbol("target", self._word)))
        return _shared(role, flags=flag_use(decoded))

    def _modelled(self, instruction: Instruction, accesses: bool) -> Shape | None:
        """Return the shape of a modelled instruction, or None if it must still be a barrier."""
        stack, word = self._codec.matcher.registers.stack_pointer, self._word
        match instruction.form.mnemonic, instruction.operands:
            case "nop", _:
                return _shared(Role.PADDING, instruction)
            case "mov" | "lea", (Location(width=32) as dst, src) if word == 32:
                if src in (dst, Address(0, const(0, 32), dst)):  # how assemblers pad
                    return _shared(Role.PADDING, self._codec.matcher.instruction(Statement("nop")))
            case "sub", (dst, Term(value=size)) if dst is stack and size == _PAGE:
                return _BEFORE_PROBE
            case "or" | "xor", (Address(base=base), Term(value=0)) if base is stack:
                return None  # a stack probe is there for its fault
            case "tzcnt", _:
                return None  # compilers also write it for processors that run it as bsf
        if instruction.form.synchronizes:
            return None
        operands = tuple(map(_without_constant, instruction.operands))
        return _shared(Role.PLAIN, Instruction(instruction.form, operands), accesses)


def _without_constant(operand: Operand) -> Operand:
    if isinstance(operand, Address):
        return replace(operand, displacement=symbol("displacement", operand.displacement.width))
    if isinstance(operand, Term) and operand.value >= _SMALL:
        return symbol("immediate", operand.width)
    return operand
