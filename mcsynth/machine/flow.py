"""What the analysis of whole programs needs of a target: control flow, unwinding and linking."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from ..term import to_signed
from .instruction import Address, Instruction, Program
from .location import Location


class Role(IntEnum):
    PLAIN = auto()  # modelled, so it may be in a window
    PADDING = auto()
    BARRIER = auto()  # it stays as it is, and goes on to the next instruction
    CALL = auto()
    INDIRECT_CALL = auto()
    BRANCH = auto()  # to its target or to the next instruction
    JUMP = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    TRAP = auto()
    INVALID = auto()


class FlagUse(IntEnum):
    """What an instruction that is not modelled does with the status flags."""

    KEEPS = auto()  # perhaps some of them
    READS = auto()
    SETS = auto()  # all of them


@dataclass(frozen=True, eq=False)
class Shape:
    """The role and effects that instructions share if they differ only in their constants.

    `instruction` reads and writes what they do, with symbols for those constants.
    Without one they may read anything.
    """

    role: Role
    instruction: Instruction | None = None
    accesses: bool = False  # it reads or writes memory at its address operand
    shields: int = 0  # so many instructions after it must stay, though they may look dead
    flags: FlagUse = FlagUse.KEEPS
    starts_pair: bool = False  # the linker may rewrite it and the next instruction as one


class IndexEntry(NamedTuple):
    """An instruction's shape, and each number in it that could be an address, or else 0."""

    size: int
    shape: Shape
    distance: int | None = None  # from its end to its target or its address operand
    displacement: int = 0
    immediate: int = 0


@dataclass(frozen=True)
class BitField:
    """Bits of an instruction that hold a number, less its lowest `dropped` bits."""

    pieces: tuple[tuple[int, int], ...]  # the lowest bit and the width of each, the low one first
    dropped: int = 0

    @property
    def mask(self) -> int:
        return sum((1 << width) - 1 << low for low, width in self.pieces)

    def fits(self, number: int) -> bool:
        reach = 1 << self.mask.bit_count() + self.dropped - 1
        return -reach <= number < reach

    def filled(self, word: int, number: int) -> int:
        word, number = word & ~self.mask, number >> self.dropped
        for low, width in self.pieces:
            word, number = word | number % (1 << width) << low, number >> width
        return word

    def read(self, word: int) -> int:
        """Return the number in an instruction, with its sign."""
        number = 0
        for low, width in reversed(self.pieces):
            number = number << width | (word >> low) % (1 << width)
        return to_signed(number, self.mask.bit_count()) << self.dropped


@dataclass(frozen=True)
class RelocationKind:
    """The field gets the address of the symbol or of its `slot`, plus the addend, less `base`."""

    size: int
    # The table is the global offset table. A page counts from the page that holds the field.
    base: Literal["zero", "place", "table", "page"] = "zero"
    slot: bool = False
    suffix: str | None = ""  # after the symbol in assembly; None if the instruction must stay
    opens_sequence: bool = False  # the linker may rewrite all up to the next call
    bits: BitField | None = None  # if the rest of the field's bytes is the instruction's own


class BuiltAddresses(NamedTuple):
    """The addresses that a function builds from a page and an offset."""

    likely: Iterable[int] = ()
    possible: Iterable[int] = ()


class Sweeper(Protocol):
    def __call__(self, data: bytes, address: int | None = None) -> Iterator[IndexEntry]:
        """Yield entries that cover all the bytes. Only linked code has an `address`."""


@dataclass(frozen=True, eq=False)
class Flow:
    steps: Sweeper
    # Where a function that starts with these bytes returns its return address, if it only does so.
    thunk_register: Callable[[bytes], Location | None]
    frame_pointer: Location
    numbered: tuple[Location, ...]  # the registers in DWARF's order
    relocations: Mapping[int, RelocationKind]  # those of object files, by ELF's numbers
    counts_from_table: bool  # position-independent code counts from the global offset table
    # The bytes of a jump, each with how far it reaches; the shortest first.
    jump_sizes: tuple[tuple[int, int], ...]
    built_addresses: Callable[[bytes, int], BuiltAddresses] | None = None  # of code at an address
    # Whether new code trips an erratum that linkers mend, given the old instruction that follows.
    trips_erratum: Callable[[bytes, bytes], bool] = lambda code, following: False
    vector_columns: Mapping[int, Location] = field(default_factory=dict)  # beside `numbered`
    # For want of pushes and pops: a prologue that saves registers at the top of a frame of so many
    # bytes, and its epilogue.
    frame_code: Callable[[Sequence[Location], int], tuple[Program, Program]] | None = None
    # Where loads extend and stores truncate: code that keeps the value at another address, in the
    # width of a register. There is none for an instruction that does neither.
    widened_access: Callable[[Instruction, Address], Program | None] | None = None

    @cached_property
    def columns(self) -> dict[Location, int]:
        """DWARF's number of each register that unwind rows can describe."""
        return {at: n for n, at in (*enumerate(self.numbered), *self.vector_columns.items())}
