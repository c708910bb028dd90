"""Residual code for a whole unfolding, with the live state that its proof takes as a hint."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...ir import END, Label, reachable
from ...machine import Instruction, Location
from ...machine.dataflow import dataflow
from ...machine.liveness import live_before
from ...term import Term, offset, symbol
from .folding import FoldingCpu
from .routine import MemoryCell
from .state import STACK
from .unfolding import TraceStep, Unfolding


@dataclass(frozen=True)
class Criterion:
    """What a routine must end with."""

    bits: dict[Location, int]
    memory: bool
    restored: Collection[Location] = ()  # the original ends with these as they were


@dataclass(frozen=True)
class LiveState:
    """What later code reads: bits of registers, bytes of a private frame, or any other memory."""

    bits: Mapping[Location, int] = field(default_factory=dict)
    frame: frozenset[MemoryCell] = frozenset()
    memory: bool = False

    def __or__(self, other: LiveState) -> LiveState:
        bits = {at: self.bits.get(at, 0) | mask for at, mask in other.bits.items() if mask}
        frame = other.frame if self.frame <= other.frame else self.frame | other.frame
        return LiveState({**self.bits, **bits}, frame, self.memory or other.memory)

    def before(self, instruction: Instruction, cpu: FoldingCpu) -> LiveState:
        """Return what is live before an instruction. `cpu` has run just that instruction."""
        frame, read = self.frame, set(filter(cpu.context.is_private, cpu.cells_read))
        if not (read <= frame and frame.isdisjoint(cpu.stored.keys() - read)):
            frame = frame.difference(cpu.stored).union(read)
        stack = cpu.isa.stack_pointer  # it guards the frame from signal handlers
        bits = {**live_before(cpu.isa, instruction, self._past_call(cpu)), stack: stack.mask}
        for at in cpu.arguments:
            bits[at.whole] = bits.get(at.whole, 0) | at.mask
        return LiveState(bits, frame, self.memory or cpu.reads_outside)

    def _past_call(self, cpu: FoldingCpu) -> Mapping[Location, int]:
        """Return the live bits that an opaque step leaves alone, which its meaning may not show."""
        if not cpu.is_opaque:
            return self.bits
        return {at: mask for at, mask in self.bits.items() if at not in cpu.assigned}

    def registers_of(self, cpu: FoldingCpu) -> list[Location]:
        """Return the live ones among the registers and flags that an instruction sets."""
        return [at for at in cpu.assigned if self.bits.get(at)]

    def needs_accesses(self, cpu: FoldingCpu) -> bool:
        """Whether an instruction's accesses must stay. Only a slice drops a shared load."""
        if cpu.is_pinned or (cpu.context.folds and cpu.shared):
            return True
        return (self.memory and cpu.writes_outside) or not self.frame.isdisjoint(cpu.stored)


class Residual(NamedTuple):
    """An instruction of the result, and where it comes from."""

    step: TraceStep
    instruction: Instruction
    after: LiveState
    effects: FoldingCpu

    @classmethod
    def of(cls, step: TraceStep, instruction: Instruction, after: LiveState) -> Residual:
        return cls(step, instruction, after, step.effects(instruction))


@dataclass(frozen=True)
class ResidualBlock:
    """What is left of a block's body, and what is live `before` and `after` the block."""

    kept: list[Residual]
    before: LiveState
    after: LiveState
    decides: bool  # its branch is kept


@dataclass(frozen=True)
class ResidualGraph:
    graph: Unfolding
    results: LiveState
    blocks: dict[Label, ResidualBlock]
    onward: dict[Label, Label]  # for each block whose branch is not kept, the next that has code
    skips_stack_steps: bool  # blocks that only move the stack pointer do not count as having code

    @property
    def size(self) -> int:
        """Count the instructions, without the jumps that decide nothing."""
        return sum(len(block.kept) + block.decides for block in self.blocks.values())

    @cached_property
    def successors(self) -> dict[Label, tuple[Label, ...]]:
        """Return the blocks that the result runs through, and what follows each."""
        return {at: self._after(at) for at in reachable([0], self._after) if at != END}

    def _after(self, label: Label) -> tuple[Label, ...]:
        block = self.blocks.get(label)
        if not block or any(each.step.never_returns or each.step.is_tail for each in block.kept):
            return ()
        return (
            self.graph.traces[label].successors
            if block.decides
            else (self.onward.get(label, label),)
        )

    @property
    def changed_registers(self) -> set[Location]:
        """Return the registers that the code writes, apart from those that its calls clobber."""
        return {at for each in self.kept if not each.effects.calls for at in each.effects.assigned}

    def has_code(self, label: Label) -> bool:
        kept = self.blocks[label].kept
        return any(not self.skips_stack_steps or stack_distance(each) is None for each in kept)

    def final_stack_pointer(self, label: Label) -> Term | None:
        """Return where a block must leave the stack pointer, if it stands in for skipped ones."""
        if not self.skips_stack_steps or self.blocks[label].decides or label not in self.onward:
            return None
        stack, following = (
            self.graph.context.isa.stack_pointer,
            self.graph.traces.get(self.onward[label]),
        )
        return following.state.value(stack) if following else symbol(STACK, stack.width)

    @property
    def kept(self) -> Iterable[Residual]:
        return (each for block in self.blocks.values() for each in block.kept)


def stack_distance(kept: Residual) -> int | None:
    """Return how far an instruction moves the stack pointer, if that is all that it is for."""
    cpu, stack = kept.effects, kept.effects.isa.stack_pointer
    if cpu.accesses or cpu.is_opaque or kept.after.registers_of(cpu) != [stack]:
        return None
    if cpu.context.callee_may_pop and dataflow(cpu.isa, kept.instruction).inputs != (
        stack.initial,
    ):
        return None
    return offset(cpu.stack_values[-1], cpu.stack_values[0])
