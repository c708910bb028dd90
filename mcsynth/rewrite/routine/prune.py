"""Keeping only what a routine's results need, through loops and down to parts of instructions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce

from ...machine import Program
from .graph import Graph, Node, Step
from .influence import waiting_loops
from .narrow import Kept, Needs, narrowed
from .stack import stack_distance


@dataclass(frozen=True)
class Pruned:
    """A node's instructions but for its branch. They go from the needs `before` to `after`."""

    kept: list[Kept]
    before: Needs
    after: Needs


@dataclass(frozen=True)
class Slice:
    blocks: dict[Node, Pruned]
    deciding: set[Node]  # those whose branch is kept
    onward: dict[Node, Node | None]  # where the others lead
    skips_stack_steps: bool  # on the way there, so each node must make up for those that it skips

    @property
    def size(self) -> int:
        """In instructions, without the jumps that decide nothing."""
        return len(self.deciding) + sum(len(block.kept) for block in self.blocks.values())


Narrower = Callable[[Step, Needs], Program]


def whole_instruction(step: Step, needs: Needs) -> Program:
    """How a slicer that cannot take instructions apart would do it."""
    is_needed = needs.registers_of(step.cpu) or needs.stores_of(step.cpu) or step.is_last
    return (step.instruction,) if is_needed else ()


def prune(graph: Graph, results: Needs, narrow: Narrower = narrowed) -> Slice:
    """When specializing, every branch stays, so that the result ends only if the original does."""
    deciding = {node for node in graph.nodes if node.branch and graph.world.folds}
    blocks = {node: Pruned([], Needs(), Needs()) for node in graph.nodes}
    sources, waits = graph.predecessors, waiting_loops(graph)
    skips_steps = narrow is narrowed and graph.knows_stack_pointer
    waiting = dict.fromkeys(graph.nodes)
    while True:
        while waiting:
            graph.world.check_clock()
            node, _ = waiting.popitem()
            ahead = (blocks[each].before if each else results for each in node.successors)
            after, old = reduce(Needs.__or__, ahead, Needs()), blocks[node].before
            if node.branch and (
                after.registers_of(node.branch.cpu) or (after.memory and node in waits)
            ):
                deciding.add(node)
            blocks[node] = _pruned(node, after, node in deciding, old, narrow)
            if blocks[node].before != old:
                waiting |= dict.fromkeys(sources[node])
        busy = [
            node
            for node, block in blocks.items()
            if any(not skips_steps or stack_distance(each) is None for each in block.kept)
        ]
        more, onward = _decisions(graph, busy, deciding)
        if more == deciding:
            return Slice(blocks, deciding, onward, skips_steps)
        waiting, deciding = dict.fromkeys(node for node in blocks if node in more - deciding), more


def _pruned(node: Node, after: Needs, decides: bool, known: Needs, narrow: Narrower) -> Pruned:
    """What is `known` to be needed stays so, which makes the iteration end."""
    needs, kept = after, []
    if node.branch and decides:
        needs = needs.before(node.branch.instruction, node.branch.cpu)
    for step in reversed(node.steps[:-1] if node.branch else node.steps):
        program = narrow(step, needs)
        for instruction in reversed(program):
            kept.append(Kept.of(step, instruction, needs))
            needs = needs.before(instruction, kept[-1].effects)
    return Pruned(kept[::-1], known | needs, after)


def _decisions(
    graph: Graph, busy: Iterable[Node], deciding: Collection[Node]
) -> tuple[set[Node], dict[Node, Node | None]]:
    """The branches that decide which `busy` node comes next, and for all others which that is."""
    sources, deciding, busy = graph.predecessors, set(deciding), set(busy)
    while True:
        marked, known = busy | deciding, len(deciding)
        onward: dict[Node, Node | None] = {}
        waiting = deque((node, node) for node in (None, *graph.nodes) if not node or node in marked)
        while waiting:
            reached, next_marked = waiting.popleft()
            for node in sources[reached]:
                if node not in onward:
                    onward[node] = next_marked
                    waiting += [(node, next_marked)] * (node not in marked)
                elif onward[node] is not next_marked:
                    deciding.add(node)
        if len(deciding) == known:
            return deciding, onward
