"""Which operations, with which immediates, are worth trying for a value with some size of lane."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from itertools import permutations

import numpy as np

from ...term.functions import UnknownFunction
from ...term.lanewise import WIDEST_LANE
from ...term.operators import ASHR, EXTRACT, LSHR, SHL
from .encodings import File
from .operations import BITWISE, SLOW, ZERO, OpFamily, VectorOp
from .problem import VectorProblem
from .rows import Array

BLOCK = 16  # bytes in the narrowest vector
OWN_LANE, ANY_LANE, ACROSS_LANES = range(3)  # each reach includes those before it
_MOST_WORK = (60, 100, 150)


class Repertoire:
    """The operations in `seen`, those of the original, are always among them."""

    def __init__(self, problem: VectorProblem, seen: Collection[VectorOp]) -> None:
        self._problem, self._seen = problem, seen
        unknowns = {x.op.name for x in problem.terms if isinstance(x.op, UnknownFunction)}
        self._families = [
            family
            for family in problem.catalog.families
            if family.summary.unknowns <= unknowns and not family.from_memory
        ]
        shifts = (x for x in problem.terms if x.op in (SHL, LSHR, ASHR))
        self._shifts_by_variables = not all(each.args[1].is_const for each in shifts)
        self._field_widths = dict.fromkeys(x.width for x in problem.terms if x.op is EXTRACT)
        self.operations = cache(self._operations)

    def _operations(
        self, lane: int, extent: int, reach: int, files: frozenset[File]
    ) -> tuple[VectorOp, ...]:
        """`extent` is the bytes of vector that matter, and `files` are those that take part."""
        found = [x for x in self._seen if not x.family.from_memory]
        rare = [x.family for x in found if x.family.has_control and not x.family.selections]
        for a, b in permutations([x for x in found if x.family.is_shift][:4], 2):
            counts = ((a.control or 0) + sign * (b.control or 0) for sign in (1, -1))
            found += [a.family.at(n) for n in counts if 0 < n < a.lane]
        found += [x.at(control) for x in rare for control in self._controls(x, lane, reach)]
        for family in self._families:
            if {*family.inputs, family.output} <= files and _suits(family, extent):
                controls = self._controls(family, lane, reach) if family.has_control else [None]
                found += (x for x in map(family.at, controls) if _is_within(x, lane, reach))
        return tuple(x for x in dict.fromkeys(found) if {*x.inputs, x.output} <= files)

    def _controls(self, family: OpFamily, lane: int, reach: int) -> Iterator[int | None]:
        if family.summary.unknowns:
            yield from range(8)
        elif family.is_shift:
            yield from self._counts(family.at(1).lane, lane, reach)
        elif not family.selections:
            yield from (0, 1, 0x10, 0x11) if reach == ACROSS_LANES else ()
        else:
            for control, sources in family.selections.items():
                if _is_regular(sources, family, lane, reach):
                    yield control

    def _counts(self, width: int, lane: int, reach: int) -> Iterator[int]:
        """Yield likely counts for a shift of lanes of `width` bits."""
        lane = lane or width
        # Terms have shifts by constants as fields, whose widths give the counts.
        fields = (lane - n for n in self._field_widths)
        numbers = dict.fromkeys([*self._problem.numbers[:6], *fields, *self._problem.numbers])
        given = [n for n in numbers if 0 < n < max(width, lane)][: 3 + 2 * reach]
        counts = [width - 1, width // 2, 1, lane - 1, *given, *(n - width for n in given)]
        counts += [*(lane - n for n in given), *(width + n - lane for n in given), 7, 8] * bool(
            reach
        )
        counts += range(1, 8) if lane == 8 and self._shifts_by_variables else ()
        yield from (count for count in dict.fromkeys(counts) if 0 < count < width)


def _suits(family: OpFamily, extent: int) -> bool:
    """Whether it works on vectors of that many bytes, or turns others into such."""
    slots = (family.summary.output, *family.summary.inputs)
    sizes = [each.size for each in slots if each.file is File.VECTOR]
    if not sizes or family.output is not File.VECTOR:
        return max(sizes, default=0) <= extent
    return sizes[0] == extent or sizes[0] < max(sizes)


def _is_within(operation: VectorOp, lane: int, reach: int) -> bool:
    family = operation.family
    if family.summary.copies and operation.inputs == (operation.output,):
        return family.is_scalar
    if family.summary.unknowns:
        return True
    if {*operation.inputs, operation.output} != {File.VECTOR}:
        return operation.work < SLOW and not (len(operation.inputs) == 2 and family.has_control)
    if operation.work > _MOST_WORK[reach] and len(operation.inputs) < 3:
        return False
    if reach == ACROSS_LANES or operation.lane == BITWISE:
        return True
    if reach == ANY_LANE:
        return operation.lane <= min(2 * max(lane, 16), WIDEST_LANE) or not lane
    is_shift = family.has_control and operation.lane in (max(lane, 16), lane // 2)
    return operation.lane == lane or is_shift or len(operation.inputs) == 3


def _is_regular(sources: Array, family: OpFamily, lane: int, reach: int) -> bool:
    """Whether a movement of bytes is the same in each lane, or moves halves or one element."""
    size, extent = len(sources), family.summary.output.size
    if family.output is not File.VECTOR:
        return not sources[0] or reach == ACROSS_LANES
    moved = sources[:extent]
    steps = np.where(moved == ZERO, 1000, moved - np.arange(extent))
    if not steps.any() or (steps == size).all():
        return False
    period = min(max(lane // 8, 2) * (1 + bool(reach)), 8)
    if (steps.reshape(-1, period) == steps[:period]).all():
        return bool((moved[:period] % size < period)[moved[:period] != ZERO].all())
    if reach < ACROSS_LANES:
        return False
    is_halves = bool((steps.reshape(-1, 8) == steps[::8, None]).all() and (steps % 8 == 0).all())
    is_splat = bool((moved[:BLOCK].reshape(-1, 4) == moved[:4]).all())
    is_shift = set(steps.tolist()) in ({1, 1000}, {2, 1000}, {4, 1000}, {-4, 1000})
    return (is_halves and extent == BLOCK) or (len(family.inputs) == 1 and (is_splat or is_shift))
