"""From an unfolded routine to code: each block is pruned, proved, searched anew, and laid out."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ...deadline import cut_off
from ...errors import InputError
from ...ir import END, Block, Function, Label, lay_out, reachable
from ...machine import Control, Instruction, Program
from ...proof import Proved
from ...search import Settings
from ...term import offset, symbol
from ..windows import WindowOptimizer
from .call_frames import Directives, call_frames
from .code_model import named, through_table
from .criterion import Criterion, changed_registers, sliced
from .prune import ResidualBlock, ResidualGraph
from .regions import optimized
from .residual import Residual
from .simulation import simulates
from .stack import stepping, with_fewer_stack_steps
from .state import STACK, Unproved
from .tidy import tidied
from .unfolding import BlockTrace, Unfolding

GRACE = 0.5  # seconds at the end of a context's clock that are for proofs alone
_PROOF_WORK = 30.0  # nominal seconds, for one block
_WINDOW = 24  # instructions


class RebuiltCode(NamedTuple):
    program: Program
    size: int  # in instructions, before the search
    interrupted: bool
    call_frames: Directives | None


def rebuild(graph: Unfolding, criterion: Criterion, settings: Settings) -> RebuiltCode:
    """The `settings` are for all blocks together. Raises `Unproved` if a proof is not found."""
    context, traces = graph.context, graph.traces
    with cut_off(context.clock):
        found = sliced(graph, criterion)
        pruned = {at: tidied(context, traces[at], block) for at, block in found.blocks.items()}
        used = reachable([0], lambda label: _successors(graph, found, label))
        kept = {at: _with_skipped_steps(graph, found, at, pruned[at]) for at in used if at != END}
        bodies = {label: tuple(map(_linkable, each)) for label, each in kept.items()}
        for label, block in pruned.items():
            _prove(graph, label, block)
    context.check_clock()  # which fails if that was cut off
    windows = [
        (label, slice(at, at + _WINDOW))
        for label in kept
        if not traces[label].is_opaque
        for at in reversed(range(0, len(kept[label]), _WINDOW))
    ]
    untouched = {at: at.mask for at in set(criterion.restored) - changed_registers(found)}
    timeout = settings.timeout and max(0, context.clock.seconds_left - GRACE)
    optimizer = WindowOptimizer(replace(settings, timeout=timeout), len(windows))
    for label, window in windows:
        body = bodies[label]
        better = optimized(optimizer, body[window], kept[label][window], untouched)
        bodies[label] = body[: window.start] + better + body[window.stop :]
    blocks = {
        at: _block(traces[at], bodies[at], _successors(graph, found, at), graph) for at in kept
    }
    size = sum(len(kept[label]) + (label in found.deciding) for label in kept)
    program = lay_out(Function(context.isa, blocks))
    steps = {
        id(bodies[at][0]): kept[at][0].step for at in kept if traces[at].is_opaque and kept[at]
    }
    calls = {at: steps[id(x)] for at, x in enumerate(program) if x.form.control is Control.CALL}
    return RebuiltCode(program, size, optimizer.interrupted, call_frames(context, program, calls))


def _successors(graph: Unfolding, found: ResidualGraph, label: Label) -> tuple[Label, ...]:
    """Return what follows a block in the result."""
    if label in found.deciding:
        return graph.traces[label].successors
    if label == END or any(
        x.step.never_returns or x.step.is_tail for x in found.blocks[label].kept
    ):
        return ()
    return (found.onward.get(label, label),)


def _block(
    trace: BlockTrace, body: Program, successors: tuple[Label, ...], graph: Unfolding
) -> Block:
    body = tuple(through_table(graph.context.routine.addresses, each) for each in body)
    if trace.branch and len(successors) == 2:
        return Block(body, successors, trace.branch.instruction)
    return Block(body, successors)


def _with_skipped_steps(
    graph: Unfolding, found: ResidualGraph, label: Label, block: ResidualBlock
) -> list[Residual]:
    """Add the stack adjustment that the blocks which are skipped after this one would make."""
    if not found.skips_stack_steps or label in found.deciding or label not in found.onward:
        return block.kept
    stack, trace = graph.context.isa.stack_pointer, graph.traces[label]
    following = graph.traces.get(found.onward[label])
    wanted = following.state.value(stack) if following else symbol(STACK, stack.width)
    distance = offset(wanted or stack.initial, trace.final_state.value(stack) or stack.initial)
    if not distance:
        return block.kept
    steps = stepping(trace.steps[-1] if trace.steps else next(graph.steps), block.after, distance)
    return block.kept + steps if trace.is_opaque else with_fewer_stack_steps(block.kept + steps)


def _prove(graph: Unfolding, label: Label, block: ResidualBlock) -> None:
    """An opaque instruction needs no proof: if it is kept, it gets the same inputs."""
    context, trace = graph.context, graph.traces[label]
    if trace.is_opaque:
        return
    verdict = simulates(graph, trace, block, context.clock.share(_PROOF_WORK))
    context.check_clock()
    if not isinstance(verdict, Proved):
        place = context.routine.place(trace.steps[0].address) if trace.steps else "the entry"
        raise Unproved(f"the block at {place} is not proved: {verdict.reason}")


def _linkable(kept: Residual) -> Instruction:
    routine, branching = kept.effects.context.routine, kept.effects.isa.branching
    try:
        written = named(routine.addresses, kept.instruction)
    except InputError as error:
        raise routine.refusal(kept.step.address, error.cause) from None
    return replace(written, form=branching.always) if branching and kept.step.is_tail else written
