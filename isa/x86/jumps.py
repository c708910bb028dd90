"""Jumps, calls and returns: their meanings, and the bytes and text of direct jumps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import read_sum, write_number
from mcsynth.machine import (
    ORIGIN,
    Code,
    Control,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Operand,
    Relocation,
    Syntax,
)
from mcsynth.machine.jumps import jump, popped_bytes
from mcsynth.term import TRUE, Term, const, eq, symbol

from .meanings.conditions import CONDITIONS
from .meanings.moves import push
from .operands import Value, find_register
from .registers import ZF, Registers

_BY_CODE = "o no b ae e ne be a s ns p np l ge le g"
_ALWAYS, _LOOP, _IF_COUNTER_ZERO, _CONDITIONAL = 0xEB, 0xE2, 0xE3, 0x70
_LOCAL_LABEL = re.compile(r"\d+[fb]")
_RETURN, _POPPING_RETURN = b"\xc3", b"\xc2"
_HINTS = b"\x2e\x3e\xf2"  # prefixes that leave the meaning of a jump as it is
_PADDED_CALL = re.compile(rb"(\x67|\x66\x66\x48)(?=\xe8)")  # as linkers and compilers write it


def _return(cpu: Cpu, popped: Term | None = None) -> None:
    top = cpu[cpu.isa.stack_pointer]
    cpu[cpu.isa.stack_pointer] = top + (top.width // 8 + (popped.value if popped else 0))
    cpu.jump(cpu.load(top, top.width))


def _push_and_jump(cpu: Cpu, target: Operand, return_address: Term) -> None:
    address = cpu[target]
    push(cpu, return_address)
    cpu.jump(address)


RETURN = Form("ret", (), _return, control=Control.RETURN)
_RETURN_AND_POP = replace(RETURN, kinds=(ImmediateKind(16, 16, signed=False),))
_STEP_INTO = Form("call", (), _push_and_jump, control=Control.CALL)


def returning(popped: int) -> Instruction:
    return Instruction(_RETURN_AND_POP, (const(popped, 16),)) if popped else Instruction(RETURN)


def step_into(call: Instruction, return_address: Term) -> Instruction:
    return Instruction(_STEP_INTO, (*call.operands, return_address))


def encode_return(instruction: Instruction) -> Code:
    popped = popped_bytes(instruction).to_bytes(2, "little")
    return Code(_POPPING_RETURN + popped if instruction.operands else _RETURN)


class Jumps:
    """The direct jumps of one word size."""

    def __init__(self, registers: Registers) -> None:
        self._registers, self._word = registers, registers.word
        self.named: dict[str, Form] = {}
        self._opcodes: dict[Form, tuple[bytes, bytes]] = {}  # with 8 and with 32 bits of distance
        counter = registers.by_name["RCX" if self._word == 64 else "ECX"]

        def count_down(cpu: Cpu) -> Term:
            cpu[counter] = left = cpu[counter] - 1
            return ~eq(left, 0)

        self.always = self._declare(["jmp", "jmpq", "jmpl"], lambda _: TRUE, _ALWAYS, b"\xe9")
        self._declare(["loop"], count_down, _LOOP)
        self._declare(["loope", "loopz"], lambda cpu: count_down(cpu) & cpu[ZF], _LOOP - 1)
        self._declare(["loopne", "loopnz"], lambda cpu: count_down(cpu) & ~cpu[ZF], _LOOP - 2)
        name = f"j{counter.name.lower()}z"
        self._declare([name], lambda cpu: eq(cpu[counter], 0), _IF_COUNTER_ZERO)
        tests = []
        for code, name in enumerate(_BY_CODE.split()):
            spellings, holds = CONDITIONS[name]
            names, near = [f"j{each}" for each in spellings], bytes([0x0F, 0x80 + code])
            tests.append(self._declare(names, holds, _CONDITIONAL + code, near))
        self.opposites = {form: tests[code ^ 1] for code, form in enumerate(tests)}
        self.call = replace(self.always, mnemonic="call", meaning=_call, control=Control.CALL)
        self._opcodes[self.call] = b"", b"\xe8"
        self._by_opcode = {
            (opcode, len(opcode) + size): form
            for form, opcodes in self._opcodes.items()
            for opcode, size in zip(opcodes, (1, 4), strict=True)
            if opcode
        }

    def _declare(
        self, names: list[str], holds: Callable[[Cpu], Term], short: int, near: bytes = b""
    ) -> Form:
        control = Control.JUMP if short == _ALWAYS else Control.BRANCH
        kinds = (ImmediateKind(self._word, 32),)
        form = Form(names[0], kinds, partial(_jump, holds), control=control)
        self.named |= dict.fromkeys(names, form)
        self._opcodes[form] = bytes([short]), near
        return form

    def transfer(
        self, data: bytes, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction | None:
        """The direct jump, direct call or return that `data` is, less any idle prefixes."""
        padding = _PADDED_CALL.match(data)
        skipped = padding.end() if padding else len(data) - len(data.lstrip(_HINTS))
        moved = [replace(each, offset=each.offset - skipped) for each in relocations]
        return self._unprefixed(data[skipped:], address + skipped, moved)

    def decode(
        self, data: bytes, address: int, relocations: Sequence[Relocation] = ()
    ) -> Instruction | None:
        """The jump, return or call of a symbol that `data` is, if it has no prefixes."""
        found = self._unprefixed(data, address, relocations)
        return None if found and found.form is self.call and not relocations else found

    def _unprefixed(
        self, data: bytes, address: int, relocations: Sequence[Relocation]
    ) -> Instruction | None:
        if not relocations and data.removeprefix(b"\xf3") == _RETURN:
            return returning(0)
        if not relocations and data.startswith(_POPPING_RETURN) and len(data) == 3:
            return returning(int.from_bytes(data[1:], "little"))
        split = 2 if data[0] == 0x0F else 1
        if not (form := self._by_opcode.get((data[:split], len(data)))):
            return None
        match relocations:
            case []:
                distance = int.from_bytes(data[split:], "little", signed=True)
                return jump(form, symbol(ORIGIN, self._word) + (address + len(data) + distance))
            case [Relocation(offset, 4, value, True)] if offset == split and not value.is_const:
                return jump(form, value)
        raise InputError("a relocation does not cover the jump's distance")

    def encode(self, form: Form, target: Term | int, near: bool) -> Code | None:
        """Encode a jump to a symbol or a distance from its start; None if that is out of reach."""
        opcode, size = self._opcodes[form][near], 4 if near else 1
        if isinstance(target, Term):
            field = Relocation(len(opcode), size, target, relative=True)
            return Code(opcode + bytes(size), (field,)) if near and opcode else None
        distance = target - len(opcode) - size
        if not opcode or not -1 << 8 * size - 1 <= distance < 1 << 8 * size - 1:
            return None
        return Code(opcode + distance.to_bytes(size, "little", signed=True))

    def direct_target(self, operand: str) -> str:
        text = re.sub(r"(?i)^(short|near( ptr)?)\s+", "", operand)
        bare = text.partition("<")[0].strip()
        if (
            not bare
            or re.search(r"(?i)[\[(*%]|\bptr\b", bare)
            or find_register(self._registers, bare)
        ):
            raise InputError("an indirect jump is out of reach: its target is not known")
        return text

    def outside(self, text: str) -> Term:
        """A target that is no label of the text."""
        if "::" in text:
            raise InputError("it leaves the code, for a name that no linker knows")
        value = Value.of_sum(read_sum(text))
        if value.symbol in (".", "$"):
            raise InputError("a jump cannot count bytes from here; give its target a label")
        return symbol(value.symbol or ORIGIN, self._word) + value.number


def _call(cpu: Cpu, target: Term) -> None:
    cpu.call(target)


def _jump(holds: Callable[[Cpu], Term], cpu: Cpu, target: Term) -> None:
    cpu.jump(target, holds(cpu))


def write_return(instruction: Instruction, syntax: Syntax) -> str:
    popped = "$" * (syntax == "att") + write_number(popped_bytes(instruction))
    return f"ret {popped}" if instruction.operands else "ret"


def write(instruction: Instruction) -> str:
    """Print a direct jump, in either syntax. `format_program` labels targets within a program."""
    target: Operand = instruction.operands[0]
    assert isinstance(target, Term)
    value = Value.of_term(target)
    if not value.symbol:
        text = f"<{value.number + 1:+} instructions>"
    elif value.symbol == ORIGIN:
        text = hex(value.number & target.ones)
    else:
        text = value.symbol if _LOCAL_LABEL.fullmatch(value.symbol) else value.spelled()
    return f"{instruction.form.mnemonic} {text}"
