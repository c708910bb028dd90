"""The memory cells that a program may touch, and when."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple

from ...machine import Access, Isa
from ...machine.idioms import pushes
from ...spec import Spec
from ...spec.ordered import Event
from ...term import Term, concat, extract, may_overlap, offset, subterms
from ...term.operators import LOAD, STORE
from .values import Values


@dataclass(eq=False)
class AccessCell:
    """One access. Sets of the spec's stores are masks, with a bit for each in their order.

    A read that an ordered spec requires counts as a store.
    """

    address: Term
    content: Term
    after: int  # stores that must have been made
    before: int  # stores that must not have been made
    stores: int = 0  # those that this one makes
    made_by: int = 0  # the store whose value a read gets back
    permits: list[tuple[int, Access]] = field(default_factory=list)  # each with its offset


def store_chain(memory: Term) -> list[Term]:
    """The stores that lead to `memory`, earliest first."""
    chain = []
    while memory.op is STORE:
        chain.append(memory)
        memory = memory.args[0]
    return chain[::-1]


def _inside(address: Term, size: int, region: Term, region_size: int) -> bool:
    distance = offset(address, region)
    return distance is not None and 0 <= distance <= region_size - size


class _Act(NamedTuple):
    """A store, or a read that must be made. `shared` ones are the events of an ordered spec."""

    address: Term
    content: Term
    memory: Term  # afterwards
    writes: bool
    shared: bool

    @property
    def span(self) -> tuple[Term, int]:
        return self.address, self.content.width // 8


def _acts(spec: Spec) -> Iterator[_Act]:
    events: dict[Term, list[Event]] = {}
    for event in spec.events:
        events.setdefault(event.memory, []).append(event)
    for memory in (spec.isa.initial_memory, *store_chain(spec.memory)):
        if memory.args:
            earlier, address, content = memory.args
            shared = any(event.kind == "write" for event in events.get(earlier, ()))
            yield _Act(address, content, memory, True, shared)
        for event in events.get(memory, ()):
            if event.kind == "read":
                yield _Act(event.address, event.result, memory, False, True)


@cache
def _has_pushes(isa: Isa) -> bool:
    return any(pushes(isa, isa.registers[0]))


class MemoryCells:
    def __init__(self, spec: Spec, values: Values, roots: list[Term], every_store: bool) -> None:
        """With `every_store`, even one that is overwritten is required: it may be a spill."""
        self._spec, self._values = spec, values
        self._acts = list(_acts(spec))
        self.count = len(self._acts)
        self.stack_references = [values.of(term) for term in spec.stack_values]
        self.may_be_stack: Callable[[int], bool] = cache(self._may_be_stack)
        self.left_behind: int | None = None  # a level to which the stack pointer does not return
        if every_store or not _has_pushes(spec.isa):
            self._fix_the_frame()
        self.required = sum(
            (act.shared or every_store) << index for index, act in enumerate(self._acts)
        )
        self.reads: list[AccessCell] = []
        self.writes: list[AccessCell] = []
        self._collect(roots)

    def _fix_the_frame(self) -> None:
        """Let the stack pointer go only to its lowest level, and from there to its last."""
        values, pointer = self._values, self._spec.isa.stack_pointer
        first, last = values.of(pointer.initial), values.of(self._spec.goals[pointer].value)
        depths = {level: values.distance(level, first) for level in (first, *self.stack_references)}
        if None not in depths.values():
            self.stack_references = [first, min(depths, key=lambda at: depths[at] or 0), last]
            self.may_be_stack = self.stack_references.__contains__
            self.left_behind = None if first == last else first

    def _collect(self, roots: list[Term]) -> None:
        """A store is required if it shows at the end, or if a load that matters may see it."""
        acts = self._acts
        versions = {act.memory: index + 1 for index, act in enumerate(acts) if act.writes}
        versions[self._spec.isa.initial_memory] = 0
        seen = dict.fromkeys([*versions, *(act.content for act in acts if not act.writes)])

        def require(roots: list[Term]) -> None:
            for term in subterms(roots, known=seen):
                seen[term] = None
                if term.op is LOAD and term.args[0] in versions:
                    cell = self._cell(term.args[1], term, versions[term.args[0]])
                    self.required |= cell.after
                    self.reads.append(cell)

        require(roots)
        for index, act in reversed(list(enumerate(acts))):
            covers = (*(a.span for a in acts[index + 1 :] if a.writes), *self._spec.free_bytes)
            if not act.writes:
                self.required |= self._cell(act.address, act.content, index).after
            elif not any(_inside(*act.span, *later) for later in covers):
                self.required |= 1 << index
            if self.required >> index & 1:
                require([act.address, act.content])
        events = []
        for index, act in enumerate(acts):
            cell = self._cell(act.address, act.content, index, 1 << index, act.shared)
            if act.shared:
                events.append((self.writes if act.writes else self.reads, cell))
                continue
            self.writes.append(cell)
            self.reads.append(self._cell(act.address, act.content, index + 1))
            self.reads[-1].after &= self.required | 1 << index
            self.reads[-1].made_by = 1 << index
        self._join_writes()
        self.reads += [narrow for cell in self.reads for narrow in self._parts(cell)]
        for cells, cell in events:  # these are neither joined nor split
            cells.append(cell)
        self.reads = [cell for cell in self.reads if self._permit(cell, False)]
        self.writes = [cell for cell in self.writes if self._permit(cell, True)]

    def _cell(
        self, address: Term, content: Term, version: int, stores: int = 0, shared: bool = False
    ) -> AccessCell:
        clashes, writes = 0, stores and self._acts[version].writes
        for index, act in enumerate(self._acts):
            overlaps = may_overlap(address, content.width // 8, act.address, act.content.width // 8)
            if (overlaps and (writes or act.writes)) or (shared and act.shared):
                clashes |= 1 << index
        earlier = clashes & (1 << version) - 1
        return AccessCell(
            address,
            content,
            earlier & self.required if stores else earlier,
            clashes & ~earlier,
            stores,
        )

    def _join_writes(self) -> None:
        """Offer neighbouring stores as one, up to a word."""
        isa = self._spec.isa
        narrow = [cell for cell in self.writes if cell.content.width < isa.word]
        while narrow:
            joined = []
            for low in narrow:
                for high in narrow:
                    size, both = low.content.width // 8, low.stores | high.stores
                    if high.content.width == 8 * size and offset(high.address, low.address) == size:
                        halves = (high.content, low.content)
                        content = concat(*halves[:: 1 if isa.byte_order == "little" else -1])
                        after, before = (low.after | high.after) & ~both, low.before | high.before
                        joined.append(AccessCell(low.address, content, after, before, both))
            self.writes += joined
            narrow = [cell for cell in joined if cell.content.width < isa.word]

    def _parts(self, cell: AccessCell) -> list[AccessCell]:
        whole, little = cell.content.width, self._spec.isa.byte_order == "little"
        return [
            AccessCell(
                cell.address + (low if little else whole - width - low) // 8,
                extract(cell.content, low, width),
                cell.after,
                cell.before,
                made_by=cell.made_by,
            )
            for width in (8, 16, 32)
            if width < whole
            for low in range(0, whole - width + 1, width)
        ]

    def _permit(self, cell: AccessCell, writes: bool) -> bool:
        for access in self._spec.allowed:
            distance = offset(access.address, cell.address)
            overlaps = distance is not None and -access.size < distance < cell.content.width // 8
            usable = overlaps and (access.writes or not writes)
            if usable and self._values.samples[access.guard].all():
                cell.permits.append((distance or 0, access))
        return _covered(cell, cell.permits)

    def is_legal(self, cell: AccessCell, level: int) -> bool:
        """Whether a signal handler cannot interfere while the stack pointer is at `level`."""
        values = self._values
        height = values.distance(values.of(cell.address), level)
        if height is not None and height >= -self._spec.red_zone:
            return True
        depths = (values.distance(values.of(access.level), level) for _, access in cell.permits)
        deep_enough = (depth is not None and depth >= 0 for depth in depths)
        return _covered(cell, [p for p, ok in zip(cell.permits, deep_enough, strict=True) if ok])

    def _may_be_stack(self, value: int) -> bool:
        if self._values.widths[value] != self._spec.isa.word:
            return False
        distances = (self._values.distance(value, other) for other in self.stack_references)
        known = [distance for distance in distances if distance is not None]
        return bool(known) and min(known) <= 0 <= max(known)


def adjacent_cells(
    cells: list[AccessCell], values: Values, width: int
) -> Iterator[tuple[AccessCell, AccessCell]]:
    """Yield each cell of this width with one that follows it in memory."""
    at: dict[int, list[AccessCell]] = {}
    for cell in cells:
        if cell.content.width == width:
            at.setdefault(values.of(cell.address), []).append(cell)
    for address, lows in at.items():
        yield from product(lows, at.get(values.plus(address, width // 8), ()))


def _covered(cell: AccessCell, permits: list[tuple[int, Access]]) -> bool:
    return all(
        any(start <= byte < start + access.size for start, access in permits)
        for byte in range(cell.content.width // 8)
    )
