"""Every instruction of a program, as arrays, and the regions that they fall into."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..budget import Budget
from ..errors import InputError
from ..formats.image import Binary
from ..formats.sections import Section
from ..ir import Transfer, live_sets
from ..machine import Isa
from ..machine.flow import IndexEntry, Role, Shape

Numbers = NDArray[Any]  # of integers
Marks = NDArray[np.bool_]

NOWHERE = -1
ENDINGS = (Role.JUMP, Role.INDIRECT_JUMP, Role.RETURN, Role.TRAP)  # they do not go on
JUMPS = (Role.JUMP, Role.BRANCH)
CALLS = (Role.CALL, Role.INDIRECT_CALL)

_CHUNK = 1 << 16  # instructions


class CodeRange(NamedTuple):
    """A function, or what lies between two. The end of one that is not `sized` is a guess."""

    section: Section
    start: int
    end: int
    name: str = ""
    is_function: bool = False
    sized: bool = False


class InstructionIndex:
    """All instructions of a program as arrays, each as narrow as its values allow.

    Each region is decoded from its start.
    """

    def __init__(self, binary: Binary, starts: Mapping[int, str], budget: Budget) -> None:
        if binary.isa.flow is None:
            raise InputError(f"whole {binary.isa.name} programs cannot be analysed", binary.file)
        self.binary, self.flow = binary, binary.isa.flow()
        ordered = sorted(starts)
        self.regions = [
            r for section in binary.sections for r in _regions(section, starts, ordered)
        ]
        self.firsts = [0]  # of each region, and one more for the end
        self._numbers: dict[Shape, int] = {}
        columns = [np.empty(0, np.uint8) for _ in range(6)]
        for chunk in self._chunks(budget):
            columns = list(map(_extended, columns, chunk))
        # `target` is that of a direct jump or call, or of an operand relative to the counter.
        self.address, self.target, self.displacement, self.immediate, *rest = columns
        self.shape, self.size = rest
        self.shapes = list(self._numbers)
        self.role = np.array([shape.role for shape in self.shapes], np.uint8)[self.shape]
        self.accesses = np.array([shape.accesses for shape in self.shapes])[self.shape]
        self.region = np.repeat(np.arange(len(self.regions), dtype=np.int32), np.diff(self.firsts))

    def _chunks(self, budget: Budget) -> Iterator[tuple[Numbers, ...]]:
        """Decode a few regions at a time, so that few Python objects exist at once."""
        entries: list[IndexEntry] = []
        shifts: list[int] = []  # from the bytes before an instruction in the chunk to its address
        passed = 0
        for region in self.regions:
            if budget.exhausted:
                raise TimeoutError("the time ran out before all its code was read")
            data = self.binary.code_at(region.start, region.end - region.start)
            steps = list(
                self.flow.steps(data, None if self.binary.kind == "object" else region.start)
            )
            entries += steps
            shifts += [region.start - passed] * len(steps)
            passed += len(data)
            self.firsts.append(self.firsts[-1] + len(steps))
            if len(entries) > _CHUNK or region is self.regions[-1]:
                yield self._columns(entries, shifts)
                entries, shifts, passed = [], [], 0

    def _columns(self, entries: list[IndexEntry], shifts: list[int]) -> tuple[Numbers, ...]:
        sizes, shapes, distances, displacements, immediates = zip(*entries, strict=True)
        size = np.array(sizes, np.uint8)
        end = np.cumsum(size, dtype=np.int64) + shifts
        is_relative = [each is not None for each in distances]
        target = np.where(is_relative, end + [each or 0 for each in distances], NOWHERE)
        numbers = [self._numbers.setdefault(each, len(self._numbers)) for each in shapes]
        return (
            end - size,
            _narrowed(target),
            *map(_narrowed, (displacements, immediates, numbers)),
            size,
        )

    def __len__(self) -> int:
        return len(self.address)

    def having(self, *roles: Role) -> Marks:
        return _among(self.role, roles, max(Role) + 1)

    def of_shapes(self, numbers: Iterable[int]) -> Marks:
        return _among(self.shape, list(numbers), len(self.shapes))

    def in_regions(self, numbers: ArrayLike) -> Marks:
        return _among(self.region, numbers, len(self.regions))

    def holding(self, addresses: ArrayLike) -> Numbers:
        """Return the instruction that each address lies in, or NOWHERE."""
        wanted = np.asarray(addresses, np.int64)
        found = np.searchsorted(self.address, wanted, "right") - 1
        inside = (found >= 0) & (wanted < self.address[found] + self.size[found])
        return np.where(inside, found, NOWHERE)

    def starting(self, addresses: ArrayLike) -> Numbers:
        """Return the instruction that starts at each address, or NOWHERE."""
        found = self.holding(addresses)
        return np.where(self.address[found] == addresses, found, NOWHERE)

    def marks(self, indexes: Numbers) -> Marks:
        marked = np.zeros(len(self), bool)
        marked[indexes[indexes != NOWHERE]] = True
        return marked

    def span(self, region: int) -> slice:
        return slice(self.firsts[region], self.firsts[region + 1])


@cache
def transfer_of(isa: Isa, shape: Shape) -> Transfer:
    """Return what a shape does to liveness. Calls and returns read all here; see `Calls`."""
    if shape.instruction:
        return live_sets(isa).transfer(shape.instruction)
    return Transfer.of_sets(0) if shape.role is Role.JUMP else reading_all_but(isa, 0)


@cache
def reading_all_but(isa: Isa, dead: int) -> Transfer:
    return Transfer.of_sets(live_sets(isa).everything & ~dead, dead)


def _among(column: Numbers, chosen: ArrayLike, limit: int) -> Marks:
    """Return `np.isin` for numbers below `limit`, with no temporary as large as the column."""
    marks: Marks = np.isin(np.arange(limit), chosen)[column]
    return marks


def _extended(column: Numbers, more: Numbers) -> Numbers:
    """Append in place, so that the whole never exists twice. The column widens if it must."""
    column = column.astype(np.result_type(column, more), copy=False)
    column.resize(len(column) + len(more), refcheck=False)
    column[-len(more) :] = more
    return column


def _narrowed(values: ArrayLike) -> Numbers:
    wide = np.asarray(values, np.int64)
    narrow = wide.astype(np.int32)
    return narrow if np.array_equal(narrow, wide) else wide


def list_program(binary: Binary, budget: Budget) -> InstructionIndex:
    listing = InstructionIndex(binary, binary.starts, budget)
    if binary.kind != "pe":
        return listing
    # Most of its functions are in no table. It is only ever scanned, so a guess does no harm.
    called = listing.starting(listing.target[listing.having(Role.CALL)])
    real = np.flatnonzero(listing.role != Role.PADDING)
    set_apart = real[1:][listing.having(*ENDINGS)[real[:-1]] & (np.diff(real) > 1)]
    jumped_to = listing.starting(listing.target[listing.having(*JUMPS)])
    starts = listing.marks(called) | listing.marks(set_apart) & ~listing.marks(jumped_to)
    guessed = dict.fromkeys(listing.address[starts].tolist(), "")
    return InstructionIndex(binary, guessed | dict(binary.starts), budget)


def _regions(
    section: Section, starts: Mapping[int, str], ordered: list[int]
) -> Iterator[CodeRange]:
    """Yield the functions of a section and the gaps between them. Overlapping ones are joined."""
    functions: list[CodeRange] = []
    for each in section.functions:
        end = min(each.address + each.size, section.end)
        if functions and each.address < functions[-1].end:
            functions[-1] = functions[-1]._replace(end=max(end, functions[-1].end))
        else:
            functions.append(CodeRange(section, each.address, end, each.name, True, True))
    sized = {each.start: each for each in functions}
    inside = ordered[bisect_left(ordered, section.address) : bisect_left(ordered, section.end)]
    edges = sorted({section.address, section.end, *inside, *sized, *(f.end for f in functions)})
    reached = section.address
    for start, end in pairwise(edges):
        if start == reached:
            guess = CodeRange(section, start, end, starts.get(start, ""), start in starts)
            yield (region := sized.get(start, guess))
            reached = region.end
