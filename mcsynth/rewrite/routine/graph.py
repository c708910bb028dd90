"""A routine as it was followed: steps, in nodes between the decisions that are left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from ...machine import Instruction, Program
from .facts import STACK, Facts, World
from .knowing import KnowingCpu
from .source import cell_at

_LONGEST = 1000  # steps of a node, so that no proof grows with the routine


@dataclass(frozen=True, eq=False)
class Step:
    """An instruction with the facts before it. `taken` is set for a jump that they decide."""

    address: int
    instruction: Instruction
    cpu: KnowingCpu  # after it
    taken: bool | None = None
    is_last: bool = False  # a call that does not return
    is_tail: bool = False  # a call that is made by a jump, and returns to the routine's caller
    unwinds: bool = False  # a call from which an exception goes on to the routine's caller
    narrowings: dict[Hashable, Program] = field(default_factory=dict)
    _effects: dict[Instruction, KnowingCpu] = field(default_factory=dict)

    @property
    def is_carried(self) -> bool:
        """It is kept as it is, or not at all."""
        return self.cpu.is_opaque or self.instruction.form.opaque

    @property
    def is_call(self) -> bool:
        """Of a function that is not followed, and not by a tail call."""
        return self.cpu.calls and not self.is_tail

    def effects(self, instruction: Instruction) -> KnowingCpu:
        """Of an instruction that stands for the step, or for a part of it."""
        if instruction is self.instruction:
            return self.cpu
        if instruction not in self._effects:
            cpu = self._effects[instruction] = KnowingCpu(self.cpu.world, self.cpu.facts)
            cpu.run([instruction])
        return self._effects[instruction]


@dataclass(eq=False)
class Node:
    """With two successors, its last step jumps to the second. None is the routine's end."""

    facts: Facts
    steps: list[Step] = field(default_factory=list)
    successors: list[Node | None] = field(default_factory=list)

    @property
    def branch(self) -> Step | None:
        return self.steps[-1] if len(self.successors) == 2 else None

    @property
    def is_carried(self) -> bool:
        """Such a step is a node by itself."""
        return bool(self.steps and self.steps[0].is_carried)

    @property
    def final(self) -> Facts:
        return self.steps[-1].cpu.learnt() if self.steps else self.facts


@dataclass(frozen=True)
class Graph:
    world: World
    nodes: list[Node]  # the entry first
    rolled: list[int]  # the addresses of known loops that were too long to unroll

    @property
    def steps(self) -> Iterator[Step]:
        return (step for node in self.nodes for step in node.steps)

    @property
    def size(self) -> int:
        """In instructions of the original, once for each call of them, without plain jumps."""
        assert self.world.isa.branching
        goto = self.world.isa.branching.always
        steps = (step for step in self.steps if step.instruction.form is not goto)
        return len({(step.address, step.cpu.facts.returns) for step in steps})

    @cached_property
    def knows_stack_pointer(self) -> bool:
        """Throughout a function."""
        stack, ends = self.world.isa.stack_pointer, self.predecessors[None]
        known = [node.facts for node in self.nodes] + [node.final for node in ends]
        tops = (cell_at(facts.value(stack) or stack.initial) for facts in known)
        return self.world.routine.returns and all(top and top.anchor == STACK for top in tops)

    @cached_property
    def predecessors(self) -> dict[Node | None, list[Node]]:
        found: dict[Node | None, list[Node]] = {node: [] for node in (*self.nodes, None)}
        for node in self.nodes:
            for successor in node.successors:
                found[successor].append(node)
        return found


def nodes_from(entry: Node) -> list[Node]:
    """As long as they may be."""
    return [piece for node in _chained(reached([entry])) for piece in _split(node)]


def reached(
    starts: Iterable[Node | None],
    edges: Callable[[Node], Iterable[Node | None]] = lambda node: node.successors,
) -> list[Node]:
    """The nodes among `starts`, and all that they lead to, the nearest first."""
    nodes = list(dict.fromkeys(filter(None, starts)))
    seen = set(nodes)
    for node in nodes:
        for other in filter(None, edges(node)):
            if other not in seen:
                seen.add(other)
                nodes.append(other)
    return nodes


def _chained(nodes: list[Node]) -> list[Node]:
    """Each node joined with those that only it leads to, if they start from all that it knows."""
    arrivals = Counter(successor for node in nodes for successor in node.successors)
    joined: set[Node] = set()
    for node in nodes:
        while node not in joined and len(node.successors) == 1:
            [following] = node.successors
            if not following or arrivals[following] > 1 or following.facts != node.final:
                break
            node.steps += following.steps
            node.successors = following.successors
            joined.add(following)
    return [node for node in nodes if node not in joined]


def _split(node: Node) -> list[Node]:
    steps, successors, pieces = node.steps, node.successors, [node]
    node.steps = steps[:1]
    for before, step in pairwise(steps):
        if before.is_carried or step.is_carried or len(pieces[-1].steps) == _LONGEST:
            pieces[-1].successors = [piece := Node(step.cpu.facts)]
            pieces.append(piece)
        pieces[-1].steps.append(step)
    pieces[-1].successors = successors
    return pieces
