"""Code as the rule cache stores it: JSON in which registers and most constants are numbered."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import cache
from typing import Any

from ...machine import Address, Form, Instruction, Isa, Location, Operand, Program
from ...machine.effects import effects
from ...machine.liveness import Live
from ...machine.operands import encoded_size, registers_of, same_part
from ...term import Term, const, offset

_NEAR = 8  # accesses this close may overlap or be joined, so their distance is kept
_SPARE_REGISTERS = 2


class Numbering:
    """Numbers the registers and constants of `program`, so that similar code dumps alike."""

    def __init__(self, isa: Isa, program: Program, live: Live) -> None:
        self._isa, self._program, self._live = isa, program, live
        implicit = {at for each in program for at in effects(isa, each.form).implicit}
        pinned = {isa.stack_pointer, *implicit}
        named = dict.fromkeys(at.whole for each in program for at in registers_of(each))
        spare = [at for at in isa.registers if not (live.get(at) or at in named or at in pinned)]
        self._registers = [at for at in named if at not in pinned] + spare[
            : min(len(program) - 1, _SPARE_REGISTERS)
        ]
        self._pinned = [at for at in isa.locations if at in pinned or at in isa.flags]
        self._steps_stack = isa.stack_pointer in implicit
        self._constants: list[Term] = []
        for number in (n for each in program for op in each.operands if (n := self._varying(op))):
            if not self._nearest(number, _NEAR):
                self._constants.append(number)

    def liveness(self) -> list[int]:
        return [self._live.get(at, 0) for at in (*self._registers, *self._pinned)]

    def outline(self) -> list[Any]:
        """Return a coarser key than the dump: code with one outline tends to gain alike."""

        def sketch(operand: Operand) -> object:
            if isinstance(operand, Address):
                return bool(operand.index) or (operand.base and self._name(operand.base))
            if isinstance(operand, Location):
                return self._name(operand.whole), self._live.get(operand.whole, 0)
            return operand.signed if operand.is_const and abs(operand.signed) <= 1 else None

        numbers = _form_numbers(self._isa)
        rows = [[numbers[each.form], *map(sketch, each.operands)] for each in self._program]
        return [*rows, any(map(self._live.get, self._isa.status_flags))]

    def names(self, registers: Collection[Location]) -> list[int | str]:
        """Return the numbers of those `registers` that the program may use."""
        return [self._name(at) for at in (*self._registers, *self._pinned) if at in registers]

    def _name(self, register: Location) -> int | str:
        return self._registers.index(register) if register in self._registers else register.name

    def dump(self, program: Program) -> list[Any]:
        numbers = _form_numbers(self._isa)
        return [[numbers[each.form], *map(self._dump, each.operands)] for each in program]

    def load(self, rows: Any) -> Program:
        """Return the program of a dump. Bad rows raise any of several errors."""
        forms = self._isa.forms
        loaded = (Instruction(forms[form], tuple(map(self._load, rest))) for form, *rest in rows)
        program = tuple(loaded)
        encoded_size(self._isa, program)
        return program

    def _varying(self, operand: Operand) -> Term | None:
        """Return the constant in an operand, if its value seldom matters to the search."""
        number = operand.displacement if isinstance(operand, Address) else operand
        if not isinstance(number, Term) or not number.is_const:
            return number if isinstance(number, Term) else None
        if isinstance(operand, Address) and operand.width:
            is_fixed = self._steps_stack and operand.base is self._isa.stack_pointer
            return None if is_fixed or not number.value else number
        return None if _is_round(number.signed) else number

    def _nearest(self, number: Term, reach: float) -> tuple[int, int] | None:
        distances = (
            (index, offset(number, other) if number.width == other.width else None)
            for index, other in enumerate(self._constants)
        )
        known = [(index, d) for index, d in distances if d is not None and abs(d) <= reach]
        return min(known, key=lambda pair: abs(pair[1]), default=None)

    def _dump(self, operand: Operand | None) -> Any:
        if operand is None:
            return None
        if isinstance(operand, Location):
            return ["register", self._name(operand.whole), operand.mask]
        number = operand.displacement if isinstance(operand, Address) else operand
        reach = math.inf if isinstance(operand, Address) or not number.is_const else _NEAR
        nearest = self._varying(operand) and self._nearest(number, reach)
        # A symbol that the numbering lacks has no dump, and `load` refuses what stands for it.
        plain = ["number", number.value, number.width] if number.is_const else ["unknown"]
        value = ["near", *nearest] if nearest else plain
        if isinstance(operand, Term):
            return value
        parts = map(self._dump, (operand.base, operand.index))
        return ["address", operand.width, value, *parts, operand.scale]

    def _load(self, row: Any) -> Any:
        isa = self._isa
        match row:
            case ["register", name, mask]:
                whole = self._registers[name] if isinstance(name, int) else isa.by_name[name]
                part = next(at for at in (whole, *isa.parts) if at.mask == mask)
                return same_part(part, whole, isa)
            case ["near", index, distance]:
                return self._constants[index] + distance
            case ["number", value, width]:
                return const(value, min(width, isa.word))
            case ["address", width, number, base, index, scale]:
                return Address(width, *map(self._load, (number, base, index)), scale)  # type: ignore[call-arg]
            case None:
                return None
        raise ValueError(f"{row!r} is no operand")


def _is_round(number: int) -> bool:
    """Whether a number is a power of two or a mask, or the negative of one."""
    return any((each + (each & -each)).bit_count() <= 1 for each in (abs(number), abs(~number)))


@cache
def _form_numbers(isa: Isa) -> dict[Form, int]:
    return {form: number for number, form in enumerate(isa.forms)}
