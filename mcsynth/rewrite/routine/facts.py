"""What is known at a point of a routine, and execution that knows it.

A known value is a number, or a symbol plus a number. The stack pointer at the entry is such a
symbol, so addresses in the frame are known too. Other pointers are assumed not to reach the frame,
unless the routine itself makes them from the stack pointer.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...errors import InputError
from ...machine import Address, Cpu, Instruction, Isa, Location
from ...machine.cpu import BlockCpu
from ...term import (
    TRUE,
    Term,
    concat,
    const,
    extract,
    insert,
    leaves,
    linear_form,
    offset,
    rebuild,
    subterms,
    symbol,
    var,
)
from ...term.operators import ADD, EQ, EXTRACT, LOAD, SUB, SYMBOL, ULT
from .source import Cell, Routine, cell_at

# Symbols that start with this stand for a register's value at the entry; no linker knows them.
AT_ENTRY = "%"
STACK = AT_ENTRY + "stack"

MOST_PLACES = 4000

Place = Location | Cell


@dataclass(frozen=True)
class Facts:
    registers: Mapping[Location, Term] = field(default_factory=dict)  # whole, or else a part
    cells: Mapping[Cell, Term] = field(default_factory=dict)
    into_frame: frozenset[Term] = frozenset()  # the unknowns that may point into the frame
    returns: tuple[tuple[Cell, Term], ...] = ()  # of the calls that are being followed

    def meet(self, other: Facts) -> Facts:
        """What both know."""
        registers = {
            at: value
            for at in {**self.registers, **other.registers}
            if (value := self.value(at)) and value is other.value(at)
        }
        cells = {at: value for at, value in self.cells.items() if other.cells.get(at) is value}
        forgotten = (
            unknown(at)
            for facts in (self, other)
            for at, value in facts.items()
            if at not in registers and at not in cells and _mentions_stack(value)
        )
        into_frame = self.into_frame.union(other.into_frame, forgotten)
        return Facts(registers, cells, into_frame, self.returns)

    def items(self) -> list[tuple[Place, Term]]:
        return [*self.registers.items(), *self.cells.items()]

    def value(self, location: Location) -> Term | None:
        whole = self.registers.get(location.whole)
        return location.part_of(whole) if whole else self.registers.get(location)


@dataclass(frozen=True)
class World:
    """How a routine is followed. A `private` frame is touched only at known addresses."""

    routine: Routine
    folds: bool  # numbers are followed, and not only addresses
    private: bool = True
    places: int = MOST_PLACES  # at which paths may meet

    @property
    def isa(self) -> Isa:
        return self.routine.isa

    @cached_property
    def parts(self) -> dict[Location, list[Location]]:
        """Of each register, the widest first."""
        parts = sorted(self.isa.parts, key=lambda part: -part.width)
        return {at: [part for part in parts if part.whole is at] for at in self.isa.locations}

    def in_frame(self, cell: Cell) -> bool:
        """A function owns its arguments too."""
        return cell.anchor == STACK and (cell.offset < 0 or self.routine.returns)

    def is_private(self, cell: Cell | None) -> bool:
        return cell is not None and self.private and self.in_frame(cell)


def unknown(place: Place) -> Term:
    """What a place holds where that is not known."""
    if isinstance(place, Location):
        return place.whole.initial
    return var(f"{place.anchor}{place.offset:+}", 8)


def bytes_of(isa: Isa, cell: Cell, value: Term) -> dict[Cell, Term]:
    lows = range(0, value.width, 8)[:: 1 if isa.byte_order == "little" else -1]
    return {cell.after(index): extract(value, low, 8) for index, low in enumerate(lows)}


class KnowingCpu(BlockCpu):
    """Starts from facts. A private frame is kept byte by byte, apart from `memory`."""

    def __init__(self, world: World, facts: Facts) -> None:
        super().__init__(world.isa)
        self.world, self.facts, self.returns = world, facts, facts.returns
        self.stored: dict[Cell, Term] = {}
        self.constants_read: list[Cell] = []
        self.cells_read: list[Cell] = []  # the others with known addresses
        self.reads_outside = self.writes_outside = self.exposes_frame = False
        self.assigned: dict[Location, None] = {}  # whole registers and flags
        self.arguments: list[Location] = []  # of a call to another file
        self.passed: list[Term] = []  # all that it gets in those and on the stack
        self._cells, self._is_calling = facts.cells, False
        self._simple: dict[Term, Term] = {}
        for at, value in facts.registers.items():
            self.written[at.whole] = insert(self.peek(at.whole), value, at.low)
        self.stack_values = [self.peek(self.isa.stack_pointer)]

    def run(self, program: Iterable[Instruction]) -> Cpu:
        for instruction in program:
            self._is_calling = instruction.form.jumps  # if it stores
            super().run([instruction])
            if self.returns and (top := cell_at(self.peek(self.isa.stack_pointer))):
                self.returns = tuple(each for each in self.returns if each[0] >= top)
        return self

    def write(self, location: Location, value: Term, when: Term = TRUE) -> None:
        self.assigned[location.whole] = None
        super().write(location, self._simplified(value), self._simplified(when))

    def undefine(self, *locations: Location, when: Term = TRUE) -> None:
        self.assigned |= dict.fromkeys(each.whole for each in locations)
        super().undefine(*locations, when=self._simplified(when))

    def address(self, operand: Address) -> Term:
        """The same term however the operand divides the sum among its parts."""
        addends, number = linear_form(self._simplified(super().address(operand)))
        ordered = sorted(addends, key=lambda addend: addend.rank)
        return sum((x * addends[x] for x in ordered), const(0, self.isa.word)) + number

    def byte(self, cell: Cell) -> Term | None:
        value = self.stored.get(cell) or self._cells.get(cell)
        return value or (unknown(cell) if self.world.is_private(cell) else None)

    def load(self, address: Term, width: int) -> Term:
        loaded, cells = super().load(address, width), self._cells_at(address, width)
        if cells and (back := dict(self.returns).get(cells[0])) and back.width == width:
            return back
        if cells and (value := self.world.routine.constant(cells[0], len(cells))):
            self.constants_read.append(cells[0])
            return value
        self.cells_read += cells
        self.reads_outside |= not (cells and self.world.is_private(cells[0]))
        known = [byte for cell in cells if (byte := self.byte(cell))]
        if not cells or len(known) < len(cells):
            return loaded
        return concat(*known[:: -1 if self.isa.byte_order == "little" else 1])

    def store(self, address: Term, value: Term) -> None:
        before, value = self.memory, self._simplified(value)
        super().store(address, value)
        cells, world = self._cells_at(address, value.width), self.world
        if any(cell in cells for cell, _ in self.returns):
            raise InputError("it overwrites a return address")
        if any(world.routine.constant(cell, 1) for cell in cells):
            raise InputError("it writes to memory that is taken to be read-only")
        if self._is_calling:
            if not cells:
                raise InputError("it calls where the stack pointer is not known")
            self.memory, self.returns = before, (*self.returns, (cells[0], value))
            return
        if cells and world.is_private(cells[0]):
            self.memory = before
        else:
            self.writes_outside = True
            self.exposes_frame |= world.private and self._points_into_frame(value)
        if not cells:
            self._forget_shared_frame()
        for cell, byte in bytes_of(self.isa, cells[0], value).items() if cells else ():
            if world.in_frame(cell) or cell in self._cells:
                self.stored[cell] = byte

    def call(self, target: Term) -> None:
        """The function may read its argument registers, the stack, and any other memory."""
        isa, world, stack = self.isa, self.world, self.isa.stack_pointer
        assert isa.flow
        flow, top = isa.flow(), cell_at(self.peek(stack))
        clobbered = [at for at in isa.registers if at not in (*flow.preserved, stack)]
        self.arguments = [at for at in clobbered if at not in flow.unused_by_calls]
        self.arguments += [at for at in isa.flags if at not in isa.status_flags]
        if top and world.is_private(top):
            self.cells_read += map(top.after, range(-top.offset))
        self.passed = [
            *map(self.peek, self.arguments),
            *filter(None, map(self.byte, self.cells_read)),
        ]
        self.exposes_frame |= world.private and (not top or self._points_into_frame(*self.passed))
        self.reads_outside = self.writes_outside = True
        self._forget_shared_frame()
        for at in *clobbered, *isa.status_flags:
            self[at] = self.arbitrary(at)

    def _forget_shared_frame(self) -> None:
        if not self.world.private:
            self._cells = {at: x for at, x in self._cells.items() if not self.world.in_frame(at)}
            self.stored = {at: x for at, x in self.stored.items() if not self.world.in_frame(at)}

    def learnt(self) -> Facts:
        """The facts that hold now."""
        registers = {
            at: x for at, x in self.facts.registers.items() if at.whole not in self.assigned
        }
        for whole in self.assigned:
            for at in whole, *self.world.parts[whole]:
                if self._is_known(value := self.peek(at), at.width == whole.width):
                    registers[at] = value
                    break
        cells = self._cells
        if self.stored:
            cells = {at: x for at, x in cells.items() if at not in self.stored}
            cells |= {at: x for at, x in self.stored.items() if self._is_known_byte(x)}
        changed: dict[Place, Term] = {at: self.peek(at) for at in self.assigned if at.width > 1}
        changed |= self.stored.items()
        pointers = (
            unknown(at)
            for at, value in changed.items()
            if at not in registers and at not in cells and self._points_into_frame(value)
        )
        kept = self.facts.into_frame and self.facts.into_frame - set(map(unknown, changed))
        return Facts(registers, cells, kept.union(pointers), self.returns)

    def _is_known(self, value: Term, may_be_address: bool) -> bool:
        return self.world.folds if value.is_const else may_be_address and bool(cell_at(value))

    def _is_known_byte(self, byte: Term) -> bool:
        return self._is_known(byte.args[0] if byte.op is EXTRACT else byte, may_be_address=True)

    def _cells_at(self, address: Term, width: int) -> list[Cell]:
        first = self.world.routine.cell(address)
        cells = [first.after(index) for index in range(width // 8)] if first else []
        if self.world.private and not self.exposes_frame:
            straddles = len({self.world.in_frame(cell) for cell in cells}) > 1
            self.exposes_frame = straddles or (not cells and self._points_into_frame(address))
        return cells

    def _points_into_frame(self, *values: Term) -> bool:
        stack = symbol(STACK, self.isa.word)
        found = subterms(values, known=_NoPointers()) if self.world.private else ()
        return any(term is stack or term in self.facts.into_frame for term in found)

    def _simplified(self, root: Term) -> Term:
        simple = self._simple
        for term in subterms([root], known=simple):
            simple[term] = _folded(rebuild(term, [simple[x] for x in term.args]))
            simple.setdefault(simple[term], simple[term])
        return simple[root]


class _NoPointers:
    """A pointer gets into other memory only by exposing the frame, and none fits in a flag."""

    def __contains__(self, term: object) -> bool:
        return isinstance(term, Term) and (term.op is LOAD or term.width == 1)


def _folded(term: Term) -> Term:
    """Addresses from one symbol compare as their offsets do: no object wraps around memory."""
    if term.op in (ADD, SUB):
        addends, number = linear_form(term)
        match list(addends.items()):
            case []:
                return const(number, term.width)
            case [(anchor, 1)] if anchor.op is SYMBOL:
                return anchor + number
    elif term.op is EXTRACT and not term.value:  # the low bits of a sum need only its low bits
        addends, number = linear_form(term.args[0])
        lows = [extract(addend, 0, term.width) * factor for addend, factor in addends.items()]
        if all(low.is_const for low in lows):
            return const(number + sum(low.value for low in lows), term.width)
    elif term.op in (EQ, ULT) and term.args[0].width > 1 and cell_at(term.args[0]):
        distance = offset(*term.args)
        if distance is not None:
            return const(distance == 0 if term.op is EQ else distance < 0, 1)
    return term


def _mentions_stack(value: Term) -> bool:
    return not value.is_const and any(leaf.name == STACK for leaf in leaves([value]))
