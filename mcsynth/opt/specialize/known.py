"""Reading what users say of a routine's inputs: `edx=5`, `[esp+4]=3`, `byte [table]=1,2,3`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import InputError
from ...machine import UNLINKED, Location
from ...term import Term, const, symbol
from .routine import MemoryCell, Routine
from .state import STACK, AbstractState, bytes_of

_WIDTHS = {"byte": 8, "word": 16, "dword": 32, "qword": 64}
_MEMORY = re.compile(r"(?:([dq]?word|byte)\s*(?:ptr)?\s*)?\[(.*)\]", re.I)
_SUM = re.compile(r"([A-Za-z_.][\w.$@]*)?\s*(?:([-+]?)\s*(0x[0-9a-f]+|\d+))?", re.I)
_NEXT_FACT = re.compile(r",(?=[^,=]*=)")


def read_known(routine: Routine, statements: Iterable[str]) -> AbstractState:
    registers: dict[Location, Term] = {}
    cells: dict[MemoryCell, Term] = {}
    parts = [part.partition("=") for text in statements for part in _NEXT_FACT.split(text)]
    for name, sign, values in sorted(parts, key=lambda part: "[" in part[0]):
        if not sign:
            raise InputError(f"{name!r} gives no value; write PLACE=VALUE", "--known")
        place = read_place(routine, name, registers)
        if isinstance(place, Location):
            if place is routine.isa.stack_pointer or place.whole in {at.whole for at in registers}:
                cause = (
                    "is given twice" if place.whole is not routine.isa.stack_pointer else "moves"
                )
                raise InputError(f"{place.whole.name.lower()} {cause}", "--known")
            registers[place] = _value(routine, values, place.width)
            continue
        first, size = place
        for index, text in enumerate(values.split(",")):
            value = _value(routine, text, 8 * size)
            for cell, byte in bytes_of(routine.isa, first.after(index * size), value).items():
                if cells.setdefault(cell, byte) is not byte or routine.addresses.constant(cell, 1):
                    raise InputError(f"{name.strip()} already has a value", "--known")
    return AbstractState(registers, cells)


def read_place(
    routine: Routine, text: str, registers: dict[Location, Term]
) -> Location | tuple[MemoryCell, int]:
    """Return a register, or a first byte and a size. A pointer to it is added to `registers`."""
    isa, memory = routine.isa, _MEMORY.fullmatch(text.strip())
    if not memory:
        found = isa.named(text)
        if len(found) != 1:
            raise InputError(f"{text!r} is not one register, flag or place in memory")
        return found[0]
    name, number = _sum(memory[2])
    base = isa.by_name.get(name.upper())
    if base is isa.stack_pointer:
        start = symbol(STACK, isa.word)
    elif base and base.width == isa.word:
        start = registers.setdefault(base, symbol(UNLINKED + base.name, isa.word))
    elif base:
        raise InputError(f"{name} is too narrow for an address")
    else:
        start = routine.address_of(name) if name else const(0, isa.word)
    cell = routine.addresses.cell(start + number)
    assert cell
    return cell, _WIDTHS.get((memory[1] or "").lower(), isa.word) // 8


def _value(routine: Routine, text: str, width: int) -> Term:
    name, number = _sum(text)
    if name.upper() in routine.isa.by_name:
        raise InputError(f"a value is a number or a symbol, not the register {name}", "--known")
    if (name and width != routine.isa.word) or not -1 << width - 1 <= number < 1 << width:
        raise InputError(f"{text.strip()} does not fit in {width} bits", "--known")
    return routine.address_of(name) + number if name else const(number, width)


def _sum(text: str) -> tuple[str, int]:
    parts = _SUM.fullmatch(text.strip())
    if not parts or not text.strip() or (parts[1] and parts[3] and not parts[2]):
        raise InputError(f"{text.strip()!r} is not a number (10 or 0xa), a name, or their sum")
    name, sign, digits = parts.groups("")
    if re.fullmatch(r"0+[1-9]\d+", digits):
        raise InputError(f"{digits} may be octal, decimal or hex; write it with 0x, or with no 0")
    return name, int(sign + (digits or "0"), 16 if "x" in digits.lower() else 10)
