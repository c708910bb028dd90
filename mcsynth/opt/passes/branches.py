"""Passes over control flow: deciding and threading branches, merging blocks, and tail calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, pairwise

from ...budget import Budget
from ...ir import Block, Contract, Function, KnownValues, Label, known_values, loop_heads
from ...ir.layout import without_empty_blocks
from ...machine import Control, Location
from ...machine.cpu import BlockCpu
from ...machine.jumps import jump
from ...proof import Proved, prove
from ...term import TRUE, Term, all_of, eq, leaves, substitute, var

_LOCAL = (Control.NEXT, Control.BRANCH)
_MOST_EARLIER_BLOCKS = 4
_MOST_REPEATED = 3  # instructions of a block that is copied so that a jump can skip its branch
_WORK_FOR_A_BRANCH = 0.05  # nominal seconds


class Trace(BlockCpu):
    """Runs blocks one after another. Each load gives a new value, as a volatile one may."""

    def __init__(self, function: Function, labels: Sequence[Label], state: KnownValues) -> None:
        """Run all but the last of the blocks, and note the `conditions` for getting to that."""
        super().__init__(function.isa)
        self.written = {at: x for at, x in state.registers.items() if x.is_const}
        self.conditions: list[Term] = []
        self._loads = count()
        for label, following in pairwise(labels):
            block = function.blocks[label]
            self.run(block.instructions)
            if block.control is Control.BRANCH and len({*block.successors}) == 2:
                self.conditions.append(eq(self.exits[-1][0], int(following == block.successors[1])))

    def load(self, address: Term, width: int) -> Term:
        return var(f"load {next(self._loads)} {width}", width)

    def known(self, live: Mapping[Location, int]) -> Term:
        """Return what is known of the live registers now, as if they were the initial ones."""
        values = {at: self.peek(at) for at in self.isa.registers if live.get(at)}
        parts = {self.peek(x): x.final for at in values for x in (*self.isa.parts_of(at), at)}
        names = {value: name for value, name in parts.items() if not value.is_const}
        finals = {at.final: at.initial for at in values}
        facts = (x for x in substitute(self.conditions, names) if finals.keys() >= {*leaves([x])})
        numbers = (eq(at.initial, value) for at, value in values.items() if value.is_const)
        return all_of([*numbers, *substitute(facts, finals)])


def only_way_to(function: Function, label: Label) -> list[Label]:
    """Return the blocks that control passes last on its way to a block, and then that block."""
    labels = [label]
    while len(labels) <= _MOST_EARLIER_BLOCKS and labels[0] != function.entry:
        sources = function.predecessors[labels[0]]
        if len(sources) != 1 or function.blocks[sources[0]].control is Control.CALL:
            break
        labels.insert(0, sources[0])
    return labels


def thread_jumps(function: Function, contract: Contract) -> Function:
    """Skip each branch that known values, or the branches before it, have decided."""
    blocks, states = dict(function.blocks), known_values(function, contract)
    labels = count(function.unused_label, -1)
    heads = loop_heads(function.edges, [function.entry])

    def decided(way: list[Label]) -> Block | None:
        trace, block = Trace(function, way, states[way[0]]), function.blocks[way[-1]]
        taken = trace.run(block.instructions).exits[-1][0]
        inputs = {*leaves([taken])}
        given = all_of(each for each in trace.conditions if not inputs.isdisjoint(leaves([each])))
        for claim, successor in zip((~taken, taken), block.successors, strict=True):
            if claim is TRUE or (given is not TRUE and _holds(claim, given)):
                return Block(block.body, (successor,))
        return None

    assert function.isa.branching
    for at, block in function.blocks.items():
        if not block.terminator or block.terminator.form not in function.isa.branching.negations:
            continue
        sources = function.predecessors[at]
        if plain := decided(only_way_to(function, at)):
            blocks[at] = plain
        elif len(sources) > 1 and at not in heads and len(block.body) <= _MOST_REPEATED:
            for source in (x for x in sources if function.blocks[x].control in _LOCAL):
                if plain := decided([*only_way_to(function, source), at]):
                    copy = next(labels)
                    onward = tuple(copy if x == at else x for x in blocks[source].successors)
                    blocks = _inserted(blocks, source, copy, plain)
                    blocks[source] = replace(blocks[source], successors=onward)
    return replace(function, blocks=blocks).with_blocks({})


@lru_cache(maxsize=1 << 10)  # each round of the passes meets the same branches
def _holds(claim: Term, given: Term) -> bool:
    return isinstance(prove(claim, Budget(_WORK_FOR_A_BRANCH), given), Proved)


def _inserted(
    blocks: Mapping[Label, Block], after: Label, label: Label, block: Block
) -> dict[Label, Block]:
    items = list(blocks.items())
    items.insert(list(blocks).index(after) + 1, (label, block))
    return dict(items)


def merge_blocks(function: Function) -> Function:
    """Join each block with the one that only it leads to."""
    function = without_empty_blocks(function)
    blocks = dict(function.blocks)
    for label in reversed(function.flow_order):
        if (block := blocks[label]).terminator or not block.successors:
            continue
        [following] = block.successors
        if (
            following in blocks
            and following != function.entry
            and function.predecessors[following] == [label]
        ):
            rest = blocks.pop(following)
            blocks[label] = replace(rest, body=block.body + rest.body, addresses=())
    return replace(function, blocks=blocks)


def repeat_returns(function: Function) -> Function:
    """Return at once, in place of a jump to a return."""
    returns = {
        at: x for at, x in function.blocks.items() if x.control is Control.RETURN and not x.body
    }
    order = list(function.blocks)
    changed = {
        at: replace(returns[block.successors[0]], body=block.body)
        for at, following in zip(order, [*order[1:], None], strict=True)
        if not (block := function.blocks[at]).terminator
        and block.successors not in ((), (following,))
        and block.successors[0] in returns
    }
    return function.with_blocks(changed)


def tail_calls(function: Function, contract: Contract) -> Function:
    """Jump to each callee that only a return follows. The function must have no frame."""
    assert function.isa.branching
    branching, convention, changed = function.isa.branching, contract.convention, {}
    plain_return = Block((), (), branching.returning(0))
    for label, block in function.blocks.items():
        call = block.terminator
        if not call or call.form is not branching.call or block.landing_pad is not None:
            continue
        callee, [target] = contract.signature(call), call.operands
        assert isinstance(target, Term)
        is_last = [function.blocks.get(at) for at in block.successors] == [plain_return]
        needs_frame = callee.stack_bytes != 0 or {*callee.arguments} & {*convention.preserved}
        # The linker rewrites the call of a thread-local sequence.
        if is_last and not needs_frame and "@tls" not in target.name.lower():
            changed[label] = Block(block.body, (), jump(branching.always, target))
    return function.with_blocks(changed)
