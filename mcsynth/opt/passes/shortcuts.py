"""Small savings around branches, which no window sees because they span blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir import Block, Contract, Function, Label, Liveness, dominators, live_sets, reachable
from ...machine import Control, Isa
from ...machine.cpu import BlockCpu
from ...machine.jumps import jump
from ...machine.liveness import inputs_of, written_by
from ...proof.normal import Normaliser
from .branches import merge_blocks
from .operands import is_pure

_LOOK_BACK = 4  # instructions


def fuse_tests(function: Function, contract: Contract) -> Function:
    """Branch on the flags that are there already, in place of a test of what they gave."""
    isa, liveness = function.isa, Liveness.of(function, contract)
    fused = {
        label: found
        for label, block in function.blocks.items()
        if not liveness.live_out[label] & live_sets(isa).status
        if (found := _without_test(isa, block))
    }
    return function.with_blocks(fused)


def _without_test(isa: Isa, block: Block) -> Block | None:
    assert isa.branching
    jumps, flags = isa.branching.opposites, {*isa.status_flags}
    if not block.body or not block.terminator or block.terminator.form not in jumps:
        return None
    *earlier, test = block.body[-_LOOK_BACK:]
    if not is_pure(isa, test) or not flags >= {*written_by(isa, test)}:
        return None
    if all(flags.isdisjoint(written_by(isa, each)) for each in earlier):
        return None
    cpu, normalise = BlockCpu(isa), Normaliser()
    cpu.run([*earlier, *(jump(form, 0) for form in jumps), test, block.terminator])
    *conditions, wanted = (normalise(when) for when, _ in cpu.exits)
    forms = (form for form, when in zip(jumps, conditions, strict=True) if when is wanted)
    return next((replace(block, body=block.body[:-1], terminator=jump(x, 0)) for x in forms), None)


def hoisted_constants(function: Function, contract: Contract) -> Iterator[Function]:
    """Yield the function once for each block that only sets a constant, with that done earlier."""
    isa, above = function.isa, dominators(function.edges, function.entry)
    liveness, sets = Liveness.of(function, contract), live_sets(isa)
    for label, block in function.blocks.items():
        if block.terminator or len(block.body) != 1 or label == function.entry:
            continue
        [constant], top = block.body, above[label]
        changed = sets.transfer(constant).written
        needed = changed & liveness.live_out[label]
        if not is_pure(isa, constant) or inputs_of(isa, constant):
            continue
        between = reachable([label], (function.predecessors | {top: []}).__getitem__)[1:]
        if any(_may_write(function, at, needed) for at in between if at != top):
            continue
        first, lives = function.blocks[top], liveness.throughout(top)
        for index in range(len(first.body), -1, -1) if first.control is Control.BRANCH else ():
            if sets.transfer(first.instructions[index]).written & needed:
                break
            if not lives[index] & changed:
                body = (*first.body[:index], constant, *first.body[index:])
                moved = {top: replace(first, body=body), label: replace(block, body=())}
                yield merge_blocks(function.with_blocks(moved))
                break


def _may_write(function: Function, label: Label, bits: int) -> bool:
    block, sets = function.blocks[label], live_sets(function.isa)
    return block.control is Control.CALL or any(x.written & bits for x in sets.transfers(block))
