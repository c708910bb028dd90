"""Intel syntax, as Capstone, gas, NASM and MASM write it."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from mcsynth.errors import InputError, suggestion
from mcsynth.formats.assembly.expression import Sum, read_sum
from mcsynth.machine import Location

from .operands import Memory, Statement, Value, Written, check_segment, find_register, value_of
from .registers import Registers

_WIDTHS = {"byte": 8, "word": 16, "dword": 32, "qword": 64, "xmmword": 128, "ymmword": 256}
_SIZES = {width: name for name, width in _WIDTHS.items()}
_WIDTHS |= {"mmword": 64, "oword": 128, "dqword": 128, "yword": 256}
_OPERAND = re.compile(
    rf"(?:strict\s+)?(?:(?P<size>{'|'.join(_WIDTHS)})\b(?![.$@])\s*(?P<ptr>ptr\b)?)?\s*(?:large\s+)?"
    r"(?P<offset>offset\s+)?(?P<open>\[?)\s*(?:(?P<mode>rel|abs)\s+(?=[\w.]))?"
    r"(?:(?P<segment>[c-gs]s|flat)\s*:)?(?P<rest>.*)",
    re.I | re.S,
)
_RESERVED = re.compile(
    r"and|x?or|not|mod|sh[lr]|eq|ne|[gl][et]|offset|short|flat|ptr|near|far|t?byte"
    r"|([dfqo]|[xyz]?mm)?word|[er]?([a-d]x|[sb]p|[sd]i|i[pz])|([sb]p|[sd]i|[a-d]x?)l|[a-d]h"
    r"|[c-gs]s|st|r\d+[bwd]?|([xyzt]?mm|[cdt]r|db|k|bnd)\d+",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Dialect:
    """What assemblers disagree on; None where the text does not show whose it is."""

    assembler: Literal["", "gas", "nasm", "masm"] = ""
    name_is_memory: bool | None = None  # `mov eax, name`
    leading_zero_radix: int | None = None
    names_are_relative: bool = False  # `[name]` in 64-bit code
    full_addresses: bool = False  # `mov rax, offset name` takes all 64 bits


def read(registers: Registers, mnemonic: str, texts: list[str], dialect: Dialect) -> Statement:
    operands = tuple(_operand(registers, text.strip(), dialect) for text in texts)
    match mnemonic, operands:
        case "push", (Value(),) if _size_of(texts[0]) == 16:
            return Statement(mnemonic, operands, width=16)
        case "mov", (Location(width=64), Value()) if dialect.full_addresses:
            return Statement("movabs", operands)
        case _, (Memory(width=0), Value()) if size := _size_of(texts[1]):
            return Statement(mnemonic, operands, size)
        case _, (*others, Value(number)) if number >= 0x80 and _size_of(texts[-1]) == 8:
            widths = {each.width for each in others if not isinstance(each, Value)}
            if not widths & {8, 128, 256}:
                raise InputError(f"as a byte, {number:#x} may be extended with its sign or without")
    return Statement(mnemonic, operands)


def _size_of(text: str) -> int:
    parts = _OPERAND.fullmatch(text.strip())
    return _WIDTHS.get(((parts and parts["size"]) or "").lower(), 0)


def _operand(registers: Registers, text: str, dialect: Dialect) -> Written:
    if text and (register := find_register(registers, text)):
        return register
    parts = _OPERAND.fullmatch(text)
    assert parts
    total = read_sum(parts["open"] + parts["rest"], dialect.leading_zero_radix)
    width, segment = _size_of(text), parts["segment"] or ""
    is_memory = not parts["offset"] and bool("[" in text or segment or parts["ptr"])
    if not is_memory or ("[" not in text and not segment):
        if any(find_register(registers, name) for name, _ in total.names):
            raise InputError(f"a register in {text!r} needs brackets around it, or to stand alone")
        if is_memory and not total.names:
            raise InputError(f"{text!r} may be a number or an address; put an address in brackets")
    if dialect.assembler == "masm" and is_memory and not (total.names or segment):
        raise InputError(f"MASM takes {text!r} for a number; write an address with ds:")
    if total.names and not is_memory and not parts["offset"]:
        if dialect.name_is_memory is None:
            raise InputError(
                f"{text!r} is no register, and as a symbol it is ambiguous: "
                f"write [{text}] for what is stored there or offset {text} for its address"
                + suggestion(text, registers.by_name).lower()
            )
        is_memory = dialect.name_is_memory
    if not is_memory:
        return Value.of_sum(total)
    memory = _memory(registers, width, total)
    mode = (parts["mode"] or ("rel" if dialect.names_are_relative else "abs")).lower()
    if mode == "rel" and registers.word == 64 and not (memory.base or memory.index):
        memory = replace(memory, relative=memory.relative or bool(memory.displacement.symbol))
    return check_segment(segment, memory)


def _memory(registers: Registers, width: int, total: Sum) -> Memory:
    scaled: list[tuple[Location, int]] = []
    symbols, relative = [], False
    for name, factor in total.names:
        if (name.lower(), factor, registers.word, relative) == ("rip", 1, 64, False):
            relative = True
        elif register := find_register(registers, name):
            scaled.append((register, factor))
        elif name.lower() not in ("eiz", "riz"):  # how disassemblers show an index left out
            symbols.append((name, factor))
    if len(scaled) == 1 and scaled[0][1] in (3, 5, 9):
        scaled = [(scaled[0][0], 1), (scaled[0][0], scaled[0][1] - 1)]
    scaled.sort(key=lambda part: (part[1] != 1, part[0] is not registers.stack_pointer))
    base = scaled.pop(0)[0] if scaled and scaled[0][1] == 1 else None
    if len(scaled) > 1:
        raise InputError("an address has at most a base register and one scaled index")
    index, scale = scaled[0] if scaled else (None, 1)
    displacement = Value.of_sum(Sum(total.number, tuple(symbols)))
    return Memory(width, displacement, base, index, scale, relative)


def write(statement: Statement) -> str:
    operands = ", ".join(_write_operand(operand) for operand in statement.operands)
    return f"{statement.mnemonic} {operands}".strip()


def _write_operand(operand: Written) -> str:
    if isinstance(operand, Location):
        return operand.name.lower()
    if isinstance(operand, Value):
        return f"offset {operand.spelled()}" if operand.symbol else operand.spelled()
    parts = ["rip"] if operand.relative else [operand.base.name.lower()] if operand.base else []
    if operand.index:
        parts.append(f"{operand.index.name.lower()}*{operand.scale}".removesuffix("*1"))
    if not parts or operand.displacement != Value():
        parts.append(operand.displacement.spelled())
    size = f"{_SIZES[operand.width]} ptr " if operand.width else ""
    return f"{size}[{'+'.join(parts).replace('+-', '-')}]"


def can_write(statement: Statement) -> bool:
    """Gas takes some symbols for registers or keywords in this syntax, even in quotes."""
    names = (value_of(operand).symbol.partition("@")[0] for operand in statement.operands)
    return not any(_RESERVED.fullmatch(name) for name in names)
