"""The unfolded routine: a control-flow graph with a copy of each block for each abstract state."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...ir import END, Block, Function, Label
from ...machine import Instruction, Program
from ...machine.effects import effects
from ...term import FALSE
from .folding import FoldingCpu
from .routine import cell_at
from .state import STACK, AbstractState, FoldingContext


@dataclass(frozen=True, eq=False)
class TraceStep:
    """An instruction of the original, run from the abstract state before it."""

    address: int
    instruction: Instruction
    cpu: FoldingCpu  # after the instruction
    taken: bool | None = None  # for a jump that the state decides
    never_returns: bool = False  # a trap, or a call that does not return
    is_tail: bool = False  # a call that is made by a jump, and returns to the routine's caller
    unwinds: bool = False  # a call from which an exception goes on to the routine's caller
    onward: tuple[int, ...] = ()  # the addresses that may come next
    residuals: dict[Hashable, Program] = field(default_factory=dict)  # a cache, by what is live
    _effects: dict[Instruction, FoldingCpu] = field(default_factory=dict)

    @property
    def is_opaque(self) -> bool:
        """Whether the instruction is a call or is not modelled, so it is kept whole or dropped."""
        return self.cpu.is_opaque or self.instruction.form.opaque

    @property
    def divides(self) -> bool:
        """Whether the instruction is a division, the only modelled one that may fault."""
        form = self.instruction.form
        is_plain = not (self.is_opaque or form.transfers)
        return is_plain and effects(self.cpu.isa, form).faults is not FALSE

    def effects(self, instruction: Instruction) -> FoldingCpu:
        """Return the machine after an instruction that stands for this step, or a part of it."""
        if instruction is self.instruction:
            return self.cpu
        if instruction not in self._effects:
            cpu = self._effects[instruction] = FoldingCpu(self.cpu.context, self.cpu.state)
            cpu.run([instruction])
        return self._effects[instruction]


@dataclass(frozen=True)
class BlockTrace:
    """The steps of one block, from the state at its start. An opaque step is a block by itself."""

    address: int
    state: AbstractState
    steps: list[TraceStep]
    successors: tuple[Label, ...]

    @property
    def branch(self) -> TraceStep | None:
        """Return the last step if it is a branch that the state does not decide."""
        return self.steps[-1] if len(self.successors) == 2 else None

    @property
    def is_opaque(self) -> bool:
        return bool(self.steps and self.steps[0].is_opaque)

    @property
    def final_state(self) -> AbstractState:
        return self.steps[-1].cpu.final_state() if self.steps else self.state

    @property
    def block(self) -> Block:
        """Decided jumps stay in the body, and each return leads to `END`."""
        instructions = tuple(step.instruction for step in self.steps)
        if self.branch or (self.is_opaque and self.steps[0].cpu.calls):
            return Block(instructions[:-1], self.successors, instructions[-1])
        return Block(instructions, self.successors)


@dataclass(frozen=True)
class Unfolding:
    context: FoldingContext
    traces: Mapping[Label, BlockTrace]  # the entry has label 0
    rolled: list[int]  # the addresses of known loops that were too long to unroll

    @cached_property
    def function(self) -> Function:
        return Function(self.context.isa, {at: trace.block for at, trace in self.traces.items()})

    @property
    def steps(self) -> Iterator[TraceStep]:
        return (step for trace in self.traces.values() for step in trace.steps)

    @property
    def exits(self) -> list[Label]:
        """Return the blocks from which the routine returns, or runs off its end."""
        return self.function.predecessors.get(END, [])

    @property
    def size(self) -> int:
        """Count the original's instructions but plain jumps, and an inlined one for each call."""
        assert self.context.isa.branching
        goto = self.context.isa.branching.always
        steps = (step for step in self.steps if step.instruction.form is not goto)
        return len({(step.address, step.cpu.state.returns) for step in steps})

    @cached_property
    def knows_stack_pointer(self) -> bool:
        """Whether the routine is a function, and its stack level is known in every block."""
        stack = self.context.isa.stack_pointer
        states = [trace.state for trace in self.traces.values()]
        states += (self.traces[label].final_state for label in self.exits)
        tops = (cell_at(state.value(stack) or stack.initial) for state in states)
        return self.context.routine.returns and all(top and top.base == STACK for top in tops)
