"""Call frame information for a rebuilt function, so that exceptions pass through it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ...ir import Contract, function_of
from ...machine import Program
from ...machine.linkage import Irregular
from ...unit.unwinding import FrameStates
from .state import FoldingContext
from .unfolding import TraceStep

Directives = Mapping[int, tuple[str, ...]]  # by the index of the instruction that follows them


def call_frames(
    context: FoldingContext, program: Program, calls: Mapping[int, TraceStep]
) -> Directives | None:
    """Return the unwind directives, or None if no exception may pass the `calls` (by index)."""
    if not any(step.unwinds for step in calls.values()):
        return None
    frames, directives = _frame_states(context, program, calls), {}
    assert context.isa.flow
    return_address = len(context.isa.flow().numbered)  # its column follows the registers
    before, could_unwind = frames.initial, True
    for index, (state, *_) in sorted(frames.states.items()):
        rule, call = None, calls.get(index)
        with suppress(Irregular):
            rule = None if frames.lost_in(state) else frames.rule(state, before)
        # An exception that leaves `main` ends the program, as one does that cannot be unwound.
        if not rule and call and call.unwinds and context.routine.label != "main":
            cause = "the result's frame could not be unwound if this call threw an exception"
            raise context.routine.refusal(call.address, cause)
        can_unwind = rule is not None and (not call or call.unwinds)
        lines = [*frames.directives(before, rule or before)]
        if can_unwind != could_unwind:
            lines.append(f".cfi_{'restore' if can_unwind else 'undefined'} {return_address}")
        directives[index], before, could_unwind = tuple(lines), rule or before, can_unwind
    return directives


def _frame_states(
    context: FoldingContext, program: Program, calls: Mapping[int, TraceStep]
) -> FrameStates:
    """Return the states of a function that has a block for each instruction and its return."""
    isa = context.isa
    assert isa.branching
    whole = (*program, isa.branching.returning(0))
    function = function_of(isa, whole, leaders=range(len(whole)))
    stopping = (index for index, step in calls.items() if step.never_returns)
    function = function.with_blocks(
        {x: replace(function.blocks[x], successors=()) for x in stopping}
    )
    return FrameStates(function, Contract.without_pops(isa.convention()))
