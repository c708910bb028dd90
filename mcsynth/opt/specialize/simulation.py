"""The proof that a pruned block does what the original's steps do.

Both start from the block's abstract state, and the pruned one with garbage in all that is not live.
It must end with all that is live after it, take the same branch, and meet the checker's
obligations on faults, accesses and the stack. By induction the whole result is then right.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...budget import Budget
from ...ir import END
from ...machine import Access, Location
from ...proof import Verdict
from ...proof.obligations import obligations
from ...proof.prover import prove
from ...spec import Goal, Spec
from ...term import Term, all_of, const, eq, extract, insert, memory, symbol, var
from .folding import FoldingCpu
from .prune import ResidualBlock
from .residual import LiveState
from .routine import MemoryCell, cell_at
from .state import STACK, FoldingContext, unknown
from .unfolding import BlockTrace, Unfolding


def simulates(graph: Unfolding, trace: BlockTrace, block: ResidualBlock, budget: Budget) -> Verdict:
    context, isa, live = graph.context, graph.context.isa, block.after
    old = FoldingCpu(context, trace.state)
    old.run(step.instruction for step in trace.steps)
    code = isa.codec.encode(tuple(each.instruction for each in block.kept))
    new = HavocCpu(context, trace, block.before)
    new.run(isa.codec.decode(code).program)
    if trace.branch and block.decides:
        new.run([trace.branch.instruction])

    goals = {at: Goal(old.peek(at), _care(old, at, live)) for at in isa.locations}
    spec = Spec(
        isa,
        goals,
        old.memory if live.memory else new.memory,
        allowed=(*old.accesses, *_at_any_depth(context, old.accesses)),
        stack_values=tuple(old.stack_values),
    )
    claims = [each.claim for each in obligations(spec, new)]
    untouched = block.before.frame.difference(old.stored, new.stored)  # both hold what they held
    claims += [eq(_byte(old, cell), _byte(new, cell)) for cell in sorted(live.frame - untouched)]
    if block.decides:
        claims.append(eq(old.exits[-1][0], new.exits[-1][0]))
    decided = (step for step in trace.steps if step.instruction.form.transfers)
    for step, (when, _) in zip(decided, old.exits, strict=True):
        claims += [] if step.taken is None else [eq(when, int(step.taken))]
    for state in (graph.traces[each].state for each in trace.successors if each != END):
        claims += [eq(old.peek(at), value) for at, value in state.registers.items()]
        claims += [eq(y, x) for at, x in state.cells.items() if (y := _byte(old, at)) is not x]
    return prove(all_of(claims), budget, ~old.faults, word=isa.word)


def _at_any_depth(context: FoldingContext, accesses: list[Access]) -> Iterator[Access]:
    """No signal handler overwrites what lies outside the frame, however little of that is made."""
    for access in accesses if context.private else ():
        if not context.is_private(cell_at(access.address)):
            yield replace(access, level=symbol(STACK, context.isa.word))


class HavocCpu(FoldingCpu):
    """Holds garbage in all bits of registers, bytes of the frame and memory that are not needed."""

    def __init__(self, context: FoldingContext, trace: BlockTrace, live: LiveState) -> None:
        cells = {
            cell: value
            for cell, value in trace.state.cells.items()
            if (cell in live.frame if context.is_private(cell) else live.memory)
        }
        super().__init__(context, replace(trace.state, cells=cells))
        self._live = live
        for at in self.isa.locations:
            garbage, bits = var(f"garbage {at.name}", at.width), live.bits.get(at, 0) & at.mask
            self.written[at] = _mixed(self.peek(at), garbage, bits)
        if not live.memory:
            self.memory = memory("garbage", self.isa.byte_order)

    def byte(self, cell: MemoryCell) -> Term | None:
        is_lost = cell not in self.stored and cell not in self._live.frame
        if is_lost and self.context.is_private(cell):
            return var(f"garbage {cell.offset}", 8)
        return super().byte(cell)


def _mixed(value: Term, garbage: Term, bits: int) -> Term:
    """Return `value` in the given bits. Low bits are inserted, so that reading them folds."""
    if bits and not bits & bits + 1:
        return insert(garbage, extract(value, 0, bits.bit_length()), 0)
    return value & bits | garbage & ~bits


def _care(cpu: FoldingCpu, at: Location, live: LiveState) -> Term:
    return ~cpu.undefined.get(at, const(0, at.width)) & live.bits.get(at, 0)


def _byte(cpu: FoldingCpu, cell: MemoryCell) -> Term:
    return cpu.byte(cell) or unknown(cell)
