"""All instructions of some forms over some registers, kept from one search to the next."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache

import numpy as np

from ...errors import InputError
from ...machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from ...machine.effects import Effects, effects
from ...machine.operands import mapped, renaming, same_part, stand_in
from ...term import Term, const, extract
from ...term.tape import Array
from .shapes import INPUTS, SHAPE, count_operands, hole, shape, tapes_of

# A state has a slot for each flag and register in play; values that never change come after.
STATE_SLOTS = 24
NOISE_SLOT, SOLVED_SLOT, ZERO_SLOT, ONE_SLOT, FIRST_FREE_SLOT = range(STATE_SLOTS, STATE_SLOTS + 5)

UNENCODABLE = 1 << 12

# An instruction as the kernel sees it. Sets of slots are bit masks.
MOVE = np.dtype(
    [
        *[(name, np.int32) for name in ("reads", "needs", "writes", "undefines", "cost")],
        *[(name, np.int32) for name in ("table", "row")],
        *[(name, np.int8) for name in ("rarity", "traits", "solves", "copies", "immediate")],
        ("tier", np.int8),
        ("covered", bool),  # as a last step, a move with a solved immediate does its work
        ("tapes", np.int32, STATE_SLOTS),
        ("bind", np.uint8, INPUTS),  # the slot of each input of its tapes
    ],
    align=True,
)

InstructionCost = Callable[[Instruction], int]


def slot_order(isa: Isa, registers: Sequence[Location]) -> dict[Location, int]:
    return {place: slot for slot, place in enumerate((*isa.flags, *registers))}


@lru_cache(maxsize=16)
def form_groups(isa: Isa, forms: tuple[Form, ...]) -> list[FormGroup]:
    by_width = defaultdict(list)
    for form in forms:
        if not any(isinstance(kind, MemoryKind) and kind.width for kind in form.kinds):
            registers = [kind for kind in form.kinds if isinstance(kind, RegisterKind)]
            widths = [kind.width for kind in registers if len(kind.choices) > 1]
            by_width[min(widths, default=0)].append(form)
    return [FormGroup(isa, width, members) for width, members in by_width.items()]


class FormGroup:
    """The forms whose narrowest chosen register has `width` bits, or 0 if they choose none."""

    def __init__(self, isa: Isa, width: int, forms: list[Form]) -> None:
        self.isa, self.width, self._forms = isa, width, forms

    @cached_property
    def by_counts(self) -> dict[int, list[Form]]:
        """The usable forms, by the number of counts that they take."""
        found = defaultdict(list)
        for does in self.usable:
            found[len(count_operands(self.isa, does.form))].append(does.form)
        return found

    @cached_property
    def usable(self) -> list[Effects]:
        return [does for form in self._forms if (does := effects(self.isa, form)).is_arithmetic]

    def table(self, registers: Sequence[Location], counts: tuple[int, ...]) -> Table:
        """The table for some registers; it may name others that these forms treat alike."""
        unused = {key: iter(self._peers[key]) for key in {self._peers[r][0] for r in registers}}
        return _table(self, tuple(next(unused[self._peers[r][0]]) for r in registers), counts)

    @cached_property
    def _peers(self) -> dict[Location, list[Location]]:
        choices: dict[tuple[Location | None, ...], None] = {}
        for kind in (kind for form in self._forms for kind in form.kinds):
            if isinstance(kind, RegisterKind):
                choices[kind.choices] = None
            elif isinstance(kind, MemoryKind):
                choices |= {kind.bases: None, kind.indexes: None}
        implicit = {register for does in self.usable for register in does.implicit}
        roles = {r: [r.name if r in implicit else ""] for r in self.isa.registers}
        for number, parts in enumerate(choices):
            for part in filter(None, parts):
                roles.get(part.whole, []).append(f"{number} {part.mask}")
        return {r: [peer for peer in roles if roles[peer] == roles[r]] for r in roles}


class Table:
    """A row of `moves` for each instruction. An immediate that is not a count is the hole."""

    def __init__(
        self, group: FormGroup, registers: tuple[Location, ...], counts: tuple[int, ...]
    ) -> None:
        self.isa, self._registers = group.isa, registers
        self._instructions: list[Instruction] = []
        self._patterns: list[Instruction] = []
        self._costs: dict[tuple[InstructionCost, int], Array] = {}
        self.immediates: list[ImmediateKind] = []  # a move's `immediate` is 1 + an index here
        slots, tapes = slot_order(self.isa, registers), tapes_of(self.isa)
        shapes, bindings, immediates = [], [], []
        # Where registers never change an instruction's size, one pattern prices its whole form.
        alike, firsts = self.isa.shortest_instruction > 1, dict[Form, Instruction]()
        for form in group.by_counts[len(counts)]:
            for instruction, pattern, names in self._instances(form, counts):
                if record := shape(self.isa, pattern):
                    self._instructions.append(instruction)
                    self._patterns.append(firsts.setdefault(form, pattern) if alike else pattern)
                    shapes.append(record)
                    bindings.append(names)
                    immediates.append(self._immediate(instruction))
        bind = np.full((len(bindings), INPUTS), NOISE_SLOT, np.uint8)
        for place, slot in slots.items():
            if place.name in tapes.inputs:
                bind[:, tapes.inputs[place.name]] = slot
        for row, names in enumerate(bindings):
            for register, alias in names.items():
                bind[row, tapes.input_number(alias.initial)] = slots[register]
        joined = np.frombuffer(b"".join(shapes), SHAPE)
        self.moves = _moves(joined, bind)
        self.moves["immediate"] = immediates
        self.moves["tier"] = [each.form.rarity for each in self._instructions]  # the earliest

    def instruction(self, row: int, registers: Sequence[Location], value: Term) -> Instruction:
        names = dict(zip(self._registers, registers, strict=True))
        return _filled(self.isa, self._instructions[row], names, value)

    def costs(self, cost: InstructionCost, immediate: int) -> Array:
        if (cost, immediate) not in self._costs:
            each = [_least_cost(self.isa, cost, pattern, immediate) for pattern in self._patterns]
            self._costs[cost, immediate] = np.array(each, np.int32)
        return self._costs[cost, immediate]

    def _instances(
        self, form: Form, counts: tuple[int, ...]
    ) -> Iterator[tuple[Instruction, Instruction, dict[Location, Location]]]:
        """Each instruction, the same on stand-ins, and the stand-in of each register."""
        implicit = effects(self.isa, form).implicit
        if not implicit.issubset(self._registers):
            return
        given = dict(zip(count_operands(self.isa, form), counts, strict=True))
        choices = [self._operands(kind, given.get(index)) for index, kind in enumerate(form.kinds)]
        names: dict[Location, Location] = {}

        def alias(part: Location) -> Location:
            if part.whole in implicit or part.whole.width == 1:
                return part
            whole = names.setdefault(part.whole, stand_in(len(names), part.whole.width))
            return same_part(part, whole, self.isa)

        for operands in itertools.product(*choices):
            names = {}
            yield (instruction := Instruction(form, operands)), mapped(instruction, alias), names

    def _operands(self, kind: Kind, count: int | None) -> Sequence[Operand]:
        if isinstance(kind, RegisterKind):
            return [p for p in kind.choices if p.whole in self._registers or p.whole.width == 1]
        if isinstance(kind, ImmediateKind):
            if count is None:
                return [extract(hole(self.isa), 0, kind.width)]
            return [const(count, kind.width)] if kind.fits(count) else []
        width = kind.displacement.width
        bases, indexes = (
            [part for part in parts if not part or part.whole in self._registers]
            for parts in (kind.bases, kind.indexes)
        )
        return [
            Address(0, displacement, base, index, scale)
            for displacement in (const(0, width), extract(hole(self.isa), 0, width))
            for index in sorted(indexes, key=bool)
            for scale in (kind.scales if index else (1,))
            for base in bases
            if base or (index and scale > 1)
        ]

    def _immediate(self, instruction: Instruction) -> int:
        for kind, operand in zip(instruction.form.kinds, instruction.operands, strict=True):
            if isinstance(kind, MemoryKind) and isinstance(operand, Address):
                kind, operand = kind.displacement, operand.displacement
            if (
                isinstance(kind, ImmediateKind)
                and isinstance(operand, Term)
                and not operand.is_const
            ):
                if kind not in self.immediates:
                    self.immediates.append(kind)
                return 1 + self.immediates.index(kind)
        return 0


_table = lru_cache(maxsize=2048)(Table)


def _moves(shapes: Array, bind: Array) -> Array:
    moves = np.zeros(len(shapes), MOVE)
    bits = np.where(bind < STATE_SLOTS, 1 << bind.astype(np.int64), 0)
    for name in ("reads", "needs", "undefines"):
        moves[name] = (bits * shapes[name]).sum(axis=1)
    for name in ("rarity", "traits", "solves", "copies"):
        moves[name] = shapes[name]
    written = shapes["tapes"] >= 0
    moves["writes"] = (bits * written).sum(axis=1)
    moves["tapes"] = -1
    moves["tapes"][written.nonzero()[0], bind[written]] = shapes["tapes"][written]
    moves["bind"], moves["row"] = bind, np.arange(len(moves))
    return moves


def _filled(
    isa: Isa, instruction: Instruction, names: Mapping[Location, Location], value: Term
) -> Instruction:
    def immediate(term: Term) -> Term:
        return term if term.is_const else extract(value, 0, term.width)

    return mapped(instruction, renaming(isa, names), immediate)


@cache
def _least_cost(isa: Isa, cost: InstructionCost, pattern: Instruction, immediate: int) -> int:
    """A pattern's cost on the target's favourite registers, where it should be cheapest."""
    implicit = effects(isa, pattern.form).implicit
    favourites = [register for register in isa.registers if register not in implicit]
    least = UNENCODABLE
    for order in (favourites, favourites[1::-1] + favourites[2:]):
        names = {stand_in(number, r.width): r for number, r in enumerate(order)}
        with suppress(InputError):
            least = min(least, cost(_filled(isa, pattern, names, const(immediate, isa.word))))
    return least
