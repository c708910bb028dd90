"""The sequences of position-independent code that the linker needs in one piece.

ia32 code finds the global offset table by reading the program counter and adding a distance to it.
Code that fetches a thread's variable does so by a `lea` and a call, which the linker may replace.
The latter becomes a direct call of a symbol such as `x@tlsgd`, whose suffix tells the sequence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from mcsynth.formats.assembly.transcript import transcribe
from mcsynth.machine import (
    ORIGIN,
    Address,
    Control,
    Cpu,
    Instruction,
    Location,
    RegisterKind,
    Syntax,
)
from mcsynth.machine.jumps import jump
from mcsynth.machine.linkage import (
    TABLE_ADDRESS,
    Dispatch,
    Irregular,
    Modifier,
    Placed,
    PseudoForm,
    Transcript,
)
from mcsynth.machine.operands import registers_of
from mcsynth.term import symbol

from .codec import X86Codec
from .matcher import statement_of
from .operands import Value, value_of
from .registers import STATUS_FLAGS
from .transcriber import X86Transcriber

_TABLE = "_GLOBAL_OFFSET_TABLE_"
_FROM_HERE = "@GOTPC"  # no assembler's suffix: `glue` takes up each symbol that has it
_THREAD_LOCAL = re.compile(r"(?P<variable>.*)@(?P<model>tlsgd|tlsldm?)(?::(?P<base>\w+))?")
_CALL_AND_POP, _INDEXED_LEA = 6, 7  # bytes

_MODIFIERS = {
    32: {
        1: Modifier(4),
        2: Modifier(4, relative=True),
        **dict.fromkeys((3, 43), Modifier(4, "@GOT")),
        4: Modifier(4, "@PLT", relative=True),
        9: Modifier(4, "@GOTOFF", from_table=True),
        10: Modifier(4, _FROM_HERE),
        15: Modifier(4, "@indntpoff", fixes_form=True),
        16: Modifier(4, "@gotntpoff", fixes_form=True),
        17: Modifier(4, "@ntpoff"),
        18: Modifier(4, "@tlsgd"),
        19: Modifier(4, "@tlsldm"),
        32: Modifier(4, "@dtpoff"),
    },
    64: {
        1: Modifier(8),
        # Assemblers take every call to go through the PLT.
        **dict.fromkeys((2, 4), Modifier(4, relative=True)),
        **dict.fromkeys((9, 41, 42), Modifier(4, "@GOTPCREL", relative=True)),
        **dict.fromkeys((10, 11), Modifier(4)),
        19: Modifier(4, "@tlsgd", relative=True),
        20: Modifier(4, "@tlsld", relative=True),
        21: Modifier(4, "@dtpoff"),
        22: Modifier(4, "@gottpoff", relative=True, fixes_form=True),
        23: Modifier(4, "@tpoff"),
    },
}


class X86Linkage:
    def __init__(self, codec: X86Codec) -> None:
        self._codec, self._registers = codec, codec.matcher.registers
        self._word = self._registers.word
        self.modifiers: Mapping[int, Modifier] = _MODIFIERS[self._word]
        self.relocated_call = "@PLT" * (self._word == 64)

    def transcribe(self, text: str, file: str, function: str) -> Transcript:
        codec = self._codec
        return transcribe(
            X86Transcriber(codec, codec.matcher, codec.jumps, text), text, file, function
        )

    def glue(self, code: Sequence[Placed]) -> list[Placed]:
        glued: list[Placed] = []
        for each in code:
            if _value(each.instruction).symbol == _TABLE + _FROM_HERE:
                self._take_table(glued, each)
            elif glued and _opens_thread_local(glued[-1].instruction):
                glued[-1] = self._thread_local(glued[-1], each)
            else:
                glued.append(each)
        for each in glued:
            if _TABLE in _value(each.instruction).symbol or _opens_thread_local(each.instruction):
                raise Irregular(
                    "the linker needs this instruction as and where it is", each.address
                )
        return glued

    def _take_table(self, glued: list[Placed], add: Placed) -> None:
        """Replace the code that read the program counter for `add`. Other code may lie between."""
        register, first = add.instruction.operands[0], len(glued) - 1
        while first > 0 and not glued[first].instruction.form.transfers:
            first -= 1
        counter = add.end - 4 - _value(add.instruction).number  # the field counts from itself
        if not (
            isinstance(register, Location)
            and add.instruction.form.mnemonic == "add"
            and glued
            and glued[first].instruction.form is self._codec.jumps.call
            and glued[first].end == counter
        ):
            raise Irregular("it finds the global offset table in an unusual way", add.address)
        call, *between = glued[first:]
        pops = _value(call.instruction) == Value(counter, ORIGIN)
        if pops and between and between[0].instruction.form.mnemonic == "pop":
            pops = between.pop(0).instruction.operands == (register,)
        used = {at.whole for each in between for at in registers_of(each.instruction)}
        if register in used or (not pops and len(glued) > first + 1):
            raise Irregular("it uses the program counter in an unusual way", call.address)
        size = add.size + (_CALL_AND_POP if pops else call.size)
        pseudo = Instruction(_table_form(register, pops, size), (register,))
        if between:  # jumps to the call now lead to the first of these
            between[0] = Placed(call.address, between[0].end - call.address, between[0].instruction)
        start = add.address if between else call.address
        glued[first:] = *between, Placed(start, add.end - start, pseudo)

    def _thread_local(self, lea: Placed, call: Placed) -> Placed:
        address, name = lea.instruction.operands[-1], _value(lea.instruction).symbol
        callee, _, suffix = _value(call.instruction).symbol.partition("@")
        is_through_slot = suffix.startswith("GOT")
        base = address.base if isinstance(address, Address) else None
        is_usual = self._word == 64 or (
            base is not None
            and (is_through_slot or base.name == "EBX")
            and {*registers_of(call.instruction)} <= {base}
            and (lea.size == _INDEXED_LEA) == (name.endswith("gd") and not is_through_slot)
        )
        is_call = call.instruction.form.control is Control.CALL
        if not (is_usual and is_call and callee.endswith("__tls_get_addr")):
            raise Irregular("it fetches a thread's variable in an unusual way", lea.address)
        name += f":{base.name.lower() if base else 'rip'}" * is_through_slot
        target = jump(self._codec.jumps.call, symbol(name, self._word))
        return Placed(lea.address, call.end - lea.address, target)

    def dispatches(self, data: bytes, address: int) -> Iterator[Dispatch]:
        return iter(())

    def lines(
        self, instruction: Instruction, syntax: Syntax, label: str, moves_frame: bool
    ) -> list[str]:
        if self.is_thread_local_call(instruction):
            return self._thread_local_lines(_value(instruction).symbol, syntax)
        if not isinstance(form := instruction.form, PseudoForm):
            return [self._codec.format(instruction, syntax)]
        if not form.size:
            return []
        name = str(instruction.operands[0]).lower()
        register = "%" * (syntax == "att") + name
        if form.mnemonic == "got.thunk":
            opening, distance = [f"call {_thunk(name)}"], _TABLE
        else:
            down, up = ([f".cfi_adjust_cfa_offset {n}"] * moves_frame for n in (4, -4))
            opening = [f"call {label}", *down, f"{label}:", f"pop {register}", *up, f"{label}_1:"]
            distance = f"{_TABLE}+({label}_1-{label})"
        add = (
            f"addl ${distance}, {register}" if syntax == "att" else f"add {name}, offset {distance}"
        )
        return [*opening, add]

    def _thread_local_lines(self, name: str, syntax: Syntax) -> list[str]:
        found = _THREAD_LOCAL.fullmatch(name)
        assert found
        variable = Value(0, f"{found['variable']}@{found['model']}").spelled()
        base, is_general = found["base"], found["model"] == "tlsgd"
        if self._word == 32:
            place = f"%{base}" if base else ",%ebx,1" if is_general else "%ebx"
            callee = f"*___tls_get_addr@GOT(%{base})" if base else "___tls_get_addr@PLT"
            lines = [f"leal {variable}({place}), %eax", f"call {callee}"]
        else:
            callee = "*__tls_get_addr@GOTPCREL(%rip)" if base else "__tls_get_addr@PLT"
            lines = [f"leaq {variable}(%rip), %rdi", f"call {callee}"]
            if is_general:  # idle prefixes make room for the linker's replacement
                padding = ".byte 0x66, 0x48" if base else ".byte 0x66, 0x66, 0x48"
                lines = [".byte 0x66", lines[0], padding, lines[1]]
        return lines if syntax == "att" else [".att_syntax", *lines, ".intel_syntax noprefix"]

    def helpers(self, instruction: Instruction, syntax: Syntax) -> Iterator[str]:
        if instruction.form.mnemonic == "got.thunk":
            register = str(instruction.operands[0]).lower()
            name = _thunk(register)
            yield from (
                f".ifndef {name}",
                f'.section .text.{name}, "axG", @progbits, {name}, comdat',
            )
            yield from (f".globl {name}", f".hidden {name}", f".type {name}, @function", f"{name}:")
            load = f"movl (%esp), %{register}" if syntax == "att" else f"mov {register}, [esp]"
            yield from (".cfi_startproc", load, "ret", ".cfi_endproc", f".size {name}, .-{name}")
            yield ".endif"

    def hidden_arguments(self, call: Instruction) -> tuple[Location, ...]:
        name = _value(call).symbol
        found = _THREAD_LOCAL.fullmatch(name)
        if self._word == 64 or not (found or name.endswith("@PLT")):
            return ()
        return self._registers.named(((found and found["base"]) or "ebx").upper())

    def is_thread_local_call(self, call: Instruction) -> bool:
        is_call = call.form is self._codec.jumps.call
        return is_call and bool(_THREAD_LOCAL.fullmatch(_value(call).symbol))


@cache
def _table_form(register: Location, pops: bool, size: int) -> PseudoForm:
    mnemonic, kinds = "got.pop" if pops else "got.thunk", (RegisterKind((register,)),)
    return PseudoForm(mnemonic, kinds, _find_table, size=size, length=2 + pops)


def _find_table(cpu: Cpu, register: Location) -> None:
    cpu[register] = symbol(TABLE_ADDRESS, register.width)
    cpu.undefine(*STATUS_FLAGS)


def _thunk(register: str) -> str:
    return f"__x86.get_pc_thunk.{register[1:]}"


def _value(instruction: Instruction) -> Value:
    """Return the first operand's immediate or displacement that has a symbol."""
    values = map(value_of, statement_of(instruction).operands)
    return next((each for each in values if each.symbol), Value())


def _opens_thread_local(instruction: Instruction) -> bool:
    return not instruction.form.jumps and "@tls" in _value(instruction).symbol
