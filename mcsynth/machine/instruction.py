"""Instruction forms, their operands, and code as bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from operator import and_
from typing import ClassVar, Literal

from ..term import TRUE, Term, to_signed
from .location import Location

Syntax = Literal["intel", "att"]

# Symbols that start with this stand for values that no linker knows.
UNLINKED = "%"
# Symbols that start with this name read-only data by its content.
CONSTANT = ".Lconstant."

LONGEST_INSTRUCTION = 15  # bytes, on any target


@dataclass(frozen=True, eq=False)
class RegisterKind:
    """One of `choices`; a fixed operand has a single choice."""

    choices: tuple[Location, ...]

    @property
    def width(self) -> int:
        return self.choices[0].width

    def accepts(self, operand: Operand) -> bool:
        return operand in self.choices


@dataclass(frozen=True)
class ImmediateKind:
    """A constant of `width` bits, of which `bits` are encoded and the rest extended.

    A target whose constants are encoded otherwise overrides `fits` and `admits`, and its `bits`
    are the fewest that hold them all.
    """

    width: int
    bits: int
    signed: bool = True
    # Whether `accepts` tells which terms over symbols a linker can put here.
    knows_symbols: ClassVar[bool] = False

    def fits(self, value: int) -> bool:
        number = to_signed(value, self.width) + (1 << self.bits >> 1) if self.signed else value
        return 0 <= number < 1 << self.bits

    def admits(self, value: Term) -> Term:
        """Return the condition under which a value, already extended from `bits`, fits."""
        return TRUE

    def accepts(self, operand: Operand) -> bool:
        if not isinstance(operand, Term) or operand.width != self.width:
            return False
        return not operand.is_const or self.fits(operand.value)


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
    segment: Location | None = None
    signed_index: bool = False

    def accepts(self, operand: Operand) -> bool:
        return (
            isinstance(operand, Address)
            and (operand.width, operand.segment) == (self.width, self.segment)
            and operand.signed_index == self.signed_index
            and operand.base in self.bases
            and operand.index in self.indexes
            and (not operand.index or operand.scale in self.scales)
            and self.displacement.accepts(operand.displacement)
        )


Kind = RegisterKind | ImmediateKind | MemoryKind


@dataclass(frozen=True, slots=True)
class Address:
    """A memory operand: `width` bits at segment + base + index * scale + displacement."""

    width: int
    displacement: Term
    base: Location | None = None
    index: Location | None = None
    scale: int = 1
    segment: Location | None = None  # holds the address at which the segment starts
    signed_index: bool = False  # an index that is narrower than the address has a sign


# An immediate is a term: a constant, a symbol plus a constant, or in a sketch a hole.
Operand = Location | Address | Term


class Control(Enum):
    """How control leaves an instruction. Where there is a target, it is the first operand."""

    NEXT = auto()
    BRANCH = auto()  # to its target or to the next instruction
    JUMP = auto()
    INDIRECT_JUMP = auto()
    CALL = auto()  # direct or indirect
    RETURN = auto()
    TRAP = auto()


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """A mnemonic with one kind for each operand. `meaning(cpu, *operands)` executes it."""

    mnemonic: str
    kinds: tuple[Kind, ...]
    meaning: Callable[..., None]
    feature: str | None = None
    synchronizes: bool = False  # it must keep its place among accesses, as an atomic one must
    control: Control = Control.NEXT
    opaque: bool = False  # only what it reads and writes is known; see `Cpu.opaque`
    vector: bool = False  # it is among `Isa.vector_forms`
    floating: bool = False  # it may set or trap on floating-point flags, which are not modelled
    rarity: int = 0  # the enumerator tries it so many tiers later than its meaning suggests

    @cached_property
    def transfers(self) -> bool:
        """Whether the form is any jump, call or return."""
        return self.control not in (Control.NEXT, Control.TRAP)

    @cached_property
    def jumps(self) -> bool:
        """Whether the form is a jump or a call with a direct target."""
        is_direct = bool(self.kinds) and isinstance(self.kinds[0], ImmediateKind)
        return is_direct and self.control in (Control.BRANCH, Control.JUMP, Control.CALL)

    @property
    def without_result(self) -> Form | None:
        """The form that lacks the first operand and only sets the same flags, if there is one."""
        return None

    def accepts(self, operands: tuple[Operand, ...]) -> bool:
        """Whether each operand suits its kind. The encoder says whether they go together."""
        pairs = zip(self.kinds, operands, strict=False)
        return len(operands) == len(self.kinds) and all(kind.accepts(x) for kind, x in pairs)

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
    kept: bytes = field(default=b"", compare=False)  # a mask of the bits that are the opcode's


@dataclass(frozen=True, slots=True)
class Code:
    data: bytes
    relocations: tuple[Relocation, ...] = ()

    @staticmethod
    def unlinked(data: bytes, relocations: Sequence[Relocation]) -> Code:
        """Return code with zeros in the fields of its relocations, whatever `data` has there."""
        blank = bytearray(data)
        for each in relocations:
            span = slice(each.offset, each.offset + each.size)
            blank[span] = bytes(map(and_, blank[span], each.kept)) or bytes(each.size)
        return Code(bytes(blank), tuple(relocations))


@dataclass(frozen=True)
class Snippet:
    """Code as a user gave it. `returns` says that it ended in a return, which is left out.

    An earlier return is then a jump to the end.
    """

    program: Program
    returns: bool = False
    lines: tuple[int, ...] = ()  # of each instruction, for messages
    name: str = ""  # what the text calls the place where it starts
    pops: int = 0  # bytes of arguments that the return takes off the stack
    lands: bool = False  # it opened with the target's landing mark, which is left out
    address: int = 0  # where a listing shows it
    early_returns: frozenset[int] = frozenset()  # the jumps in `program` that stand for returns
