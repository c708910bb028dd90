"""The effects of an instruction that has no meaning, from iced-x86's tables.

The tables leave out the floating-point environment and whatever the operating system does. So an
instruction is taken to use all hidden state and any memory unless it is known not to.
"""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType

import iced_x86 as iced
from iced_x86 import FlowControl, OpAccess, OpKind, Register, RegisterExt, RflagsBits

from mcsynth.machine import Address, Control, Cpu, Location, OpaqueEffect, Operand, RegisterClass
from mcsynth.machine.flow import FlagUse

from .registers import DF, STATE, STATUS_FLAGS, X87, Registers


def names_in(constants: ModuleType) -> dict[int, str]:
    """The names of one of iced's enumerations, by value."""
    return {value: name for name, value in vars(constants).items() if name.isupper()}


REGISTER_NAMES = {
    number: re.sub(r"(\d)L$", r"\1B", name) for number, name in names_in(Register).items()
}
MNEMONICS = {number: name.lower() for number, name in names_in(iced.Mnemonic).items()}
FEATURES = names_in(iced.CpuidFeature)

_CONDITIONAL = (OpAccess.COND_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.READ_WRITE, *_CONDITIONAL)
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, *_CONDITIONAL)

# Vector instructions that neither round nor raise floating-point exceptions, by family.
_EXACT = re.compile(
    r"v?(p|mov|maskmov|lddqu|and|x?or|test|shuf|unpck|blend|broadcast|insert|extract|align|gather"
    r"|zero|aes(enc|dec)(last)?$|sha|gf2p8)|k"
)
_PLAIN_SCALARS = ("cmpxchg", "cmpxchg8b", "cmpxchg16b", "xlatb", "enter")
_HINTS = ("endbr32", "endbr64", "prefetchnta", "prefetchw", *(f"prefetcht{n}" for n in range(3)))
_BIT_STRINGS = ("bt", "bts", "btr", "btc")
# With a count of 0 these leave the flags as they were.
_COUNTED = ("shl", "sal", "shr", "sar", "rol", "ror", "rcl", "rcr", "shld", "shrd")
_SYSTEM = (FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.INTERRUPT, FlowControl.RETURN)

NEAR_TARGETS = (OpKind.NEAR_BRANCH16, OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64)
_CONTROLS = {
    FlowControl.UNCONDITIONAL_BRANCH: Control.INDIRECT_JUMP,  # to another segment, or cut short
    FlowControl.INDIRECT_BRANCH: Control.INDIRECT_JUMP,
    FlowControl.RETURN: Control.INDIRECT_JUMP,
    FlowControl.CONDITIONAL_BRANCH: Control.BRANCH,
    FlowControl.INDIRECT_CALL: Control.CALL,
    FlowControl.EXCEPTION: Control.TRAP,
}
_CONTROLS_BY_NAME = {"hlt": Control.TRAP, "call": Control.CALL, "xbegin": Control.BRANCH}
_STATUS = sum(getattr(RflagsBits, flag.name) for flag in STATUS_FLAGS)

_INFO = iced.InstructionInfoFactory()


def control_of(decoded: iced.Instruction) -> Control:
    by_flow = _CONTROLS.get(decoded.flow_control, Control.NEXT)
    return _CONTROLS_BY_NAME.get(MNEMONICS[decoded.mnemonic], by_flow)


def flag_use(decoded: iced.Instruction) -> FlagUse:
    """What the instruction itself does with the status flags; a system call only saves them."""
    if decoded.flow_control in _SYSTEM:
        return FlagUse.KEEPS
    if decoded.rflags_read & _STATUS:
        return FlagUse.READS
    sets_all = decoded.rflags_modified & _STATUS == _STATUS and not _may_keep_flags(decoded)
    return FlagUse.SETS if sets_all else FlagUse.KEEPS


def _may_keep_flags(decoded: iced.Instruction) -> bool:
    return MNEMONICS[decoded.mnemonic] in _COUNTED or decoded.is_string_instruction


@dataclass
class OpaqueMeaning:
    """An opaque form's meaning. `accesses` has one of iced's `OpAccess` values for each operand."""

    name: str
    accesses: list[int]
    reads: list[Location] = field(default_factory=list)  # beside the operands
    writes: list[Location] = field(default_factory=list)
    undefined: list[Location] = field(default_factory=list)  # among the writes
    any_memory: bool = False
    ordered: bool = False

    def __call__(self, cpu: Cpu, *operands: Operand) -> None:
        reads: list[Operand] = []
        writes: list[Location | Address] = []
        for operand, access in zip(operands, self.accesses, strict=True):
            if isinstance(operand, Address) and (self.any_memory or not operand.width):
                reads.append(cpu.address(operand))
            if not operand.width:
                continue
            if isinstance(operand, Location) and operand.clears_parent and access in _CONDITIONAL:
                operand = operand.whole  # the upper half stays unless the write happens
            if access in _READS:
                reads.append(operand)
            if access in _WRITES and isinstance(operand, Location | Address):
                writes.append(operand)
        places = (*reads, *self.reads), (*writes, *self.writes)
        cpu.opaque(OpaqueEffect(self.name, *places, self.any_memory, self.ordered))
        cpu.undefine(*self.undefined)

    def use(self, *locations: Location, access: int = OpAccess.READ_WRITE) -> None:
        self.reads += locations if access in _READS else ()
        self.writes += locations if access in _WRITES else ()


