"""IA-32 and x86-64, which share the meaning of every instruction."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from mcsynth.machine import (
    Branching,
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
from mcsynth.machine.jumps import jump
from mcsynth.machine.operands import fitting
from mcsynth.term import const

from . import jumps, meanings
from .codec import X86Codec
from .conventions import conventions
from .features import FEATURE_SETS, IMPLIED_FEATURES
from .matcher import Matcher
from .operands import Statement, Value
from .registers import DF, FLAG_BITS, STATUS_FLAGS, Registers
from .table import build_forms

if TYPE_CHECKING:
    from mcsynth.machine.core import Core
    from mcsynth.machine.flow import Flow
    from mcsynth.machine.linkage import Linkage
    from mcsynth.machine.patching import Patching
    from mcsynth.machine.trial import Trial
    from mcsynth.machine.wordgraph import Backend


@cache
def ia32() -> Isa:
    return _target("ia32", 32)


@cache
def x64() -> Isa:
    return _target("x64", 64)


# Unicorn counts an address from RIP before the immediate of the last three, and not after it.
_MISTAKEN_IF_WIDE = ("pdep", "bsf", "bsr", "rorx", "shld", "shrd")


def _target(name: str, word: int) -> Isa:
    registers = Registers(word)
    forms = build_forms(registers)
    codec = X86Codec(registers, forms)
    named = registers.by_name
    lahf, seto, add, sahf = map(
        codec.matcher.instruction,
        [
            Statement("lahf"),
            Statement("seto", (named["AL"],)),
            Statement("add", (named["AL"], Value(0x7F))),  # overflows if AL is 1
            Statement("sahf"),
        ],
    )
    return Isa(
        name=name,
        word=word,
        byte_order="little",
        registers=registers.of_width[word],
        parts=registers.parts,
        flags=(*STATUS_FLAGS, DF),
        status_flags=STATUS_FLAGS,
        stack_pointer=registers.stack_pointer,
        forms=forms,
        codec=codec,
        toolchain=Toolchain(
            return_text="ret",
            return_bytes=b"\xc3",
            landing_text=f"endbr{word}",
            landing_bytes=bytes.fromhex("f30f1efa" if word == 64 else "f30f1efb"),
            preamble=(".intel_syntax noprefix",),
            elf_machine=62 if word == 64 else 3,
            pe_machine=0x8664 if word == 64 else 0x14C,
            disassembler=partial(_disassembler, codec),
            debian=Debian("amd64" if word == 64 else "i386"),
        ),
        emulator=partial(_emulator, registers),
        flag_idiom=FlagIdiom(named["AX"], save=(lahf, seto), restore=(add, sahf)),
        cores=_cores,
        harness=partial(_harness, word),
        flow=cache(partial(_flow, codec)),
        branching=Branching(
            codec.jumps.always,
            codec.jumps.call,
            jumps.returning,
            codec.jumps.opposites,
            jumps.step_into,
            partial(_if_nearer, codec),
        ),
        patching=cache(partial(_patching, codec)),
        linkage=cache(partial(_linkage, codec)),
        backend=cache(partial(_backend, codec.matcher)) if word == 64 else None,
        assemblers=(
            ("as", f"--{word}", "-L"),
            ("clang", f"-m{word}", "-c", "-x", "assembler", "-Wa,-L"),
        ),
        feature_sets=FEATURE_SETS,
        fallbacks={"tzcnt": "bsf"},
        frees_released_stack=word == 32,
        conventions=conventions(registers),
        opaque_locations=registers.opaque,
        opaque_parts=registers.vector_parts,
        vector_features={128: "sse2", 256: "avx"},
        vector_forms=cache(lambda: codec.matcher.vectors.forms()),
        implied_features=IMPLIED_FEATURES,
        vector_count=16 if word == 64 else 8,
    )


def _if_nearer(
    codec: X86Codec, scratch: Location, start: Operand, end: Operand, distance: int
) -> tuple[Program, Instruction]:
    isa = x64() if codec.matcher.registers.word == 64 else ia32()
    steps = ("mov", end), ("sub", start), ("cmp", const(distance, scratch.width))
    code = [
        next(fitting([form for form in isa.forms if form.mnemonic == name], (scratch, source)))
        for name, source in steps
    ]
    return tuple(code), jump(codec.jumps.named["jb"], 0)


def _disassembler(codec: X86Codec) -> Disassembler:
    return codec.decoder.engine


def _cores() -> "dict[str, Core]":
    from .timing import cores

    return cores()


def _harness(word: int, trial: "Trial", code_at: Callable[[int], bytes]) -> bytes:
    from .timing.harness import executable

    return executable(x64() if word == 64 else ia32(), trial, code_at)


def _flow(codec: X86Codec) -> "Flow":
    from .flow import flow

    return flow(codec)


def _linkage(codec: X86Codec) -> "Linkage":
    from .linkage import X86Linkage

    return X86Linkage(codec)


def _patching(codec: X86Codec) -> "Patching":
    from .patching import X86Patching

    return X86Patching(x64() if codec.matcher.registers.word == 64 else ia32(), codec)


def _backend(matcher: Matcher) -> "Backend":
    from .backend import X64Backend

    return X64Backend(x64(), matcher)


def _emulator(registers: Registers) -> Emulator:
    import unicorn
    from unicorn import x86_const

    wide = registers.word == 64
    places = {
        register: (getattr(x86_const, f"UC_X86_REG_{register.name}"), 0)
        for register in registers.of_width[registers.word]
    }
    return Emulator(
        arch=unicorn.UC_ARCH_X86,
        mode=unicorn.UC_MODE_64 if wide else unicorn.UC_MODE_32,
        model=x86_const.UC_CPU_X86_BROADWELL,
        program_counter=x86_const.UC_X86_REG_RIP if wide else x86_const.UC_X86_REG_EIP,
        places=places | {flag: (x86_const.UC_X86_REG_EFLAGS, at) for flag, at in FLAG_BITS.items()},
        vector_places={
            at: getattr(x86_const, f"UC_X86_REG_{at.name}") for at in registers.of_width[128]
        },
        vector_features=("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "pclmul"),
        mistaken=("blsi", "bzhi", "bextr", *(_MISTAKEN_IF_WIDE if wide else ())),
    )
