"""Reading the cache entries of release 0.1.0, which wrote new code in the notation of its key.

Keys are hashes, so an entry can be read only when its code turns up again.
"""

from __future__ import annotations

from typing import Any

from ...machine import Address, Instruction, Program
from ...machine.operands import encoded_size, same_part
from ...term import const
from .keys import Numbering


def replacement_in_rows(numbering: Numbering, rows: Any) -> Program:
    """Bad rows raise any of several errors."""
    isa = numbering.isa

    def operand(row: Any) -> Any:
        match row:
            case ["register", name, mask]:
                whole = numbering.registers[name] if isinstance(name, int) else isa.by_name[name]
                part = next(at for at in (whole, *isa.parts) if at.mask == mask)
                return same_part(part, whole, isa)
            case ["near", index, distance]:
                return numbering.constants[index] + distance
            case ["number", value, width]:
                return const(value, min(width, isa.word))
            case ["address", width, number, base, index, scale]:
                return Address(width, operand(number), operand(base), operand(index), scale)
            case None:
                return None
        raise ValueError(f"{row!r} is no operand")

    program = tuple(Instruction(isa.forms[form], tuple(map(operand, rest))) for form, *rest in rows)
    encoded_size(isa, program)
    return program
