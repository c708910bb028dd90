"""Loops, their induction variables, and the shape that unrolling gives them."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ..machine import Control, Isa, Location, Program
from ..machine.cpu import BlockCpu
from ..term import extract, offset, zext
from .function import Function, Label
from .graph import loop_heads, reachable


class Unrolled(NamedTuple):
    """A `guard` chooses between the `wide` block, which returns to it, and the `remainder` loop."""

    guard: Label
    wide: Label
    remainder: Label
    factor: int  # iterations of the remainder for one of the wide block


def block_loops(function: Function) -> list[Label]:
    """Return the blocks that branch to themselves."""
    blocks = ((label, function.blocks[label]) for label in function.flow_order)
    return [at for at, x in blocks if x.control is Control.BRANCH and x.successors.count(at) == 1]


def natural_loop(function: Function, head: Label) -> list[Label]:
    """Return the blocks of the loop with that head, in the order of flow."""
    rank, sources = function.rank, function.predecessors
    latches = [at for at in sources[head] if rank.get(at, -1) >= rank[head]]
    inside = reachable(latches, (sources | {head: []}).__getitem__)
    return sorted((at for at in inside if at in rank), key=rank.__getitem__)


def innermost_loops(function: Function) -> dict[Label, list[Label]]:
    heads = loop_heads(function.edges, [function.entry])
    loops = {head: natural_loop(function, head) for head in sorted(heads)}
    return {head: labels for head, labels in loops.items() if heads & {*labels} == {head}}


@lru_cache(maxsize=1 << 8)
def induction_steps(isa: Isa, body: Program) -> dict[Location, int]:
    """Return what a body adds to each register, or to its low half, where that is a constant."""
    steps: dict[Location, int] = {}
    for at, value in BlockCpu(isa).run(body).written.items():
        if at not in isa.registers:
            continue
        step, low = offset(value, at.initial), extract(value, 0, at.width // 2)
        if step is None and value is zext(low, at.width):
            step = offset(low, extract(at.initial, 0, low.width))
        steps |= {at: step} if step else {}
    return steps


def unrolled_loops(function: Function) -> list[Unrolled]:
    """Return the loops that look unrolled. This is a guess, which proves nothing."""
    found, blocks, isa = [], function.blocks, function.isa
    for remainder in block_loops(function):
        for guard in function.predecessors[remainder]:
            others = {*blocks[guard].successors} - {remainder}
            if guard == remainder or len(others) != 1 or (wide := others.pop()) not in blocks:
                continue
            is_loop = guard in blocks[wide].successors and function.predecessors[wide] == [guard]
            if is_loop and blocks[guard].control is Control.BRANCH:
                short, long = (induction_steps(isa, blocks[x].body) for x in (remainder, wide))
                factors = {long[at] // step for at, step in short.items() if at in long}
                if len(factors) == 1 and (factor := factors.pop()) > 1:
                    found.append(Unrolled(guard, wide, remainder, factor))
    return found
