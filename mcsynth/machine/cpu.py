"""Symbolic execution: the state that instructions' meanings act on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..term import FALSE, TRUE, Term, const, eq, insert, ite, load, offset, slt, store, zext
from ..term.node import node
from ..term.operators import UNDEFINED
from .instruction import Address, Instruction, Operand
from .location import Location

if TYPE_CHECKING:
    from .isa import Isa


@dataclass(frozen=True, slots=True)
class Access:
    """`size` bytes at `address`, touched if `guard` holds, with the stack pointer at `level`."""

    address: Term
    size: int
    writes: bool
    level: Term
    guard: Term = TRUE


class Cpu:
    """The machine after some instructions, as terms over the initial state."""

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.written: dict[Location, Term] = {}  # by whole register or flag
        self.undefined: dict[Location, Term] = {}  # a mask of the bits left undefined
        self.memory = isa.initial_memory
        self.accesses: list[Access] = []
        self.stack_values = [isa.stack_pointer.initial]  # at first, and after each instruction
        self.faults = FALSE
        self.undefined_reads: list[tuple[int, Location, Term]] = []  # instruction, what, when
        self._touched: list[tuple[Term, int, bool]] = []

    def run(self, program: Iterable[Instruction]) -> Cpu:
        for instruction in program:
            instruction.form.meaning(self, *instruction.operands)
            self.stack_values.append(self.peek(self.isa.stack_pointer))
            if self._touched:
                level = lower_of(*self.stack_values[-2:])
                self.accesses += [Access(*touch, level) for touch in self._touched]
                self._touched.clear()
        return self

    def peek(self, location: Location) -> Term:
        """The value of a location, without the program reading it."""
        whole = self.written.get(location.whole)
        return location.part_of(whole) if whole else location.initial

    def __getitem__(self, operand: Operand) -> Term:
        if isinstance(operand, Term):
            return operand
        if isinstance(operand, Address):
            return self.load(self.address(operand), operand.width)
        if mask := self.undefined.get(operand.whole):
            undefined = ~eq(operand.part_of(mask), 0)
            if undefined is not FALSE:
                self.undefined_reads.append((self._executed, operand, undefined))
        return self.peek(operand)

    def __setitem__(self, operand: Operand, value: Term | int) -> None:
        assert not isinstance(operand, Term)
        value = value if isinstance(value, Term) else const(value, operand.width)
        assert value.width == operand.width
        if isinstance(operand, Address):
            self.store(self.address(operand), value)
        else:
            self.write(operand, value)

    def write(self, location: Location, value: Term, when: Term = TRUE) -> None:
        """Set a location; unless `when` holds, its whole register stays as it is, unread."""
        self._set(location, value, when, const(0, location.width))

    def undefine(self, *locations: Location, when: Term = TRUE) -> None:
        for location in locations:
            self._set(location, self.arbitrary(location), when, const(-1, location.width))

    def arbitrary(self, place: Location | Address) -> Term:
        """The value that the current instruction leaves in a place where it is undefined."""
        label = place.name if isinstance(place, Location) else "memory"
        return node(UNDEFINED, (), place.width, name=f"undefined {label} {self._executed}")

    def fault_if(self, condition: Term) -> None:
        self.faults |= condition

    def address(self, operand: Address) -> Term:
        total = self[operand.base] if operand.base else const(0, operand.displacement.width)
        if operand.index:
            total += self[operand.index] * operand.scale
        return total + operand.displacement

    def load(self, address: Term, width: int) -> Term:
        self._touched.append((address, width // 8, False))
        return load(self.memory, address, width)

    def store(self, address: Term, value: Term) -> None:
        self._touched.append((address, value.width // 8, True))
        self.memory = store(self.memory, address, value)

    @property
    def _executed(self) -> int:
        return len(self.stack_values) - 1

    def _set(self, location: Location, value: Term, when: Term, undefined: Term) -> None:
        whole = location.whole
        self.written[whole] = _merge(location, self.peek(whole), value, when)
        if undefined.value or whole in self.undefined:
            before = self.undefined.get(whole) or const(0, whole.width)
            self.undefined[whole] = _merge(location, before, undefined, when)


def _merge(location: Location, whole: Term, value: Term, when: Term) -> Term:
    if location.clears_parent:
        return ite(when, zext(value, whole.width), whole)
    if when is not TRUE:
        value = ite(when, value, location.part_of(whole))
    return insert(whole, value, location.low)


def lower_of(a: Term, b: Term) -> Term:
    distance = offset(a, b)
    return ite(slt(a - b, 0) if distance is None else const(distance < 0, 1), a, b)
