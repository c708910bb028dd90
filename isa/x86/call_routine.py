"""The routines through which a patch calls a function, and the stubs for new imports.

A call routine saves all that a callee may change, aligns the stack, copies the stack arguments,
calls, and restores all but the results. From the frame pointer downward, its frame holds:

    BX, the flags, the clobbered registers, padding, the results in vector and x87 registers,
    the area for XSAVE (or for FXSAVE, if the system has not enabled XSAVE), the stack arguments
"""

from struct import pack

from mcsynth.formats.assembler import assemble
from mcsynth.machine import Isa, RegisterClass
from mcsynth.machine.patching import CallPlan

_COMPONENTS = 0xE7  # of XSAVE: x87, SSE, AVX and the three of AVX-512
_AREA, _AREA_ALIGNMENT, _HEADER = 0xB00, 64, range(512, 576)
_VECTOR_RESULTS, _X87_RESULTS, _RESULTS = _AREA, _AREA + 0x20, 0xA0
_ENABLED_XSAVE_BIT = 27  # of ECX, from CPUID's leaf 1
_CALL, _JUMP_IF_EQUAL, _JUMP_UNLESS_EQUAL = b"\xe8", b"\x74", b"\x75"


class _Assembly:
    """Code at a known address. In its text, a register such as `$ax` is as wide as a word."""

    def __init__(self, word: int, address: int = 0) -> None:
        self._word, self._address, self.data = word, address, b""

    @property
    def end(self) -> int:
        return self._address + len(self.data)

    def add(self, *statements: str) -> None:
        for each in statements:
            text = each.replace("$", "r" if self._word == 64 else "e")
            self.data += assemble("X86", (str(self._word),), text)

    def add_relative(self, opcode: bytes, target: int) -> None:
        self.data += opcode + pack("<i", target - (self.end + len(opcode) + 4))

    def add_skipped(self, jump: bytes, *statements: str) -> None:
        """Add statements, and before them a jump over them."""
        skipped = _Assembly(self._word)
        skipped.add(*statements)
        self.data += jump + pack("<b", len(skipped.data)) + skipped.data

    def point_bx_at(self, address: int) -> None:
        if self._word == 64:
            self.add_relative(b"\x48\x8d\x1d", address)  # lea rbx, [rip+...]
        else:
            self.add_relative(_CALL, self.end + 5)
            self.add("pop ebx", f"lea ebx, [ebx{address - self.end:+#x}]")


