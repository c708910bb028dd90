"""Instructions in a disassembler's output, whose bytes and relocations say more than the text."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from mcsynth.errors import InputError
from mcsynth.formats.assembly.expression import Sum, read_sum
from mcsynth.formats.assembly.listing import ListedRelocation, ListingRow
from mcsynth.machine import ORIGIN, Code, Location, Relocation
from mcsynth.term import symbol

from . import relocations
from .operands import Memory, Statement, Value, Written, value_of

LOWEST_ADDRESS = 0x1000
_TARGET = re.compile(r"(?:0x)?([0-9a-f]+)(?: <(?:([\w.]+)(?:\+(0x[0-9a-f]+|[1-9]\d{0,18}))?|.*)>)?")


def relocation(listed: ListedRelocation, row: ListingRow, word: int) -> Relocation:
    kind = relocations.BY_NAME.get(listed.kind)
    if not kind or kind.suffix is None:
        raise InputError(f"the relocation {listed.kind} is not modelled")
    size, relative, mark = kind.size, kind.base == "place", kind.suffix
    target = Value.of_sum(read_sum(listed.target))
    in_place = int.from_bytes(row.data[listed.offset :][:size], "little", signed=True)
    addend = target.number + in_place + (len(row.data) - listed.offset if relative else 0)
    return Relocation(listed.offset, size, symbol(target.symbol + mark, word) + addend, relative)


def unlisted_bytes(
    statement: Statement, row: ListingRow, encode: Callable[[Statement], Code]
) -> bytes:
    """Return the only encoding that has a field for each of the row's relocations."""
    found, operands = [], statement.operands
    places = [place for place, each in enumerate(operands) if not isinstance(each, Location)]
    for chosen in combinations(places, len(row.relocations)):
        marked = (_marked(each) if place in chosen else each for place, each in enumerate(operands))
        with suppress(InputError):
            code = encode(replace(statement, operands=tuple(marked)))
            if [each.offset for each in code.relocations] == [
                each.offset for each in row.relocations
            ]:
                found.append(_with_addends(code))
    if len(found) != 1:
        raise InputError("this relocation needs the instruction's bytes; list them too")
    return found[0]


def _marked(operand: Written) -> Written:
    value = replace(value_of(operand), symbol="field")
    return replace(operand, displacement=value) if isinstance(operand, Memory) else value


def _with_addends(code: Code) -> bytes:
    data = bytearray(code.data)
    for each in code.relocations:
        addend = Value.of_term(each.value).number % (1 << 8 * each.size)
        data[each.offset : each.offset + each.size] = addend.to_bytes(each.size, "little")
    return bytes(data)


def awaits_linking(code: Code, listed: bytes) -> bool:
    """Whether an assembler's listing would show `listed` for `code`."""
    return bool(code.relocations) and listed in (code.data, _with_addends(code))


def names_target(comment: str) -> bool:
    return "<" in comment and bool(_TARGET.fullmatch(comment))


def with_target(statement: Statement, comment: str) -> Statement:
    """Replace a distance from RIP by the place that the listing's comment names."""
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


def hidden_symbol() -> InputError:
    return InputError(
        "this may be a symbol, which an unlinked object shows as 0; list it with objdump -dr, "
        "or if it is a number, give only the instructions' text"
    )


def hides_symbol(
    statement: Statement, row: ListingRow, shortest: int, from_object_file: bool
) -> bool:
    """Whether a field looks like one that a linker has yet to fill."""
    match statement.mnemonic, statement.operands:
        case "nop", _:
            return False
        case "lea", (register, Memory(base=base, index=None)) if register is base:
            return False  # padding
    has_zeros, has_wide_field = bytes(4) in row.data, len(row.data) >= shortest + 3
    if has_zeros + has_wide_field + from_object_file >= 2:
        return True
    for operand in statement.operands:
        if isinstance(operand, Memory) and not operand.base:
            value, end = operand.displacement, (row.address or 0) + len(row.data)
            if operand.relative:
                return value in (Value(0), Value(end, ORIGIN, full=True))
            if operand.width and not value.symbol and 0 <= value.number < LOWEST_ADDRESS:
                return True
    return False
