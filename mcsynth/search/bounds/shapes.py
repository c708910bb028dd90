"""Every instruction of a form, as a few shapes: stand-ins for registers, holes for constants.

Running a meaning once for each way in which its operands can overlap, with each other and with
the registers that it names itself, tells what it does with any registers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

from ...machine import (
    Address,
    Cpu,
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
from ...machine.effects import effects
from ...machine.operands import mapped, renaming, same_part, stand_in
from ...term import Term, const, sext, subterms, var, zext
from .requirements import mask_of

_OPEN = "open address "

_Choices = tuple[Location | None, ...]


@dataclass(frozen=True, eq=False)
class InstructionShape:
    """`ranges` has, for each stand-in, a mask of the locations that it may stand for.

    No two stand for the same one. `writes` and all other masks are over slots.
    """

    instruction: Instruction
    ranges: tuple[int, ...]
    writes: dict[int, Term]
    faults: Term
    accesses: tuple[tuple[Term, int, bool], ...]
    catalog: ShapeCatalog

    @cached_property
    def written(self) -> int:
        return sum(1 << slot for slot in self.writes)

    @cached_property
    def read(self) -> int:
        return self.read_for(self.writes)

    @property
    def modes(self) -> tuple[MemoryKind, ...]:
        """The kinds of its open addresses."""
        return self.catalog.open_kinds(self.instruction.form)

    def read_for(self, slots: Iterable[int]) -> int:
        """What some of its results depend on, and its faults and addresses."""
        addresses = (address for address, *_ in self.accesses)
        return self.catalog.reads([self.faults, *addresses, *(self.writes[at] for at in slots)])

    def bound(self, binding: Sequence[int]) -> Instruction:
        """With real registers, and still with holes."""
        isa = self.catalog.isa
        chosen = (isa.locations[slot] for slot in binding[: len(self.ranges)])
        wholes = {stand_in(number, at.width): at for number, at in enumerate(chosen)}
        return mapped(self.instruction, renaming(isa, wholes))


class ShapeCatalog:
    """The shapes of one target.

    Slots number its locations, then memory, then "whatever an address is made of", then the
    stand-ins. The mode of an address that is accessed stays open: there are too many to list.
    """

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.memory, self.address, self.first_stand_in = range(len(isa.locations) + 3)[-3:]
        self.registers = (1 << len(isa.registers)) - 1
        self.slots = {location.initial: slot for slot, location in enumerate(isa.locations)}
        self.slots[isa.initial_memory] = self.memory
        self.holes: dict[Term, int] = {}  # the number of each one's operand
        self._reads = {leaf: 1 << slot for leaf, slot in self.slots.items()}
        self._shapes: dict[Form, list[InstructionShape]] = {}

    def reads(self, roots: list[Term]) -> int:
        known = self._reads
        for term in subterms(roots, known):
            mask = 0
            for arg in term.args:
                mask |= known[arg]
            known[term] = mask
        mask = 0
        for root in roots:
            mask |= known[root]
        return mask

    def open_kinds(self, form: Form) -> tuple[MemoryKind, ...]:
        """The memory operands whose modes stay open: all, unless the form updates its base."""
        return () if effects(self.isa, form).updates else accessed_kinds(form)

    def named_by(self, form: Form) -> int:
        """The locations that a form uses whatever its operands are."""
        does = effects(self.isa, form)
        fixed = (choices[0] for choices in self._positions(form) if len(choices) == 1)
        named = {*does.implicit, *does.flags, *does.tested, *(at.whole for at in fixed if at)}
        return mask_of(location in named for location in self.isa.locations)

    def shapes(self, form: Form) -> list[InstructionShape]:
        if form not in self._shapes:
            named = self.named_by(form)
            patterns: list[tuple[_Choices, tuple[int, ...]]] = [((), ())]
            for choices in self._positions(form):
                patterns = [
                    ((*chosen, choice), narrowed)
                    for chosen, ranges in patterns
                    for choice, narrowed in self._options(choices, ranges, named)
                ]
            self._shapes[form] = [
                self._run(instruction, ranges)
                for chosen, ranges in patterns
                for instruction in self._instructions(form, chosen)
            ]
        return self._shapes[form]

    @cache  # noqa: B019 (catalogs live as long as the process)
    def styles(self, choices: _Choices) -> dict[Location, int]:
        """For one of each kind of part among `choices`, the locations that have such a part."""
        firsts: dict[tuple[int, int], Location] = {}
        styles: dict[Location, int] = {}
        for part in filter(None, choices):
            first = firsts.setdefault((part.whole.width, part.mask), part)
            styles[first] = styles.get(first, 0) | 1 << self.slots[part.whole.initial]
        return styles

    def _positions(self, form: Form) -> Iterator[_Choices]:
        """The choices at each place where an instruction's shape names a register."""
        for kind in form.kinds:
            if isinstance(kind, RegisterKind):
                yield kind.choices
            elif isinstance(kind, MemoryKind) and kind not in self.open_kinds(form):
                yield from (kind.bases, kind.indexes)

    def _options(
        self, choices: _Choices, ranges: tuple[int, ...], named: int
    ) -> Iterator[tuple[Location | None, tuple[int, ...]]]:
        """One more operand: absent, named by the form, in an earlier stand-in or in a new one."""
        for choice in choices:
            if choice is None or named >> self.slots[choice.whole.initial] & 1:
                yield choice, ranges
        for style, wholes in self.styles(choices).items():
            for number, earlier in reversed(list(enumerate((*ranges, ~named)))):
                if common := wholes & earlier:
                    narrowed = (*ranges[:number], common, *ranges[number + 1 :])
                    yield self._stand_in(number, style), narrowed

    def _stand_in(self, number: int, style: Location) -> Location:
        whole = stand_in(number, style.whole.width)
        self.slots[whole.initial] = slot = self.first_stand_in + number
        self._reads[whole.initial] = 1 << slot
        return same_part(style, whole, self.isa)

    def _instructions(self, form: Form, chosen: Iterable[Location | None]) -> Iterator[Instruction]:
        registers = iter(chosen)

        def operands(number: int, kind: Kind) -> Sequence[Operand]:
            if isinstance(kind, RegisterKind):
                return list(filter(None, [next(registers)]))
            if isinstance(kind, ImmediateKind):
                return [self._hole(number, kind)]
            if kind in self.open_kinds(form):
                anywhere = Location(f"{_OPEN}{number}", self.isa.word)
                self._reads[anywhere.initial] = 1 << self.address
                return [Address(kind.width, const(0, anywhere.width), anywhere)]
            base, index = next(registers), next(registers)
            offset, scales = self._hole(number, kind.displacement), kind.scales if index else [1]
            return [Address(kind.width, offset, base, index, scale) for scale in scales]

        for each in product(*(operands(*numbered) for numbered in enumerate(form.kinds))):
            yield Instruction(form, each)

    def _hole(self, number: int, kind: ImmediateKind) -> Term:
        if kind.bits:
            self.holes[var(f"hole {number}", kind.bits)] = number
        return hole(f"hole {number}", kind)

    def _run(self, instruction: Instruction, ranges: tuple[int, ...]) -> InstructionShape:
        cpu = Cpu(self.isa).run([instruction])
        results = {location.initial: value for location, value in cpu.written.items()}
        results[self.isa.initial_memory] = cpu.memory
        writes = {self.slots[old]: new for old, new in results.items() if new is not old}
        accesses = tuple((access.address, access.size, access.writes) for access in cpu.accesses)
        return InstructionShape(instruction, ranges, writes, cpu.faults, accesses, self)


@cache
def shape_catalog(isa: Isa) -> ShapeCatalog:
    return ShapeCatalog(isa)


def hole(name: str, kind: ImmediateKind) -> Term:
    """Any constant of a kind."""
    if not kind.bits:
        return const(0, kind.width)
    return (sext if kind.signed else zext)(var(name, kind.bits), kind.width)


def is_open(operand: Address) -> bool:
    return bool(operand.base and operand.base.name.startswith(_OPEN))


def accessed_kinds(form: Form) -> tuple[MemoryKind, ...]:
    return tuple(kind for kind in form.kinds if isinstance(kind, MemoryKind) and kind.width)
