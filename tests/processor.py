"""Running x86 code on the real processor, in batches.

A small static ELF reads records of code and state, runs each, and writes it back. It takes `as`
and `ld` to build but no library. Code may touch only the bytes in `ARENA`.
"""

import platform
import shutil
import signal
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

import pytest
from mcsynth.isa.x86 import FLAG_BITS
from mcsynth.isa.x86.features import native_features

from mcsynth.machine import Cpu, Isa, Location
from mcsynth.term import Valuation, evaluate, linear_form

# A record: the code, a slot for each register, the flags, the signal, the vectors, and the arena.
CODE_BYTES, _SLOTS, _ARENA_BYTES = 1392, 18, 512
_STATE = struct.Struct(f"<{_SLOTS}Q")
VECTOR_BYTES, _VECTORS = 32, CODE_BYTES + _STATE.size
_RECORD_BYTES = _VECTORS + 16 * VECTOR_BYTES + _ARENA_BYTES
_TEXT, _RECORD_END = 0x1B5D0000, 0x1B6D1000  # where no edge value points
CODE_ADDRESS = _RECORD_END - _RECORD_BYTES
ARENA = range(_RECORD_END - _ARENA_BYTES, _RECORD_END)

_SIGNALS = (signal.SIGFPE, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL)
_CALLS = ("read", "write", "exit", "rt_sigaction", "sigaltstack")
_SYSTEM = {
    32: ("int 0x80", "ebx ecx edx esi", (3, 4, 1, 174, 186)),
    64: ("syscall", "edi esi edx r10d", (0, 1, 60, 13, 131)),
}


@dataclass(frozen=True)
class Ending:
    values: dict[Location, int]
    changed: dict[int, int]  # the bytes of the arena that differ from before
    signal: int  # 0 if the code ran to its end; only then do the other fields count
    vectors: dict[Location, int]  # those that differ from before; they start as 0 unless given


def has_feature(feature: str | None) -> bool:
    return feature is None or set(feature.split("+")) <= set(_native_features())


def run(isa: Isa, cases: Sequence[tuple[bytes, Valuation]]) -> list[Ending]:
    """How each piece of code ends. Skips the test where this machine cannot run the target."""
    folder = _build(isa)
    if folder is None:
        pytest.skip(f"this machine cannot build or run {isa.name} programs")
    records = [_record(isa, code, state) for code, state in cases]
    with tempfile.TemporaryFile() as batch:
        batch.writelines(records)
        batch.seek(0)
        output = subprocess.check_output([Path(folder.name, "driver")], stdin=batch, timeout=60)
    assert len(output) == len(records) * _RECORD_BYTES
    return [
        _ending(isa, before, output[index * _RECORD_BYTES : (index + 1) * _RECORD_BYTES])
        for index, before in enumerate(records)
    ]


def aim_at_arena(cpu: Cpu, state: Valuation) -> None:
    """Change registers so that the accesses fall in the arena, as far as that is easy."""
    free = [register.initial for register in cpu.isa.registers]
    for number, access in enumerate(cpu.accesses):
        addends, address = linear_form(access.address)[0], evaluate(access.address, state)
        pointer = next((register for register in free if register in addends), None)
        if pointer is not None and address not in ARENA[:-8]:
            goal = ARENA.start + _ARENA_BYTES // 4 + (state.seed + 5 * number) % (_ARENA_BYTES // 2)
            step = (goal - address & pointer.ones) // addends[pointer]
            state.values[pointer] = state.value(pointer) + step & pointer.ones
        free = [register for register in free if register not in addends]


_native_features = cache(native_features)


@lru_cache(256)
def _noise(seed: int) -> bytes:
    return bytes(map(Valuation(seed=seed).byte, ARENA))


def _record(isa: Isa, code: bytes, state: Valuation) -> bytes:
    back = struct.pack("<Bi", 0xE9, _TEXT - (CODE_ADDRESS + len(code) + 5))
    assert len(code + back) <= CODE_BYTES
    slots = [state.value(register.initial) for register in isa.registers]
    flags = sum(state.value(flag.initial) << bit for flag, bit in FLAG_BITS.items())
    arena = bytearray(_noise(state.seed))
    for address, byte in state.memory.items():
        if address in ARENA:
            arena[address - ARENA.start] = byte
    packed = _STATE.pack(*slots, *[0] * (_SLOTS - 2 - len(slots)), flags, 0)
    vectors = (state.values.get(at.initial, 0) % (1 << 8 * VECTOR_BYTES) for at in isa.vectors)
    packed += b"".join(value.to_bytes(VECTOR_BYTES, "little") for value in vectors)
    head = (code + back).ljust(CODE_BYTES, b"\0") + packed
    return head.ljust(_RECORD_BYTES - _ARENA_BYTES, b"\0") + arena


