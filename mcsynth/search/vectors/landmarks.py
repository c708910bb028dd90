"""Landmarks: values on the way to a target, which make one deep search into many shallow ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...term import Term, extract, subterms
from ...term.lanewise import LANE_WIDTHS, WIDEST_LANE
from ...term.operators import MUL
from .encodings import File
from .identities import Hint, cuts
from .nodes import Node, Pattern, constant
from .operations import VectorOp
from .problem import VectorProblem
from .repertoire import BLOCK
from .rows import Array, as_lanes, lane_type, lane_values
from .templates import LaneTemplate, first_lanes, lane_width, templates

_MOST_TEMPLATES = 4
_MOST_TERMS = 200  # in a template


@dataclass(eq=False)
class Landmark:
    pattern: Pattern
    lane: int  # bits; 0 if it is not known
    cuts: list[tuple[Landmark, ...]] = field(default_factory=list)  # each is likely a step away
    recipes: list[tuple[VectorOp, tuple[Landmark, ...]]] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # that match, the cheapest first
    hard_tests: list[int] = field(default_factory=list)  # on which candidates have failed


class Landmarks:
    """The landmarks of one problem, each after those that it is computed from."""

    def __init__(self, problem: VectorProblem) -> None:
        self.problem, self._known = problem, dict[object, Landmark]()

    def __iter__(self) -> Iterator[Landmark]:
        return iter(list(self._known.values()))

    def __len__(self) -> int:
        return len(self._known)

    def at(self, pattern: Pattern, lane: int = 0, parts: Iterable[Landmark] = ()) -> Landmark:
        """Return the landmark with a pattern, and note that `parts` lead to it."""
        found = self._known.setdefault(pattern.key, Landmark(pattern, lane))
        found.lane = found.lane or lane
        if not found.nodes and pattern.file in (File.VECTOR, File.GENERAL):
            row = pattern.as_constant
            found.nodes += [] if row is None else [constant(pattern.file, row)]
        cut = tuple(dict.fromkeys(each for each in parts if each is not found))
        found.cuts += [cut] * (bool(cut) and cut not in found.cuts)
        return found

    def of_node(
        self, node: Node, parts: Sequence[Landmark] = (), care: Array | None = None
    ) -> Landmark:
        """Return the landmark of a node whose arguments are the `parts`."""
        value = self.problem[node]
        mask = np.broadcast_to(np.uint8(0xFF) if care is None else care, value.shape).copy()
        stored = node.operation.family.summary.output.size if node.file is File.MEMORY else 0
        is_scalar = not node.args or node.operation.family.is_scalar
        lanes = [0 if is_scalar else node.operation.lane, *(each.lane for each in parts)]
        lane = next((each for each in lanes if each in LANE_WIDTHS), 0)
        found = self.at(Pattern(node.file, value & mask, mask, stored), lane, parts)
        is_recipe = parts and len(parts) == len(node.args) and found not in parts
        if is_recipe and (node.operation, tuple(parts)) not in found.recipes:
            found.recipes.append((node.operation, tuple(parts)))
        found.nodes += [node] * (not found.nodes)
        return found

    def of_term(self, term: Term, most: int) -> list[Landmark]:
        """Return landmarks for the lanes of a term, or for those from which it is gathered."""
        size, width = 8 * self.problem.size, lane_width(term)
        found = []
        if width and not term.width % width and term.width <= size:
            found = templates(term, width)
        usable = found[: _MOST_TEMPLATES * (len(found) <= _MOST_TEMPLATES)]
        usable = [each for each in usable if len(each.positions) > 1 or len(found) > 1]
        usable += first_lanes(term, size)[:_MOST_TEMPLATES]
        usable = [each for each in usable if len(subterms([each.term])) < _MOST_TERMS]
        views = (_Views(self, each, most) for each in usable)
        return [landmark for each in views if (landmark := each.whole())]


class _Layout(NamedTuple):
    """Lanes of `width` bits, at `places`, that hold a template's members with these `numbers`."""

    width: int
    places: tuple[int, ...]
    numbers: tuple[int, ...]

    def spread(self, size: int) -> Iterator[tuple[_Layout, ...]]:
        """Yield the ways to deal the lanes out to vectors whose lanes are twice as wide."""
        count = 8 * BLOCK // self.width
        ways: list[Callable[[int], tuple[int, int]]] = [
            lambda place: (place % 2, place // 2),
            lambda place: (
                place % count * 2 // count,
                place // count * count // 2 + place % (count // 2),
            ),
        ]
        if max(self.places) < 4 * size // self.width:
            ways = [lambda place: (0, place), ways[0]]
        for way in ways if self.width < WIDEST_LANE else ():
            dealt = [(*way(place), n) for place, n in zip(self.places, self.numbers, strict=True)]
            halves = ([each[1:] for each in dealt if each[0] == half] for half in (0, 1))
            yield tuple(
                _Layout(2 * self.width, *zip(*half, strict=True)) for half in halves if half
            )


class _Views:
    """Makes a landmark of each subterm of a template, laid out in lanes that can hold it."""

    def __init__(self, landmarks: Landmarks, template: LaneTemplate, most: int) -> None:
        self._landmarks, self._template, problem = landmarks, template, landmarks.problem
        self._size, self._made = problem.size, dict[tuple[Hint | Term, _Layout], Landmark | None]()
        self._values: dict[Term, Array] = {}
        for name, fields in template.operands.items():
            columns = [problem.samples[extract(x.source, x.low, x.width)] for x in fields]
            self._values[name] = np.stack(columns, 1).astype(lane_type(name.width))
        self._tests, self._most = len(problem.states), most

    def whole(self) -> Landmark | None:
        template = self._template
        width = max(8, 1 << (template.term.width - 1).bit_length(), template.lane)
        if width > WIDEST_LANE:
            return None
        layout = _Layout(width, template.positions, tuple(range(len(template.positions))))
        return self._view(template.term, layout)

    def _view(self, hint: Hint | Term, layout: _Layout) -> Landmark | None:
        if (hint, layout) not in self._made:
            self._made[hint, layout] = None
            if len(self._landmarks) < self._most:
                self._made[hint, layout] = self._make(hint, layout)
        return self._made[hint, layout]

    def _make(self, hint: Hint | Term, layout: _Layout) -> Landmark | None:
        term = hint.term if isinstance(hint, Hint) else hint
        ways = [[self._view(each, layout) for each in cut] for cut in self._cuts(hint, layout)]
        if isinstance(hint, Term) and _gains_by_spreading(term, layout.width):
            ways += [
                [self._view(term, half) for half in halves] for halves in layout.spread(self._size)
            ]
        lane = (hint.lane if isinstance(hint, Hint) else 0) or layout.width
        pattern, found = self._pattern(term, layout), None
        for way in ways or [[]]:
            found = self._landmarks.at(pattern, lane, filter(None, way))
        return found

    def _cuts(self, hint: Hint | Term, layout: _Layout) -> Iterator[Sequence[Hint | Term]]:
        if isinstance(hint, Hint):
            yield hint.parts
        elif hint.args:
            yield [part for arg in hint.args for part in _fitting(arg, layout.width)]
            yield from cuts(hint) if hint.args[-1].width <= layout.width else ()

    def _pattern(self, term: Term, layout: _Layout) -> Pattern:
        width, kind = layout.width, lane_type(layout.width)
        term = extract(term, 0, min(term.width, width))
        self._values = lane_values([term], self._values)
        members = np.broadcast_to(self._values[term], (self._tests, len(self._template.positions)))
        chosen = members[:, list(layout.numbers)].astype(kind)
        value, care = np.zeros((2, self._tests, self._size), np.uint8)
        ones = (1 << width) - 1
        as_lanes(value, width)[:, list(layout.places)] = chosen * kind.type(
            ones if term.width == 1 else 1
        )
        as_lanes(care, width)[:, list(layout.places)] = ones if term.width == 1 else term.ones
        return Pattern(File.VECTOR, value, care)


def _fitting(arg: Term, width: int) -> Iterator[Term]:
    """Yield an argument if a lane can hold it, and else the nearest terms under it that fit."""
    if arg.width <= width:
        yield arg
    elif not arg.is_const:
        inner = subterms([arg])
        wide = [each for each in inner if each.width > width]
        yield from dict.fromkeys(x for each in wide for x in each.args if x.width <= width)
        yield from (
            extract(arg, n, width) for n in range(0, arg.width - width + 1, width) if arg.args
        )


def _gains_by_spreading(term: Term, width: int) -> bool:
    """Whether a term takes wider values, or is of a kind that only wider lanes may have."""
    return any(arg.width > width for arg in term.args) or (term.op is MUL and term.width == width)
