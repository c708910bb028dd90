"""Abstract states, and the assumptions under which a routine is followed.

A known value is a number, or a symbol plus a number. The stack pointer at the entry is such a
symbol, so addresses in the frame are known too. Other pointers are assumed not to reach the frame
or memory that is given, unless the routine itself makes them from an address there.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...budget import Budget
from ...machine import UNLINKED, Isa, Location
from ...term import Term, TermsWhere, extract, subterms, var
from ...term.operators import LOAD, SYMBOL
from .routine import MemoryCell, Routine

STACK = UNLINKED + "stack"

MOST_PLACES = 4000
ARGUMENT_BYTES = 256  # a function's frame reaches so far above its return address

TOO_LATE = "the time ran out before the proofs were done; give a longer --timeout"

Place = Location | MemoryCell

# These terms hold no pointer to unaliased memory: loads from other memory, and flags.
_NO_POINTERS = TermsWhere(lambda term: term.op is LOAD or term.width == 1)


class Unproved(Exception):
    """The rebuilt code could not be proved, for the reason in the argument."""


@dataclass(frozen=True)
class AbstractState:
    registers: Mapping[Location, Term] = field(default_factory=dict)  # whole, or else a part
    cells: Mapping[MemoryCell, Term] = field(default_factory=dict)
    # For each unknown value that may point into unaliased memory, the bases of that memory.
    pointers: Mapping[Term, frozenset[str]] = field(default_factory=dict)
    returns: tuple[tuple[MemoryCell, Term], ...] = ()  # the inlined calls' return slots
    escaped: bool = False  # other threads and signal handlers may have an address in the frame

    def meet(self, other: AbstractState, context: FoldingContext) -> AbstractState:
        """Return the state that holds on both paths."""
        registers = {
            at: value
            for at in {**self.registers, **other.registers}
            if (value := self.value(at)) and value is other.value(at)
        }
        cells = {at: value for at, value in self.cells.items() if other.cells.get(at) is value}
        pointers: dict[Term, frozenset[str]] = {}
        for state in self, other:
            forgotten = (
                (unknown(at), context.reached_by([value], {}))
                for at, value in state.items()
                if at not in registers and at not in cells and not value.is_const
            )
            for pointer, bases in *state.pointers.items(), *forgotten:
                if bases:
                    pointers[pointer] = bases.union(pointers.get(pointer, ()))
        return AbstractState(
            registers, cells, pointers, self.returns, self.escaped or other.escaped
        )

    def items(self) -> list[tuple[Place, Term]]:
        return [*self.registers.items(), *self.cells.items()]

    def value(self, location: Location) -> Term | None:
        whole = self.registers.get(location.whole)
        return location.part_of(whole) if whole else self.registers.get(location)


@dataclass(frozen=True)
class FoldingContext:
    """A routine, and the assumptions and limits under which it is unfolded."""

    routine: Routine
    folds: bool  # constants are propagated, as in specializing; a slice follows only addresses
    clock: Budget
    places: int = MOST_PLACES  # the most program points at which paths may meet
    # The bases of memory that is written only at known addresses. The frame is also read only so.
    unaliased: frozenset[str] = frozenset([STACK])
    # A callee may have popped its arguments, so the stack pointer may not be where it seems to be.
    callee_may_pop: bool = False
    given: frozenset[MemoryCell] = frozenset()  # the memory whose contents are known at the entry

    @property
    def isa(self) -> Isa:
        return self.routine.isa

    @property
    def private(self) -> bool:
        return STACK in self.unaliased

    @property
    def is_ordered(self) -> bool:
        """Whether accesses must keep their order. In a function they may be volatile or atomic."""
        return self.routine.returns

    def in_frame(self, cell: MemoryCell) -> bool:
        """Whether a byte lies in the frame, which for a function includes its stack arguments."""
        return cell.base == STACK and cell.offset < ARGUMENT_BYTES * self.routine.returns

    def is_private(self, cell: MemoryCell | None) -> bool:
        return cell is not None and self.private and self.in_frame(cell)

    def reached_by(
        self, values: list[Term], pointers: Mapping[Term, frozenset[str]]
    ) -> frozenset[str]:
        """Return the bases of the unaliased memory that the values may point into."""
        bases: set[str] = set()
        for term in subterms(values, known=_NO_POINTERS) if self.unaliased else ():
            if term.op is SYMBOL and (cell := self.routine.addresses.cell(term)):
                bases.add(cell.base)
            bases.update(pointers.get(term, ()))
        return self.unaliased & bases

    def check_clock(self) -> None:
        if self.clock.exhausted:
            raise Unproved(TOO_LATE)


def unknown(place: Place) -> Term:
    """Return the variable for what a place holds where that is not known."""
    if isinstance(place, Location):
        return place.whole.initial
    return var(f"{place.base}{place.offset:+}", 8)


def bytes_of(isa: Isa, cell: MemoryCell, value: Term) -> dict[MemoryCell, Term]:
    lows = range(0, value.width, 8)[:: 1 if isa.byte_order == "little" else -1]
    return {cell.after(index): extract(value, low, 8) for index, low in enumerate(lows)}
