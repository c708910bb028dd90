"""32-bit big-endian PowerPC."""

from functools import cache

from mcsynth.machine import (
    Convention,
    Debian,
    Disassembler,
    Emulator,
    FlagIdiom,
    Instruction,
    Isa,
    Location,
    Operand,
    Program,
    Toolchain,
)
from mcsynth.term import const

from . import arithmetic, logic, transfers
from .codec import PowerPcCodec
from .registers import CA, CR, FIELDS, GENERAL, LR, PREFERRED, SO
from .table import FORMS, RETURN_BYTES

_COMMONEST = "mr li lwz stw addi add subf lis stwu slwi srwi or and xor"

# Debian has no release for PowerPC, only the libraries of its cross compilers.
_CROSS_LIBRARIES = Debian(
    "amd64",
    corpus={"libc6-powerpc-cross": "libc.so.6"},
    outside={
        "libstdc++6-powerpc-cross": "libstdc++.so.*",
        "libgomp1-powerpc-cross": "libgomp.so.*",
    },
)


_SYSTEM_V = Convention(
    "sysv",
    arguments=GENERAL[3:11],
    results=GENERAL[3:5],
    clobbered=(*GENERAL[3:13], GENERAL[0], *FIELDS[:2], *FIELDS[5:], CA),
    preserved=(GENERAL[2], *GENERAL[13:], *FIELDS[2:5]),
    stack_alignment=16,
    link_register=LR,
)


@cache
def ppc32() -> Isa:
    first = [FORMS[mnemonic] for mnemonic in _COMMONEST.split()]
    others = sorted(FORMS.values(), key=lambda form: form.mnemonic.endswith("."))
    place = PREFERRED[0]
    return Isa(
        name="ppc32",
        word=32,
        byte_order="big",
        shortest_instruction=4,
        registers=(*PREFERRED, CR),
        parts=FIELDS,
        flags=(CA, SO),
        status_flags=(CA,),
        stack_pointer=GENERAL[1],
        forms=tuple(dict.fromkeys(first + others)),
        codec=PowerPcCodec(),
        toolchain=Toolchain(
            "blr", RETURN_BYTES, elf_machine=20, disassembler=_disassembler, debian=_CROSS_LIBRARIES
        ),
        emulator=_emulator,
        recipes=(_summary_overflow(*PREFERRED[:2]), _exchange(*PREFERRED[:2])),
        flag_idiom=FlagIdiom(
            place,
            save=(_instruction("subfe", place, place, place),),  # 0 if CA is set, else -1
            restore=(_instruction("subfic", place, place, const(0, 32)),),
        ),
        conventions=(_SYSTEM_V,),
        opaque_locations=(LR,),
    )


def _instruction(mnemonic: str, *operands: Operand) -> Instruction:
    return Instruction(FORMS[mnemonic], operands)


def _summary_overflow(result: Location, saved: Location) -> Program:
    """Return code that reads SO, which only a comparison shows."""
    return (
        _instruction("mfcr", saved),
        _instruction("cmpw", FIELDS[7], saved, saved),
        _instruction("mfcr", result),
        _instruction("mtcrf", const(0xFF, 32), saved),
        _instruction("clrlwi", result, result, const(31, 32)),
    )


def _exchange(a: Location, b: Location) -> Program:
    return tuple(_instruction("xor", target, a, b) for target in (a, b, a))


def _disassembler() -> Disassembler:
    from .binary import PowerPcDecoder

    return PowerPcDecoder().engine


def _emulator() -> Emulator:
    import unicorn
    from unicorn import ppc_const

    places = {each: (ppc_const.UC_PPC_REG_0 + number, 0) for number, each in enumerate(GENERAL)}
    # Unicorn's XER leaves these bits out, so they travel through the count register.
    carried = {CA: (ppc_const.UC_PPC_REG_CTR, 29), SO: (ppc_const.UC_PPC_REG_CTR, 31)}
    return Emulator(
        arch=unicorn.UC_ARCH_PPC,
        mode=unicorn.UC_MODE_PPC32 | unicorn.UC_MODE_BIG_ENDIAN,
        model=None,
        program_counter=ppc_const.UC_PPC_REG_PC,
        places=places | carried | {CR: (ppc_const.UC_PPC_REG_CR, 0)},
        prologue=bytes.fromhex("7c0803a6 7c0902a6 7c0103a6 7c0802a6"),  # mtlr, mfctr, mtxer, mflr
        epilogue=bytes.fromhex("7c0803a6 7c0102a6 7c0903a6 7c0802a6"),  # mtlr, mfxer, mtctr, mflr
    )
