"""The keys of the rule cache: JSON in which registers and most constants are numbered."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from ...machine import Address, Form, Isa, Location, Operand, Program
from ...machine.effects import effects
from ...machine.liveness import Live
from ...machine.operands import registers_of
from ...term import Term, offset
from .encoding import form_numbers

_NEAR = 8  # accesses this close may overlap or be joined, so their distance is kept
_SPARE_REGISTERS = 2


class Numbering:
    """Numbers the registers and constants of `program`, so that similar code has one key."""

    def __init__(self, isa: Isa, program: Program, live: Live) -> None:
        self.isa, self.program, self.live = isa, program, live
        implicit = {at for each in program for at in effects(isa, each.form).implicit}
        pinned = {isa.stack_pointer, *implicit}
        named = dict.fromkeys(at.whole for each in program for at in registers_of(each))
        spare = [at for at in isa.registers if not (live.get(at) or at in named or at in pinned)]
        self.registers = [at for at in named if at not in pinned] + spare[
            : min(len(program) - 1, _SPARE_REGISTERS)
        ]
        self.pinned = [at for at in isa.locations + isa.vectors if at in pinned or at in isa.flags]
        self._steps_stack = isa.stack_pointer in implicit
        self.constants: list[Term] = []
        for number in (n for each in program for op in each.operands if (n := self._varying(op))):
            if not self._nearest(number, _NEAR):
                self.constants.append(number)

    def liveness(self) -> list[int]:
        return [self.live.get(at, 0) for at in (*self.registers, *self.pinned)]

    def outline(self) -> list[Any]:
        """Return a coarser key than `key`: code with one outline tends to gain alike."""

        def sketch(operand: Operand) -> object:
            if isinstance(operand, Address):
                return bool(operand.index) or (operand.base and self._name(operand.base))
            if isinstance(operand, Location):
                return self._name(operand.whole), self.live.get(operand.whole, 0)
            return operand.signed if operand.is_const and abs(operand.signed) <= 1 else None

        rows = [[self._form(each.form), *map(sketch, each.operands)] for each in self.program]
        return [*rows, any(map(self.live.get, self.isa.status_flags))]

    def names(self, registers: Collection[Location]) -> list[int | str]:
        """Return the numbers of those `registers` that the program may use."""
        return [self._name(at) for at in (*self.registers, *self.pinned) if at in registers]

    def _name(self, register: Location) -> int | str:
        return self.registers.index(register) if register in self.registers else register.name

    def key(self) -> list[Any]:
        return [[self._form(each.form), *map(self._dump, each.operands)] for each in self.program]

    def _form(self, form: Form) -> int | str:
        """Vector forms have no numbers."""
        return form_numbers(self.isa).get(form, repr(form))

    def near(self, operand: Operand) -> tuple[int, int] | None:
        """Return the number of the constant that an operand follows, and its distance."""
        if not (number := self._varying(operand)):
            return None
        is_far = isinstance(operand, Address) or not number.is_const
        return self._nearest(number, math.inf if is_far else _NEAR)

    def _varying(self, operand: Operand) -> Term | None:
        """Return the constant in an operand, if its value seldom matters to the search."""
        number = operand.displacement if isinstance(operand, Address) else operand
        if not isinstance(number, Term) or not number.is_const:
            return number if isinstance(number, Term) else None
        if isinstance(operand, Address) and operand.width:
            is_fixed = self._steps_stack and operand.base is self.isa.stack_pointer
            return None if is_fixed or not number.value else number
        return None if _is_round(number.signed) else number

    def _nearest(self, number: Term, reach: float) -> tuple[int, int] | None:
        distances = (
            (index, offset(number, other) if number.width == other.width else None)
            for index, other in enumerate(self.constants)
        )
        known = [(index, d) for index, d in distances if d is not None and abs(d) <= reach]
        return min(known, key=lambda pair: abs(pair[1]), default=None)

    def _dump(self, operand: Operand | None) -> Any:
        if operand is None:
            return None
        if isinstance(operand, Location):
            return ["register", self._name(operand.whole), operand.mask]
        number = operand.displacement if isinstance(operand, Address) else operand
        near = self.near(operand)
        value = ["near", *near] if near else ["number", number.value, number.width]
        if isinstance(operand, Term):
            return value
        parts = map(self._dump, (operand.base, operand.index))
        return ["address", operand.width, value, *parts, operand.scale]


def _is_round(number: int) -> bool:
    """Whether a number is a power of two or a mask, or the negative of one."""
    return any((each + (each & -each)).bit_count() <= 1 for each in (abs(number), abs(~number)))
