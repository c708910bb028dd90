"""AT&T syntax."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.machine import Location

from .operands import Memory, Statement, Value, Written, check_segment, find_register
from .registers import Registers

_WIDTHS = {"b": 8, "w": 16, "l": 32, "q": 64}
_SUFFIXES = {width: suffix for suffix, width in _WIDTHS.items()}
_RENAMED = {
    "cbw": "cbtw",
    "cwde": "cwtl",
    "cdqe": "cltq",
    "cwd": "cwtd",
    "cdq": "cltd",
    "cqo": "cqto",
}
INTEL_NAMES = {theirs: ours for ours, theirs in _RENAMED.items()}
_EXTENSION = re.compile(r"(mov[sz])x?([bwl])([wlq]?)")
_MEMORY = re.compile(r"(?:%(\w\w)\s*:)?(.*?)(?:\(\s*([%,][^()]*)\))?", re.S)


def has_suffix(mnemonic: str, known: Container[str]) -> bool:
    sized = mnemonic[:-1] in known and mnemonic[-1] in _WIDTHS
    return mnemonic not in known and (sized or bool(_EXTENSION.fullmatch(mnemonic)))


def read(registers: Registers, mnemonic: str, texts: list[str], known: Container[str]) -> Statement:
    # A variable may be called si, but then a suffix and a % or $ show that it is meant.
    names_are_symbols = has_suffix(mnemonic, known) and any(text[:1] in "%$" for text in texts)
    for text in texts:
        is_register = text.upper() in registers.by_name or text.upper() in registers.named_vectors
        if "[" in text or (is_register and not names_are_symbols):
            raise InputError(f"{text!r} is Intel syntax amid AT&T syntax")
    operands = [_operand(registers, text.strip()) for text in reversed(texts)]
    if (extension := _EXTENSION.fullmatch(mnemonic)) and len(operands) == 2:
        stem, source, target = extension.groups()
        if isinstance(operands[1], Memory):
            operands[1] = replace(operands[1], width=_WIDTHS[source])
        elif isinstance(operands[1], Location) and operands[1].width != _WIDTHS[source]:
            raise InputError(f"{mnemonic} does not take {texts[0].strip()}")
        return Statement(f"{stem}x", tuple(operands), _WIDTHS.get(target, 0))
    if has_suffix(mnemonic, known):
        return Statement(mnemonic[:-1], tuple(operands), _WIDTHS[mnemonic[-1]])
    return Statement(mnemonic, tuple(operands))


def _register(registers: Registers, text: str) -> Location:
    if text[:1] == "%" and text[1:] and (register := find_register(registers, text[1:])):
        return register
    raise InputError(f"{text!r} is not a register")


def _operand(registers: Registers, text: str) -> Written:
    if text.startswith("$"):
        return Value.of_sum(read_sum(text[1:]))
    if text.startswith("%") and ":" not in text:
        return _register(registers, text)
    parts = _MEMORY.fullmatch(text)
    assert parts
    segment, offset, inside = parts.groups("")
    displacement = Value.of_sum(read_sum(offset)) if offset.strip() or not inside else Value()
    base, index, scale, *more = [part.strip() for part in inside.lower().split(",")] + ["", ""]
    if any(more) or scale not in ("", "1", "2", "4", "8"):
        raise InputError(f"{text!r} is not offset(base, index, scale) with a scale of 1, 2, 4 or 8")
    relative = base == "%rip" and registers.word == 64
    indexed = index not in ("", "%eiz", "%riz")
    memory = Memory(
        0,
        displacement,
        _register(registers, base) if base and not relative else None,
        _register(registers, index) if indexed else None,
        int(scale) if scale and indexed else 1,
        relative,
    )
    return check_segment(segment, memory)


def write(statement: Statement, word: int) -> str:
    mnemonic, operands = statement.mnemonic, statement.operands
    widths = [word if isinstance(operand, Value) else operand.width for operand in operands]
    if mnemonic in ("movzx", "movsx", "movsxd"):
        mnemonic = mnemonic[:4] + _SUFFIXES[widths[1]]
    if operands and not mnemonic.startswith(("set", "cmov")):
        mnemonic += _SUFFIXES[widths[mnemonic == "crc32"]]
    return written_as(_RENAMED.get(mnemonic, mnemonic), operands)


def written_as(mnemonic: str, operands: Sequence[Written]) -> str:
    return f"{mnemonic} {', '.join(map(_write_operand, reversed(operands)))}".strip()


def _write_operand(operand: Written) -> str:
    if isinstance(operand, Location):
        return f"%{operand.name.lower()}"
    if isinstance(operand, Value):
        return f"${operand.spelled()}"
    inside = "%rip" if operand.relative else _write_operand(operand.base) if operand.base else ""
    if operand.index:
        inside += f",{_write_operand(operand.index)},{operand.scale}".removesuffix(",1")
    offset = operand.displacement.spelled()
    return f"{'' if offset == '0' else offset}({inside})" if inside else offset
