"""The table of instructions: each family joins a meaning with the rows that encode it.

The zero register is no operand. Each way to use it is a form of its own, which lacks that operand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

from mcsynth.machine import (
    Address,
    Control,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from mcsynth.term import Term, const

from .encoding import Encoding
from .fields import FieldValue, kind_of

Meaning = Callable[..., None]

WIDTHS = (64, 32)
SF = {64: 1 << 31, 32: 0}  # the bit of the opcode that selects the width

FAMILIES: list[Family] = []  # a word is decoded by the first row that takes it

_NO_DISPLACEMENT = ImmediateKind(64, 0, signed=False)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FamilyForm(Form):
    family: Family
    zeros: tuple[int, ...]  # the positions of the zero register among the family's operands

    @property
    def without_result(self) -> Form | None:
        zeros, family = (0, *self.zeros), self.family
        return family.form(*zeros) if family.sets_flags and zeros in family.listed else None


@dataclass(frozen=True)
class MemoryFields:
    """The fields in `span` make one address: a base, a displacement, or an index and a shift."""

    width: int
    span: slice
    signed_index: bool = False

    def kind(self, kinds: Sequence[Any]) -> MemoryKind:
        based = isinstance(kinds[0], RegisterKind)
        kind = MemoryKind(
            self.width, kinds[0].choices if based else (None,), (None,), (1,), _NO_DISPLACEMENT
        )
        if len(kinds) == 3:
            scales = tuple(1 << shift for shift in kinds[2].ranges[0])
            return replace(
                kind, indexes=kinds[1].choices, scales=scales, signed_index=self.signed_index
            )
        return replace(kind, displacement=kinds[-1]) if kinds[based:] else kind

    def address(self, values: Sequence[FieldValue]) -> Address | None:
        match values:
            case [Location() as base, Location() as index, Term(value=shift)]:
                zero = const(0, 64)
                return Address(self.width, zero, base, index, 1 << shift, None, self.signed_index)
            case [Location() as base, Term() as displacement]:
                return Address(self.width, displacement, base)
            case [Location() as base]:
                return Address(self.width, const(0, 64), base)
            case [Term() as place]:
                return Address(self.width, place)
        return None

    def values(self, address: Address) -> list[FieldValue]:
        shift = const(address.scale.bit_length() - 1, 64)
        parts = (address.index, shift) if address.index else (address.displacement,)
        return [*filter(None, (address.base, *parts))][: self.span.stop - self.span.start]


@dataclass(eq=False)
class Family:
    """`listed` has the positions of the zero register in each form that searches should try.

    The forms that it leaves out do nothing that a listed form does not.
    """

    name: str
    meaning: Meaning
    rows: Sequence[Encoding]
    listed: Sequence[tuple[int, ...]] = ((),)
    memory: MemoryFields | None = None
    control: Control = Control.NEXT
    rarity: int = 0  # 0 for what compilers emit most, up to 2
    # Whether the manual leaves open what these operands do together.
    is_unpredictable: Callable[[Sequence[Operand]], bool] = lambda _: False
    _forms: dict[tuple[int, ...], FamilyForm] = field(default_factory=dict)

    def __post_init__(self) -> None:
        FAMILIES.append(self)

    @property
    def sets_flags(self) -> bool:
        """Whether it sets the flags beside a result."""
        return self.rows[0].mnemonic in ("adds", "subs", "adcs", "sbcs", "ands", "bics")

    @cached_property
    def kinds(self) -> list[Kind]:
        kinds: list[Kind] = [*map(kind_of, zip(*(row.fields for row in self.rows), strict=True))]
        if self.memory:
            kinds[self.memory.span] = [self.memory.kind(kinds[self.memory.span])]
        return kinds

    def form(self, *zeros: int) -> FamilyForm:
        if zeros not in self._forms:
            name = self.name + (".z" + "".join(map(str, zeros)) if zeros else "")
            kinds = [kind for at, kind in enumerate(self.kinds) if at not in zeros]
            if self.control in (Control.BRANCH, Control.JUMP, Control.CALL):
                kinds = _target_first(kinds)
            meaning = partial(self._run, zeros) if zeros else self.meaning
            self._forms[zeros] = FamilyForm(
                name,
                tuple(kinds),
                meaning,
                control=self.control,
                rarity=self.rarity,
                family=self,
                zeros=zeros,
            )
        return self._forms[zeros]

    def instruction(self, values: Sequence[FieldValue]) -> Instruction | None:
        """Return the instruction whose fields have these values, unless there is none."""
        operands: list[Operand] = [*values]
        if self.memory:
            if not (address := self.memory.address(values[self.memory.span])):
                return None
            operands[self.memory.span] = [address]
        if self.is_unpredictable(operands):
            return None
        zeros = [
            at
            for at, (kind, operand) in enumerate(zip(self.kinds, operands, strict=True))
            if isinstance(kind, RegisterKind) and isinstance(operand, Term)
        ]
        form, kept = self.form(*zeros), [x for at, x in enumerate(operands) if at not in zeros]
        return Instruction(form, (*kept[-1:], *kept[:-1]) if form.jumps else tuple(kept))

    def values(self, instruction: Instruction) -> list[FieldValue]:
        """Return the values of an instruction's fields."""
        form, operands = cast(FamilyForm, instruction.form), instruction.operands
        full = self._with_zeros(
            form.zeros, (*operands[1:], operands[0]) if form.jumps else operands
        )
        memory = cast(MemoryFields, self.memory)
        return [x for at in full for x in (memory.values(at) if isinstance(at, Address) else [at])]

    def _with_zeros(self, zeros: Sequence[int], operands: Sequence[Operand]) -> list[Operand]:
        full = [*operands]
        for at in zeros:
            full.insert(at, const(0, self.kinds[at].width))
        return full

    def _run(self, zeros: Sequence[int], cpu: Cpu, *operands: Operand) -> None:
        target = operands[: self.control is Control.BRANCH]  # it has moved to the front
        self.meaning(cpu, *target, *self._with_zeros(zeros, operands[len(target) :]))


def _target_first(kinds: list[Kind]) -> list[Kind]:
    """Text names a jump's target last, and the engine first. It may count instructions."""
    return [ImmediateKind(64, 32), *kinds[:-1]] if isinstance(kinds[-1], ImmediateKind) else kinds


def assign(cpu: Cpu, dst: Operand, value: Term) -> None:
    """Set a register. What is written to the zero register is lost."""
    if isinstance(dst, Location):
        cpu[dst] = value


def computing(function: Callable[..., Term]) -> Meaning:
    """Return the meaning that sets its first operand to a function of the others."""
    return lambda cpu, dst, *sources: assign(cpu, dst, function(*(cpu[x] for x in sources)))
