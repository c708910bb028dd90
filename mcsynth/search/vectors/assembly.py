"""Weighing graphs, and turning the best of them into programs for the checker."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

from ...budget import Budget
from ...machine import Location, Program
from .constants import built
from .encodings import File
from .nodes import Node, nodes_under, replaced
from .problem import LiveOut, VectorProblem
from .schedule import GraphScheduler
from .selection import Choice, Selector

_NARROW, _WIDE = 3, 24  # beams

# In nominal seconds.
_A_NODE = 1e-5
_A_NEW_NODE = 1.5e-4
_A_STATE = 4e-5


class Assembler:
    def __init__(self, problem: VectorProblem, preferred: Collection[str], budget: Budget) -> None:
        self._problem, self._budget = problem, budget
        self._selector = Selector(problem, preferred, problem.spec.may_pool)
        copy = self._selector.copying(File.VECTOR)
        self.unit = copy.weight if copy else 1  # of a cheap instruction
        self._weights: dict[tuple[Node, ...], float] = {}
        self._seen: set[Node] = set()

    def weight(self, roots: Iterable[Node]) -> float:
        """Estimate the cost of a program for some nodes, with its loads and copies."""
        if (key := tuple(roots)) not in self._weights:
            self._weights[key] = self._weight(key)
        return self._weights[key]

    def _weight(self, roots: tuple[Node, ...]) -> float:
        nodes = nodes_under(roots)
        self._budget.spend(len(nodes) * _A_NODE + len(set(nodes) - self._seen) * _A_NEW_NODE)
        self._seen.update(nodes)
        users: dict[Node, list[Node]] = {node: [] for node in nodes}
        for node in nodes:
            for arg in dict.fromkeys(node.args):
                users[arg].append(node)
        held, spent, total = set[Node](), set[Node](), 0.0

        def extra(node: Node, choice: Choice) -> float:
            weight = sum(self._fetch(x) for _, x in choice.held if x.is_fetched and x not in held)
            if (tied := choice.tied) and (not tied.is_fetched or tied in held):
                is_later = any(node in nodes_under(each.args) for each in users[tied])
                is_kept = (
                    isinstance(tied.source, Location) and tied.source not in self._problem.writable
                )
                weight += self.unit * (is_later or is_kept or tied in spent or tied in roots)
            return choice.weight + weight

        for node in nodes:
            if node.file is File.MEMORY:
                total += self.unit + sum(
                    self._fetch(x)
                    for x in node.args
                    if x.is_fetched
                    and x not in held
                    and not (x.is_constant and x.file is File.GENERAL)
                )
                held.update(node.args)
            elif node.args and (choices := self._selector.computing(node)):
                weight, choice = min(
                    ((extra(node, x), x) for x in choices), key=lambda pair: pair[0]
                )
                total += weight
                held.update(each for _, each in choice.held)
                spent.update([choice.tied] if choice.tied else [])
            elif node.args:
                return math.inf
        return total + sum(self._fetch(each) for each in roots if each.is_fetched)

    def _fetch(self, node: Node) -> float:
        if choices := self._selector.fetching(node):
            return choices[0].weight
        if node.is_constant and node.file is File.VECTOR:
            return min(
                (self.weight([x]) for x in built(self._problem.catalog, node)), default=math.inf
            )
        return math.inf

    def program(self, roots: Mapping[LiveOut, Node], is_final: bool = False) -> Program | None:
        """Return the cheapest program found, with its constants from a pool or built."""
        found = []
        for variant in self._with_constants(list(roots.values())):
            scheduler = GraphScheduler(
                self._problem, self._selector, dict(zip(roots, variant, strict=True))
            )
            found.append(scheduler.run(_WIDE if is_final else _NARROW))
            self._budget.spend((10 + scheduler.steps) * _A_STATE)
        return min((x for x in found if x is not None), key=self._problem.task.price, default=None)

    def _with_constants(self, roots: list[Node]) -> Iterator[list[Node]]:
        catalog, selector = self._problem.catalog, self._selector
        constants = [x for x in nodes_under(roots) if x.is_constant and x.file is File.VECTOR]
        pooled = [x for x in constants if not any(not y.folded for y in selector.fetching(x))]
        if selector.pools or not pooled:
            yield roots
        if pooled and (not selector.pools or self._problem.task.cost.name == "size"):
            ways = {
                x: min(built(catalog, x), key=lambda y: self.weight([y]), default=x) for x in pooled
            }
            yield replaced(roots, ways)
