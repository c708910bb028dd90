"""The order of the passes, and the choice among their results."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from ...budget import Budget
from ...errors import InputError
from ...ir import Contract, Function
from ...ir.layout import in_block_order
from ...ir.loops import block_loops
from ...machine import Cost, Location, Price
from ...machine.dataflow import dataflow
from ...machine.liveness import written_by
from ...search import Settings
from .allocation import allocate_registers, with_short_encodings
from .bases import with_base_registers
from .block_order import with_short_jumps
from .branches import merge_blocks, repeat_returns, tail_calls, thread_jumps
from .copies import propagate_copies, remove_dead_code
from .kernels import is_kernel, resynthesized
from .loops import cycles_in_loops, unroll_loops
from .regions import search_regions
from .shortcuts import fuse_tests, hoisted_constants
from .simple import searched_whole
from .slots import virtual_frame

_MOST_ROUNDS = 3
_MOST_HOISTS = 8
_MOST_INSTRUCTIONS = 5000  # a longer function gets only its windows searched


def function_price(function: Function, cost: Cost) -> Price:
    """Return the price of the blocks in their order. Under speed, loops count many times."""
    try:
        first, *ties = cost.price(in_block_order(function))
    except InputError:
        return (math.inf,)
    if cost.name == "speed":
        first = round(first + cycles_in_loops(function, cost), 3)
    return first, *ties


def optimize_function(
    function: Function,
    contract: Contract,
    cost: Cost,
    settings: Settings | None = None,
    searches_whole: bool = True,
) -> list[Function]:
    """Return functions that should do the same and are cheaper, the cheapest first.

    Without `settings` there is no search, and a kernel is left for one. A function that has a spec
    is also searched as a whole, unless the caller will do that.
    """
    prices = {function: function_price(function, cost)}
    accesses = _kept_accesses(function, contract)
    reserved = contract.convention.reserved if contract.keeps_accesses else ()
    set_aside = {*reserved} - function.written_registers

    def consider(functions: Iterable[Function]) -> Function:
        allowed = (x for x in functions if _kept_accesses(x, contract) == accesses)
        allowed = (x for x in allowed if x.written_registers.isdisjoint(set_aside))
        prices.update((each, function_price(each, cost)) for each in allowed)
        return min(prices, key=prices.__getitem__)

    def cheaper() -> list[Function]:
        ranked = {prices[each]: each for each in prices if prices[each] < prices[function]}
        return [ranked[price] for price in sorted(ranked)]

    may_compile_anew = not contract.keeps_accesses  # that drops the old spills
    if settings and may_compile_anew:
        clock = Budget(seconds=settings.timeout or 0)
        consider(resynthesized(function, contract, cost, settings))
        settings = replace(settings, timeout=settings.timeout and max(0.01, clock.seconds_left))
    if may_compile_anew and is_kernel(function, contract) and (not settings or cheaper()):
        return cheaper()
    best = consider(_variants(function, contract))
    has_loops = cost.name == "speed" and bool(block_loops(best))
    searches_whole &= may_compile_anew and not any(x.call for x in best.blocks.values())
    if settings and settings.timeout and (has_loops or searches_whole):
        settings = replace(settings, timeout=settings.timeout / 2)
    if settings:
        searched = search_regions(best, contract, settings, partial(function_price, cost=cost))
        if searched.blocks != best.blocks:  # that may have freed registers, or decided branches
            best = consider([searched, *_variants(searched, contract)])
        if searches_whole:
            best = consider(searched_whole(best, contract, settings))
    for _ in range(_MOST_ROUNDS):
        before, best = best, consider(islice(hoisted_constants(best, contract), _MOST_HOISTS))
        if best is before:
            break
    best = consider([repeat_returns(best)])
    if cost.name == "size" and prices[best][0] < math.inf:
        consider(_compacted(best, contract))
    if settings and has_loops:
        unrolled = unroll_loops(best, contract, cost, settings, partial(function_price, cost=cost))
        prices[unrolled] = function_price(unrolled, cost)
    return cheaper()


def _kept_accesses(
    function: Function, contract: Contract
) -> tuple[int, int, list[Location]] | None:
    """Count the loads and stores that must stay, and list the saved registers in their order.

    This is a quick filter. The validator compares the addresses, the values and the order.
    """
    if not contract.keeps_accesses:
        return None
    isa, preserved = function.isa, contract.convention.preserved
    flows = [dataflow(isa, each) for block in function.blocks.values() for each in block.body]
    loads = (load for flow in flows for load in flow.loads)
    outside = sum(isa.stack_pointer.initial not in load.registers for load in loads)
    code = (each for at in function.flow_order for each in function.blocks[at].body)
    pushes = (
        x for x in code if dataflow(isa, x).stores and isa.stack_pointer in written_by(isa, x)
    )
    named = (at for each in pushes for at in each.operands if isinstance(at, Location))
    saved = [*dict.fromkeys(at for at in named if at in preserved)]
    return outside, sum(len(flow.stores) for flow in flows), saved


def _is_too_long(function: Function) -> bool:
    return sum(len(block.body) for block in function.blocks.values()) > _MOST_INSTRUCTIONS


def _variants(function: Function, contract: Contract) -> Iterator[Function]:
    if _is_too_long(function):
        return
    yield (tidy := merge_blocks(remove_dead_code(function, contract)))
    usable = [at for at in function.isa.registers if at not in contract.convention.reserved]
    free = [at for at in usable if at in contract.convention.clobbered]
    yield _simplified(tidy, contract, free)
    if not (frame := virtual_frame(tidy, contract)):
        return
    preserved, pointer = contract.convention.preserved, contract.convention.frame_pointer
    spare = [at for at in usable if at in preserved and at is not pointer]
    for registers in free, free + spare:
        body = _simplified(frame.function, frame.contract, registers, {*frame.movable, *spare})
        if rebuilt := frame.materialized(tail_calls(body, frame.contract)):
            yield rebuilt
        if frame.is_empty_in(body):
            break


def _compacted(function: Function, contract: Contract) -> Iterator[Function]:
    """Yield the function after each step that only shortens encodings."""
    is_uniform = function.isa.shortest_instruction > 1
    if is_uniform or _is_too_long(function):
        return
    registers = _own_registers(function, contract)
    yield (function := with_base_registers(function, contract, registers))
    yield (function := with_short_encodings(function, contract, registers))
    yield with_short_jumps(function)


def _own_registers(function: Function, contract: Contract) -> list[Location]:
    """Return those that need no new save. A frame pointer stays, since profilers follow it."""
    isa, convention = function.isa, contract.convention
    own = {*convention.clobbered, *function.written_registers}
    kept = {*convention.reserved, isa.stack_pointer}
    for each in (x for block in function.blocks.values() for x in block.body):
        flow = dataflow(isa, each)
        if isa.stack_pointer.initial in flow.inputs and not flow.loads:
            kept |= {at.whole for at in written_by(isa, each)} & {convention.frame_pointer}
    return [at for at in isa.registers if at in own - kept]


def _simplified(
    function: Function,
    contract: Contract,
    registers: Sequence[Location],
    movable: Collection[Location] = (),
) -> Function:
    for _ in range(_MOST_ROUNDS):
        before = function.blocks
        function = remove_dead_code(propagate_copies(function, contract), contract)
        function = allocate_registers(function, contract, registers, movable)
        function = remove_dead_code(propagate_copies(function, contract), contract)
        function = fuse_tests(thread_jumps(function, contract), contract)
        function = merge_blocks(remove_dead_code(function, contract))
        if function.blocks == before:
            break
    return function
