"""What loading a function from an object file, and printing it again, needs of a target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..errors import InputError
from ..term import symbol
from .instruction import UNLINKED, Form, Instruction, Syntax
from .location import Location

# The symbol for the address of the global offset table, where code computes that for itself.
TABLE_ADDRESS = UNLINKED + "GOT"
# The symbol for address 0 of a program that is listed or linked already.
IMAGE = "__image"
# What signing adds to a return address.
SIGNATURE = symbol(UNLINKED + "signature", 64)
RUNS_OFF = "control runs off its end"


class Irregular(InputError):
    """Valid code that the IR cannot describe. `address` is that of the instruction to blame."""

    def __init__(self, cause: str, address: int | None = None) -> None:
        super().__init__(cause)
        self.address = address


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PseudoForm(Form):
    """Stands for several instructions that must stay together, or for none. It has `size` bytes."""

    size: int = 0
    length: int = 0  # in instructions
    opaque: bool = True


class Placed(NamedTuple):
    address: int
    size: int
    instruction: Instruction

    @property
    def end(self) -> int:
        return self.address + self.size


class Modifier(NamedTuple):
    """How assembly text asks for a kind of relocation: by a `suffix` on the symbol."""

    size: int
    suffix: str = ""
    relative: bool = False  # the field counts from its own address
    from_table: bool = False  # it counts from the global offset table
    fixes_form: bool = False  # the linker rewrites the instruction, and knows only a few forms
    kept: bytes = b""  # as in `Relocation`. Such a field counts from the start of its instruction


class Dispatch(NamedTuple):
    """A guess at a jump through a table whose entries count from an `anchor` in the code."""

    names_table: int  # the address of an instruction
    names_anchor: int  # likewise
    anchor: int
    size: int  # of an entry
    scale: int
    is_signed: bool


class Transcript(NamedTuple):
    """Text for the GNU assembler. Each line has the number of the one it came from, or 0."""

    lines: list[tuple[str, int]]
    errors: dict[str, InputError]  # for the functions that could not be converted


class Linkage(Protocol):
    modifiers: Mapping[int, Modifier]  # by ELF's numbers of relocations
    relocated_call: str  # the suffix that leaves a callee to the linker, if its name has none

    def transcribe(self, text: str, file: str, function: str) -> Transcript:
        """Convert pasted text: all of its functions, or one and its callers."""

    def glue(self, code: Sequence[Placed]) -> list[Placed]:
        """Return the code with one instruction for each sequence that must stay together."""

    def dispatches(self, data: bytes, address: int) -> Iterator[Dispatch]:
        """Yield the jumps of some code that go through tables without relocations."""

    def lines(
        self, instruction: Instruction, syntax: Syntax, label: str, moves_frame: bool
    ) -> list[str]:
        """Return the text of any instruction, which may define labels that start with `label`.

        With `moves_frame`, the unwind tables must be told of each step of the stack pointer.
        """

    def helpers(self, instruction: Instruction, syntax: Syntax) -> Iterator[str]:
        """Yield the definitions that a file must hold for the instruction's `lines` to link."""

    def hidden_arguments(self, call: Instruction) -> tuple[Location, ...]:
        """Return the registers that the linker's code reads on the way to a callee."""

    def is_thread_local_call(self, call: Instruction) -> bool:
        """Whether the call only fetches the address of a thread's variable."""
