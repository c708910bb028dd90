"""A whole target in one file: 16-bit words, eight registers and no flags."""

import operator
import re
from functools import cache

from mcsynth import InputError
from mcsynth.machine import (
    Address,
    Code,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Location,
    MemoryKind,
    RegisterKind,
    Snippet,
)
from mcsynth.term import const

REGISTERS = tuple(Location(name, 16) for name in ("A", "B", "C", "D", "E", "F", "G", "SP"))
R, WORD = RegisterKind(REGISTERS), ImmediateKind(16, 16)
CELL = MemoryKind(16, bases=REGISTERS, indexes=(None,), scales=(1,), displacement=WORD)


def move(cpu, dst, src):
    cpu[dst] = cpu[src]


def arithmetic(name, operation):
    def meaning(cpu, dst, src):
        cpu[dst] = operation(cpu[dst], cpu[src])

    return Form(name, (R, R), meaning), Form(name + "i", (R, WORD), meaning)


FORMS = (
    Form("copy", (R, R), move),
    Form("set", (R, WORD), move),
    Form("fetch", (R, CELL), move),
    Form("put", (CELL, R), move),
    *arithmetic("plus", operator.add),
    *arithmetic("minus", operator.sub),
    *arithmetic("both", operator.and_),
    *arithmetic("either", operator.or_),
    *arithmetic("differ", operator.xor),
    *arithmetic("up", operator.lshift),
    *arithmetic("down", operator.rshift),
)


def fields(instruction):
    """Each operand's register, and the one constant."""
    registers, number = [0, 0], const(0, 16)
    for position, operand in enumerate(instruction.operands):
        if isinstance(operand, Address):
            registers[position], number = REGISTERS.index(operand.base), operand.displacement
        elif isinstance(operand, Location):
            registers[position] = REGISTERS.index(operand)
        else:
            number = operand
    if not number.is_const:
        raise InputError("the toy has no symbols")
    return registers, number.value


def assemble(form, registers, number):
    def operand(kind, register):
        if kind is CELL:
            return Address(16, const(number, 16), REGISTERS[register])
        return REGISTERS[register] if kind is R else const(number, 16)

    return Instruction(form, tuple(map(operand, form.kinds, registers)))


class ToyCodec:
    """An instruction is its form's number, two registers of four bits each, and a constant."""

    def encode(self, program, address=0):
        data = b""
        for instruction in program:
            (first, second), number = fields(instruction)
            data += bytes([FORMS.index(instruction.form), first << 4 | second]) + number.to_bytes(2)
        return Code(data)

    def sweep(self, data, address=0):
        for at in range(0, len(data), 4):
            piece, instruction = data[at : at + 4], None
            if len(piece) == 4 and piece[0] < len(FORMS) and not piece[1] & 0x88:
                number = int.from_bytes(piece[2:])
                instruction = assemble(FORMS[piece[0]], divmod(piece[1], 16), number)
            yield address + at, len(piece), instruction

    def decode(self, code, address=0):
        program = tuple(instruction for _, _, instruction in self.sweep(code.data))
        if None in program or code.relocations:
            raise InputError("this is no code for the toy")
        return Snippet(program)

    def format(self, instruction, syntax="intel"):
        registers, number = fields(instruction)
        names = [REGISTERS[register].name.lower() for register in registers]
        operands = (
            {R: name, WORD: str(number), CELL: f"{name}+{number}"}[kind]
            for kind, name in zip(instruction.form.kinds, names, strict=True)
        )
        return f"{instruction.form.mnemonic} {', '.join(operands)}"

    def parse(self, text, file, function=""):
        lines = [line.strip() for line in re.split("[;\n]", text) if line.strip()]
        return Snippet(tuple(self._statement(line, file) for line in lines))

    def _statement(self, line, file):
        """The instruction that is printed as `line`."""
        number = int(re.search(r"\d+|$", line)[0] or 0)
        for form in FORMS:
            for pair in range(64) if line.split()[0] == form.mnemonic else ():
                if self.format(instruction := assemble(form, divmod(pair, 8), number)) == line:
                    return instruction
        raise InputError(f"the toy has no {line!r}", file)

    def recognizes(self, text):
        return text.split()[:1] in [[form.mnemonic] for form in FORMS]

    def padding(self, size):
        if size % 4:
            raise InputError(f"no-ops of 4 bytes cannot fill {size} bytes")
        return bytes(size)  # copy a, a


@cache
def toy():
    return Isa(
        name="toy",
        word=16,
        byte_order="big",
        registers=REGISTERS,
        parts=(),
        flags=(),
        status_flags=(),
        stack_pointer=REGISTERS[-1],
        forms=FORMS,
        codec=ToyCodec(),
    )