def opaque_meaning(
    sample: iced.Instruction,
    name: str,
    operands: Mapping[int, int],
    registers: Registers,
    modelled: Container[str],
) -> OpaqueMeaning:
    """Derive a form's meaning. `operands` maps the positions of its operands to their widths.

    In the `sample` they name no register that the instruction also uses by itself.
    """
    info, mnemonic = _INFO.info(sample), MNEMONICS[sample.mnemonic]
    effects = OpaqueMeaning(name, [info.op_access(position) for position in operands])
    named = {RegisterExt.full_register(sample.op_register(position)) for position in operands}
    for used in info.used_registers():
        if RegisterExt.full_register(used.register) not in named:
            _add_register(effects, used, registers)
    fixed_address = map(REGISTER_NAMES.get, (sample.memory_base, sample.memory_index))
    effects.reads += [registers.by_name[at] for at in fixed_address if at in registers.by_name]
    _add_flags(effects, sample)
    _add_memory(effects, sample, mnemonic, operands, info.used_memory())
    _add_hidden_state(effects, sample, mnemonic, registers, mnemonic in modelled)
    # `pxor xmm0, xmm0` reads nothing, so it is another function than `pxor xmm0, xmm1`.
    effects.name += f"/{len(effects.reads)}"
    return effects


def _add_register(effects: OpaqueMeaning, used: iced.UsedRegister, registers: Registers) -> None:
    register = used.register
    if RegisterExt.is_segment_register(register):
        if register in (Register.FS, Register.GS):
            effects.use(registers.every[REGISTER_NAMES[register]], access=OpAccess.READ)
        effects.ordered |= register in (Register.FS, Register.GS)
        if used.access in _WRITES:
            _use_environment(effects, registers)
    elif location := registers.every.get(REGISTER_NAMES[register]):
        effects.use(location, access=used.access)
    elif RegisterExt.is_st(register) or RegisterExt.is_mm(register):
        effects.use(*{X87} - {*effects.writes})
    else:
        _use_environment(effects, registers)


def _add_flags(effects: OpaqueMeaning, sample: iced.Instruction) -> None:
    read = sample.rflags_read | sample.rflags_modified * _may_keep_flags(sample)
    for flag in (*STATUS_FLAGS, DF):
        bit = getattr(RflagsBits, flag.name)
        effects.reads += [flag] if read & bit else []
        effects.writes += [flag] if sample.rflags_modified & bit else []
        # Such a flag may keep its value, so it is no function of what is read.
        effects.undefined += [flag] if sample.rflags_undefined & ~read & bit else []


def _add_memory(
    effects: OpaqueMeaning,
    sample: iced.Instruction,
    mnemonic: str,
    operands: Mapping[int, int],
    used: Sequence[iced.UsedMemory],
) -> None:
    sized = [at for at, width in operands.items() if width and sample.op_kind(at) == OpKind.MEMORY]
    is_bit_string = mnemonic in _BIT_STRINGS and sample.op1_kind == OpKind.REGISTER
    is_atomic = sample.has_lock_prefix or mnemonic == "xchg"
    if len(used) > len(sized) or (used and (is_bit_string or is_atomic)):
        effects.any_memory = effects.ordered = True


def _add_hidden_state(
    effects: OpaqueMeaning,
    sample: iced.Instruction,
    mnemonic: str,
    registers: Registers,
    is_known: bool,
) -> None:
    features = [FEATURES[each] for each in sample.cpuid_features()]
    classes = {at.register_class for at in effects.reads + effects.writes}
    if sample.flow_control in _SYSTEM or sample.is_save_restore_instruction or sample.is_privileged:
        general = registers.of_width[registers.word]
        effects.use(*(at for at in general if at is not registers.stack_pointer), *STATUS_FLAGS)
        effects.use(registers.stack_pointer, DF, access=OpAccess.READ)
        effects.use(*registers.vectors, *registers.masks, X87)
        _use_environment(effects, registers)
    elif X87 in effects.writes or any(each.startswith(("FPU", "MMX")) for each in features):
        effects.use(*{X87} - {*effects.writes}, STATE)
    elif classes & {RegisterClass.VECTOR, RegisterClass.MASK} or "cvt" in mnemonic:
        effects.use(*() if _EXACT.match(mnemonic) else (STATE,))
    elif mnemonic in _HINTS:
        effects.ordered = True
    elif not (is_known or sample.is_string_instruction or mnemonic in _PLAIN_SCALARS):
        _use_environment(effects, registers)


def _use_environment(effects: OpaqueMeaning, registers: Registers) -> None:
    effects.use(*(at for at in (STATE, *registers.segments) if at not in effects.writes))
    effects.any_memory = effects.ordered = True
