"""The dataflow solver and the other algorithms on directed graphs, for nodes of any type."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from heapq import heappop, heappush
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
State = TypeVar("State")

# Each node's successors. A node that is no key has none.
Edges = Mapping[Node, Sequence[Node]]


def dataflow(
    edges: Edges[Node],
    start: Mapping[Node, State],
    transfer: Callable[[Node, State], State],
    join: Callable[[State, State], State],
) -> dict[Node, State]:
    """Return the least fixed point: the state that flows into each node that `start` leads to.

    `transfer` gives the state that leaves a node. For a backward problem, pass the predecessors.
    """
    order = reverse_postorder(edges, start)
    rank = {node: index for index, node in enumerate(order)}
    states, waiting = dict(start), sorted(rank[node] for node in start)
    queued = set(waiting)
    while waiting:
        queued.remove(index := heappop(waiting))
        leaving = transfer(order[index], states[order[index]])
        for successor in edges.get(order[index], ()):
            joined = join(states[successor], leaving) if successor in states else leaving
            if successor not in states or joined != states[successor]:
                states[successor] = joined
                if rank[successor] not in queued:
                    queued.add(rank[successor])
                    heappush(waiting, rank[successor])
    return states


def predecessors(edges: Edges[Node]) -> dict[Node, list[Node]]:
    """Return the reversed graph. It has a key for every node."""
    found: dict[Node, list[Node]] = {node: [] for node in edges}
    for node, successors in edges.items():
        for successor in successors:
            found.setdefault(successor, []).append(node)
    return found


def reachable(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Return the roots and all that they lead to, the nearest first."""
    nodes = list(dict.fromkeys(roots))
    seen = set(nodes)
    for node in nodes:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                nodes.append(successor)
    return nodes


def postorder(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Return the reachable nodes in the order in which a depth-first walk is done with them."""
    finished: list[Node] = []
    seen: set[Node] = set()
    for root in roots:
        stack = [] if root in seen else [(root, iter(successors(root)))]
        seen.add(root)
        while stack:
            for node in stack[-1][1]:
                if node not in seen:
                    seen.add(node)
                    stack.append((node, iter(successors(node))))
                    break
            else:
                finished.append(stack.pop()[0])
    return finished


def reverse_postorder(edges: Edges[Node], roots: Iterable[Node]) -> list[Node]:
    """Order the reachable nodes, with a node's first successor next to it where it can be."""
    return postorder(roots, lambda node: reversed(edges.get(node, ())))[::-1]


def loop_heads(edges: Edges[Node], roots: Iterable[Node]) -> set[Node]:
    """Return the targets of back edges. Every reachable cycle passes through one."""
    rank = {node: index for index, node in enumerate(reverse_postorder(edges, roots))}
    return {head for node in rank for head in edges.get(node, ()) if rank[head] <= rank[node]}


def dominators(edges: Edges[Node], root: Node) -> dict[Node, Node]:
    """Return the immediate dominator of each reachable node. That of the root is the root."""
    order, sources = reverse_postorder(edges, [root]), predecessors(edges)
    rank = {node: index for index, node in enumerate(order)}
    nearest, before = {root: root}, None

    def common(a: Node, b: Node) -> Node:
        while a != b:
            a, b = (nearest[a], b) if rank[a] > rank[b] else (a, nearest[b])
        return a

    while nearest != before:
        before = dict(nearest)
        for node in order[1:]:
            nearest[node] = reduce(common, (each for each in sources[node] if each in nearest))
    return nearest
