"""The loads and stores that vector code may make for a spec, wider ones than its own included."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from ...machine import Address, Isa
from ...spec import Goal, Spec
from ...term import (
    TRUE,
    Term,
    const,
    from_lanes,
    leaves,
    linear_form,
    load,
    may_overlap,
    offset,
    subterms,
)
from ...term.lanewise import Slicer
from ...term.operators import LOAD, SYMBOL
from ..guided.cells import store_chain
from .nodes import VersionedCell

_Stores = list[tuple[VersionedCell, Goal]]
_MOST_LOADS = 24


class MemoryPlan:
    """In an ordered spec the accesses stay as they are, and a version counts all that precede."""

    def __init__(self, spec: Spec, size: int) -> None:
        self._spec, self._size, self.is_ordered = spec, size, spec.frame is not None
        self._stores = store_chain(spec.memory)
        self._memories = [spec.isa.initial_memory, *self._stores]
        self.loaded: dict[VersionedCell, Term] = {}  # with the value of each
        self.required: list[VersionedCell] = []  # loads that must be made
        if self.is_ordered:
            self.layouts = [self._events()]
            return
        roots = [*spec.goal_values, *(each.args[2] for each in self._stores)]
        reads = [t for t in subterms(roots) if t.op is LOAD and t.args[0] in self._memories]
        cells = [
            VersionedCell(x.args[1], x.width // 8, self._memories.index(x.args[0])) for x in reads
        ]
        tiles = [tile for cell in cells for tile in self._tiles(cell)]
        for cell in (*tiles, *cells):
            if cell.size <= size and address_of(spec.isa, cell) and len(self.loaded) < _MOST_LOADS:
                self.loaded[cell] = self.value_of(cell)
        own = [
            (
                VersionedCell(each.args[1], each.args[2].width // 8, index),
                Goal.exactly(each.args[2]),
            )
            for index, each in enumerate(self._stores)
            if not self._is_free(each.args[1], each.args[2].width // 8)
        ]
        layouts = dict.fromkeys(tuple(self._joined(own, widest)) for widest in (size, 16, 8))
        self.layouts = [list(each) for each in layouts if len(each) <= len(own) or not layouts]
        self.layouts += [own] * (own not in self.layouts and all(c.size <= size for c, _ in own))
        self.layouts = self.layouts or [list(next(iter(layouts)))]

    def value_of(self, cell: VersionedCell) -> Term:
        known = self.loaded.get(cell)
        return known or load(self._memories[cell.version], cell.address, 8 * cell.size)

    def must_keep_order(self, a: VersionedCell, b: VersionedCell) -> bool:
        return self.is_ordered or may_overlap(a.address, a.size, b.address, b.size)

    def _readable(self, address: Term) -> set[int]:
        """Return the bytes that the spec surely reads, as distances from an address."""
        reads = (each for each in self._spec.allowed if each.guard is TRUE and not each.writes)
        spans = ((offset(each.address, address), each.size) for each in reads)
        return {at + n for at, size in spans if at is not None for n in range(size)}

    def _tiles(self, cell: VersionedCell) -> Iterator[VersionedCell]:
        """Yield the widest loads that cover the run of readable bytes in which a cell lies."""
        readable, start, end = self._readable(cell.address), 0, 0
        while start - 1 in readable:
            start -= 1
        while end in readable:
            end += 1
        for at, size in _cover(start, end, self._size):
            if at < cell.size and at + size > 0 and size != cell.size:
                yield VersionedCell(_plus(cell.address, at), size, cell.version)

    def _is_free(self, address: Term, size: int) -> bool:
        spans = ((offset(address, start), length) for start, length in self._spec.free_bytes)
        return any(at is not None and 0 <= at <= length - size for at, length in spans)

    def _joined(self, stores: _Stores, widest: int) -> Iterator[tuple[VersionedCell, Goal]]:
        """Yield the widest stores that do the work of each series through one pointer."""
        slicer = Slicer()
        for _, group in groupby(stores, lambda each: linear_form(each[0].address)[0]):
            series = list(group)
            base = series[0][0].address
            written = {
                (offset(cell.address, base) or 0) + n: (goal.value, n, cell.version)
                for cell, goal in series
                for n in range(cell.size)
            }
            for start, end in _runs(sorted(written)):
                for at, size in _cover(start, end, widest):
                    parts = [written[at + n] for n in range(size)]
                    fields = (list(run) for _, run in groupby(parts, lambda part: part[2]))
                    value = from_lanes(slicer(x[0][0], 8 * x[0][1], 8 * len(x)) for x in fields)
                    version = max(part[2] for part in parts)
                    yield VersionedCell(_plus(base, at), size, version), Goal.exactly(value)

    def _events(self) -> _Stores:
        stores = []
        for index, event in enumerate(self._spec.events):
            cell = VersionedCell(event.address, event.value.width // 8, index)
            if event.kind == "write":
                stores.append((cell, Goal.exactly(event.value)))
            elif event.kind == "read":
                self.loaded[cell] = event.result
                self.required.append(cell)
        for term in subterms([*self._spec.goal_values, *(goal.value for _, goal in stores)]):
            if term.op is LOAD and term not in self.loaded.values():  # from a private frame
                before = (n for n, x in enumerate(self._spec.events) if x.memory is term.args[0])
                version = next(before, len(self._spec.events))
                self.loaded[VersionedCell(term.args[1], term.width // 8, version)] = term
        return stores


def _runs(numbers: Sequence[int]) -> Iterator[tuple[int, int]]:
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield run[0], run[-1] + 1


def _cover(start: int, end: int, widest: int) -> Iterator[tuple[int, int]]:
    """Yield the starts and sizes, powers of two, of few spans that make up a run."""
    while start < end:
        size = min(widest, 1 << (end - start).bit_length() - 1)
        yield start, size
        start += size


def _plus(address: Term, distance: int) -> Term:
    return address + distance if distance else address


def address_of(isa: Isa, cell: VersionedCell) -> Address | None:
    """Return an operand for a cell over the initial registers, if its address is such a sum."""
    addends, number = linear_form(cell.address)
    displacement, registers = const(number, isa.word), []
    for term, factor in addends.items():
        if register := next((at for at in isa.registers if at.initial is term), None):
            registers.append((factor, register is not isa.stack_pointer, register.name, register))
        elif factor == 1 and all(each.op is SYMBOL for each in leaves([term])):
            displacement = term + displacement
        else:
            return None
    registers.sort()
    base = registers.pop(0)[-1] if registers and registers[0][0] == 1 else None
    if len(registers) > 1:
        return None
    scale, *_, index = registers[0] if registers else (1, None)
    return Address(8 * cell.size, displacement, base, index, scale)
