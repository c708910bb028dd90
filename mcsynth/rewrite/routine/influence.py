"""What a routine's inputs can affect, by way of values or by deciding what runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...ir import dominators
from ...term import Term, leaves, var
from .facts import unknown
from .graph import Graph, Node, Step, reached

_DECISION = var("decision", 1)


@dataclass(frozen=True)
class Influence:
    """Places are named by their unknown values, and all memory outside the frame by the ISA's."""

    final: set[Term]
    steps: set[Step]  # those with an affected result, or an affected decision
    stores: bool  # some store outside the frame is affected


def influence(graph: Graph, inputs: Collection[Term]) -> Influence:
    world, dependants = graph.world, _dependants(graph)
    affected: dict[Node | None, set[Term]] = {node: set() for node in (*graph.nodes, None)}
    affected[graph.nodes[0]] |= set(inputs)
    steps, controlled, stores = set[Step](), set[Node](), False
    waiting = dict.fromkeys(reversed(graph.nodes))
    while waiting:
        world.check_clock()
        node, _ = waiting.popitem()
        state = set(affected[node])
        for step in node.steps:
            if reached := _advance(step, state, node in controlled):
                steps.add(step)
                stores |= world.isa.initial_memory in reached
        if node.branch in steps:
            waiting |= dict.fromkeys(each for each in dependants[node] if each not in controlled)
            controlled.update(dependants[node])
        for successor in node.successors:
            if not state <= affected[successor]:
                affected[successor] |= state
                waiting |= {successor: None} if successor else {}
    return Influence(affected[None], steps, stores)


def waiting_loops(graph: Graph) -> set[Node]:
    """The nodes of a function whose branch may wait for another thread, which later loads need.

    Such a branch depends on memory, and leaves a loop that reads it.
    """
    world = graph.world
    if world.folds or not world.is_ordered:
        return set()
    affected, found = influence(graph, [world.isa.initial_memory]).steps, set[Node]()
    unseen = {node for node in graph.nodes if node.branch in affected}
    while unseen:
        world.check_clock()
        node = unseen.pop()
        loop = set(reached(node.successors)) & set(reached([node], graph.predecessors.__getitem__))
        unseen -= loop
        if any(step.cpu.reads_outside for each in loop for step in each.steps):
            found |= {x for x in loop if x.branch in affected and not loop.issuperset(x.successors)}
    return found


def _dependants(graph: Graph) -> dict[Node, list[Node]]:
    """For each node, those that run if its branch goes one way, and need not otherwise."""
    passes = dominators(graph.predecessors, None)  # the nearest on every way to the end
    found: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
    for node in graph.nodes:
        for each in node.successors if node.branch else ():
            while each and each is not passes.get(node):
                found[node].append(each)
                each = passes.get(each)
    return found


def _advance(step: Step, state: set[Term], is_controlled: bool) -> list[Term]:
    """Updates `state`, and gives what the step affects."""
    cpu, memory = step.cpu, step.cpu.isa.initial_memory
    results = {unknown(at): [cpu.peek(at)] for at in cpu.assigned}
    results |= {unknown(cell): [byte] for cell, byte in cpu.stored.items()}
    if cpu.writes_outside:
        results[memory] = [*cpu.stored_values, *(each.address for each in cpu.accesses)]
    if cpu.is_opaque:
        sources = [*cpu.passed, *(each.address for each in cpu.accesses), memory]
        results = dict.fromkeys(results, sources)
    if cpu.exits and step.taken is None:
        results[_DECISION] = [cpu.exits[0][0]]
    reached = [
        place
        for place, terms in results.items()
        if is_controlled or not state.isdisjoint(leaves(terms))
    ]
    state -= results.keys() - {memory}
    state.update(each for each in reached if each is not _DECISION)
    return reached
