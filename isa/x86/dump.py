"""Instructions in a disassembler's output, whose bytes and relocations say more than the text."""

import re
from dataclasses import replace

from mcsynth.errors import InputError
from mcsynth.machine import ORIGIN, Relocation
from mcsynth.term import symbol

from ..expression import Sum, read_sum
from ..listing import Mention, Row
from .operands import Memory, Statement, Value

# The size of each relocation, whether it counts from RIP, and how gas marks its symbol.
_RELOCATIONS = {
    "R_386_32": (4, False, ""),
    "R_386_GOTOFF": (4, False, "@GOTOFF"),
    "R_386_GOT32": (4, False, "@GOT"),
    "R_386_GOT32X": (4, False, "@GOT"),
    "R_X86_64_64": (8, False, ""),
    "R_X86_64_32": (4, False, ""),
    "R_X86_64_32S": (4, False, ""),
    "R_X86_64_PC32": (4, True, ""),
    "R_X86_64_GOTPCREL": (4, True, "@GOTPCREL"),
    "R_X86_64_GOTPCRELX": (4, True, "@GOTPCREL"),
    "R_X86_64_REX_GOTPCRELX": (4, True, "@GOTPCREL"),
}
_LOWEST_ADDRESS = 0x1000
_TARGET = re.compile(r"(?:0x)?([0-9a-f]+)(?: <(?:([\w.]+)(?:\+(0x[0-9a-f]+|[1-9]\d{0,18}))?|.*)>)?")


def relocation(mention: Mention, row: Row, word: int) -> Relocation:
    if mention.kind not in _RELOCATIONS:
        raise InputError(f"the relocation {mention.kind} is not modelled")
    if not row.data:
        raise InputError("a relocation needs the instruction's bytes; list them too")
    size, relative, mark = _RELOCATIONS[mention.kind]
    target = Value.of_sum(read_sum(mention.target))
    in_place = int.from_bytes(row.data[mention.offset :][:size], "little", signed=True)
    addend = target.number + in_place + (len(row.data) - mention.offset if relative else 0)
    return Relocation(mention.offset, size, symbol(target.symbol + mark, word) + addend, relative)


def with_target(statement: Statement, comment: str) -> Statement:
    """With a distance from RIP replaced by the place that the listing's comment names."""
    found = _TARGET.fullmatch(comment)
    if not found:
        return statement
    address, name, offset = found.groups()
    target = Value.of_sum(
        Sum(int(offset or "0", 0), ((name, 1),)) if name else Sum(int(address, 16), ((ORIGIN, 1),))
    )
    operands = (
        replace(each, displacement=target) if isinstance(each, Memory) and each.relative else each
        for each in statement.operands
    )
    return replace(statement, operands=tuple(operands))


def hides_symbol(statement: Statement, row: Row, shortest: int, from_object_file: bool) -> bool:
    """Whether a field looks like one that a linker has yet to fill."""
    match statement.mnemonic, statement.operands:
        case "nop", _:
            return False
        case "lea", (register, Memory(base=base, index=None)) if register is base:
            return False  # padding
    if bytes(4) in row.data and (from_object_file or len(row.data) >= shortest + 3):
        return True
    for operand in statement.operands:
        if isinstance(operand, Memory) and not operand.base:
            value, end = operand.displacement, (row.address or 0) + len(row.data)
            if operand.relative:
                return value in (Value(0), Value(end, ORIGIN, full=True))
            if operand.width and not value.symbol and 0 <= value.number < _LOWEST_ADDRESS:
                return True
    return False
