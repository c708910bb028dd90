"""Symbolic execution: the state that instructions' meanings act on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from ..errors import InputError
from ..term import (
    FALSE,
    TRUE,
    Term,
    all_of,
    const,
    eq,
    insert,
    ite,
    load,
    offset,
    sext,
    slt,
    store,
    zext,
)
from ..term.node import node
from ..term.operators import UNDEFINED
from .instruction import Address, Instruction, Operand
from .isa import Isa
from .location import Location
from .paths import Path, load_on_each_path, merged
from .pools import constant_at, is_aligned


@dataclass(frozen=True, slots=True)
class Access:
    """An access of `size` bytes, made if `guard` holds, with the stack pointer at `level`."""

    address: Term
    size: int
    writes: bool
    level: Term
    guard: Term = TRUE


@dataclass(frozen=True, slots=True)
class OpaqueEffect:
    """An unknown function from `reads` to `writes`, whose order is fixed by the `name`.

    The name is the same for one operation, whichever registers and addresses it is given. A place
    that is written only sometimes is also read. An access may leave out some of its bytes.
    """

    name: str
    reads: tuple[Operand, ...]
    writes: tuple[Location | Address, ...]
    any_memory: bool = False  # it may also read and write all memory
    ordered: bool = False  # it must be executed, and in its place among accesses and calls


class Cpu:
    """The machine after some instructions, as terms over the initial state.

    Jumps may lead forward or out of the code. The state is that in which the code is left, by
    whichever way; accesses, faults and undefined reads hold only on the paths that make them.
    """

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.written: dict[Location, Term] = {}  # by whole register or flag
        self.undefined: dict[Location, Term] = {}  # a mask of the bits left undefined
        self.memory = isa.initial_memory
        self.accesses: list[Access] = []
        self.stack_values = [isa.stack_pointer.initial]  # at first, and after each instruction
        self.faults = FALSE
        self.alignments: list[tuple[Term, int, Term]] = []  # an address, its size, and when
        self.undefined_reads: list[tuple[int, Location, Term]] = []  # instruction, what, when
        self.stored_values: list[Term] = []  # one for each access that writes
        self.exits: list[tuple[Term, Term]] = []  # when and whereto it jumps out of the code
        self.guard = TRUE  # when control gets to the next instruction
        self._touched: list[tuple[Term, int, bool]] = []
        # Each level that the stack pointer rose to, its guard, and the accesses made by then.
        self._peaks: list[tuple[Term, Term, int]] = []
        self._paths: _Paths | None = None  # from the first jump on

    def run(self, program: Iterable[Instruction]) -> Cpu:
        stack = self.isa.stack_pointer
        if self._paths and self._paths.staying:
            self._resume(self._paths.staying)
        for instruction in program:
            before, guard = self.peek(stack), self.guard
            if guard is not FALSE:
                instruction.form.meaning(self, *instruction.operands)
            after = self.peek(stack)
            is_certain = guard is TRUE or after in self.stack_values
            self.stack_values.append(after if is_certain else ite(guard, after, stack.initial))
            if self._touched:
                level = lower_of(before, after)
                for touch in self._touched:
                    exposed = self._exposed_level(*touch, level) if self._peaks else level
                    self.accesses.append(Access(*touch, exposed, guard))
                self._touched.clear()
            if after is not before and (offset(after, before) or 0) > 0:
                self._peaks.append((after, guard, len(self.accesses)))
            if self._paths and (arriving := self._paths.waiting.pop(self._executed, None)):
                self._resume(self._joined(arriving))
        if self._paths and self._paths.left:
            self._paths.staying, everywhere = self._path(), self._joined(self._paths.left)
            self.written, self.undefined = everywhere.written, everywhere.undefined
            self.memory = everywhere.memory
        return self

    def _exposed_level(self, address: Term, size: int, writes: bool, level: Term) -> Term:
        """Return the highest level since the bytes that are read were written.

        Lowering the stack pointer again does not bring back what a signal handler overwrote.
        """
        exposed, peaks = level, () if writes else self._peaks
        for peak, guard, count in sorted(peaks, key=lambda each: offset(each[0], level) or 0):
            if (offset(peak, level) or 0) > 0 > (offset(address, peak) or 0):
                certain = TRUE, guard, self.guard
                stores = (x for x in self.accesses[count:] if x.writes and x.guard in certain)
                starts = ((offset(x.address, address), x.size) for x in stores)
                renewed = {at + n for at, length in starts if at is not None for n in range(length)}
                if not renewed.issuperset(range(size)):
                    exposed = ite(guard, peak, exposed)
        return exposed

    def jump(self, target: Term, when: Term = TRUE) -> None:
        """Jump, as the last step of a meaning. A constant `target` counts instructions to skip."""
        if target.is_const and target.signed < 0:
            raise InputError("closes a loop, and a spec describes only loop-free code")
        if when is FALSE:
            return
        paths = self._paths = self._paths or _Paths()
        taken = self._path(when)
        if target.is_const:
            paths.waiting.setdefault(self._executed + 1 + target.value, []).append(taken)
        else:
            paths.left.append(taken)
            self.exits.append((self.guard & when, target))
        self._resume(self._path(~when))

    @property
    def is_midway(self) -> bool:
        """Whether a jump leads past the instructions that have been run."""
        return bool(self._paths and self._paths.waiting)

    def call(self, target: Term) -> None:
        raise InputError("calls a function, whose effects are not known")

    def call_through(self, pointer: Location | Address) -> None:
        self.call(self[pointer])

    def opaque(self, effect: OpaqueEffect) -> None:
        raise InputError("has an instruction that is not modelled")

    def peek(self, location: Location) -> Term:
        """The value of a location, without the program reading it."""
        whole = self.written.get(location.whole)
        return location.part_of(whole) if whole else location.initial

    def __getitem__(self, operand: Operand) -> Term:
        if isinstance(operand, Term):
            return operand
        if isinstance(operand, Address):
            address = self.address(operand)
            pooled = not operand.displacement.is_const and constant_at(
                self.isa, address, operand.width
            )
            return pooled or self.load(address, operand.width)
        if mask := self.undefined.get(operand.whole):
            undefined = self.guard & ~eq(operand.part_of(mask), 0)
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
        self.faults |= self.guard & condition

    def require_aligned(self, operand: Address) -> None:
        """Note that the instruction faults unless the address is a multiple of the size."""
        self.alignments.append((self.address(operand), operand.width // 8, self.guard))

    @property
    def aligned(self) -> Term:
        """Whether every access that must be aligned is."""
        return all_of(~guard | is_aligned(at, size) for at, size, guard in self.alignments)

    def address(self, operand: Address) -> Term:
        total = self[operand.base] if operand.base else const(0, operand.displacement.width)
        if operand.index:
            extend = sext if operand.signed_index else zext
            total += extend(self[operand.index], total.width) * operand.scale
        if operand.segment:
            total += self[operand.segment]
        return total + operand.displacement

    def load(self, address: Term, width: int) -> Term:
        self._touched.append((address, width // 8, False))
        return (load_on_each_path if self._paths else load)(self.memory, address, width)

    def store(self, address: Term, value: Term) -> None:
        self._touched.append((address, value.width // 8, True))
        self.stored_values.append(value)
        self.memory = store(self.memory, address, value)

    @property
    def _executed(self) -> int:
        return len(self.stack_values) - 1

    def _path(self, condition: Term = TRUE) -> Path:
        assert self._paths
        conditions = self._paths.conditions + (condition,) * (condition is not TRUE)
        return Path(conditions, dict(self.written), dict(self.undefined), self.memory)

    def _joined(self, others: list[Path]) -> Path:
        """Merge paths, the most recently split first, so nested branches give nested choices."""
        return reduce(merged, reversed(others + [self._path()] * (self.guard is not FALSE)))

    def _resume(self, path: Path) -> None:
        assert self._paths
        self._paths.conditions, self.guard = path.conditions, all_of(path.conditions)
        self.written, self.undefined = dict(path.written), dict(path.undefined)
        self.memory = path.memory

    def _set(self, location: Location, value: Term, when: Term, undefined: Term) -> None:
        whole = location.whole
        self.written[whole] = _merge(location, self.peek(whole), value, when)
        if undefined.value or whole in self.undefined:
            before = self.undefined.get(whole) or const(0, whole.width)
            self.undefined[whole] = _merge(location, before, undefined, when)


class _Paths:
    def __init__(self) -> None:
        self.conditions: tuple[Term, ...] = ()  # of the current one
        self.waiting: dict[int, list[Path]] = {}  # by the instruction at which they go on
        self.left: list[Path] = []
        self.staying: Path | None = None  # the current one, while the state includes `left`


class BlockCpu(Cpu):
    """A `Cpu` for one basic block. It lists each jump in `exits`, and does not follow it."""

    def jump(self, target: Term, when: Term = TRUE) -> None:
        self.exits.append((when, target))

    def call(self, target: Term) -> None:
        """Ignore the call: the caller accounts for what the callee does."""

    def opaque(self, effect: OpaqueEffect) -> None:
        """Give each written place an arbitrary value. The caller accounts for `any_memory`."""
        for place in effect.reads:
            self[place]
        # Stores come first, since their addresses may use a register that is written.
        for written in sorted(effect.writes, key=lambda place: isinstance(place, Location)):
            self[written] = self.arbitrary(written)


def _merge(location: Location, whole: Term, value: Term, when: Term) -> Term:
    if location.clears_parent:
        return ite(when, zext(value, whole.width), whole)
    if when is not TRUE:
        value = ite(when, value, location.part_of(whole))
    return insert(whole, value, location.low)


def lower_of(a: Term, b: Term) -> Term:
    distance = offset(a, b)
    return ite(slt(a - b, 0) if distance is None else const(distance < 0, 1), a, b)
