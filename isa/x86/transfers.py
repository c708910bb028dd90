"""Single instructions of a binary, with the calls, returns and indirect jumps that only an
interpreter of known targets can follow."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mcsynth.errors import InputError
from mcsynth.machine import ORIGIN, Cpu, Form, Instruction, Operand
from mcsynth.term import Term, symbol

from .meanings.moves import push
from .operands import Statement
from .verbatim import carried

if TYPE_CHECKING:
    from .codec import X86Codec

_LONGEST = 15
_CALL = 0xE8


def _call(cpu: Cpu, target: Operand, back: Term) -> None:
    address = cpu[target]
    push(cpu, back)
    cpu.jump(address)


def _return(released: int, cpu: Cpu) -> None:
    top = cpu[cpu.isa.stack_pointer]
    cpu[cpu.isa.stack_pointer] = top + (top.width // 8 + released)
    cpu.jump(cpu.load(top, top.width))


CALL = Form("call", (), _call, jumps=True)
RETURN = Form("ret", (), partial(_return, 0), jumps=True)
INDIRECT_JUMP = Form("jmp", (), lambda cpu, target: cpu.jump(cpu[target]), jumps=True)


def fetch(codec: X86Codec, data: bytes, address: int) -> tuple[int, Instruction]:
    decoder, word = codec.decoder, codec.matcher.registers.word
    _, piece = next(decoder.split(data[:_LONGEST]))
    size, mnemonic = len(piece.data), piece.mnemonic.removeprefix("notrack ").removeprefix("bnd ")
    back = symbol(ORIGIN, word) + (address + size)
    if direct := codec.jumps.decode(piece.data, address):
        return size, direct
    if ending := decoder.returned(piece):
        popping = replace(RETURN, meaning=partial(_return, ending.pops))
        return size, Instruction(popping if ending.pops else RETURN)
    if mnemonic.startswith("endbr"):
        return size, codec.matcher.instruction(Statement("nop"))
    if mnemonic == "call" and piece.data[0] == _CALL:
        distance = int.from_bytes(piece.data[1:], "little", signed=True)
        return size, Instruction(CALL, (back + distance, back))
    try:
        if mnemonic in ("call", "jmp") and piece.data[0] != 0x66:
            [target] = decoder.operands(piece, address, "push")
            form, operands = (CALL, (back,)) if mnemonic == "call" else (INDIRECT_JUMP, ())
            return size, Instruction(form, (target, *operands))
        return size, carried(codec, piece, address) or decoder.instruction(piece, address)
    except InputError as error:
        raise InputError(f"{piece}: {error.cause}") from None
