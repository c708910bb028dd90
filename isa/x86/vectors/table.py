"""The vector forms, made from the families and iced-x86's list of encodings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import iced_x86 as iced

from mcsynth.machine import (
    Address,
    Cpu,
    Form,
    ImmediateKind,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from mcsynth.term import Term, resize, zext

from ..effects import FEATURES, names_in
from ..features import IMPLIED_FEATURES
from ..registers import Registers
from ..table import memory_kind
from .families import BLOCK, IMMEDIATE, Access, Geometry, VectorFamily
from .names import IMPLICIT_MASK, MNEMONICS, WORD_AT_MOST, families_of

Encoding = Any  # a member of `iced.Code`

_FIELDS = names_in(iced.OpCodeOperandKind)
_WIDTHS = {"XMM": 128, "YMM": 256, "R32": 32, "R64": 64}
_FEATURE_NAMES = {"SSE4_1": "sse4.1", "SSE4_2": "sse4.2", "PCLMULQDQ": "pclmul"}

# A legacy access of a whole block must be aligned, and a VEX access need not be, but for these.
_UNALIGNED = ("movups", "movupd", "movdqu", "lddqu")
_ALIGNED = ("vmovaps", "vmovapd", "vmovdqa")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VectorForm(Form):
    lane: int  # bits; for moves and logic, a whole block
    encodings: tuple[Encoding, ...]


class VectorTable:
    """Each mnemonic's forms are made when they are first needed."""

    def __init__(self, registers: Registers) -> None:
        self._registers = registers
        self.forms_of = cache(self._forms_of)
        self._kinds = cache(self._kinds_of_field)

    def forms(self) -> tuple[VectorForm, ...]:
        return tuple(form for mnemonic in MNEMONICS for form in self.forms_of(mnemonic))

    def _forms_of(self, mnemonic: str) -> tuple[VectorForm, ...]:
        encodings: dict[tuple[Kind, ...], list[Encoding]] = {}
        for code in _codes().get(mnemonic, ()):
            for kinds in self._signatures(mnemonic, iced.OpCodeInfo(code)):
                encodings.setdefault(kinds, []).append(code)
        return tuple(_form(mnemonic, kinds, tuple(codes)) for kinds, codes in encodings.items())

    def _signatures(self, mnemonic: str, row: iced.OpCodeInfo) -> Iterator[tuple[Kind, ...]]:
        fields = [_FIELDS[field] for field in row.op_kinds()]
        files = {field.partition("_")[0] for field in fields}
        if not (row.mode64 or self._registers.word == 32) or not _feature(row.code):
            return
        if not (row.mode32 or self._registers.word == 64) or files - {*_WIDTHS, "MEM", "IMM8"}:
            return
        if "R64" in files and mnemonic.removeprefix("v") in WORD_AT_MOST:
            return
        size = 8 * iced.MemorySizeExt.size(row.memory_size)
        fields += ["XMM0"] * (mnemonic in IMPLICIT_MASK)
        yield from product(*(self._kinds(field, size * ("MEM" in field)) for field in fields))

    def _kinds_of_field(self, field: str, memory_width: int) -> tuple[Kind, ...]:
        registers, file = self._registers, field.partition("_")[0]
        if memory_width and field != "MEM":
            return self._kinds(file, 0) + self._kinds("MEM", memory_width)
        if field != file:
            return self._kinds(file, 0)
        match file:
            case "MEM":
                return (memory_kind(registers, memory_width),)
            case "IMM8":
                return (ImmediateKind(IMMEDIATE, IMMEDIATE, signed=False),)
            case "XMM0":
                return (RegisterKind(registers.named("XMM0")),)
        return (RegisterKind(registers.of_width[_WIDTHS[file]]),)


@cache
def _codes() -> dict[str, list[Encoding]]:
    """Return the legacy and VEX encodings of each mnemonic. Their names begin with it."""
    codes: dict[str, list[Encoding]] = {mnemonic: [] for mnemonic in MNEMONICS}
    for code, name in names_in(iced.Code).items():
        codes.get(name.removeprefix("VEX_").partition("_")[0].lower(), []).append(code)
    return codes


def _feature(code: Encoding) -> str | None:
    """Return the feature that an encoding needs, or None if that is not modelled."""
    sample = iced.Instruction()
    sample.code = code
    names = (FEATURES[each] for each in sample.cpuid_features())
    feature = "+".join(_FEATURE_NAMES.get(name, name.lower()) for name in names)
    return feature if feature in IMPLIED_FEATURES else None


def _form(mnemonic: str, kinds: tuple[Kind, ...], encodings: tuple[Encoding, ...]) -> VectorForm:
    memory = next((kind for kind in kinds if isinstance(kind, MemoryKind)), None)
    access: Access = "none" if not memory else "store" if memory is kinds[0] else "load"
    [family] = (each for each in families_of(mnemonic) if access in each.accesses)
    is_vex = iced.OpCodeInfo(encodings[0]).encoding == iced.EncodingKind.VEX
    is_block = bool(memory and memory.width == BLOCK)
    is_aligned = mnemonic in _ALIGNED or (is_block and not is_vex and mnemonic not in _UNALIGNED)
    return VectorForm(
        mnemonic,
        kinds,
        partial(_execute, family, is_vex, is_aligned) if kinds else partial(_clear, family),
        min(filter(None, map(_feature, encodings)), key=[*IMPLIED_FEATURES].index),
        vector=True,
        floating=family.floating,
        lane=family.lane,
        encodings=encodings,
    )


def _execute(
    family: VectorFamily, is_vex: bool, is_aligned: bool, cpu: Cpu, *operands: Operand
) -> None:
    for operand in operands if is_aligned else ():
        if isinstance(operand, Address):
            cpu.require_aligned(operand)
    dst, sources = operands[0], operands[-family.sources :]
    result = family.compute(Geometry(family.lane, dst.width), *(cpu[each] for each in sources))
    if not isinstance(result, Term):
        for flag, value in result.items():
            cpu[flag] = value
    elif is_vex and isinstance(dst, Location) and dst.width >= BLOCK:
        cpu[dst.whole] = zext(resize(result, dst.width), dst.whole.width)
    else:
        cpu[dst] = resize(result, dst.width)


def _clear(family: VectorFamily, cpu: Cpu) -> None:
    """Execute a form without operands, which acts on each register that VEX can name."""
    for block in (at for at in cpu.isa.vector_parts if at.width == BLOCK):
        sources = [cpu[block] for _ in range(family.sources)]
        result = family.compute(Geometry(BLOCK, BLOCK), *sources)
        assert isinstance(result, Term)
        cpu[block.whole] = zext(result, block.whole.width)
