"""Backward slicing: keeping only what the results need, down to parts of instructions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from operator import or_

from ...ir import END, Function, Label, dataflow, loop_heads
from ...machine import Program
from .influence import spin_waits
from .residual import residual_code
from .residual_graph import LiveState, Residual, ResidualBlock, ResidualGraph
from .unfolding import BlockTrace, TraceStep, Unfolding

Residualizer = Callable[[TraceStep, LiveState], Program]


def whole_instruction(step: TraceStep, live: LiveState) -> Program:
    """Return the residual code of a slicer that cannot take instructions apart."""
    is_needed = live.registers_of(step.cpu) or live.needs_accesses(step.cpu) or step.never_returns
    return (step.instruction,) if is_needed else ()


def prune(graph: Unfolding, results: LiveState, residualize: Residualizer) -> ResidualGraph:
    """Find the code and the branches that the `results` need.

    When specializing, every branch and loop stays, so the result ends only if the original does,
    and all stores stay even if it never ends.
    """
    traces, waits, folds = graph.traces, spin_waits(graph), graph.context.folds
    loops = loop_heads(graph.function.edges, [0]) if folds else set()
    deciding = {label for label, trace in traces.items() if trace.branch and folds}
    skips_steps = residualize is residual_code and graph.knows_stack_pointer
    blocks: dict[Label, ResidualBlock] = {}

    def transfer(label: Label, after: LiveState) -> LiveState:
        if label == END:
            return after
        branch = traces[label].branch
        if branch and (after.registers_of(branch.cpu) or (after.memory and label in waits)):
            deciding.add(label)
        if (old := blocks.get(label)) is None or (old.after, old.decides) != (
            after,
            label in deciding,
        ):
            graph.context.check_clock()
            blocks[label] = _pruned(traces[label], after, label in deciding, residualize)
        return blocks[label].before

    # Code that never returns still owes the unwinder the registers that a function restores.
    stopping = (label for label, x in traces.items() if x.steps and x.steps[-1].never_returns)
    live = dict.fromkeys(traces, LiveState(memory=folds)) | dict.fromkeys([END, *stopping], results)
    while True:
        live = dataflow(graph.function.predecessors, live, transfer, or_)
        found = ResidualGraph(graph, results, {at: blocks[at] for at in traces}, {}, skips_steps)
        more, onward = _decisions(
            graph.function, [*filter(found.has_code, traces), *loops], deciding
        )
        if more == deciding:
            return replace(found, onward=onward)
        deciding |= more


def _pruned(
    trace: BlockTrace, after: LiveState, decides: bool, residualize: Residualizer
) -> ResidualBlock:
    live, kept = after, []
    if trace.branch and decides:
        live = live.before(trace.branch.instruction, trace.branch.cpu)
    for step in reversed(trace.steps[:-1] if trace.branch else trace.steps):
        for instruction in reversed(residualize(step, live)):
            kept.append(Residual.of(step, instruction, live))
            live = live.before(instruction, kept[-1].effects)
    return ResidualBlock(kept[::-1], live, after, decides)


def _decisions(
    function: Function, busy: Iterable[Label], deciding: Collection[Label]
) -> tuple[set[Label], dict[Label, Label]]:
    """Return the branches that decide which `busy` block comes next, and where the others lead."""
    deciding, busy = set(deciding), set(busy)
    while True:
        marked, count = busy | deciding | {END}, len(deciding)
        onward: dict[Label, Label] = {}
        waiting = deque((label, label) for label in sorted(marked))
        while waiting:
            reached, next_marked = waiting.popleft()
            for label in function.predecessors.get(reached, ()):
                if label not in onward:
                    onward[label] = next_marked
                    waiting += [(label, next_marked)] * (label not in marked)
                elif onward[label] != next_marked:
                    deciding.add(label)
        if len(deciding) == count:
            return deciding, onward
