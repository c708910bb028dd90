"""A Linux executable that times code, made without an assembler or a linker."""

import struct
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from mcsynth.machine import Isa, Location
from mcsynth.machine.trial import CALIBRATION_CYCLES, HARNESS_ADDRESS, PAGE, SAMPLES, Trial

from ..registers import FLAG_BITS

_TIMER, _CURSOR, _SAMPLES_LEFT, _LAPS_LEFT, _STAMPS, _STACK, _CODE = (
    HARNESS_ADDRESS + offset for offset in (0, 64, 128, 192, 256, PAGE, 2 * PAGE)
)
_MODE, _VECTORS, _VECTOR_BYTES = HARNESS_ADDRESS + 32, HARNESS_ADDRESS + 512, 32
_WITHOUT_DENORMALS = 0x9FC0  # MXCSR. Values that decay over the runs would be slow to compute with.
_MOST_MICROSECONDS = 250_000  # of processor time
_CHAIN = 128  # additions in the calibration's loop
_LINE = 64  # bytes of a cache line

_READ_CLOCK = bytes.fromhex("0faee8 0f31 0faee8")  # lfence; rdtsc; lfence
_LOAD_MODE = bytes.fromhex("0fae1425") + struct.pack("<I", _MODE)  # ldmxcsr
_POP_FLAGS, _CALL, _JUMP_UNLESS_ZERO = b"\x9d", b"\xe8", b"\x0f\x85"
_PR_SET_DUMPABLE, _ITIMER_VIRTUAL = 4, 1
_SYSTEM_CALLS = {
    32: (
        b"\xcd\x80",
        ("ebx", "ecx", "edx"),
        {"write": 4, "exit": 1, "setitimer": 104, "prctl": 172},
    ),
    64: (
        b"\x0f\x05",
        ("edi", "esi", "edx"),
        {"write": 1, "exit": 60, "setitimer": 38, "prctl": 157},
    ),
}


def executable(isa: Isa, trial: Trial, code_at: Callable[[int], bytes]) -> bytes:
    """This is the target's `Harness`."""
    out = _HarnessWriter(isa)
    out.data += code_at(_CODE) * trial.is_function
    entry = out.aligned()
    out.system_call("prctl", _PR_SET_DUMPABLE, 0)
    out.system_call("setitimer", _ITIMER_VIRTUAL, _TIMER, 0)
    out.emit(f"mov dword ptr [{_CURSOR}], {_STAMPS}; mov dword ptr [{_SAMPLES_LEFT}], {SAMPLES}")

    sample = out.stamp()
    out.emit(f"mov ecx, {CALIBRATION_CYCLES // _CHAIN}")
    chain = out.aligned()
    out.data += _assembled(isa, "add eax, edx") * _CHAIN
    out.count_down("ecx", chain)
    out.stamp()

    flags = sum(trial.values[flag] << bit for flag, bit in FLAG_BITS.items())
    out.emit(f"mov dword ptr [{_LAPS_LEFT}], {trial.laps}; mov esp, {_STACK}; push {flags}")
    out.data += _POP_FLAGS
    out.data += _LOAD_MODE
    out.emit("; ".join(_setting(isa, trial, at) for at in trial.values if at.width > 1))
    lap, restore = out.aligned(), "; ".join(_restoring(isa, trial))
    for _ in range(trial.copies):
        out.emit(restore)
        if trial.is_function:
            out.jump(_CALL, _CODE)
        else:
            out.data += code_at(out.address)
    out.count_down(f"dword ptr [{_LAPS_LEFT}]", lap)
    out.stamp()
    out.count_down(f"dword ptr [{_SAMPLES_LEFT}]", sample)

    out.system_call("write", 1, _STAMPS, 3 * 4 * SAMPLES)
    out.system_call("exit", 0)
    return _elf(isa, entry, {**trial.pages, _TIMER: _own_page(isa, trial)}, bytes(out.data))


def _own_page(isa: Isa, trial: Trial) -> bytes:
    page, layout = bytearray(PAGE), "<4q" if isa.word == 64 else "<4i"
    struct.pack_into(layout, page, 0, 0, 0, 0, _MOST_MICROSECONDS)
    struct.pack_into("<I", page, _MODE % PAGE, _WITHOUT_DENORMALS)
    for at in (each for each in trial.values if each.is_vector):
        start = _home(isa, at) % PAGE
        page[start : start + _VECTOR_BYTES] = trial.values[at].to_bytes(_VECTOR_BYTES, "little")
    return bytes(page)


