"""The proof that residual code does what the original does, by induction over the unfolding.

For each block, the original's instructions and the residual ones start in its abstract state, the
latter with garbage in all that is not live. They must agree on all that is live after it and on the
branch, and establish the states of its successors. Each constant fold on the way is proved too, so
the states, liveness and pruning are only hints. The model of memory in `FoldingCpu` is trusted.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir import END, Label
from ...machine import Access, Control, Location
from ...proof import Proved
from ...proof.obligations import obligations
from ...proof.prover import prove
from ...spec import Goal, Spec
from ...term import Term, all_of, const, eq, extract, insert, memory, symbol, var
from .folding import FoldingCpu
from .residual_graph import Criterion, LiveState, ResidualBlock, ResidualGraph
from .routine import MemoryCell, cell_at
from .state import STACK, FoldingContext, Unproved, unknown
from .unfolding import BlockTrace, Unfolding

_PROOF_WORK = 30.0  # nominal seconds, for one block


def prove_residual(graph: Unfolding, found: ResidualGraph, criterion: Criterion) -> None:
    """Raise `Unproved` unless the residual code is right."""
    context = graph.context
    owed = {at: at.mask for at in found.changed_registers.intersection(criterion.restored)}
    if (
        found.results | LiveState({**criterion.bits, **owed}, memory=criterion.memory)
        != found.results
    ):
        raise Unproved("the code does not keep all of its results")
    for label, trace in graph.traces.items():
        failure = "it is not joined to the blocks that follow it"
        if _follows_original(graph, trace) and _is_linked(graph, found, label):
            old = FoldingCpu(context, trace.state)
            old.run(step.instruction for step in trace.steps)
            claims = [*_establishes(graph, trace, old), *_simulates(found, label, trace, old)]
            budget = context.clock.share(_PROOF_WORK)
            verdict = prove(all_of(claims), budget, ~old.faults, word=context.isa.word)
            context.check_clock()
            if isinstance(verdict, Proved):
                continue
            failure = verdict.reason
        raise Unproved(
            f"the block at {context.routine.place(trace.address)} is not proved: {failure}"
        )


def _follows_original(graph: Unfolding, trace: BlockTrace) -> bool:
    """Whether each step is where the one before leads, and so are the block's successors."""
    routine = graph.context.routine
    *wanted, last = [(trace.address,), *(step.onward for step in trace.steps)]
    if wanted != [(step.address,) for step in trace.steps]:
        return False
    if trace.successors == (END,) and last and last != (routine.end,):
        return routine.fetch(last[0])[1].form.control is Control.RETURN
    following = tuple(graph.traces[each].address for each in trace.successors if each != END)
    return not following or following == last


def _is_linked(graph: Unfolding, found: ResidualGraph, label: Label) -> bool:
    """Whether a block leaves all that its successors need, and skips only blocks with no code."""
    block, onward = found.blocks[label], found.onward.get(label)
    for each in graph.traces[label].successors:
        needed = found.results if each == END else found.blocks[each].before
        is_skipped = each != END and not found.has_code(each) and not found.blocks[each].decides
        leads_on = each == onward or (is_skipped and found.onward.get(each, onward) == onward)
        if block.after | needed != block.after or not (block.decides or leads_on):
            return False
    return True


def _establishes(graph: Unfolding, trace: BlockTrace, old: FoldingCpu) -> Iterator[Term]:
    """Yield the claims that the original goes as the steps say, into its successors' states."""
    yield from map(eq, old.rewrites, old.rewrites.values())
    jumps = (step for step in trace.steps if step.cpu.exits)
    for step, (when, target) in zip(jumps, old.exits, strict=True):
        yield from () if step.taken is None else (eq(when, int(step.taken)),)
        yield eq(target, step.cpu.exits[0][1])
    for state in (graph.traces[each].state for each in trace.successors if each != END):
        yield from (eq(old.peek(at), value) for at, value in state.registers.items())
        yield from (eq(y, x) for at, x in state.cells.items() if (y := _byte(old, at)) is not x)


def _simulates(
    found: ResidualGraph, label: Label, trace: BlockTrace, old: FoldingCpu
) -> Iterator[Term]:
    """Yield the claims that the residual code agrees with the original, which has run on `old`."""
    context, isa, block = old.context, old.isa, found.blocks[label]
    live, stack, new = block.after, isa.stack_pointer, HavocCpu(context, trace, block.before)
    if trace.is_opaque:
        yield from _gets_same_inputs(trace, block, old)
    new.run(each.instruction for each in block.kept)
    if trace.branch and block.decides:
        new.run([trace.branch.instruction])
        yield eq(old.exits[-1][0], new.exits[-1][0])
    goals = {at: Goal(old.peek(at), _care(old, at, live)) for at in isa.locations}
    if top := found.final_stack_pointer(label):
        goals[stack] = Goal(top, const(-(label in found.successors), stack.width))
    allowed = (*old.accesses, *_at_any_depth(context, old.accesses))
    final, levels = (
        old.memory if live.memory else new.memory,
        (*old.stack_values, goals[stack].value),
    )
    yield from (
        x.claim
        for x in obligations(Spec(isa, goals, final, allowed=allowed, stack_values=levels), new)
    )
    untouched = block.before.frame.difference(old.stored, new.stored)  # both hold what they held
    yield from (eq(_byte(old, cell), _byte(new, cell)) for cell in sorted(live.frame - untouched))
    yield from map(eq, new.rewrites, new.rewrites.values())


def _gets_same_inputs(trace: BlockTrace, block: ResidualBlock, old: FoldingCpu) -> Iterator[Term]:
    """Yield the claims that an opaque instruction reads what it did, or has no live effect."""
    context, [step] = old.context, trace.steps
    if not block.kept or block.kept[0].instruction.form is not step.instruction.form:
        yield const(not (old.writes_outside and block.after.memory) and not step.never_returns, 1)
        return
    wanted, got = FoldingCpu(context, trace.state), HavocCpu(context, trace, block.before)
    yield const(block.before.memory or not old.reads_outside, 1)
    yield from (eq(wanted.peek(at), got.peek(at)) for at in old.arguments)
    yield from (eq(_byte(wanted, at), _byte(got, at)) for at in old.cells_read)


def _at_any_depth(context: FoldingContext, accesses: list[Access]) -> Iterator[Access]:
    """Allow accesses outside the frame at any stack level, since no signal handler writes there."""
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
