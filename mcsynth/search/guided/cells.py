"""The memory cells that a program may touch, and when."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

from ...machine import Access
from ...spec import Spec
from ...term import Term, concat, extract, offset, subterms
from ...term.operators import LOAD, STORE
from .values import Values


@dataclass(eq=False)
class Cell:
    """One access. Sets of the spec's stores are masks, with a bit for each in their order."""

    address: Term
    content: Term
    after: int  # stores that must have been made
    before: int  # stores that must not have been made
    stores: int = 0  # those that this one makes; none for a read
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


class Cells:
    def __init__(self, spec: Spec, values: Values, roots: list[Term]) -> None:
        self._spec, self._values = spec, values
        self._chain = store_chain(spec.memory)
        self._spans = [(store.args[1], store.args[2].width // 8) for store in self._chain]
        self.stack_references = [values.of(term) for term in spec.stack_values]
        self.may_be_stack = cache(self._may_be_stack)
        self.required = 0
        self.reads: list[Cell] = []
        self.writes: list[Cell] = []
        self._collect(roots)

    def _collect(self, roots: list[Term]) -> None:
        """A store is required if it shows at the end, or if a load that matters may see it."""
        versions = {store: index + 1 for index, store in enumerate(self._chain)}
        versions[self._spec.isa.initial_memory] = 0
        seen = dict.fromkeys(versions)
        regions = self._spec.free_bytes

        def require(roots: list[Term]) -> None:
            for term in subterms(roots, known=seen):
                seen[term] = None
                if term.op is LOAD and term.args[0] in versions:
                    cell = self._cell(term.args[1], term, versions[term.args[0]])
                    self.required |= cell.after
                    self.reads.append(cell)

        require(roots)
        for index, span in reversed(list(enumerate(self._spans))):
            if not any(_inside(*span, *later) for later in (*self._spans[index + 1 :], *regions)):
                self.required |= 1 << index
            if self.required >> index & 1:
                require(list(self._chain[index].args[1:]))
        for index, store in enumerate(self._chain):
            _, address, content = store.args
            self.writes.append(self._cell(address, content, index, stores=1 << index))
            self.reads.append(self._cell(address, content, index + 1))
            self.reads[-1].after &= self.required | 1 << index
            self.reads[-1].made_by = 1 << index
        self._join_writes()
        self.reads += [narrow for cell in self.reads for narrow in self._parts(cell)]
        self.reads = [cell for cell in self.reads if self._permit(cell)]
        self.writes = [cell for cell in self.writes if self._permit(cell)]

    def _cell(self, address: Term, content: Term, version: int, stores: int = 0) -> Cell:
        clashes = 0
        for index, (other, size) in enumerate(self._spans):
            distance = offset(address, other)
            if distance is None or -content.width // 8 < distance < size:
                clashes |= 1 << index
        earlier = clashes & (1 << version) - 1
        return Cell(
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
                        joined.append(Cell(low.address, content, after, before, both))
            self.writes += joined
            narrow = [cell for cell in joined if cell.content.width < isa.word]

    def _parts(self, cell: Cell) -> list[Cell]:
        whole, little = cell.content.width, self._spec.isa.byte_order == "little"
        return [
            Cell(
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

    def _permit(self, cell: Cell) -> bool:
        for access in self._spec.allowed:
            distance = offset(access.address, cell.address)
            overlaps = distance is not None and -access.size < distance < cell.content.width // 8
            usable = overlaps and (access.writes or not cell.stores)
            if usable and self._values.samples[access.guard].all():
                cell.permits.append((distance or 0, access))
        return _covered(cell, cell.permits)

    def is_legal(self, cell: Cell, level: int) -> bool:
        """Whether a signal handler cannot interfere while the stack pointer is at `level`."""
        values = self._values
        height = values.distance(values.of(cell.address), level)
        if height is not None and height >= -self._spec.isa.red_zone:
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


def _covered(cell: Cell, permits: list[tuple[int, Access]]) -> bool:
    return all(
        any(start <= byte < start + access.size for start, access in permits)
        for byte in range(cell.content.width // 8)
    )
