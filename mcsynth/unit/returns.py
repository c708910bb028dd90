"""Which calls return, and what their callees take off the stack. A name is no evidence."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache

from ..formats.unwind import FrameIndex
from ..ir import Contract, Function, KnownValues, known_values, reachable
from ..machine import Control, Instruction, Isa
from ..machine.cpu import BlockCpu
from ..machine.linkage import Placed
from ..term import offset

# In place of the bytes that a callee pops, by the index of its call.
NEVER_RETURNS = -1
Pops = dict[int, int]


def pops_by_rows(
    isa: Isa,
    code: Sequence[Placed],
    calls: Sequence[int],
    rows: FrameIndex,
    leaders: Container[int],
) -> Pops:
    """Compare the row of each call with that of the next instruction, which must exist."""
    may_pop, found = isa.convention().callee_may_pop, {}
    for index in calls:
        here, there = code[index].address, code[index + 1].address
        before, after = rows.row_at(here), rows.row_at(there)
        assert before and after
        if before.base != after.base or before.height != after.height:
            pops = (rows.stack_height(here) or 0) - (rows.stack_height(there) or 1 << 32)
            if may_pop and pops > 0:
                found[index] = pops
            elif index + 1 in leaders:
                found[index] = NEVER_RETURNS
        elif may_pop and rows.stack_height(here):
            found[index] = _late_pops(isa, code, index, rows, leaders)
    return found


def _late_pops(
    isa: Isa, code: Sequence[Placed], call: int, rows: FrameIndex, leaders: Container[int]
) -> int:
    """clang lets the rows lag until it has moved the stack pointer back."""
    for index in range(call + 1, len(code) - 1):
        if index in leaders or code[index].instruction.form.control is not Control.NEXT:
            break
        if (step := stack_movement(isa, code[index].instruction)) != 0:
            before, after = (
                rows.stack_height(code[call].address),
                rows.stack_height(code[index + 1].address),
            )
            return max(before - step - after, 0) if before and after and step else 0
    return 0


def pops_by_levels(
    isa: Isa, code: Sequence[Placed], doubtful: Sequence[int], build: Callable[[Pops], Function]
) -> Pops:
    """Without rows, compare the stack at each `doubtful` call with that at the next block."""
    found = dict.fromkeys(doubtful, NEVER_RETURNS)
    waiting = set(doubtful)
    while waiting:
        function = build(found)
        states = known_values(function, Contract.without_pops(isa.convention()))
        ends = {
            function.blocks[label].addresses[-1]: state.after(*function.blocks[label].body)
            for label, state in states.items()
            if function.blocks[label].control is Control.CALL
        }
        reached = {index for index in waiting if code[index].address in ends}
        for index in reached:
            before = ends[code[index].address].stack_level
            after = states.get(code[index + 1].address, KnownValues(isa, {})).stack_level
            if before is None or after is None or before == after:
                del found[index]
            elif isa.convention().callee_may_pop and after > before:
                found[index] = after - before
        waiting = waiting - reached if reached else set()
    return found


def balanced_calls(function: Function) -> set[int]:
    """Return the addresses of the calls after which the stack balances only if they pop no more.

    The stack pointer must then only ever move by steps, and be back at its level at each exit.
    """
    isa, blocks = function.isa, function.blocks
    if any(stack_movement(isa, each) is None for block in blocks.values() for each in block.body):
        return set()
    states = known_values(function, Contract.without_pops(isa.convention()))
    exits = [label for label in states if blocks[label].is_exit]
    if any(states[label].after(*blocks[label].body).stack_level != 0 for label in exits):
        return set()
    sources: Mapping[int, list[int]] = function.predecessors
    returning = set(reachable(exits, lambda label: sources[label]))
    calls = (block for block in blocks.values() if block.control is Control.CALL)
    return {block.addresses[-1] for block in calls if returning.intersection(block.successors)}


@lru_cache(1 << 14)
def stack_movement(isa: Isa, instruction: Instruction) -> int | None:
    """Return by how much an instruction moves the stack pointer, if that is a number."""
    stack = isa.stack_pointer
    return offset(BlockCpu(isa).run([instruction]).peek(stack), stack.initial)
