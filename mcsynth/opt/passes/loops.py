"""Faster loops: each is priced in its steady state, unrolled, and its arithmetic written anew."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...budget import Budget
from ...ir import Contract, Function, Label, Liveness, live_sets
from ...ir.layout import without_empty_blocks
from ...ir.loops import block_loops, innermost_loops, unrolled_loops
from ...machine import Control, Cost, Price
from ...search import Settings
from .loop_bodies import resynthesized_bodies
from .regions import region_in
from .unrolling import counted_loop, with_wide_block

ITERATIONS = 100  # that a loop is taken to run
_LEAST_GAIN = 1.15  # for which a loop is unrolled
_MOST_UNROLLED = 160  # instructions
_WORK_FOR_A_BODY = 1.0  # nominal seconds


def cycles_in_loops(function: Function, cost: Cost) -> float:
    """Return the cycles of the later iterations of the innermost loops.

    A loop with several paths is not simulated, since its branches are not known.
    """
    function = without_empty_blocks(function)
    unrolled, cycles = unrolled_loops(function), 0.0
    factors, remainders = {x.guard: x.factor for x in unrolled}, {x.remainder for x in unrolled}
    for head, labels in innermost_loops(function).items():
        body = tuple(each for at in labels for each in function.blocks[at].instructions)
        if head in factors or len(labels) == 1:
            cycles += 0 if head in remainders else cost.per_iteration(body) / factors.get(head, 1)
        else:
            cycles += cost.speed(body)
    return cycles * (ITERATIONS - 1)


def unroll_loops(
    function: Function,
    contract: Contract,
    cost: Cost,
    settings: Settings,
    price: Callable[[Function], Price],
) -> Function:
    """The loops share the time-out of `settings`."""
    done = {each.remainder for each in unrolled_loops(function)}
    labels = [label for label in block_loops(function) if label not in done]
    for label in labels:
        timeout = settings.timeout
        budget = Budget(_WORK_FOR_A_BODY * 4, timeout / len(labels) if timeout else float("inf"))
        goal = cost.per_iteration(function.blocks[label].instructions) / _LEAST_GAIN
        found = [*_unrollings(function, contract, label, cost, settings, budget)]
        gaining = [each for cycles, each in found if cycles < goal]
        function = min(gaining, key=price, default=function)
    return function


def _unrollings(
    function: Function,
    contract: Contract,
    label: Label,
    cost: Cost,
    settings: Settings,
    budget: Budget,
) -> Iterator[tuple[float, Function]]:
    """Yield functions with the loop unrolled, each after its cycles for one old iteration."""
    isa, liveness, sets = function.isa, Liveness.of(function, contract), live_sets(function.isa)
    entries = (function.blocks[at] for at in function.predecessors[label])
    if any(x.control is Control.INDIRECT_JUMP or x.landing_pad == label for x in entries):
        return
    if not (loop := counted_loop(function, label, liveness)):
        return
    needed = region_in(function, contract, loop.block.body, liveness.live_in(label)).live_out
    if not (scratch := next((at for at in isa.registers if at not in needed), None)):
        return
    for factor in 8, 4:
        if budget.seconds_left <= 0:
            return
        work, control = loop.work(factor), loop.control(factor)
        if not control or len(work) > _MOST_UNROLLED:
            continue
        live, guard = liveness.live_out[label], loop.guard(scratch, factor)
        for instruction in reversed((*control, *loop.block.instructions[-1:])):
            live = sets.transfer(instruction).before(live)
        region = region_in(function, contract, work, live | liveness.live_in(label))
        share, is_strict = budget.share(_WORK_FOR_A_BODY), contract.keeps_accesses
        for body in work, *resynthesized_bodies(region, is_strict, cost, settings, share):
            if unrolled := with_wide_block(function, label, guard, body + control):
                lap = (*guard[0], guard[1], *body, *control, *loop.block.instructions[-1:])
                yield cost.per_iteration(lap) / factor, unrolled
