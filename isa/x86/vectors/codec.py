"""Vector instructions from bytes and to bytes, through iced-x86."""

from collections.abc import Iterator
from dataclasses import replace

import iced_x86 as iced
from iced_x86 import EncodingKind, OpKind, Register

from mcsynth.errors import InputError
from mcsynth.machine import Code, Form

from .. import effects, fields
from ..matcher import Matcher
from ..operands import Statement, Value, Written
from .names import IMPLICIT_MASK, MNEMONICS
from .table import VectorForm


def read(matcher: Matcher, data: bytes) -> tuple[Form, Statement]:
    decoded = iced.Decoder(matcher.registers.word, data).decode()
    mnemonic = effects.MNEMONICS[decoded.mnemonic]
    if mnemonic not in MNEMONICS or decoded.encoding not in (EncodingKind.LEGACY, EncodingKind.VEX):
        raise InputError("it is not a modelled instruction")
    if decoded.len != len(data):
        raise InputError(f"{data.hex()} is not one instruction")
    if decoded.segment_prefix != Register.NONE:
        raise InputError("its segment prefix is not modelled")
    return matcher.match(Statement(mnemonic, tuple(_operands(matcher, decoded))))


def _operands(matcher: Matcher, decoded: iced.Instruction) -> Iterator[Written]:
    registers = matcher.registers
    for position in range(decoded.op_count):
        kind = decoded.op_kind(position)
        if kind == OpKind.IMMEDIATE8:
            yield Value(decoded.immediate8)
        elif kind == OpKind.REGISTER:
            name = effects.REGISTER_NAMES[decoded.op_register(position)]
            if name not in registers.every:
                raise InputError(f"the register {name.lower()} is not modelled")
            yield registers.every[name]
        else:
            is_plain = kind == OpKind.MEMORY and decoded.memory_base != Register.EIP
            if not (memory := is_plain and fields.memory_of(decoded, registers)):
                raise InputError("its kind of address is not modelled")
            if memory.index and not memory.base and memory.scale == 1:
                memory = replace(memory, base=memory.index, index=None)
            yield replace(memory, width=8 * iced.MemorySizeExt.size(decoded.memory_size))


def encode(form: Form, statement: Statement, word: int) -> Code:
    """Return the shortest of the form's encodings."""
    assert isinstance(form, VectorForm)
    operands = statement.operands[: 2 if form.mnemonic in IMPLICIT_MASK else None]
    codes = []
    for encoding in form.encodings:
        template = iced.Instruction()
        template.code = encoding
        if operands and isinstance(operands[-1], Value):
            template.set_op_kind(len(operands) - 1, OpKind.IMMEDIATE8)
        filled = fields.with_operands(template, dict(enumerate(operands)), word)
        codes.append(fields.encoded(filled, operands, word))
    return min(codes, key=lambda code: len(code.data))
