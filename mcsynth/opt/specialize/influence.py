"""Forward slicing: what a routine's inputs can affect, by data or by control dependence."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from operator import or_

from ...ir import END, Function, Label, dataflow, dominators, reachable
from ...term import Term, leaves, var
from .state import unknown
from .unfolding import TraceStep, Unfolding

_DECISION = var("decision", 1)


@dataclass(frozen=True)
class Influence:
    """Places are named by their unknown values, and all memory outside the frame by the ISA's."""

    final: frozenset[Term]  # the places that are affected at the end
    steps: set[TraceStep]  # those with an affected result, or an affected decision
    stores: bool  # some store outside the frame is affected


def influence(graph: Unfolding, inputs: Collection[Term]) -> Influence:
    context, dependents = graph.context, _control_dependents(graph.function)
    results: dict[TraceStep, list[Term]] = {}
    controlled: set[Label] = set()

    def transfer(label: Label, before: frozenset[Term]) -> frozenset[Term]:
        context.check_clock()
        affected = set(before)
        for step in graph.traces[label].steps if label != END else ():
            if changed := _propagate(step, affected, label in controlled):
                results[step] = changed
        return frozenset(affected)

    states, count = {0: frozenset(inputs)}, -1
    while count < len(controlled):
        states, count = dataflow(graph.function.edges, states, transfer, or_), len(controlled)
        deciding = (label for label, trace in graph.traces.items() if trace.branch in results)
        controlled.update(
            reachable((x for at in deciding for x in dependents[at]), dependents.__getitem__)
        )
    stores = any(context.isa.initial_memory in each for each in results.values())
    return Influence(states.get(END, frozenset()), set(results), stores)


def spin_waits(graph: Unfolding) -> set[Label]:
    """Return the blocks of a sliced function whose branch may wait for another thread.

    Such a branch depends on memory, and leaves a loop that reads it.
    """
    context, function, traces = graph.context, graph.function, graph.traces
    if context.folds or not context.is_ordered:
        return set()
    affected, found = influence(graph, [context.isa.initial_memory]).steps, set[Label]()
    branches = {label for label, trace in traces.items() if trace.branch in affected}
    unseen = set(branches)
    while unseen:
        context.check_clock()
        label = unseen.pop()
        loop = set(reachable(function.edges[label], lambda at: function.edges.get(at, ())))
        loop &= set(reachable([label], function.predecessors.__getitem__))
        unseen -= loop
        if any(step.cpu.reads_outside for at in loop for step in traces[at].steps):
            found |= {at for at in loop & branches if not loop.issuperset(function.edges[at])}
    return found


def _control_dependents(function: Function) -> dict[Label, list[Label]]:
    """Return for each block those that run if its branch goes one way, and need not otherwise."""
    postdominator = dominators(function.predecessors, END)
    found: dict[Label, list[Label]] = {label: [] for label in function.blocks}
    for label, successors in function.edges.items():
        for each in successors if len(successors) > 1 else ():
            while each not in (END, postdominator.get(label)):
                found[label].append(each)
                each = postdominator.get(each, END)
    return found


def _propagate(step: TraceStep, affected: set[Term], is_controlled: bool) -> list[Term]:
    """Update the `affected` places, and return those of the step's results that are affected."""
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
        if is_controlled or not affected.isdisjoint(leaves(terms))
    ]
    affected -= results.keys() - {memory}
    affected.update(each for each in reached if each is not _DECISION)
    return reached
