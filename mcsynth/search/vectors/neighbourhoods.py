"""The values from which a landmark is searched for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .derive import SearchSize
from .encodings import File
from .landmarks import Landmark
from .nodes import Node, constant, leaf, nodes_under
from .problem import LiveOut, VectorProblem
from .rounds import LIGHT, Round
from .rows import splat

_MOST_LEAVES = 20


class Neighbourhoods:
    def __init__(self, problem: VectorProblem, targets: Mapping[LiveOut, Landmark]) -> None:
        self._problem, self._targets = problem, targets

    def of(
        self, landmark: Landmark, settings: Round, is_goal: bool, paid: Sequence[Node]
    ) -> Iterator[tuple[tuple[Node, ...], SearchSize]]:
        """Yield sets of leaves: the inputs, each cut, and all that lies below the landmark."""
        below = self.below(landmark)
        inputs = [x for x in nodes_under(below) if not x.args and not x.is_constant]
        inputs = self._problem.inputs if is_goal or not inputs else inputs
        constants = [each for each in nodes_under(below) if each.is_constant][:4]
        far = settings.goal if is_goal else settings.far
        if far and landmark.nodes and not far.constants:
            yield self._among_all(landmark, [*paid, *below], inputs, far)
        if far:
            yield self._leaves(landmark, [*inputs, *constants]), far
        if far and far.constants:
            inner = [x for x in nodes_under(landmark.nodes[:1]) if x.args and x.file is File.VECTOR]
            if inner[:-2]:
                yield self._leaves(landmark, [*inner[:-2][-3:], *constants]), far
            return
        for cut in landmark.cuts if settings.near else ():
            assert settings.near
            near = [x for part in cut for x in self._frontier(part, {landmark})]
            deeper = [arg for each in near for arg in each.args]
            is_next = settings.far and not landmark.nodes and all(part.nodes for part in cut)
            yield (
                self._leaves(landmark, near or inputs),
                max(settings.near, LIGHT) if is_next else settings.near,
            )
            if deeper and settings.far:
                yield self._leaves(landmark, [*near, *deeper]), settings.near
        if settings.near and not landmark.cuts and not far:
            yield self._leaves(landmark, inputs), settings.near
        if far:
            yield self._among_all(landmark, [*paid, *below], inputs, far)

    def _among_all(
        self, landmark: Landmark, nodes: Sequence[Node], inputs: Sequence[Node], effort: SearchSize
    ) -> tuple[tuple[Node, ...], SearchSize]:
        leaves = self._leaves(landmark, [*inputs, *nodes_under(nodes)[-_MOST_LEAVES:]])
        return leaves, effort._replace(candidates=effort.candidates // 2)

    def _frontier(self, landmark: Landmark, seen: set[Landmark]) -> Iterator[Node]:
        """Yield a landmark's best node, or if it has none those of the nearest below it."""
        if landmark not in seen:
            seen.add(landmark)
            yield from landmark.nodes[:1]
            for part in () if landmark.nodes else (x for cut in landmark.cuts for x in cut):
                yield from self._frontier(part, seen)

    def below(self, landmark: Landmark) -> list[Node]:
        """Return the best nodes of all landmarks that lead to one, the nearest last."""
        found = [landmark]
        for each in found:
            found += [
                x for x in dict.fromkeys(x for cut in each.cuts for x in cut) if x not in found
            ]
        own = [arg for node in landmark.nodes[:1] for arg in node.args]
        return [*(x.nodes[0] for x in reversed(found[1:]) if x.nodes), *own]

    def _leaves(self, landmark: Landmark, nodes: Sequence[Node]) -> tuple[Node, ...]:
        lane, size = landmark.lane or self._problem.lane or 8, self._problem.size
        common = [
            constant(File.VECTOR, row) for row in splat([0, -1, 1 << lane - 1, 1], lane, size)
        ]
        usable = [each for each in nodes if each.file is not File.MEMORY]
        if landmark.pattern.file is File.GENERAL:  # as something to write a part of
            usable += (
                leaf(File.GENERAL, x.place) for x, y in self._targets.items() if y is landmark
            )
        return tuple(dict.fromkeys([*usable, *common]))
