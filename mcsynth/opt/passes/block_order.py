"""Ordering blocks so that more jumps have their short encoding, or fall away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain

from ...ir import Function, Label
from ...ir.layout import sequence
from ...machine.liveness import written_by
from ...machine.operands import encoded_size

_MOST_STEPS = 200_000  # blocks laid out, over all the orders that are tried

_Chain = tuple[Label, ...]  # blocks that fall into each other


def with_short_jumps(function: Function) -> Function:
    """Move chains of blocks next to the other end of a far jump, for as long as that gains."""
    sizer, chains = _Sizer(function), _chains(function)
    movable = {each for each in chains[1:] if _keeps_stack_height(function, each)}
    size, far = sizer.measure(chains)
    waiting, steps = list(far), 0
    while waiting and steps < _MOST_STEPS:
        for tried in _brought_together(chains, movable, *waiting.pop()):
            steps += len(function.blocks)
            if (found := sizer.measure(tried))[0] < size:
                chains, (size, far) = tried, found
                waiting = [each for each in waiting if each in far]
                break
    return replace(function, blocks={at: function.blocks[at] for at in chain(*chains)})


def _chains(function: Function) -> list[_Chain]:
    chains: list[_Chain] = []
    for label in function.blocks:
        if chains and label in function.blocks[chains[-1][-1]].successors[:2]:
            chains[-1] += (label,)
        else:
            chains.append((label,))
    return chains


def _keeps_stack_height(function: Function, blocks: _Chain) -> bool:
    """Elsewhere, such a chain needs no more rows in the unwind table."""
    isa, code = function.isa, (x for at in blocks for x in function.blocks[at].body)
    return not any(isa.stack_pointer in written_by(isa, each) for each in code)


def _brought_together(
    chains: list[_Chain], movable: set[_Chain], source: Label, target: Label
) -> Iterator[list[_Chain]]:
    """Yield the orders in which the chain of either block lies right beside the other's."""
    first, second = (next(x for x in chains if at in x) for at in (source, target))
    for moved, fixed in (second, first), (first, second):
        if moved in movable and moved != fixed:
            rest = [each for each in chains if each != moved]
            for place in filter(None, (rest.index(fixed) + 1, rest.index(fixed))):
                yield [*rest[:place], moved, *rest[place:]]


class _Sizer:
    def __init__(self, function: Function) -> None:
        isa, blocks = function.isa, function.blocks
        assert isa.flow
        (self._short, self._reach), *_, (self._long, _) = isa.flow().jump_sizes
        self._bodies = {at: encoded_size(isa, block.body) for at, block in blocks.items()}
        self._skeleton = replace(
            function, blocks={at: replace(x, body=()) for at, x in blocks.items()}
        )

    def measure(self, chains: list[_Chain]) -> tuple[int, list[tuple[Label, Label]]]:
        """Estimate the size in bytes, and return it with the ends of each far jump."""
        sizes, places, jumps = list[int](), dict[Label, int](), []
        for item in sequence(self._skeleton, [*chain(*chains)]):
            if isinstance(item, int):
                places[block := item] = len(sizes)
                sizes.append(self._bodies.get(item, 0))
            elif isinstance(item, tuple):
                jumps.append((len(sizes), block, item[1]))
                sizes.append(self._short)
            else:
                sizes.append(self._long)  # a call, for the most part
        far: dict[int, tuple[Label, Label]] = {}
        while True:
            starts = [0, *accumulate(sizes)]
            grown = {
                index: (source, target)
                for index, source, target in jumps
                if index not in far and target in self._bodies
                if abs(starts[places[target]] - starts[index + 1]) > self._reach
            }
            if not grown:
                return starts[-1], [*far.values()]
            far |= grown
            for index in grown:
                sizes[index] = self._long
