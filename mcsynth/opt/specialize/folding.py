"""Symbolic execution from an abstract state, with constant folding."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from ...errors import InputError
from ...machine import (
    UNLINKED,
    Address,
    Cpu,
    Instruction,
    Isa,
    Location,
    OpaqueEffect,
    Operand,
    RegisterClass,
)
from ...machine.cpu import BlockCpu
from ...machine.flow import Flow
from ...term import (
    TRUE,
    Term,
    concat,
    const,
    extract,
    insert,
    linear_form,
    offset,
    rebuild,
    subterms,
    symbol_plus_number,
)
from ...term.operators import ADD, EQ, EXTRACT, SUB, ULT
from .routine import MemoryCell, cell_at
from .state import ARGUMENT_BYTES, STACK, AbstractState, FoldingContext, Place, bytes_of, unknown

_PAGE = 4096


@cache
def whole_and_parts(isa: Isa, whole: Location) -> list[Location]:
    """Return a register and its parts, the widest first."""
    return [whole, *sorted(isa.parts_of(whole), key=lambda part: -part.width)]


class FoldingCpu(BlockCpu):
    """A machine that starts in an abstract state. A private frame is kept apart from `memory`."""

    def __init__(self, context: FoldingContext, state: AbstractState) -> None:
        super().__init__(context.isa)
        self.context, self.state, self.returns = context, state, state.returns
        self.stored: dict[MemoryCell, Term] = {}
        self.constants_read: list[MemoryCell] = []
        self.cells_read: list[MemoryCell] = []  # all other bytes that are read at known addresses
        self.reads_outside = self.writes_outside = False
        # The address, width and direction of each access that another thread or a device may see.
        self.shared: list[tuple[Term, int, bool]] = []
        self.is_pinned = False  # it is there for more than its results: an atomic, a stack probe
        self.aliased: frozenset[str] = frozenset()  # the unaliased bases that it makes a pointer to
        self.assigned: dict[Location, None] = {}  # whole registers and flags
        self.is_opaque = False  # it calls a function that is not followed, or is not modelled
        self.calls = False  # it calls a function that is not inlined
        self.clobbers_preserved = False  # it writes a vector or x87 register that is restored
        self.arguments: list[Location] = []  # the registers that an opaque step reads
        self.passed: list[Term] = []  # the values in those, and at known addresses
        self._cells, self._is_calling = state.cells, False
        self._escapes = False  # it may hand out an address in a frame that is not private
        self.rewrites: dict[Term, Term] = {}  # each fold that it has made, for a proof to check
        self._simple: dict[Term, Term] = {}
        for at, value in state.registers.items():
            self.written[at.whole] = insert(self.peek(at.whole), value, at.low)
        self.stack_values = [self.peek(self.isa.stack_pointer)]

    def run(self, program: Iterable[Instruction]) -> Cpu:
        for instruction in program:
            self._is_calling = instruction.form.transfers  # if it stores
            is_atomic = instruction.form.synchronizes and not instruction.form.opaque
            self.is_pinned |= is_atomic and self.context.is_ordered
            super().run([instruction])
            if self.isa.stack_pointer in self.assigned and not self.stored_values:
                self.shared.clear()  # what is popped is no variable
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
        """Return an address in normal form, however the operand divides it among its parts."""
        addends, number = linear_form(address := self._simplified(super().address(operand)))
        ordered = sorted(addends, key=lambda addend: addend.rank)
        total = sum((x * addends[x] for x in ordered), const(0, self.isa.word)) + number
        return self._rewritten(address, total)

    def byte(self, cell: MemoryCell) -> Term | None:
        value = self.stored.get(cell) or self._cells.get(cell)
        return value or (unknown(cell) if self.context.is_private(cell) else None)

    def load(self, address: Term, width: int) -> Term:
        loaded, cells = super().load(address, width), self._cells_at(address, width)
        if cells and (back := dict(self.returns).get(cells[0])) and back.width == width:
            return back
        if cells and (value := self.context.routine.addresses.constant(cells[0], len(cells))):
            self.constants_read.append(cells[0])
            return value
        self.cells_read += cells
        self.reads_outside |= not (cells and self.context.is_private(cells[0]))
        known = [byte for cell in cells if (byte := self.byte(cell))]
        if not cells or len(known) < len(cells):
            self.shared += [(address, width, False)] * self.context.is_ordered
            return loaded
        return concat(*known[:: -1 if self.isa.byte_order == "little" else 1])

    def store(self, address: Term, value: Term) -> None:
        before, value = self.memory, self._simplified(value)
        super().store(address, value)
        cells, context = self._cells_at(address, value.width), self.context
        if any(cell in cells for cell, _ in self.returns):
            raise InputError("it overwrites a return address")
        if any(context.routine.addresses.constant(cell, 1) for cell in cells):
            raise InputError("it writes to memory that is taken to be read-only")
        if self._is_calling:
            if not cells:
                raise InputError("it calls where the stack pointer is not known")
            self.memory, self.returns = before, (*self.returns, (cells[0], value))
            return
        self.is_pinned |= bool(cells) and self._is_probe(cells)
        if cells and context.is_private(cells[0]):
            self.memory = before
        else:
            self.writes_outside = True
            self.shared += [(address, value.width, True)] * context.is_ordered
            is_own = bool(cells) and context.in_frame(cells[0])
            self._escapes |= not is_own and not value.is_const and value.width >= self.isa.word
            self.aliased |= self._reached_by(value)
        if not cells:
            self.aliased |= self._reached_by(address)
            self._forget(keep=context.unaliased)
        for cell, byte in bytes_of(self.isa, cells[0], value).items() if cells else ():
            if context.in_frame(cell) or cell in self._cells:
                self.stored[cell] = byte

    def _is_probe(self, cells: list[MemoryCell]) -> bool:
        """A function touches each new page of a large frame, so as not to skip the guard page."""
        top, stack = cell_at(self.stack_values[-1]), self.isa.stack_pointer
        if not (self.context.is_ordered and top and top.base == STACK and top.offset <= -_PAGE):
            return False
        is_at_top = cells[0] == top and stack not in self.assigned
        return is_at_top or (self.context.in_frame(cells[0]) and self.cells_read == cells)

    def call(self, target: Term) -> None:
        """A callee may read or keep any register that it may clobber, and read the stack."""
        isa, context, stack = self.isa, self.context, self.isa.stack_pointer
        assert isa.flow
        flow, top = isa.flow(), cell_at(self.peek(stack))
        clobbered = [at for at in isa.registers if at not in (*isa.convention().preserved, stack)]
        self.calls, is_own = True, context.routine.is_own(target)
        arguments = [x for x in clobbered if is_own or not self._is_table(self.peek(x))]
        arguments += [at for at in isa.flags if at not in isa.status_flags]
        if top and context.is_private(top):
            cells = map(top.after, range(self._end_of_arguments(top, flow) - top.offset))
            self.cells_read += (x for x in cells if not self._is_table(self._cells.get(x)))
        else:
            self.aliased |= context.unaliased & {STACK}
        self.passed += filter(None, map(self.byte, self.cells_read))
        self._unmodelled(arguments, [*clobbered, *isa.status_flags], anywhere=True)
        self._forget(keep=[each for each in context.unaliased if each.startswith(UNLINKED)])

    def unwind(self) -> None:
        """Count the saved registers in the frame as read, as they are if a callee throws."""
        if top := cell_at(self.peek(self.isa.stack_pointer)):
            cells = map(top.after, range(-top.offset))
            self.cells_read += (cell for cell in cells if cell not in self.state.cells)

    def _end_of_arguments(self, top: MemoryCell, flow: Flow) -> int:
        """Stack arguments end below the caller's return address and its saved frame pointer."""
        if top.offset >= 0:  # a tail call passes on the routine's own
            return ARGUMENT_BYTES
        end = self.returns[-1][0] if self.returns else MemoryCell(STACK, 0)
        saved = end.after(-self.isa.word // 8)
        return (saved if cell_at(self.peek(flow.frame_pointer)) == saved else end).offset

    def _is_table(self, value: Term | None) -> bool:
        whole = value.args[0] if value and value.op is EXTRACT else value
        return whole is not None and self.context.routine.addresses.is_table(whole)

    def call_through(self, pointer: Location | Address) -> None:
        self._unmodelled([pointer], ())
        self.call(self.passed[-1])

    def opaque(self, effect: OpaqueEffect) -> None:
        def is_followed(place: Operand) -> bool:
            return not isinstance(place, Location) or place.register_class.is_in_specs

        if effect.ordered and not all(map(is_followed, effect.reads)):
            raise InputError(f"{effect.name.split()[0].lower()} is not a modelled instruction")
        owed = {at.whole for abi in self.isa.conventions for at in abi.preserved}
        owed |= {
            at for at in self.isa.convention().results if at.register_class is RegisterClass.HIDDEN
        }
        others = [at for at in effect.writes if isinstance(at, Location) and not is_followed(at)]
        reads, writes = [*filter(is_followed, effect.reads)], [*filter(is_followed, effect.writes)]
        self._unmodelled(reads, writes, effect.any_memory, any(x.whole in owed for x in others))
        self.writes_outside |= effect.ordered or bool(others)

    def _unmodelled(
        self,
        reads: Sequence[Operand],
        writes: Sequence[Location | Address],
        anywhere: bool = False,
        clobbers_preserved: bool = False,
    ) -> None:
        """Run an opaque step. Vector and x87 registers count as memory outside the frame."""
        self.arguments += [each for each in reads if isinstance(each, Location)]
        self.passed += [self[each] for each in reads]
        self.aliased |= self._reached_by(*self.passed)
        self.is_opaque = self.reads_outside = True
        self.writes_outside |= anywhere or clobbers_preserved or not writes
        self.clobbers_preserved = clobbers_preserved
        self._escapes |= anywhere
        if anywhere:
            self._forget(keep=self.context.unaliased)
        super().opaque(OpaqueEffect("", (), tuple(writes)))

    def _forget(self, keep: Collection[str]) -> None:
        """Forget the contents of all memory but that at some bases."""
        self._cells = {at: x for at, x in self._cells.items() if at.base in keep}
        self.stored = {at: x for at, x in self.stored.items() if at.base in keep}

    def final_state(self) -> AbstractState:
        """Return the abstract state after the instructions that have run."""
        registers = {
            at: x for at, x in self.state.registers.items() if at.whole not in self.assigned
        }
        for whole in self.assigned:
            for at in whole_and_parts(self.isa, whole):
                if self._is_known(value := self.peek(at), at.width == whole.width):
                    registers[at] = value
                    break
        cells = self._cells
        if self.stored:
            cells = {at: x for at, x in cells.items() if at not in self.stored}
            cells |= {at: x for at, x in self.stored.items() if self._is_known_byte(x)}
        escaped = self.state.escaped or (self._escapes and not self.context.private)
        if escaped and self.context.is_ordered:
            cells = {at: x for at, x in cells.items() if at.base != STACK or self._is_saved(at)}
        changed: dict[Place, Term] = {at: self.peek(at) for at in self.assigned if at.width > 1}
        changed |= self.stored.items()
        pointers = self.state.pointers
        if pointers:
            overwritten = set(map(unknown, changed))
            pointers = {at: x for at, x in pointers.items() if at not in overwritten}
        for place, value in changed.items():
            if place not in registers and place not in cells and (to := self._reached_by(value)):
                pointers = {**pointers, unknown(place): to}
        return AbstractState(registers, cells, pointers, self.returns, escaped)

    def _is_saved(self, cell: MemoryCell) -> bool:
        """Whether a byte of an escaped frame holds what was pushed, and so is no variable's."""
        if cell in self.stored:
            return self.isa.stack_pointer in self.assigned
        return self.state.escaped

    def _is_known(self, value: Term, may_be_address: bool) -> bool:
        return self.context.folds if value.is_const else may_be_address and bool(cell_at(value))

    def _is_known_byte(self, byte: Term) -> bool:
        return self._is_known(byte.args[0] if byte.op is EXTRACT else byte, may_be_address=True)

    def _cells_at(self, address: Term, width: int) -> list[MemoryCell]:
        first = self.context.routine.addresses.cell(address)
        if not first:
            self.aliased |= self._reached_by(address) & {STACK}
            return []
        cells = [first.after(index) for index in range(width // 8)]
        if self.context.is_private(first) != self.context.is_private(cells[-1]):
            self.aliased |= {STACK}
        return cells

    def _reached_by(self, *values: Term) -> frozenset[str]:
        return self.context.reached_by(list(values), self.state.pointers)

    def _simplified(self, root: Term) -> Term:
        simple = self._simple
        for term in subterms([root], known=simple):
            rebuilt = rebuild(term, [simple[x] for x in term.args])
            simple[term] = self._ordered(self._rewritten(rebuilt, _folded(rebuilt)))
            simple.setdefault(simple[term], simple[term])
        return simple[root]

    def _rewritten(self, old: Term, new: Term) -> Term:
        if new is not old:
            self.rewrites[old] = new
        return new

    def _ordered(self, term: Term) -> Term:
        """Fold a comparison of addresses within one object. Other sums may wrap around."""
        if term.op is not ULT or (distance := offset(*term.args)) is None:
            return term
        first, second = map(cell_at, term.args)
        if not (first and second):
            return term
        is_real = self._exists(first) and self._exists(second)
        is_safe = is_real or self.context.routine.addresses.in_one_object(*term.args)
        return const(distance < 0, 1) if is_safe else term

    def _exists(self, cell: MemoryCell) -> bool:
        """Whether the byte, or the one before it, lies in the frame or in given memory."""
        top, given = cell_at(self.stack_values[-1]), self.context.given
        if top and top.base == STACK and self.context.in_frame(cell.after(-1)):
            return cell >= top.after(-self.isa.red_zone)
        return cell in given or cell.after(-1) in given


def _folded(term: Term) -> Term:
    """Fold a sum, a low part or an equality of known addresses."""
    if term.op in (ADD, SUB):
        return symbol_plus_number(term) or term
    if term.op is EXTRACT and not term.value:  # the low bits of a sum need only its low bits
        addends, number = linear_form(term.args[0])
        lows = [extract(addend, 0, term.width) * factor for addend, factor in addends.items()]
        if all(low.is_const for low in lows):
            return const(number + sum(low.value for low in lows), term.width)
    elif term.op is EQ and term.args[0].width > 1 and cell_at(term.args[0]):
        distance = offset(*term.args)
        if distance is not None:
            return const(distance == 0, 1)
    return term
