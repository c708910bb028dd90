"""Instructions that no search emits, but that can be carried through unchanged.

All that is known of one is what it may read and write. Its mnemonic is its whole text, with `{}`
for an address, which is then its only operand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mcsynth.errors import InputError
from mcsynth.machine import UNLINKED, Address, Form, Instruction, Location, Operand, Syntax
from mcsynth.machine.cpu import BlockCpu
from mcsynth.term import TRUE, symbol

from . import intel
from .matcher import statement_of
from .operands import Statement
from .registers import CF, DF, PF, STATUS_FLAGS, ZF

if TYPE_CHECKING:
    from ..disassembly import Disassembled
    from .codec import X86Codec

CANARY = {32: "dword ptr gs:[0x14]", 64: "qword ptr fs:[0x28]"}  # the stack protector's secret

_BITS = {
    "byte": 8,
    "word": 16,
    "dword": 32,
    "qword": 64,
    "xword": 80,
    "tbyte": 80,
    "xmmword": 128,
    "ymmword": 256,
}
_MEMORY = re.compile(rf"({'|'.join(_BITS)}) ptr \[[^]]*\]")
_VECTOR, _NUMBER = re.compile(r"[xy]mm\d+"), re.compile(r"-?(0x[0-9a-f]+|\d+)")
_SETS_FLAGS = re.compile(r"v?(u?comis[sd]|ptest|testp[sd])")
_TO_INTEGER = re.compile(r"v?cvtt?s[sd]2si")  # from memory, these name no vector register
_HIDES_OPERANDS = re.compile(r"cmp[ei]str|mask|gather|scatter|compress|expand|aes.*kl|key")
_PRESERVED_ON_WINDOWS = re.compile(r"mm([6-9]|1[0-5])\b")
_X87 = re.compile(r"f(?!.*(save|rstor|env|emms))\w+|wait")
_X87_STORES = re.compile(r"f(i?stp?|isttp|bstp|nst[cs]w)")
_X87_SETS_FLAGS = re.compile(r"fu?comp?ip?")
_STRING = re.compile(r"(rep )?(stos|movs)([bwdq])")
_STRING_BYTES = re.compile(rb"(\xf3\x66?|\x66?\xf3?)\x48?[\xa4\xa5\xaa\xab]")


@dataclass(frozen=True, eq=False, repr=False)
class Verbatim(Form):
    verbatim: bool = True
    data: bytes = b""  # the original's

    def text(self, statement: Statement) -> str:
        addresses = (intel.write(Statement("", (each,))) for each in statement.operands)
        return self.mnemonic.format(*addresses)


def carried(codec: X86Codec, piece: Disassembled, address: int) -> Instruction | None:
    """A use of the canary, a trap, a fill or a copy, or a vector or x87 instruction."""
    registers, texts = codec.matcher.registers, piece.operands.split(", ")
    if texts[1:] == [CANARY[registers.word]] and piece.mnemonic in ("mov", "sub", "xor", "cmp"):
        place = registers.by_name[texts[0].upper()]
        form = codec.matcher.instruction(Statement(piece.mnemonic, (place, place))).form
        secret = symbol(UNLINKED + "canary", registers.word)
        return _as_it_is(piece, lambda cpu: form.meaning(cpu, place, secret))
    if (string := _STRING.fullmatch(piece.mnemonic)) and _STRING_BYTES.fullmatch(piece.data):
        names = "EDI", "ESI" if string[2] == "movs" else "", "ECX" if string[1] else ""
        moved = [registers.by_name[name].whole for name in names if name]
        read = [*moved, DF] + [registers.by_name["EAX"].whole] * (string[2] == "stos")
        bare = piece._replace(operands="")
        return _as_it_is(bare, lambda cpu: cpu.unmodelled(read, moved, anywhere=True))
    if piece.mnemonic == "ud2":
        return _as_it_is(piece, lambda cpu: cpu.fault_if(TRUE))
    if _X87.fullmatch(piece.mnemonic):
        return _x87(codec, piece, address)
    if piece.mnemonic == "vzeroupper":
        return _as_it_is(piece, lambda cpu: cpu.unmodelled((), ()))
    is_vector = any(map(_VECTOR.fullmatch, texts)) or _TO_INTEGER.fullmatch(piece.mnemonic)
    if is_vector and not _HIDES_OPERANDS.search(piece.mnemonic):
        return _vector(codec, piece, address)
    return None


def indirect_call(word: int, target: Operand) -> Instruction:
    """Of whatever function a register or a word in memory points to."""
    if isinstance(target, Location):
        return _with_text(f"call {target.name.lower()}", lambda cpu: cpu.call_through(target))
    assert isinstance(target, Address)
    text = f"call {'qword' if word == 64 else 'dword'} ptr {{}}"
    form = Verbatim(text, (), lambda cpu, at: cpu.call_through(replace(at, width=word)))
    return Instruction(form, (replace(target, width=0),))


def write(instruction: Instruction, syntax: Syntax) -> str:
    statement = statement_of(instruction)
    assert isinstance(instruction.form, Verbatim)
    if not intel.can_write(statement):
        raise InputError(f"gas would misread the symbol in {instruction.form.text(statement)}")
    text = instruction.form.text(statement)
    return (
        text
        if syntax == "intel" or text.startswith(".")
        else f".intel_syntax noprefix; {text}; .att_syntax"
    )


def _vector(codec: X86Codec, piece: Disassembled, address: int) -> Instruction | None:
    """Only the first operand is written, and none by an instruction that sets the flags."""
    registers, text = codec.matcher.registers, piece.operands
    if "comis" in piece.mnemonic:  # Capstone gives these the size of a whole vector
        text = text.replace("xmmword", "dword" if piece.mnemonic.endswith("s") else "qword")
    memory, texts = _MEMORY.search(text), text.split(", ")
    plain = [registers.by_name.get(each.upper()) for each in texts]
    for each, register in zip(texts, plain, strict=True):
        if not (register or any(kind.fullmatch(each) for kind in (_VECTOR, _NUMBER, _MEMORY))):
            return None
    flags = STATUS_FLAGS if _SETS_FLAGS.fullmatch(piece.mnemonic) else ()
    is_owed = bool(_PRESERVED_ON_WINDOWS.search(text))

    def meaning(cpu: BlockCpu, *addresses: Address) -> None:
        operands: Sequence[Location | Address | None] = [
            replace(addresses[0], width=_BITS[memory[1]]) if memory and "[" in each else register
            for each, register in zip(texts, plain, strict=True)
        ]
        written = [*filter(None, operands[:1]), *flags]
        cpu.unmodelled([*filter(None, operands[1:])], written, is_owed=is_owed)

    piece = piece._replace(operands=text)
    return _with_address(codec, piece, address, meaning) if memory else _as_it_is(piece, meaning)


def _x87(codec: X86Codec, piece: Disassembled, address: int) -> Instruction | None:
    """Its stack must end as it would have. Assemblers disagree on the order of its registers."""
    memory, name = _MEMORY.fullmatch(piece.operands), piece.mnemonic
    if not memory and "[" in piece.operands:
        return None
    word = [codec.matcher.registers.by_name["AX"]] if piece.operands == "ax" else []

    def meaning(cpu: BlockCpu, *addresses: Address) -> None:
        places = [replace(addresses[0], width=_BITS[memory[1]])] if memory else word
        reads, writes = ((), places) if _X87_STORES.fullmatch(name) else (places, ())
        tested = (CF, PF, ZF) if name.startswith("fcmov") else ()
        flags = STATUS_FLAGS if _X87_SETS_FLAGS.fullmatch(name) else ()
        cpu.unmodelled([*reads, *tested], [*writes, *flags], is_owed=True)

    if memory:
        spelled = piece._replace(operands=piece.operands.replace("xword", "tbyte"))
        return _with_address(codec, spelled, address, meaning)
    text = f".byte {', '.join(map(hex, piece.data))}  # {name} {piece.operands}"
    return _with_text(text.strip(), meaning, piece.data)


def _with_address(
    codec: X86Codec, piece: Disassembled, address: int, meaning: Callable[..., None]
) -> Instruction:
    before, inside, after = re.split(r"(\[.*\])", piece.operands)
    bare = piece._replace(operands=f"{codec.matcher.registers.stack_pointer.name}, {inside}")
    form = Verbatim(f"{piece.mnemonic} {before}{{}}{after}", (), meaning, data=piece.data)
    return Instruction(form, codec.decoder.operands(bare, address, "lea")[1:])


def _as_it_is(piece: Disassembled, meaning: Callable[[BlockCpu], None]) -> Instruction:
    return _with_text(f"{piece.mnemonic} {piece.operands}".strip(), meaning, piece.data)


def _with_text(text: str, meaning: Callable[[BlockCpu], None], data: bytes = b"") -> Instruction:
    return Instruction(Verbatim(text, (), meaning, data=data))
