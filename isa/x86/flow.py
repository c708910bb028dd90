"""Control flow, and the System V conventions for unwinding and linking."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcsynth.errors import InputError
from mcsynth.machine import Address, Instruction, Operand
from mcsynth.machine.flow import FlagUse, Flow, RelocationKind, Role, Shape, Step
from mcsynth.term import Term, symbol, to_signed

from ..disassembly import Disassembled
from .codec import X86Codec
from .operands import Statement
from .registers import NAMES

CANARY = {32: "dword ptr gs:[0x14]", 64: "qword ptr fs:[0x28]"}
_NUMBER = r"0x[0-9a-f]+|\d+"
_DISPLACEMENT = re.compile(rf"(\[|[-+] )({_NUMBER})\]")
_IMMEDIATE = re.compile(rf"(?:^|, )(-?(?:{_NUMBER}))$")
_WIDE_NUMBER = re.compile(r"0x[0-9a-f]{3,}")
_TARGET = re.compile(_NUMBER)
_IDLE = re.compile(r"(e..), (?:\1|\[\1\])")  # how assemblers pad 32-bit code with mov and lea
_OPENING = re.compile(rb"[\x66\x67\xf0\xf2\xf3\x26\x2e\x36\x3e\x64\x65\x40-\x4f]*(?:\x0f.)?", re.S)
_LOADS_CANARY = re.compile(rf"\w+, (?:{'|'.join(map(re.escape, CANARY.values()))})")
_TOUCHES_STACK = re.compile(r"x?or \w+ ptr \[[er]sp[^]]*\], 0")
_STEPS_A_PAGE = re.compile(r"sub [er]sp, 0x1000")
_READS_FLAGS = re.compile(r"pushf.?|f?cmov.*|set.*|loopn?e|adcx?|adox|sbb|rc[lr]|into|salc")
_SETS_FLAGS = re.compile(
    r"v?u?comis[sd]|fu?com(?:ip?|pi)|v?ptest|v?pcmp[ei]str[im]|popf.?"
    r"|cmp|test|x?add|sub|and|x?or|neg|cmpxchg|tzcnt"
)
_THUNK = re.compile(rb"\x8b[\x04\x0c\x14\x1c\x2c\x34\x3c]\x24\xc3")  # mov REGISTER, [esp]; ret

_ROLES = {
    "call": Role.CALL,
    "lcall": Role.INDIRECT_CALL,
    "jmp": Role.JUMP,
    "ret": Role.RETURN,
    **dict.fromkeys(("loop", "loope", "loopne", "xbegin"), Role.BRANCH),
    **dict.fromkeys(("hlt", "ud0", "ud1", "ud2"), Role.TRAP),
    **dict.fromkeys(
        ("ljmp", "retf", "retfq", "iret", "iretd", "iretq", "sysret", "sysretq", "sysexit"),
        Role.INDIRECT_JUMP,
    ),
}
_INDIRECT = {Role.CALL: Role.INDIRECT_CALL, Role.JUMP: Role.INDIRECT_JUMP}

_IN_SEQUENCE = RelocationKind(4, suffix=None, opens_sequence=True)
_RELOCATIONS = {
    32: {
        1: RelocationKind(4),
        **dict.fromkeys((2, 4, 10), RelocationKind(4, "place", suffix=None)),  # PC32, PLT32, GOTPC
        **dict.fromkeys((3, 43), RelocationKind(4, "table", slot=True, suffix="@GOT")),
        9: RelocationKind(4, "table", suffix="@GOTOFF"),
        **dict.fromkeys((18, 19), _IN_SEQUENCE),  # TLS_GD, TLS_LDM
    },
    64: {
        1: RelocationKind(8),
        2: RelocationKind(4, "place"),
        4: RelocationKind(4, "place", suffix=None),  # PLT32
        **dict.fromkeys((9, 41, 42), RelocationKind(4, "place", slot=True, suffix="@GOTPCREL")),
        **dict.fromkeys((10, 11), RelocationKind(4)),
        **dict.fromkeys((19, 20), _IN_SEQUENCE),  # TLSGD, TLSLD
        # GOTTPOFF, GOTPC32, GOTPC32_TLSDESC
        **dict.fromkeys((22, 26, 34), RelocationKind(4, "place", slot=True, suffix=None)),
        24: RelocationKind(8, "place", suffix=None),  # PC64
        25: RelocationKind(8, "table", suffix=None),  # GOTOFF64
    },
}
_DWARF_ORDER = {32: range(8), 64: (0, 2, 1, 3, 6, 7, 5, 4, *range(8, 16))}


def flow(codec: X86Codec) -> Flow:
    registers = codec.matcher.registers
    wholes = [registers.by_name[at] for at in NAMES[registers.word] if at in registers.by_name]
    return Flow(
        steps=_Reader(codec).steps,
        is_thunk=lambda data: bool(_THUNK.match(data)),
        frame_pointer=wholes[5],
        numbered=tuple(wholes[number] for number in _DWARF_ORDER[registers.word]),
        relocations=_RELOCATIONS[registers.word],
        counts_from_table=registers.word == 32,
    )


class _Reader:
    """Reads each distinct byte string once, and builds an instruction once for each shape."""

    def __init__(self, codec: X86Codec) -> None:
        self._codec, self._word = codec, codec.matcher.registers.word
        self._steps: dict[bytes, Step] = {}
        self._shapes: dict[tuple[object, ...], Shape] = {}

    def steps(self, data: bytes) -> Iterator[Step]:
        known = self._steps
        if len(known) > 1 << 20:
            known.clear()
        for offset, piece in self._codec.decoder.split(data):
            step = known.get(piece.data) if piece.mnemonic else _UNREADABLE
            if step is None:
                step = known[piece.data] = self._step(piece, offset + len(piece.data))
            yield step

    def _step(self, piece: Disassembled, end: int) -> Step:
        size, text, name = len(piece.data), piece.operands, piece.mnemonic.rpartition(" ")[2]
        role = _ROLES.get(name, Role.BRANCH if name[0] == "j" else Role.PLAIN)
        if role in (Role.CALL, Role.JUMP, Role.BRANCH) and _TARGET.fullmatch(text):
            is_cut_to_16_bits = piece.data[0] == 0x66 and size < 6
            role = Role.INVALID if is_cut_to_16_bits else role
            distance = to_signed((int(text, 0) - end) % (1 << 32), 32)
            return Step(size, self._transfer(role, name), distance)

        role, displacement, immediate = _INDIRECT.get(role, role), 0, 0
        if found := _DISPLACEMENT.search(text):
            displacement = int(found[2], 0) * (-1 if found[1] == "- " else 1)
            text = f"{text[: found.start(2)]}#{text[found.end(2) :]}"
        if found := _IMMEDIATE.search(text):
            immediate = int(found[1], 0)
        if name == "mov" and _LOADS_CANARY.fullmatch(piece.operands):
            return Step(size, _CANARY)
        if name == "sub" and _STEPS_A_PAGE.fullmatch(f"{name} {piece.operands}"):
            return Step(size, _BEFORE_PROBE)
        # Capstone's text hides prefixes and hints, so they are part of the key.
        opening = _OPENING.match(piece.data)
        key = piece.mnemonic, _WIDE_NUMBER.sub("#", text), opening and opening[0], size == 1
        if key not in self._shapes:
            self._shapes[key] = self._shape(piece, role)
        if "[rip" in text:
            return Step(size, self._shapes[key], displacement, 0, _signed(immediate))
        displacement *= "sp" not in text.partition("[")[2][:3]
        return Step(size, self._shapes[key], None, _signed(displacement), _signed(immediate))

    def _transfer(self, role: Role, name: str) -> Shape:
        if (role, name) not in self._shapes:
            matcher, test = self._codec.matcher, None
            if role is Role.BRANCH and f"set{name[1:]}" in matcher.mnemonics:
                byte = matcher.registers.by_name["AL"]
                test = matcher.instruction(Statement(f"set{name[1:]}", (byte,)))
            self._shapes[role, name] = Shape(role, test, flags=_flag_use(name))
        return self._shapes[role, name]

    def _shape(self, piece: Disassembled, role: Role) -> Shape:
        accesses = "[" in piece.operands and piece.mnemonic not in ("lea", "nop")
        barrier = Shape(Role.BARRIER, None, accesses, flags=_flag_use(piece.mnemonic))
        if role is not Role.PLAIN:
            return Shape(role, accesses=accesses)
        if piece.data in (b"\x90", b"\xcc"):  # a tracer may put a probe there
            return Shape(Role.PADDING)
        idle = self._word == 32 and piece.mnemonic in ("mov", "lea")
        if idle and _IDLE.fullmatch(piece.operands):
            return Shape(Role.PADDING, self._codec.matcher.instruction(Statement("nop")))
        # A stack probe is there for its fault. Compilers also write tzcnt for processors that run
        # it as bsf, so it has either meaning, and does not show that the feature is there.
        if piece.mnemonic == "tzcnt" or _TOUCHES_STACK.fullmatch(
            f"{piece.mnemonic} {piece.operands}"
        ):
            return barrier
        with suppress(InputError):
            instruction = self._codec.decoder.instruction(piece, 0)
            if piece.mnemonic == "nop":
                return Shape(Role.PADDING, instruction)
            if not instruction.form.synchronizes:
                operands = tuple(map(_without_constant, instruction.operands))
                return Shape(role, Instruction(instruction.form, operands), accesses)
        return barrier


# The stack protector stores its secret, and then wipes it from the register.
_CANARY = Shape(Role.BARRIER, shields=2)
# The stack grows by a page, and the next instruction must touch it before it grows again.
_BEFORE_PROBE = Shape(Role.BARRIER, shields=1, flags=FlagUse.SETS)
_UNREADABLE = Step(1, Shape(Role.INVALID))


def _flag_use(mnemonic: str) -> FlagUse:
    name = mnemonic.rpartition(" ")[2]
    if _READS_FLAGS.fullmatch(name):
        return FlagUse.READS
    return FlagUse.SETS if _SETS_FLAGS.fullmatch(name) else FlagUse.KEEPS


def _signed(number: int) -> int:
    return to_signed(number % (1 << 64), 64)


def _without_constant(operand: Operand) -> Operand:
    """Immediates below 0x100 stay: they are part of a shape, since they count and mask bits."""
    if isinstance(operand, Address):
        return replace(operand, displacement=symbol("displacement", operand.displacement.width))
    if isinstance(operand, Term) and operand.value >= 0x100:
        return symbol("immediate", operand.width)
    return operand
