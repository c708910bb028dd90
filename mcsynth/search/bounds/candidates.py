"""The sketches of one length that dataflow and symmetry leave to be tried."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product

import numpy as np

from ...machine import ImmediateKind, MemoryKind, Program, RegisterKind
from ...spec import Spec
from ...term import TRUE, Term, extract, insert, leaves, var
from .nodes import Array
from .requirements import Requirements, mask_of, members, spec_terms
from .shapes import InstructionShape, ShapeCatalog


class Candidates:
    """A sketch of one instruction is a row of `table`: a shape, and its stand-ins' locations.

    No shorter program may be correct. Then every instruction of a correct one gives something
    that is used, or it could be dropped.
    """

    def __init__(
        self,
        catalog: ShapeCatalog,
        shapes: Sequence[InstructionShape],
        spec: Spec,
        required: Requirements,
        length: int,
    ) -> None:
        self.catalog, self.length, self._required = catalog, length, required
        self.shapes = list({_effect(shape): shape for shape in reversed(shapes)}.values())[::-1]
        most = max((len(shape.ranges) for shape in self.shapes), default=0)
        spare, follows = 0, np.zeros(catalog.memory + 1, np.int64)
        for alike in _interchangeable(catalog, self.shapes, spec):
            spare |= sum(1 << location for location in alike[most * length :])
            follows[alike[1:]] = 1 << np.array(alike[:-1], np.int64)
        bindings = [_bindings(shape.ranges, spare, most) for shape in self.shapes]
        numbers = np.repeat(np.arange(len(bindings)), [len(each) for each in bindings])
        self.table = np.column_stack([numbers, np.concatenate(bindings)]).astype(np.int32)
        self._written = self._located([shape.written for shape in self.shapes])
        self._read = self._located([shape.read for shape in self.shapes])
        # Of interchangeable registers, one is brought in only after the one before it.
        self._used, self._awaited = np.zeros((2, len(self.table)), np.int64)
        for column in self.table.T[1:]:
            self._awaited |= follows[column] & ~self._used
            self._used |= np.where(column < 0, 0, 1 << column.astype(np.int64))
        related = set(leaves([spec.relation]))
        locations = spec.isa.locations
        cared = mask_of(not spec.goals[at].is_free or at.final in related for at in locations)
        stack_pointer = 1 << catalog.slots[spec.isa.stack_pointer.initial]
        self._kept = 1 << catalog.memory | stack_pointer  # these bear on later accesses too
        self._cared = cared | self._kept

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], Array]]:
        """The rest of a program, with all the first instructions that may go before it."""
        changed = self._required.changed | bool(self._required.bytes_written) << self.catalog.memory
        return self._before((), self._cared, changed | 1 << self.catalog.memory, changed, 0)

    def havocs(self) -> tuple[list[dict[int, Term]], Array]:
        """The ways to write unknown values where some sketch writes, and each sketch's way.

        If the rest of a program fails after one of them, it does after all its sketches.
        """
        catalog = self.catalog
        initial = {slot: leaf for leaf, slot in catalog.slots.items()}

        def keeps_upper_half(slot: int, new: Term) -> bool:
            return new.width > 1 and _upper_half(new) is _upper_half(initial[slot])

        halves = [
            sum(keeps_upper_half(slot, new) << slot for slot, new in shape.writes.items())
            for shape in self.shapes
        ]
        wholly = [shape.written & ~half for shape, half in zip(self.shapes, halves, strict=True)]
        kinds: dict[tuple[int, int], int] = {}
        keys = zip(self._written.tolist(), self._located(wholly).tolist(), strict=True)
        numbers = np.array([kinds.setdefault(key, len(kinds)) for key in keys])

        @cache
        def havocked(slot: int, whole: int) -> Term:
            old = initial[slot]
            if whole:
                return var("unknown", old.width or 1)
            return insert(old, var("unknown", old.width // 2), 0)

        return [
            {slot: havocked(slot, whole >> slot & 1) for slot in members(written)}
            for written, whole in kinds
        ], numbers

    def sketch(self, rows: Sequence[int]) -> Program:
        chosen = (self.table[row].tolist() for row in rows)
        return tuple(self.shapes[shape].bound(binding) for shape, *binding in chosen)

    def _before(
        self, rest: tuple[int, ...], live: int, sources: int, unwritten: int, used: int
    ) -> Iterator[tuple[tuple[int, ...], Array]]:
        """`sources` is what the changed locations are computed from by `rest`."""
        rows = np.flatnonzero((self._written & live != 0) & (self._awaited & ~used == 0))
        if len(rest) + 1 == self.length:
            written = self._written[rows]
            reached = sources & ~written | self._read[rows] * (written & sources != 0)
            yield rest, rows[(unwritten & ~written | self._required.inputs & ~reached) == 0]
            return
        # Those that write what must change are the likeliest to end an answer.
        for row in rows[np.argsort(self._written[rows] & unwritten == 0, kind="stable")].tolist():
            yield from self._before(
                (row, *rest),
                self._live_before(row, live) | self._kept,
                self._live_before(row, sources),
                unwritten & ~int(self._written[row]),
                used | int(self._used[row]),
            )

    def _live_before(self, row: int, live: int) -> int:
        catalog, (number, *binding) = self.catalog, self.table[row].tolist()
        shape: InstructionShape = self.shapes[number]
        places: list[int] = [*range(catalog.first_stand_in), *binding]
        read = shape.read_for(slot for slot in shape.writes if live >> places[slot] & 1)
        live = live & ~int(self._written[row]) | read & (1 << catalog.address) - 1
        for slot in range(catalog.address, read.bit_length()):
            if read >> slot & 1:
                live |= catalog.registers if slot == catalog.address else 1 << places[slot]
        return live

    def _located(self, masks: list[int]) -> Array:
        """For each sketch, the locations in its shape's mask of slots."""
        catalog, slots = self.catalog, np.array(masks, np.int64)[self.table[:, 0]]
        located: Array = slots & (1 << catalog.address) - 1
        located |= (slots >> catalog.address & 1) * catalog.registers
        for slot, column in enumerate(self.table.T[1:], catalog.first_stand_in):
            located |= (slots >> slot & 1) << np.maximum(column, 0)
        return located


