"""What the analysis of whole programs needs of a target: control flow, unwinding and linking."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from .instruction import Instruction
from .location import Location


class Role(IntEnum):
    PLAIN = auto()  # modelled, so it may be in a window
    PADDING = auto()
    BARRIER = auto()  # it may read anything, and goes on to the next instruction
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


class IndexEntry(NamedTuple):
    """An instruction's shape, and each number in it that could be an address, or else 0."""

    size: int
    shape: Shape
    distance: int | None = None  # from its end to its target or its address operand
    displacement: int = 0
    immediate: int = 0


@dataclass(frozen=True)
class RelocationKind:
    """The field gets the address of the symbol or of its `slot`, plus the addend, less `base`."""

    size: int
    base: Literal["zero", "place", "table"] = "zero"  # the table is the global offset table
    slot: bool = False
    suffix: str | None = ""  # after the symbol in assembly; None if the instruction must stay
    opens_sequence: bool = False  # the linker may rewrite all up to the next call


@dataclass(frozen=True, eq=False)
class Flow:
    steps: Callable[[bytes], Iterator[IndexEntry]]  # they cover all the bytes
    # Where a function that starts with these bytes returns its return address, if it only does so.
    thunk_register: Callable[[bytes], Location | None]
    frame_pointer: Location
    numbered: tuple[Location, ...]  # the registers in DWARF's order
    relocations: Mapping[int, RelocationKind]  # those of object files, by ELF's numbers
    counts_from_table: bool  # position-independent code counts from the global offset table
