"""From an unfolded routine to code: pruned and proved, searched anew, laid out and validated."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ...deadline import cut_off
from ...ir import Function
from ...ir.layout import placed, without_empty_blocks
from ...machine import Code, Program
from ...proof import Proved, Refuted, Undecided
from ...search import Settings
from ..windows import WindowOptimizer
from .call_frames import Directives, call_frames
from .criterion import sliced
from .regions import optimized
from .residual_function import ResidualFunction, ends_in_known_division
from .residual_graph import Criterion
from .simulation import prove_residual
from .state import Unproved
from .tidy import tidied
from .unfolding import Unfolding

GRACE = 0.5  # seconds at the end of a context's clock that are for proofs alone
_SHARE_OF_SEARCH = 0.75  # of the time that is left for it and for validating what it finds
# Nominal seconds of search to turn one division by a constant into a multiplication, and all.
_WORK_FOR_DIVISION, _WORK_FOR_DIVISIONS = 3.0, 12.0


class RebuiltCode(NamedTuple):
    """`code` is the `program` as it was validated. A function's final return is in neither."""

    program: Program
    code: Code
    call_frames: Directives | None
    size: int  # in instructions, before the search
    interrupted: bool = False


def rebuild(graph: Unfolding, criterion: Criterion, settings: Settings) -> RebuiltCode:
    """Return proved code for a criterion, or raise `Unproved`. `settings` are for all blocks.

    If what the search finds is not validated in time, the code from before the search is given.
    """
    context = graph.context
    with cut_off(context.clock):
        found = tidied(graph, sliced(graph, criterion))
        prove_residual(graph, found, criterion)
        residual = ResidualFunction(graph, found, criterion)
        result = _emitted(residual, residual.function)
    context.check_clock()  # which fails if that was cut off
    if not isinstance(result, RebuiltCode):
        raise Unproved(f"the final code is not proved: {result.reason}")
    untouched = {at: at.mask for at in set(criterion.restored) - found.changed_registers}
    seconds = settings.timeout and max(0, context.clock.seconds_left - GRACE) * _SHARE_OF_SEARCH
    optimizer = WindowOptimizer(replace(settings, timeout=seconds), len(residual.regions))
    divisions = [at for at, kept in residual.regions.items() if ends_in_known_division(kept)]
    extra = {at: min(_WORK_FOR_DIVISION, _WORK_FOR_DIVISIONS / len(divisions)) for at in divisions}
    blocks = dict(residual.function.blocks)
    for label, kept in residual.regions.items():
        body = optimized(optimizer, blocks[label].body, kept, untouched, extra.get(label, 0))
        blocks[label] = replace(blocks[label], body=body)
    with cut_off(context.clock):
        if blocks != residual.function.blocks:
            better = _emitted(residual, replace(residual.function, blocks=blocks))
            result = better if isinstance(better, RebuiltCode) else result
    return result._replace(interrupted=optimizer.interrupted)


def _emitted(residual: ResidualFunction, function: Function) -> RebuiltCode | Refuted | Undecided:
    """Lay a function out and encode it, and validate those bytes against the residual code."""
    program, starts = placed(residual.linked(function))
    code = function.isa.codec.encode(program)
    blocks = without_empty_blocks(function).blocks
    cuts = {label: starts[label] for label, block in blocks.items() if block.instructions}
    if not isinstance(verdict := residual.validate(code, cuts), Proved):
        return verdict
    calls = {starts[label]: step for label, step in residual.calls.items() if not step.is_tail}
    return RebuiltCode(program, code, call_frames(residual.context, program, calls), residual.size)
