"""The figures that llvm-mca gives for each kind of instruction."""

from functools import cache
from pathlib import Path

from mcsynth.machine import Address, Instruction, Location, Operand

from ...mca import TimingRow, stored_rows

TABLES = ("table", "vectors")


def path_of(table: str) -> Path:
    return Path(__file__).with_name(f"{table}.json")


def shape_of(instruction: Instruction) -> tuple[str, str, int]:
    """The mnemonic, a letter for each operand, and the width."""
    operands = instruction.operands
    letters = "".join(map(_letter, operands))
    return instruction.form.mnemonic, letters, operands[0].width if operands else 32


def _letter(operand: Operand) -> str:
    if isinstance(operand, Location):
        return "r"
    if isinstance(operand, Address):
        return "m" if operand.width else "a"
    return "1" if operand.width == 8 and operand.is_const and operand.value == 1 else "i"


def look_up(core: str, mnemonic: str, letters: str, width: int) -> TimingRow | None:
    """A width, or an immediate of 1, has its own entry only where it makes a difference."""
    rows = rows_of(core, "table")
    for name in (f"{mnemonic}.{letters}", f"{mnemonic}.{letters.replace('1', 'i')}"):
        if row := rows.get(f"{name}{width}") or rows.get(name):
            return row
    return None


@cache
def rows_of(core: str, table: str) -> dict[str, TimingRow]:
    return stored_rows(path_of(table), core)
