"""The integer instructions of 64-bit Arm."""

from functools import cache
from typing import TYPE_CHECKING

from mcsynth.machine import (
    Convention,
    Debian,
    Emulator,
    FlagIdiom,
    Form,
    Instruction,
    Isa,
    LazyForms,
    Toolchain,
)

from .branches import BRANCHING
from .codec import CODEC
from .hints import stepping_stones
from .moves import READ_FLAGS, WRITE_FLAGS
from .registers import FLAGS, LR, NUMBERED, PREFERRED, SCALARS, SP, STATE, V, X

if TYPE_CHECKING:
    from mcsynth.machine.core import Core
    from mcsynth.machine.flow import Flow
    from mcsynth.machine.linkage import Linkage

_EXTENSIONS = "-march=armv8.6-a+crypto+fp16+sve"  # clang's text does not name those that it uses
_AAPCS64 = Convention(
    "aapcs64",
    arguments=(*X[:8], *V[:8]),
    results=(*X[:2], *V[:4]),
    clobbered=(*X[:19], LR, *FLAGS, *V, STATE),
    preserved=(*X[19:30], *SCALARS["d"][8:16]),
    implicit_arguments=(X[8],),  # the address of a large result
    stack_alignment=16,
    link_register=LR,
    frame_pointer=X[29],
    reserved=(X[18], LR),  # Apple, Android and Windows keep X18 for themselves
)


@cache
def aarch64() -> Isa:
    return Isa(
        name="aarch64",
        word=64,
        byte_order="little",
        shortest_instruction=4,
        registers=tuple(NUMBERED[64][number] for number in PREFERRED),
        parts=tuple(NUMBERED[32][number] for number in PREFERRED),
        flags=FLAGS,
        status_flags=FLAGS,
        stack_pointer=SP,
        forms=LazyForms(_forms),
        codec=CODEC,
        toolchain=Toolchain(
            return_text="ret",
            return_bytes=bytes.fromhex("c0035fd6"),
            landing_text="hint #34",  # bti c, as every assembler reads it
            landing_bytes=bytes.fromhex("5f2403d5"),
            other_landings=tuple(f"hint #{n}" for n in (25, 27, 36, 38)),  # paci?sp, bti j and jc
            guarded_jump_registers=("X16", "X17"),
            comment="//",
            mapping_symbols=True,
            elf_machine=183,
            disassembler=lambda: CODEC.disassembler,
            debian=Debian("arm64"),
        ),
        emulator=_emulator,
        flag_idiom=FlagIdiom(
            X[0],
            save=(Instruction(READ_FLAGS.form(), (X[0],)),),
            restore=(Instruction(WRITE_FLAGS.form(), (X[0],)),),
        ),
        fault="a fault on a misaligned stack pointer",
        stepping_stones=stepping_stones,
        has_zero_register=True,
        chains_comparisons=True,
        cores=_cores,
        branching=BRANCHING,
        flow=cache(_flow),
        linkage=cache(_linkage),
        assemblers=(
            ("aarch64-linux-gnu-as", "-march=all", "-L"),
            ("clang", "--target=aarch64-linux-gnu", _EXTENSIONS, "-c", "-xassembler", "-Wa,-L"),
        ),
        conventions=(_AAPCS64,),
        opaque_locations=(*V, STATE),
        opaque_parts=(*SCALARS["d"], *SCALARS["s"]),
    )


def _forms() -> tuple[Form, ...]:
    from .words import forms

    return forms()


def _cores() -> "dict[str, Core]":
    from .timing import CORES

    return CORES


def _flow() -> "Flow":
    from .flow import flow

    return flow()


def _linkage() -> "Linkage":
    from .linkage import Aarch64Linkage

    return Aarch64Linkage(CODEC)


def _emulator() -> Emulator:
    import unicorn
    from unicorn import arm64_const

    places = {at: (getattr(arm64_const, f"UC_ARM64_REG_{at.name}"), 0) for at in NUMBERED[64]}
    flags = {flag: (arm64_const.UC_ARM64_REG_NZCV, 31 - n) for n, flag in enumerate(FLAGS)}
    return Emulator(
        arch=unicorn.UC_ARCH_ARM64,
        mode=unicorn.UC_MODE_ARM,
        model=None,
        program_counter=arm64_const.UC_ARM64_REG_PC,
        places=places | flags,
    )
