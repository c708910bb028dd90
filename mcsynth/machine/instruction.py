"""Instruction forms, their operands, and code as bytes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..term import Term, to_signed
from .location import Location


@dataclass(frozen=True, eq=False)
class RegisterKind:
    """One of `choices`; a fixed operand has a single choice."""

    choices: tuple[Location, ...]

    @property
    def width(self) -> int:
        return self.choices[0].width


@dataclass(frozen=True)
class ImmediateKind:
    """A constant of `width` bits, of which `bits` are encoded and the rest extended."""

    width: int
    bits: int
    signed: bool = True

    def fits(self, value: int) -> bool:
        number = to_signed(value, self.width) + (1 << self.bits >> 1) if self.signed else value
        return 0 <= number < 1 << self.bits


@dataclass(frozen=True, eq=False)
class MemoryKind:
    """`width` bits in memory, or with width 0 just the address.

    `None` among the bases or indexes means that the part may be left out.
    """

    width: int
    bases: tuple[Location | None, ...]
    indexes: tuple[Location | None, ...]
    scales: tuple[int, ...]
    displacement: ImmediateKind


Kind = RegisterKind | ImmediateKind | MemoryKind


@dataclass(frozen=True, slots=True)
class Address:
    """A memory operand: `width` bits at base + index * scale + displacement."""

    width: int
    displacement: Term
    base: Location | None = None
    index: Location | None = None
    scale: int = 1


# An immediate is a term: a constant, a symbol plus a constant, or in a sketch a hole.
Operand = Location | Address | Term


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """A mnemonic with one kind for each operand. `meaning(cpu, *operands)` executes it."""

    mnemonic: str
    kinds: tuple[Kind, ...]
    meaning: Callable[..., None]
    feature: str | None = None
    synchronizes: bool = False  # an atomic access: in a whole file it is a barrier
    jumps: bool = False  # see `jumps`
    verbatim: bool = False  # it is only ever carried through, and only a `BlockCpu` runs it

    def __repr__(self) -> str:
        kinds = (f"{type(kind).__name__[0].lower()}{kind.width}" for kind in self.kinds)
        return f"{self.mnemonic} {', '.join(kinds)}".strip()


@dataclass(frozen=True, slots=True)
class Instruction:
    form: Form
    operands: tuple[Operand, ...] = ()


Program = tuple[Instruction, ...]


@dataclass(frozen=True, slots=True)
class Relocation:
    """The linker puts `value` in `size` bytes at `offset`, or if `relative` the way to it."""

    offset: int
    size: int
    value: Term
    relative: bool = False


@dataclass(frozen=True, slots=True)
class Code:
    data: bytes
    relocations: tuple[Relocation, ...] = ()