def _home(isa: Isa, vector: Location) -> int:
    return _VECTORS + _VECTOR_BYTES * isa.vectors.index(vector.whole)


def _setting(isa: Isa, trial: Trial, register: Location) -> str:
    """Legacy and VEX forms stall each other once any register has bits above 127."""
    if not register.is_vector:
        return f"mov {register.name}, {trial.values[register]}"
    is_wide = any(at.width > 128 for at in trial.values)
    return f"{'v' * is_wide}movups {register.name}, [{_home(isa, register)}]"


def _restoring(isa: Isa, trial: Trial) -> Iterator[str]:
    """Stores are as wide as they can be, since a load has to wait for several narrow ones."""
    left = set(trial.restored_bytes)
    while left:
        start = min(left)
        fits = ((8, "qword"), (4, "dword"), (2, "word"), (1, "byte"))
        for size, name in fits:
            data = trial.pages[start & -PAGE][start % PAGE :][:size]
            value = int.from_bytes(data, "little", signed=True)
            is_encodable = size < 8 or (value.bit_length() < 32 and isa.word == 64)
            if len(data) == size and is_encodable and left >= {*range(start, start + size)}:
                yield f"mov {name} ptr [{start}], {value}"
                left -= {*range(start, start + size)}
                break
    yield from (_setting(isa, trial, at) for at in trial.restored)


class _HarnessWriter:
    def __init__(self, isa: Isa) -> None:
        self._isa, self.data = isa, bytearray()

    @property
    def address(self) -> int:
        return _CODE + len(self.data)

    def emit(self, text: str) -> None:
        self.data += _assembled(self._isa, text) if text else b""

    def jump(self, opcode: bytes, target: int) -> None:
        self.data += opcode + struct.pack("<i", target - self.address - len(opcode) - 4)

    def count_down(self, counter: str, start: int) -> None:
        self.emit(f"dec {counter}")
        self.jump(_JUMP_UNLESS_ZERO, start)

    def aligned(self) -> int:
        self.data += self._isa.codec.padding(-self.address % _LINE)
        return self.address

    def stamp(self) -> int:
        """Note the time, and return the address of the code that does so."""
        start, pointer = self.address, "rbx" if self._isa.word == 64 else "ebx"
        self.data += _READ_CLOCK
        self.emit(f"mov ebx, [{_CURSOR}]; mov [{pointer}], eax; add dword ptr [{_CURSOR}], 4")
        return start

    def system_call(self, name: str, *arguments: int) -> None:
        instruction, registers, numbers = _SYSTEM_CALLS[self._isa.word]
        for register, value in ("eax", numbers[name]), *zip(registers, arguments, strict=False):
            self.emit(f"mov {register}, {value}")
        self.data += instruction


@lru_cache(1 << 10)
def _assembled(isa: Isa, text: str) -> bytes:
    return isa.codec.encode(isa.codec.parse(text, "harness").program).data


def _elf(isa: Isa, entry: int, pages: Mapping[int, bytes], code: bytes) -> bytes:
    readable, writable, runnable = 4, 2, 1
    segments = [(_CODE, code, readable | runnable)]
    for _, run in groupby(enumerate(sorted(pages)), lambda each: each[1] - each[0] * PAGE):
        starts = [start for _, start in run]
        segments.append((starts[0], b"".join(map(pages.__getitem__, starts)), readable | writable))
    is_wide, table, contents = isa.word == 64, b"", b""
    header_size, entry_size = (64, 56) if is_wide else (52, 32)
    first = header_size + entry_size * len(segments) + PAGE - 1 & -PAGE
    for address, data, flags in sorted(segments):
        place = first + len(contents), address, address, len(data), len(data)
        fields = (1, flags, *place, PAGE) if is_wide else (1, *place, flags, PAGE)
        table += struct.pack("<2I6Q" if is_wide else "<8I", *fields)
        contents += data + bytes(-len(data) % PAGE)
    layout = "<4s3B9x2HI3QI6H" if is_wide else "<4s3B9x2HI3II6H"
    identity = b"\x7fELF", isa.word // 32, 1, 1, 2, isa.toolchain.elf_machine, 1
    sizes = header_size, entry_size, len(segments), 0, 0, 0
    header = struct.pack(layout, *identity, entry, header_size, 0, 0, *sizes)
    return (header + table).ljust(first, b"\0") + contents
