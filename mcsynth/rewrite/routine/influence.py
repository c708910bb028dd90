"""What a routine's inputs can affect, by way of values or by deciding what runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...term import Term, leaves
from .facts import unknown
from .graph import Graph, Node, Step
from .prune import decisions


@dataclass(frozen=True)
class Influence:
    """Places are named by their unknown values, and all memory outside the frame by the ISA's."""

    final: set[Term]
    steps: set[Step]  # those with an affected result, or an affected decision
    stores: bool  # some store outside the frame is affected


def influence(graph: Graph, inputs: Collection[Term]) -> Influence:
    controllers = {node: decisions(graph, [node])[0] for node in graph.nodes}
    affected: dict[Node | None, set[Term]] = {node: set() for node in (*graph.nodes, None)}
    affected[graph.nodes[0]] |= set(inputs)
    steps: set[Step] = set()
    stores, progress = False, -1
    while progress != (progress := len(steps) + sum(map(len, affected.values()))):
        for node in graph.nodes:
            state = set(affected[node])
            is_controlled = any(each.branch in steps for each in controllers[node])
            for step in node.steps:
                reached = _advance(step, state, is_controlled)
                steps |= {step} if reached else set()
                stores |= graph.world.isa.initial_memory in reached
            for successor in node.successors:
                affected[successor] |= state
    return Influence(affected[None], steps, stores)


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
        results[cpu.exits[0][0]] = [cpu.exits[0][0]]
    reached = [
        place
        for place, terms in results.items()
        if is_controlled or not state.isdisjoint(leaves(terms))
    ]
    state -= results.keys() - {memory}
    state.update(reached)
    return reached
