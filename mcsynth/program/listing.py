"""Every instruction of a program, as arrays, and the regions that they fall into."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..budget import Budget
from ..errors import InputError
from ..formats.image import Binary
from ..formats.sections import Section
from ..machine.flow import IndexEntry, Role, Shape

Numbers = NDArray[np.int64]
Marks = NDArray[np.bool_]

NOWHERE = -1
ENDINGS = (Role.JUMP, Role.INDIRECT_JUMP, Role.RETURN, Role.TRAP)  # they do not go on
JUMPS = (Role.JUMP, Role.BRANCH)
CALLS = (Role.CALL, Role.INDIRECT_CALL)


class CodeRange(NamedTuple):
    """A function, or what lies between two. The end of one that is not `sized` is a guess."""

    section: Section
    start: int
    end: int
    name: str = ""
    is_function: bool = False
    sized: bool = False


class InstructionIndex:
    """Instructions go by their index. Each region is decoded from its start."""

    def __init__(self, binary: Binary, starts: Mapping[int, str], budget: Budget) -> None:
        if binary.isa.flow is None:
            raise InputError(f"whole {binary.isa.name} programs cannot be analysed", binary.file)
        self.binary, self.flow = binary, binary.isa.flow()
        ordered = sorted(starts)
        self.regions = [
            r for section in binary.sections for r in _regions(section, starts, ordered)
        ]
        self.firsts = [0]  # of each region, and one more for the end
        distinct: dict[IndexEntry, int] = {}
        numbers = array("i")
        for region in self.regions:
            if budget.exhausted:
                raise TimeoutError("the time ran out before all its code was read")
            offset = region.start - region.section.address
            steps = self.flow.steps(
                region.section.data[offset : offset + region.end - region.start]
            )
            numbers.extend([distinct.setdefault(step, len(distinct)) for step in steps])
            self.firsts.append(len(numbers))

        def column(values: list[int], kind: type = np.int64) -> Numbers:
            return np.take(np.array(values, kind), numbers)

        shapes: dict[Shape, int] = {}
        self.shape = column([shapes.setdefault(s.shape, len(shapes)) for s in distinct], np.int32)
        self.shapes = list(shapes)
        self.role = np.array([shape.role for shape in shapes], np.uint8)[self.shape]
        self.accesses = np.array([shape.accesses for shape in shapes])[self.shape]
        self.size = column([step.size for step in distinct], np.uint8)
        self.displacement = column([step.displacement for step in distinct])
        self.immediate = column([step.immediate for step in distinct])
        self.region = np.repeat(np.arange(len(self.regions), dtype=np.int32), np.diff(self.firsts))
        passed = np.cumsum(self.size, dtype=np.int64) - self.size
        shifts = np.array([each.start for each in self.regions]) - passed[self.firsts[:-1]]
        self.address: Numbers = passed + shifts[self.region]
        # Of a direct jump or call, or of an operand that counts from the program counter.
        self.target = np.where(
            column([step.distance is not None for step in distinct], bool),
            self.address + self.size + column([step.distance or 0 for step in distinct]),
            NOWHERE,
        )

    def __len__(self) -> int:
        return len(self.address)

    def having(self, *roles: Role) -> Marks:
        return np.isin(self.role, np.array(roles, np.uint8))

    def holding(self, addresses: ArrayLike) -> Numbers:
        """The instruction that each address lies in, or NOWHERE."""
        wanted = np.asarray(addresses, np.int64)
        found = np.searchsorted(self.address, wanted, "right") - 1
        inside = (found >= 0) & (wanted < self.address[found] + self.size[found])
        return np.where(inside, found, NOWHERE)

    def starting(self, addresses: ArrayLike) -> Numbers:
        """The instruction that starts at each address, or NOWHERE."""
        found = self.holding(addresses)
        return np.where(self.address[found] == addresses, found, NOWHERE)

    def marks(self, indexes: Numbers) -> Marks:
        marked = np.zeros(len(self), bool)
        marked[indexes[indexes != NOWHERE]] = True
        return marked

    def span(self, region: int) -> slice:
        return slice(self.firsts[region], self.firsts[region + 1])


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
    """Functions that overlap make one region."""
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
