"""Handing parts of a function to the search: its windows, and small regions with branches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from ...ir import (
    END,
    Block,
    Contract,
    Function,
    Label,
    Liveness,
    known_values,
    lay_out,
    live_sets,
)
from ...machine import Control, Price, Program
from ...machine.jumps import has_jumps
from ...machine.liveness import inputs_of, written_by
from ...search import Settings
from ...spec.region import Region
from ..windows import WindowOptimizer
from .branches import Trace, merge_blocks, only_way_to
from .operands import is_fixed, is_pure

# In instructions. A shared block is one that other paths lead to too, and so it stays for those.
_WINDOW, _LONGEST_REGION, _MOST_SHARED = 12, 24, 1


def search_regions(
    function: Function, contract: Contract, settings: Settings, price: Callable[[Function], Price]
) -> Function:
    """Make small regions branch-free, and then search the windows of each block."""
    blocks = function.blocks.values()
    count = sum(len(_windows(each.body)) + (each.control is Control.BRANCH) for each in blocks)
    optimizer = WindowOptimizer(settings, count)
    for head in reversed(function.flow_order):
        if head in function.blocks and (found := _branching_region(function, head)):
            straight = _without_branches(function, contract, head, *found, optimizer)
            function = straight if straight is function else min(function, straight, key=price)
    states, liveness = known_values(function, contract), Liveness.of(function, contract)
    for label in reversed(function.flow_order):
        block = function.blocks[label]
        lives, body, way = liveness.throughout(label), block.body, only_way_to(function, label)
        for window in reversed(_windows(body)):
            trace = Trace(function, way, states[way[0]])
            trace.run(body[: window.start])
            code = body[window]
            known = trace.known({at: 1 for each in code for at in inputs_of(function.isa, each)})
            region = region_in(function, contract, code, lives[window.stop])
            better = optimizer.optimize(replace(region, known=known, frame=frozenset()))
            if better == code:
                continue
            changed = body[: window.start] + better + body[window.stop :]
            improved = function.with_blocks({label: replace(block, body=changed)})
            if label not in block.successors or price(improved) < price(function):
                function, body = improved, changed
                liveness = Liveness.of(function, contract)
                lives = liveness.throughout(label)
    return function


def region_in(function: Function, contract: Contract, code: Program, live: int) -> Region:
    """A register that callers count on is no scratch even if it is dead: a callee may throw."""
    isa, sets = function.isa, live_sets(function.isa)
    written = {at for each in code for at in written_by(isa, each)}
    live |= sets.of(at for at in contract.convention.preserved if at not in written)
    return Region(isa, code, sets.unpack(live), has_red_zone=bool(contract.convention.red_zone))


def _windows(body: Program) -> list[slice]:
    windows, start = [], 0
    for stays, run in groupby(body, is_fixed):
        size = len([*run])
        count = 0 if stays else -(-size // _WINDOW)
        windows += [
            slice(start + size * n // count, start + size * (n + 1) // count) for n in range(count)
        ]
        start += size
    return windows


def _branching_region(function: Function, head: Label) -> tuple[list[Label], Label] | None:
    """Return the blocks between a branch and where its paths meet, if they only compute."""
    blocks, rank, inside = function.blocks, function.rank, [head]
    if blocks[head].control is not Control.BRANCH:
        return None
    waiting, size = {*blocks[head].successors}, 0
    while len(waiting) > 1:
        waiting.remove(label := min(waiting, key=lambda at: rank.get(at, len(rank))))
        block = blocks[label]
        size += (size_of_block := len(block.instructions))
        if (
            size > _LONGEST_REGION
            or block.control not in (Control.NEXT, Control.BRANCH)
            or not block.successors
            or (size_of_block > _MOST_SHARED and not {*function.predecessors[label]} <= {*inside})
            or label in inside
            or label == function.entry
            or not all(is_pure(function.isa, each) for each in block.body)
        ):
            return None
        inside.append(label)
        waiting.update(block.successors)
    return None if waiting & {*inside} else (inside, waiting.pop())


def _without_branches(
    function: Function,
    contract: Contract,
    head: Label,
    inside: list[Label],
    join: Label,
    optimizer: WindowOptimizer,
) -> Function:
    isa, first = function.isa, function.blocks[head]
    impure = [index + 1 for index, each in enumerate(first.body) if not is_pure(isa, each)]
    start = max([len(first.body) - _WINDOW // 2, 0, *impure])
    blocks = {at: function.blocks[at] for at in inside}
    blocks |= {head: replace(first, body=first.body[start:]), join: Block((), (END,))}
    code, live = lay_out(Function(isa, blocks, head)), Liveness.of(function, contract).live_in(join)
    better = optimizer.optimize(region_in(function, contract, code, live))
    if has_jumps(better):
        return function
    return merge_blocks(function.with_blocks({head: Block(first.body[:start] + better, (join,))}))
