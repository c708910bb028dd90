"""The shortest way to say an instruction, where an assembler takes it literally."""

from dataclasses import replace

from mcsynth.machine import Location

from .operands import Memory, Statement, Value, Written
from .registers import NAMES, Registers

# As bases they cannot go without a displacement.
_NEED_DISPLACEMENT = ("EBP", "RBP", "R13")


def shortest(statement: Statement, registers: Registers) -> Statement:
    match statement.mnemonic, statement.operands:
        case "mov" | "movabs", (Location(width=64) as dst, Value(number, "")):
            if 0 <= number < 1 << 32:
                low = registers.by_name[NAMES[32][NAMES[64].index(dst.name)]]
                return Statement("mov", (low, Value(number - (number >> 31 << 32))))
    return replace(statement, operands=tuple(map(_shortest_address, statement.operands)))


def _shortest_address(operand: Written) -> Written:
    if not isinstance(operand, Memory) or not operand.index:
        return operand
    base, index = operand.base, operand.index
    if not base and operand.scale <= 2:  # an index alone takes four bytes of displacement
        return replace(operand, base=index, index=index if operand.scale == 2 else None, scale=1)
    bare = operand.scale == 1 and operand.displacement == Value()
    if bare and base and base.name in _NEED_DISPLACEMENT and index.name not in _NEED_DISPLACEMENT:
        return replace(operand, base=index, index=base)
    return operand


def equivalents(statement: Statement) -> list[Statement]:
    """What the same bytes may be read as."""
    match statement.mnemonic, statement.operands:
        case "xchg" | "test", (Location() as a, Location() as b):
            idle = statement.mnemonic == "xchg" and a is b and not a.clears_parent
            return [statement, Statement("nop") if idle else replace(statement, operands=(b, a))]
    return [statement]