def call_routine(isa: Isa, address: int, plan: CallPlan, note: int, table: int) -> bytes:
    """The word at `note` starts as 0, and comes to hold 1 for FXSAVE or 2 for XSAVE."""
    code, word, convention = _Assembly(isa.word, address), isa.word // 8, isa.convention()
    saved = [at for at in convention.clobbered if at.register_class is RegisterClass.GENERAL]
    homes = {at: f"[$bp{-word * (3 + index):+#x}]" for index, at in enumerate(saved)}
    depth, base = word * (2 + len(saved)), note if isa.word == 64 else table
    to_area = f"lea $sp, [$bp-{depth + _AREA + _RESULTS:#x}]", f"and $sp, -{_AREA_ALIGNMENT:#x}"
    method, flags = f"dword ptr [$bx{note - base:+#x}]", "q" if isa.word == 64 else "d"
    components = f"mov eax, {_COMPONENTS:#x}", "xor edx, edx"

    code.add("push $bp", "mov $bp, $sp", "push $bx", f"pushf{flags}")
    code.add(*(f"push {at}" for at in saved), *to_area)
    code.point_bx_at(base)  # ia32's stubs for imports need the global offset table there
    code.add(f"cmp {method}, 0")
    code.add_skipped(
        _JUMP_UNLESS_EQUAL,
        *("push $bx", "mov eax, 1", "cpuid", "pop $bx"),
        *(f"shr ecx, {_ENABLED_XSAVE_BIT:#x}", "and ecx, 1", "inc ecx", f"mov {method}, ecx"),
    )
    code.add(*components, *(f"mov [$sp+{at:#x}], $dx" for at in _HEADER[::word]))
    _add_by_method(code, method, "fxsave [$sp]", "xsave [$sp]")

    code.add("emms", "cld")  # a callee expects an empty x87 stack, and strings to go upward
    if padding := -word * len(plan.stack_arguments) % convention.stack_alignment:
        code.add(f"sub $sp, {padding:#x}")
    for offset in reversed(plan.stack_arguments):
        code.add(f"push {flags}word ptr [$bp+{2 * word + offset:#x}]")
    code.add(*(f"mov {at}, {home}" for at, home in homes.items()))
    code.add_relative(_CALL, plan.target)

    code.add(*(f"mov {homes[at]}, {at}" for at in plan.results if at in homes), *to_area)
    vectors = [number for number in (0, 1) if isa.opaque_locations[number] in plan.results]
    spills = {f"xmm{number}": f"[$sp+{_VECTOR_RESULTS + 16 * number:#x}]" for number in vectors}
    x87 = f"[$sp+{_X87_RESULTS:#x}]"
    has_x87 = any(at.register_class is RegisterClass.HIDDEN for at in plan.results)
    code.add(*(f"movups {home}, {name}" for name, home in spills.items()))
    code.add(*[f"fnsave {x87}"] * has_x87, *components)
    _add_by_method(code, method, "fxrstor [$sp]", "xrstor [$sp]")
    code.add(*(f"movups {name}, {home}" for name, home in spills.items()))
    code.add(*[f"frstor {x87}"] * has_x87, f"lea $sp, [$bp-{depth:#x}]")
    code.add(*(f"pop {at}" for at in reversed(saved)), f"popf{flags}", "pop $bx", "pop $bp", "ret")
    return code.data


def _add_by_method(code: _Assembly, method: str, legacy: str, extended: str) -> None:
    code.add(f"cmp {method}, 1")
    code.add_skipped(_JUMP_UNLESS_EQUAL, legacy)
    code.add_skipped(_JUMP_IF_EQUAL, extended)


def call_routine_unwinding(isa: Isa, size: int) -> bytes:
    """Return the call frame instructions for a call routine, with a data step of one word."""
    assert isa.flow
    numbered, word = [at.name[1:] for at in isa.flow().numbered], isa.word // 8
    stack, frame, base = map(numbered.index, ("SP", "BP", "BX"))
    advance, saved_at, define_cfa, restore = 0x40, 0x80, 0x0C, 0xC0
    setting_up = len(assemble("X86", (str(isa.word),), "mov ebp, esp")) + (word == 8)
    rows = [define_cfa, stack, word, saved_at | len(numbered), 1]
    rows += [advance | 1, define_cfa, stack, 2 * word, saved_at | frame, 2]
    rows += [advance | setting_up, define_cfa, frame, 2 * word]
    rows += [advance | 1, saved_at | base, 3]
    rows += [0x03, *pack("<H", size - setting_up - 3)]  # advance to the return
    return bytes([*rows, define_cfa, stack, word, restore | frame, restore | base])


def aborting(isa: Isa, address: int, target: int, table: int) -> bytes:
    code = _Assembly(isa.word, address)
    code.add(f"and $sp, -{isa.convention().stack_alignment:#x}")
    if isa.word == 32:
        code.point_bx_at(table)
    code.add_relative(_CALL, target)
    code.add("ud2")
    return code.data


def stub(isa: Isa, address: int, slot: int, table: int | None) -> bytes:
    """Jump through a slot. On ia32 its address counts from `table` in EBX, if that is given."""
    code = _Assembly(isa.word, address)
    if isa.word == 64:
        code.add_relative(b"\xff\x25", slot)  # jmp [rip+...]
    else:
        code.add(f"jmp dword ptr [{slot:#x}]" if table is None else f"jmp [ebx{slot - table:+#x}]")
    return code.data