def _ending(isa: Isa, before: bytes, after: bytes) -> Ending:
    *slots, flags, number = _STATE.unpack_from(after, CODE_BYTES)
    values = dict(zip(isa.registers, slots, strict=False))
    values |= {flag: flags >> bit & 1 for flag, bit in FLAG_BITS.items()}
    old, new = before[-_ARENA_BYTES:], after[-_ARENA_BYTES:]
    pairs = zip(ARENA, old, new, strict=True) if old != new else ()
    places = (slice(start, start + VECTOR_BYTES) for start in count(_VECTORS, VECTOR_BYTES))
    vectors = {
        at: int.from_bytes(after[place], "little")
        for at, place in zip(isa.vectors, places, strict=False)
        if after[place] != before[place]
    }
    return Ending(values, {address: b for address, a, b in pairs if a != b}, number, vectors)


@cache
def _build(isa: Isa) -> tempfile.TemporaryDirectory[str] | None:
    on_x86 = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    if not (on_x86 and shutil.which("as") and shutil.which("ld")):
        return None
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "driver.s").write_text(_driver(isa))
    target = "elf_i386" if isa.word == 32 else "elf_x86_64"
    for command in (
        f"as --{isa.word} driver.s -o driver.o",
        f"ld -m {target} --section-start=.driver={_TEXT:#x} driver.o -o driver",
    ):
        subprocess.run(command.split(), cwd=folder.name, check=True, capture_output=True)
    try:
        subprocess.run([Path(folder.name, "driver")], input=b"", check=True, timeout=10)
    except OSError:  # a kernel without 32-bit support
        return None
    return folder


def _driver(isa: Isa) -> str:
    trap, arguments, numbers = _SYSTEM[isa.word]
    word, stack = ".long" if isa.word == 32 else ".quad", isa.stack_pointer.name
    flags, raised = (CODE_ADDRESS + CODE_BYTES + 8 * slot for slot in (_SLOTS - 2, _SLOTS - 1))
    slots = {r.name: CODE_ADDRESS + CODE_BYTES + 8 * n for n, r in enumerate(isa.registers)}
    numbers_of_vectors = range(len(isa.vectors) * has_feature("avx"))
    vectors = {f"ymm{n}": CODE_ADDRESS + _VECTORS + VECTOR_BYTES * n for n in numbers_of_vectors}

    def call(name: str, *values: object) -> str:
        moves = (f"mov {r}, {value}; " for r, value in zip(arguments.split(), values, strict=False))
        return f"{''.join(moves)}mov eax, {numbers[_CALLS.index(name)]}; {trap}"

    return f"""
        .intel_syntax noprefix
        .section .driver, "awx"
        .globl _start
        {"; ".join(f"mov [{slot}], {name}" for name, slot in slots.items())}
        mov {stack}, {flags + isa.word // 8}; pushf
        {"; ".join(f"vmovdqu [{slot}], {name}" for name, slot in vectors.items())}
    report:
        {call("write", 1, CODE_ADDRESS, _RECORD_BYTES)}
    next:
        {call("read", 0, CODE_ADDRESS, _RECORD_BYTES)}
        test eax, eax; jle done
        {"; ".join(f"vmovdqu {name}, [{slot}]" for name, slot in vectors.items())}
        mov {stack}, {flags}; popf
        {"; ".join(f"mov {name}, [{slot}]" for name, slot in slots.items())}
        jmp record
    handler:
        mov eax, {"[esp+4]" if isa.word == 32 else "edi"}; mov [{raised}], eax
        jmp report
    _start:
        {call("sigaltstack", "offset signal_stack", 0)}
        {"; ".join(call("rt_sigaction", int(each), "offset action", 0, 8) for each in _SIGNALS)}
        jmp next
    done:
        {call("exit", 0)}
    action:  # SA_NODEFER, SA_ONSTACK, SA_RESTORER and SA_SIGINFO
        {word} handler, 0x4c000004, handler, 0, 0
    signal_stack:
        {word} {_TEXT + 0x10000}, 0, 0x40000
        .org {CODE_ADDRESS - _TEXT}
    record:
        .skip {_RECORD_BYTES}
    """