def _upper_half(term: Term) -> Term:
    return extract(term, term.width // 2, term.width // 2)


def _effect(shape: InstructionShape) -> object:
    """Shapes that agree in this do the same, for the same registers and constants."""
    kinds = shape.instruction.form.kinds
    constants = tuple(
        kind for kind in kinds if not isinstance(kind, RegisterKind) and _is_sparse(kind)
    )
    writes = frozenset(shape.writes.items())
    return writes, shape.faults, shape.accesses, shape.ranges, shape.modes, constants


@cache
def _is_sparse(kind: ImmediateKind | MemoryKind) -> bool:
    """Whether a kind holds only some of the numbers that its hole can be."""
    constant = kind.displacement if isinstance(kind, MemoryKind) else kind
    return constant.admits(var("hole", constant.width)) is not TRUE


@lru_cache(maxsize=1024)
def _bindings(ranges: tuple[int, ...], spare: int, columns: int) -> Array:
    choices = (members(mask & ~spare) for mask in ranges)
    padding = (-1,) * (columns - len(ranges))
    rows = [each + padding for each in product(*choices) if len(set(each)) == len(each)]
    return np.array(rows, np.int32).reshape(len(rows), columns)


def _interchangeable(
    catalog: ShapeCatalog, shapes: Sequence[InstructionShape], spec: Spec
) -> list[list[int]]:
    """Sets of registers that neither the spec nor any form can tell apart."""
    masks = {mask for shape in shapes for mask in shape.ranges}
    named = 0
    for form in dict.fromkeys(shape.instruction.form for shape in shapes):
        named |= catalog.named_by(form)
        for kind in catalog.open_kinds(form):
            masks.update(catalog.styles(kind.bases).values(), catalog.styles(kind.indexes).values())
    mentioned = {spec.isa.stack_pointer.initial, *leaves(spec_terms(spec))}
    alike: dict[object, list[int]] = {}
    for slot, register in enumerate(spec.isa.registers):
        goal = spec.goals[register]
        plain = goal.is_free or (goal.value is register.initial and goal.care.is_const)
        if (
            plain
            and not named >> slot & 1
            and mentioned.isdisjoint([register.initial, register.final])
        ):
            key = goal.care, frozenset(mask for mask in masks if mask >> slot & 1)
            alike.setdefault(key, []).append(slot)
    return list(alike.values())
