"""A function as a control-flow graph of basic blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from ..machine import Control, Instruction, Isa, Location, Program
from ..machine.jumps import destination, jump
from ..machine.liveness import written_by
from ..term import Term
from .graph import predecessors, reverse_postorder

# A block of the input is labelled by its address. Blocks that are added get labels below `END`.
Label = int

# The successor through which a snippet runs off its end. It has no block.
END = -1


@dataclass(frozen=True, slots=True)
class Block:
    """A straight-line `body`, which may hold opaque instructions, and how control leaves it.

    | `terminator`     | `successors`                                                  |
    |------------------|---------------------------------------------------------------|
    | None             | the next block, reached by a jump if the layout needs one     |
    | a branch         | not taken, then taken; the branch's own target does not count |
    | a call           | where it returns to, or none if it does not return            |
    | an indirect jump | its cases, or none for a tail call                            |
    | a direct jump    | none: it leaves for another function                          |
    | a return, a trap | none                                                          |
    """

    body: Program
    successors: tuple[Label, ...] = ()
    terminator: Instruction | None = None
    landing_pad: Label | None = None  # where the call may throw to
    addresses: Sequence[int] = field(default=(), compare=False)  # of `instructions`, in the input

    @property
    def instructions(self) -> Program:
        return (*self.body, self.terminator) if self.terminator else self.body

    @property
    def control(self) -> Control:
        return self.terminator.form.control if self.terminator else Control.NEXT

    @property
    def is_tail_call(self) -> bool:
        return self.control in (Control.JUMP, Control.INDIRECT_JUMP) and not self.successors

    @property
    def call(self) -> Instruction | None:
        """Return the terminator if it is a call or a tail call."""
        return self.terminator if self.control is Control.CALL or self.is_tail_call else None

    @property
    def is_exit(self) -> bool:
        """Whether control goes back to the caller from here, at once or after a tail call."""
        return self.control is Control.RETURN or self.is_tail_call


@dataclass(frozen=True)
class JumpTable:
    """Each entry has `size` bytes, and holds the way from `base` to its case over `scale`."""

    cases: tuple[Label, ...]
    size: int
    base: Term
    scale: int = 1
    is_signed: bool = True


@dataclass(frozen=True, eq=False)
class Function:
    """A pass makes a new function and leaves the old one as it is. `blocks` are in layout order."""

    isa: Isa
    blocks: Mapping[Label, Block]
    entry: Label = 0
    jump_tables: Mapping[Term, JumpTable] = field(default_factory=dict)  # by their symbols
    constants: Mapping[Term, bytes] = field(default_factory=dict)  # read-only data, likewise
    slots: Mapping[Term, Term] = field(default_factory=dict)  # pointers that the linker fills in

    @cached_property
    def edges(self) -> dict[Label, tuple[Label, ...]]:
        """Return each block's successors, and its landing pad."""
        return {
            label: block.successors + (() if block.landing_pad is None else (block.landing_pad,))
            for label, block in self.blocks.items()
        }

    @cached_property
    def predecessors(self) -> dict[Label, list[Label]]:
        return predecessors(self.edges)

    @cached_property
    def flow_order(self) -> list[Label]:
        """Return the reachable blocks in reverse postorder."""
        return [at for at in reverse_postorder(self.edges, [self.entry]) if at in self.blocks]

    @cached_property
    def rank(self) -> dict[Label, int]:
        """Return each reachable block's place in `flow_order`. Only back edges lower it."""
        return {label: index for index, label in enumerate(self.flow_order)}

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (each for block in self.blocks.values() for each in block.instructions)

    @cached_property
    def written_registers(self) -> set[Location]:
        """Return the whole locations that its own instructions write, without its callees."""
        return {at.whole for each in self.instructions for at in written_by(self.isa, each)}

    @property
    def returns(self) -> list[Instruction]:
        blocks = self.blocks.values()
        return [x.terminator for x in blocks if x.terminator and x.control is Control.RETURN]

    @property
    def unused_label(self) -> Label:
        """Return a label that is not in use, nor is any below it."""
        return min(END, *self.predecessors) - 1

    def without_landing_mark(self) -> tuple[Program, Function]:
        """Return the mark for indirect calls, if the function opens with one, and the rest."""
        entry = self.blocks[self.entry]
        mark = tuple(
            x for x in entry.body[:1] if x.form.mnemonic == self.isa.toolchain.landing_text
        )
        bare = replace(entry, body=entry.body[len(mark) :], addresses=entry.addresses[len(mark) :])
        return mark, self.with_blocks({self.entry: bare})

    def with_blocks(self, changed: Mapping[Label, Block]) -> Function:
        """Replace or add blocks, and drop those that the entry no longer leads to."""
        merged = replace(self, blocks={**self.blocks, **changed})
        reached = set(merged.flow_order)
        return replace(merged, blocks={at: x for at, x in merged.blocks.items() if at in reached})


def partition(
    isa: Isa,
    program: Sequence[Instruction],
    addresses: Sequence[int],
    successors: Mapping[int, tuple[Label, ...]],
    leaders: Iterable[int] = (),
    landing_pads: Mapping[int, Label] | None = None,
) -> Function:
    """Cut instructions into blocks. The first instruction is the entry.

    `successors` has, by its index, each instruction that does not just go on to the next one. A
    branch with one successor leaves the function if it is taken. `leaders` are more addresses at
    which blocks start. `landing_pads` go by the index of their call.
    """
    pads = landing_pads or {}
    targets = {*leaders, *pads.values(), *(at for each in successors.values() for at in each)}
    starts = {index for index, address in enumerate(addresses) if address in targets}
    starts |= {0, len(program), *(index + 1 for index in successors)}
    blocks: dict[Label, Block] = {}
    exits: dict[Label, Block] = {}
    for start, end in pairwise(sorted(starts)):
        onward = successors.get(end - 1, (addresses[end] if end < len(program) else END,))
        last, body = program[end - 1], tuple(program[start:end])
        control, target = last.form.control, last.operands[0] if last.operands else None
        if control is Control.BRANCH and len(onward) == 1:
            assert isa.branching and isinstance(target, Term)
            label = END - 1 - len(exits)
            leave = jump(isa.branching.always, target)
            exits[label] = Block((), (), leave, addresses=addresses[end - 1 : end])
            onward += (label,)
        is_goto = control is Control.JUMP and onward
        body = body if control is Control.NEXT else body[:-1]
        terminator = None if control is Control.NEXT or is_goto else last
        known = addresses[start : start + len(body) + bool(terminator)]
        blocks[addresses[start]] = Block(body, onward, terminator, pads.get(end - 1), known)
    return Function(isa, blocks | exits or {0: Block((), (END,))}, addresses[0] if program else 0)


def function_of(isa: Isa, program: Program, leaders: Iterable[int] = ()) -> Function:
    """Return the blocks of a program, labelled by the indexes of their first instructions."""
    successors = {}
    for index, instruction in enumerate(program):
        if (control := instruction.form.control) is not Control.NEXT:
            onward = [index + 1] if control in (Control.BRANCH, Control.CALL) else []
            onward += [] if (target := destination(instruction, index)) is None else [target]
            successors[index] = tuple(at if at < len(program) else END for at in onward)
    return partition(isa, program, range(len(program)), successors, leaders)
