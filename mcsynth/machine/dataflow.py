"""What an instruction waits for and what it produces, derived from its meaning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..term import TRUE, Term, base_and_offset, leaves, linear_form, offset, to_signed
from .cpu import BlockCpu
from .instruction import Instruction, Operand, Program
from .isa import Isa
from .location import Location


@dataclass(frozen=True, slots=True)
class Touch:
    """An access to `size` bytes at a sum of terms over the state before the instruction."""

    addends: tuple[tuple[Term, int], ...]
    constant: int
    size: int
    registers: tuple[Term, ...]


@dataclass(frozen=True)
class Dataflow:
    """Each whole register or flag is named by its initial value."""

    inputs: tuple[Term, ...]
    awaited: tuple[Term, ...]  # without a vector register of which it only keeps the upper bits
    flags: tuple[Term, ...]  # those of the inputs that it tests
    outputs: tuple[Term, ...]  # without a stack pointer that only steps: the front end does that
    waits_idly: bool  # for a register that it only keeps a part of, or whose value cancels out
    loads: tuple[Touch, ...]
    stores: tuple[Touch, ...]
    # Each written register, as another one plus a constant where it is that.
    copies: tuple[tuple[Term, Term | None, int], ...]

    @cached_property
    def bases(self) -> frozenset[Term]:
        """The outputs that only step past an access, and so do not wait for it."""
        stepped = (at for at, source, step in self.copies if at is source and step)
        return frozenset(stepped if self.loads or self.stores else ()).intersection(self.outputs)


class _ReadRecorder(BlockCpu):
    """Hardware waits for all that is read, even where the value cancels out."""

    def __init__(self, isa: Isa) -> None:
        super().__init__(isa)
        self.read: dict[Term, None] = {}
        self.kept: dict[Term, Location] = {}

    def __getitem__(self, operand: Operand) -> Term:
        if isinstance(operand, Location) and operand.whole not in self.written:
            self.read[operand.whole.initial] = None
        return super().__getitem__(operand)

    def write(self, location: Location, value: Term, when: Term = TRUE) -> None:
        if when is not TRUE or (location.parent and not location.clears_parent):
            self.kept[location.whole.initial] = location
        super().write(location, value, when)


@lru_cache(maxsize=1 << 14)
def dataflow(isa: Isa, instruction: Instruction) -> Dataflow:
    cpu = _ReadRecorder(isa)
    cpu.run([instruction])
    stack = isa.stack_pointer
    steps = stack not in instruction.operands and offset(cpu.peek(stack), stack.initial) is not None
    effects = [cpu.memory, *cpu.written.values(), *(each.address for each in cpu.accesses)]
    needed = cpu.read.keys() & leaves(effects)
    awaited = tuple(cpu.read | {term: None for term, at in cpu.kept.items() if not at.is_vector})
    return Dataflow(
        inputs=tuple(cpu.read | cpu.kept),
        awaited=awaited,
        flags=tuple(term for term in cpu.read if term.width == 1),
        outputs=tuple(at.initial for at in cpu.written if not (steps and at is stack)),
        waits_idly=any(term.width > 1 and term not in needed for term in awaited),
        loads=tuple(_touch(each.address, each.size) for each in cpu.accesses if not each.writes),
        stores=tuple(_touch(each.address, each.size) for each in cpu.accesses if each.writes),
        copies=tuple(
            (at.initial, *_copied(value)) for at, value in cpu.written.items() if at.width > 1
        ),
    )


def linked(isa: Isa, program: Program) -> list[int]:
    """Return the places of the first instruction and of those that have to do with it."""
    flows, reached = [dataflow(isa, each) for each in program], [0]
    for place in range(1, len(program)):
        if any(_follows(flows[each], flows[place]) for each in reached):
            reached.append(place)
    return reached


def _follows(earlier: Dataflow, later: Dataflow) -> bool:
    return (
        not set(earlier.outputs).isdisjoint(later.inputs)
        or any(term.width > 1 and term in later.outputs for term in earlier.inputs)
        or not {*earlier.stores, *earlier.loads}.isdisjoint(later.loads)
        or not (earlier.inputs or later.inputs)
    )


def _touch(address: Term, size: int) -> Touch:
    addends, constant = linear_form(address)
    signed = to_signed(constant, address.width)
    return Touch(tuple(addends.items()), signed, size, tuple(leaves([address])))


def _copied(value: Term) -> tuple[Term | None, int]:
    source, step = base_and_offset(value)
    return (source, step) if source and source.name else (None, 0)
