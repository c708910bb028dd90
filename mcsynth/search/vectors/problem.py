"""A spec as the vector search sees it: the values that are at hand, and those that are wanted."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...machine import Location
from ...machine.pools import is_aligned
from ...spec import Goal
from ...term import Samples, Term, TermsWhere, leaves, subterms
from ...term.lanewise import LANE_WIDTHS, WIDEST_LANE, Slicer
from ...term.operators import LOAD
from ..task import Task
from .cells import MemoryPlan
from .encodings import File, file_of, packed_flags
from .nodes import Node, Pattern, VersionedCell, leaf
from .operations import Catalog
from .rows import Rows, digests, rows_of
from .states import combined, lane_states
from .templates import lane_width

_MOST_CONSTANTS = 24
_BALANCED = 12  # tests with a condition's usual outcome, and as many without


class LiveOut(NamedTuple):
    """A place that must change: a register, a cell, or with None the status flags."""

    place: Location | VersionedCell | None
    goal: Goal

    @property
    def file(self) -> File:
        if isinstance(self.place, Location):
            return file_of(self.place)
        return File.MEMORY if self.place else File.FLAGS


class VectorProblem:
    """`layouts` has the ways to make the spec's stores, each with all the other targets."""

    def __init__(self, task: Task, catalog: Catalog) -> None:
        self.task, self.spec, self.catalog, self.size = task, task.spec, catalog, catalog.size
        self.isa = isa = self.spec.isa
        self.memory = MemoryPlan(self.spec, self.size)
        self.writable: list[Location | None] = []
        registers = list(self._register_targets())
        self.layouts = [
            [*registers, *(LiveOut(cell, goal) for cell, goal in stores)]
            for stores in self.memory.layouts
        ]
        self.targets = list(dict.fromkeys(each for layout in self.layouts for each in layout))
        self.terms = subterms(each.goal.value for each in self.targets)
        widths = [lane_width(each.goal.value) for each in self.targets if each.file != File.FLAGS]
        self.lane = max(filter(None, widths), default=0)
        constants = (x.signed for x in self.terms if x.is_const and 1 < x.width <= WIDEST_LANE)
        self.numbers = list(dict.fromkeys(constants))[:_MOST_CONSTANTS]

        present = set(self.terms)
        addressing = set(leaves(each.address for each in self.spec.allowed))
        read = [at for at in (*isa.vectors, *isa.registers) if at.initial in present]
        roots = [each.goal.value for each in self.targets]
        data = subterms(roots, known=TermsWhere(lambda term: term.op is LOAD))
        self.registers = [at for at in read if at.initial in data]
        drawn = [at.initial for at in read if at.initial not in addressing]
        drawn += self.memory.loaded.values()
        likely = [*self.compared[:2], *[self.lane] * bool(self.lane)]
        tried = [*likely, *likely, *LANE_WIDTHS]
        edges = [*self.numbers, *self.numbers, *combined(self.numbers)]
        reduces = any(each.file in (File.GENERAL, File.FLAGS) for each in self.targets)
        self.states = lane_states(self.spec, task.tests, drawn, tried, edges, reduces)
        self.widths = [tried[(n - 2) % len(tried)] for n in range(len(self.states))]  # of lanes
        self.states += task.tests
        self.samples = Samples(self.states)
        self._values: dict[Node, Rows] = {}

    @cached_property
    def compared(self) -> list[int]:
        """The widths of lanes that the spec compares, the commonest first."""
        widths = [x.args[0].width for x in self.terms if x.width == 1 and len(x.args) == 2]
        return sorted(set(widths).intersection(LANE_WIDTHS), key=lambda n: (-widths.count(n), n))

    def _register_targets(self) -> Iterator[LiveOut]:
        spec, slicer = self.spec, Slicer()
        for at in (*spec.vectors, *self.isa.registers):
            goal, width = spec.goals[at], min(at.width, 8 * self.size)
            low = Goal(slicer(goal.value, 0, width), slicer(goal.care, 0, width))
            is_kept = is_unchanged(at, goal)
            if not is_kept or goal.is_free or (low.is_free and not self.catalog.clears):
                self.writable.append(at)
            if not is_kept:
                yield LiveOut(at, low)
        flags = [spec.goals[at] for at in self.isa.status_flags]
        is_kept = all(is_unchanged(at, spec.goals[at]) for at in self.isa.status_flags)
        if not is_kept or all(each.is_free for each in flags):
            self.writable.append(None)
        if not is_kept:
            parts = [each.value for each in flags], [each.care for each in flags]
            yield LiveOut(None, Goal(*map(packed_flags, parts)))

    @cached_property
    def inputs(self) -> list[Node]:
        """The registers and the loads on which the targets depend."""
        found = [leaf(file_of(at), at) for at in self.registers]
        for cell in self.memory.loaded:
            files = (file for file in (File.VECTOR, File.GENERAL) if self.can_load(file, cell.size))
            found += [leaf(file, cell) for file in files]
        if any(at.initial in self.terms for at in self.isa.status_flags):
            found.append(leaf(File.FLAGS, None))
        return found

    def can_load(self, file: File, size: int) -> bool:
        """Narrow cells count for vectors too, since broadcasts and extensions read them."""
        return file is File.VECTOR or bool(self.catalog.copies(File.MEMORY, file, size))

    def rows(self, term: Term) -> Rows:
        return rows_of(self.samples[term].tolist(), self.size)

    def pattern(self, target: LiveOut) -> Pattern:
        stored = target.place.size if isinstance(target.place, VersionedCell) else 0
        care = self.rows(target.goal.care)
        return Pattern(target.file, self.rows(target.goal.value) & care, care, stored)

    def __getitem__(self, node: Node) -> Rows:
        """Return a node's value in each state."""
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def _compute(self, node: Node) -> Rows:
        match node.source:
            case bytes(data):
                return np.tile(np.frombuffer(data, np.uint8), (len(self.states), 1))
            case Location() as register:
                return self.rows(register.initial)
            case VersionedCell() as cell:
                return self.rows(self.memory.value_of(cell))
            case None:
                return self.rows(packed_flags([at.initial for at in self.isa.status_flags]))
        return node.operation(*(self[arg] for arg in node.args))

    def telling_tests(self, goal: Pattern, lane: int) -> list[int]:
        """Return the few states on which to search for a pattern, the most telling first."""
        count = len(self.widths)
        keys = digests((goal.value & goal.care)[:count])
        values, counts = np.unique(keys, return_counts=True)
        if goal.file is not File.VECTOR and counts.max() > count // 3:
            is_usual = keys == values[counts.argmax()]
            rare, usual = (np.flatnonzero(x)[::-1][:_BALANCED] for x in (~is_usual, is_usual))
            mixed = [n for pair in zip_longest(rare.tolist(), usual.tolist()) for n in pair]
            return list(dict.fromkeys([*(n for n in mixed if n is not None), *range(6)]))
        # Wide lanes take more tests. One with edge values tells more than a random one.
        most = min(max(8, 8 * (lane or 8) // self.size), 20)
        likely = lane, *self.compared[:2]
        tests = [n for n in range(2, count) if self.widths[n] in likely or not lane][: most - 1]
        return [*tests[:1], 0, *tests[1:]] if len(tests) > 3 else [*range(min(most, count))]

    def is_aligned(self, address: Term, size: int) -> bool:
        """Whether it is so on all tests, which only `pre` brings about."""
        return bool(self.samples[is_aligned(address, size)].all())


def is_unchanged(at: Location, goal: Goal) -> bool:
    """Whether a goal asks nothing but that some bits stay."""
    if goal.is_free or goal.value is at.initial:
        return True
    if not goal.care.is_const:
        return False
    slicer, care = Slicer(), goal.care.value
    low = (care & -care).bit_length() - 1
    width = care.bit_length() - low
    return slicer(goal.value, low, width) is slicer(at.initial, low, width)
