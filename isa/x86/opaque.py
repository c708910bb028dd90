"""Forms for the instructions that the table lacks: opaque ones, and indirect calls and jumps.

iced-x86 decodes, encodes and prints them. A form keeps one decoded instruction as a template. Its
operands are the general registers, the address and the immediates that are wide enough for a
symbol. All else, such as vector registers and prefixes, is fixed in the form.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import iced_x86 as iced
from iced_x86 import OpAccess, OpKind, Register, RegisterExt
from iced_x86 import OpCodeOperandKind as Field

from mcsynth.errors import InputError
from mcsynth.machine import (
    UNLINKED,
    Address,
    Code,
    Control,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    Operand,
    RegisterKind,
    Syntax,
)
from mcsynth.term import TRUE, const, symbol, to_signed

from . import intel
from .effects import (
    MNEMONICS,
    NEAR_TARGETS,
    REGISTER_NAMES,
    OpaqueMeaning,
    control_of,
    names_in,
    opaque_meaning,
)
from .fields import MARKERS, encoded, memory_of, with_operands
from .matcher import Matcher, statement_of
from .operands import Memory, Statement, Value, Written, value_of
from .registers import NAMES
from .table import memory_kind

_CODES = names_in(iced.Code)
_FIXED_REGISTERS = (Field.AL, Field.AX, Field.EAX, Field.RAX, Field.CL, Field.DX)
_WIDE_IMMEDIATES = {
    OpKind.IMMEDIATE32: ImmediateKind(32, 32),
    OpKind.IMMEDIATE32TO64: ImmediateKind(64, 32),
    OpKind.IMMEDIATE64: ImmediateKind(64, 64),
}
# No instruction with a free choice of registers uses these by itself.
_NEUTRAL = {8: (3, 2), 16: (5, 6, 7), 32: (5, 6, 7), 64: (5, 6, 7)}
_UNNAMED_PREFETCHES = [code for code, name in _CODES.items() if "PREFETCHRESERVED" in name]
_WIDEST_ACCESS = 512
_CANARIES = {32: ("GS", 0x14), 64: ("FS", 0x28)}  # where the stack protector's secret is


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TemplateForm(Form):
    template: iced.Instruction
    positions: tuple[int, ...]  # of its operands among the template's


class OpaqueCodec:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._registers = matcher, matcher.registers
        self._word = matcher.registers.word
        self._forms: dict[tuple[object, ...], TemplateForm] = {}
        segment, offset = _CANARIES[self._word]
        place = self._registers.every[segment]
        self._canary = Address(self._word, const(offset, self._word), segment=place)

    def is_canary(self, decoded: iced.Instruction) -> bool:
        """Whether the instruction's address is that of the stack protector's secret."""
        place = REGISTER_NAMES[decoded.segment_prefix], decoded.memory_displacement
        return place == _CANARIES[self._word] and not (decoded.memory_base or decoded.memory_index)

    def size(self, data: bytes) -> int:
        """The length of the instruction that starts `data`, or 0 if it is not valid."""
        decoded = iced.Decoder(self._word, data).decode()
        return 0 if decoded.is_invalid else decoded.len

    def read(self, data: bytes) -> tuple[Form, Statement]:
        decoded = iced.Decoder(self._word, data).decode()
        if decoded.is_invalid or decoded.memory_base == Register.EIP:
            raise InputError("it is not an instruction that can be moved")
        operands = dict(self._operands(decoded))
        sample = self._with_neutral_operands(decoded, operands)
        if (key := (sample.code, _formatter("intel").format(sample))) not in self._forms:
            self._forms[key] = self._form(sample, operands)
        return self._forms[key], Statement(self._forms[key].mnemonic, tuple(operands.values()))

    def _operands(self, decoded: iced.Instruction) -> Iterator[tuple[int, Written]]:
        for position in range(decoded.op_count):
            kind = decoded.op_kind(position)
            if kind == OpKind.REGISTER and RegisterExt.is_gpr(decoded.op_register(position)):
                yield (
                    position,
                    self._registers.by_name[REGISTER_NAMES[decoded.op_register(position)]],
                )
            elif kind in _WIDE_IMMEDIATES:
                width = _WIDE_IMMEDIATES[kind].width
                yield position, Value(to_signed(decoded.immediate(position) % (1 << width), width))
            elif kind == OpKind.MEMORY and (memory := memory_of(decoded, self._registers)):
                yield position, memory

    def _with_neutral_operands(
        self, decoded: iced.Instruction, operands: dict[int, Written]
    ) -> iced.Instruction:
        """Return the instruction that stands for all those of the same form."""
        fields, neutral, count = decoded.op_code().op_kinds(), dict[int, Written](), 0
        for position, operand in operands.items():
            if not isinstance(operand, Location):
                neutral[position] = Memory(0, Value()) if isinstance(operand, Memory) else Value()
            elif fields[position] not in _FIXED_REGISTERS:
                name, count = NAMES[operand.width][_NEUTRAL[operand.width][count]], count + 1
                neutral[position] = self._registers.by_name[name]
        return with_operands(decoded, neutral, self._word)

    def _form(self, sample: iced.Instruction, operands: dict[int, Written]) -> TemplateForm:
        kinds = {at: self._kind(sample, at, operand) for at, operand in operands.items()}
        widths = {at: kind.width for at, kind in kinds.items()}
        name, control = _operation(sample), control_of(sample)
        effects = opaque_meaning(sample, name, widths, self._registers, self._matcher.mnemonics)
        is_indirect = sample.is_call_near_indirect or sample.is_jmp_near_indirect
        is_understood = is_indirect and [*widths.values()] == [self._word]
        meaning: Callable[..., None] = partial(self._unknown, effects, sample.mnemonic, control)
        if is_understood:
            meaning = _call_through if control is Control.CALL else _jump_through
        return TemplateForm(
            _formatter("intel").format_mnemonic(sample),
            tuple(kinds.values()),
            meaning,
            synchronizes=effects.ordered and not is_understood,
            control=control,
            opaque=not is_understood,
            template=sample,
            positions=tuple(kinds),
        )

    def _kind(self, sample: iced.Instruction, position: int, operand: Written) -> Kind:
        registers, field = self._registers, sample.op_code().op_kind(position)
        if isinstance(operand, Value):
            return _WIDE_IMMEDIATES[sample.op_kind(position)]
        if isinstance(operand, Location):
            choices = registers.of_width[operand.width] + registers.high_bytes * (
                operand.width == 8
            )
            return RegisterKind((operand,) if field in _FIXED_REGISTERS else choices)
        width = 8 * iced.MemorySizeExt.size(sample.memory_size)
        access = iced.InstructionInfoFactory().info(sample).op_access(position)
        is_sized = width <= _WIDEST_ACCESS and not sample.is_vsib
        is_accessed = access not in (OpAccess.NONE, OpAccess.NO_MEM_ACCESS)
        kind = memory_kind(registers, width if is_sized and is_accessed else 0)
        if sample.is_vsib or field == Field.MEM_OFFS:
            kind = replace(kind, bases=kind.bases if sample.is_vsib else (None,), indexes=(None,))
        if is_accessed and sample.segment_prefix in (Register.FS, Register.GS):
            kind = replace(kind, segment=registers.every[REGISTER_NAMES[sample.segment_prefix]])
        return kind

    def _unknown(
        self, effects: OpaqueMeaning, mnemonic: int, control: Control, cpu: Cpu, *operands: Operand
    ) -> None:
        name = MNEMONICS[mnemonic]
        if control is Control.TRAP:
            cpu.fault_if(TRUE)
        elif operands[1:] == (self._canary,) and name in ("mov", "sub", "xor", "cmp"):
            # The secret never changes, so its uses have the meaning of the plain instruction.
            plain, _ = self._matcher.match(Statement(name, (self._registers.stack_pointer,) * 2))
            plain.meaning(cpu, operands[0], symbol(UNLINKED + "canary", self._word))
        else:
            effects(cpu, *operands)

    def _instance(self, instruction: Instruction) -> tuple[iced.Instruction, tuple[Written, ...]]:
        form, operands = instruction.form, statement_of(instruction).operands
        assert isinstance(form, TemplateForm)
        if form.template.op0_kind in NEAR_TARGETS:
            raise InputError(f"{form.mnemonic} is an unusual kind of jump, which cannot be moved")
        if not form.accepts(instruction.operands):
            raise InputError(f"{form.mnemonic} cannot be encoded with these operands")
        placed = dict(zip(form.positions, operands, strict=True))
        return with_operands(form.template, placed, self._word), operands

    def encode(self, instruction: Instruction) -> Code:
        return encoded(*self._instance(instruction), self._word)

    def format(self, instruction: Instruction, syntax: Syntax) -> str:
        filled, operands = self._instance(instruction)
        if _has_no_safe_spelling(filled) and not any(value_of(x).symbol for x in operands):
            data = ", ".join(map(hex, self.encode(instruction).data))
            return f".byte {data}  # {_formatter('intel').format(filled)}"
        spelling = syntax if intel.can_write(Statement("", operands)) else "att"
        text = _formatter(spelling).format(filled)
        for operand in operands:
            if (value := value_of(operand)).symbol:
                mark = "offset " * (spelling == "intel" and isinstance(operand, Value))
                text = text.replace(hex(MARKERS[type(operand)]), mark + value.spelled())
        return text if spelling == syntax else f".att_syntax; {text}; .intel_syntax noprefix"


def _has_no_safe_spelling(decoded: iced.Instruction) -> bool:
    """Assemblers disagree on the order of x87 registers, and lack or respell rare instructions."""
    row = decoded.op_code()
    is_hint = row.is_reserved_nop or row.is_nop or row.code in _UNNAMED_PREFETCHES
    return is_hint or RegisterExt.is_st(decoded.op0_register) or row.is_privileged


def _call_through(cpu: Cpu, pointer: Location | Address) -> None:
    cpu.call_through(pointer)


def _jump_through(cpu: Cpu, pointer: Location | Address) -> None:
    cpu.jump(cpu[pointer])


def _operation(sample: iced.Instruction) -> str:
    """A name for what the instruction computes, whichever registers and address it is given."""
    anonymous = sample.copy()
    for position in range(sample.op_count):
        register = sample.op_register(position)
        if RegisterExt.is_vector_register(register) or RegisterExt.is_k(register):
            anonymous.set_op_register(position, RegisterExt.base(register))
    if sample.has_op_mask:
        anonymous.op_mask = Register.K1
    return f"{_CODES[sample.code]} {_formatter('intel').format(anonymous)}"


@cache
def _formatter(syntax: Syntax) -> iced.Formatter:
    styles = {"intel": iced.FormatterSyntax.MASM, "att": iced.FormatterSyntax.GAS}
    formatter = iced.Formatter(styles[syntax])
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.space_after_operand_separator = formatter.rip_relative_addresses = True
    formatter.memory_size_options = iced.MemorySizeOptions.ALWAYS
    formatter.use_pseudo_ops = formatter.masm_add_ds_prefix32 = False
    return formatter
