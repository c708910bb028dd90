"""A program as it lies in memory, whatever the format of its file."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..machine import Isa

if TYPE_CHECKING:
    from .linking import Symbol
    from .unwind import Frame

# Go, the Linux kernel and LLVM's collectors keep facts about single instructions. A linker may
# merge Go's table into other data, but leaves its build information apart.
_FOREIGN = (".gopclntab", ".go.buildinfo", "__ex_table", ".altinstructions", ".llvm_stackmaps")
_ADDRESS = attrgetter("address")


@dataclass(frozen=True)
class Function:
    name: str  # empty if only the unwind tables know of it
    address: int
    size: int


class Field(NamedTuple):
    """Bytes that a linker or loader has yet to fill.

    They stand for `symbol` plus `addend`, less their own address if `relative`. With no symbol,
    their instruction must stay as it is; if they `open` a sequence, so must all up to a call.
    """

    size: int
    symbol: str = ""
    addend: int = 0
    relative: bool = False
    opens: bool = False
    target: str = ""  # with no `symbol`: what the relocation names, such as the callee of a call


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    data: bytes
    offset: int = 0  # in the file
    functions: tuple[Function, ...] = ()  # by address
    relocated: Mapping[int, Field] = field(default_factory=dict)  # by address
    holds_stubs: bool = False  # the linker's, which lead to other files' functions
    read_only: bool = False  # once it is loaded

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    def bytes_of(self, function: Function) -> bytes:
        start = function.address - self.address
        return self.data[start : start + function.size]


def with_functions(sections: Iterable[Section], found: Iterable[Function]) -> tuple[Section, ...]:
    """By address, and each with those functions that start in it."""
    functions = sorted(set(found), key=attrgetter("address", "name", "size"))

    def own(section: Section) -> tuple[Function, ...]:
        start, end = (
            bisect_left(functions, at, key=_ADDRESS) for at in (section.address, section.end)
        )
        return tuple(functions[start:end])

    return tuple(replace(each, functions=own(each)) for each in sorted(sections, key=_ADDRESS))


@dataclass(frozen=True)
class Binary:
    """An object file is linked by itself: each section and outside symbol gets an address."""

    file: str
    isa: Isa
    kind: Literal["executable", "position-independent", "object", "pe"]
    sections: tuple[Section, ...]  # those of code, by address
    data: tuple[Section, ...] = ()  # the others that may hold addresses of code
    frames: tuple[Frame, ...] = ()
    starts: Mapping[int, str] = field(default_factory=dict)  # of functions, sized or not
    labels: Mapping[int, str] = field(default_factory=dict)  # all symbols in code
    exported: frozenset[int] = frozenset()  # other files may name these addresses
    pointers: frozenset[int] = frozenset()  # the addresses that relocations put in data
    imports: Mapping[int, str] = field(default_factory=dict)  # by their address or their slot's
    table: int | None = None  # the global offset table
    symbols: tuple[Symbol, ...] = ()  # all that it defines, in code or in data
    optional: frozenset[str] = frozenset()  # weak names that nothing need define
    from_c_library: frozenset[str] = frozenset()  # the imports that symbol versions bind to it

    @property
    def foreign_table(self) -> str | None:
        """A section that shows that its run-time system looks instructions up by address."""
        return next((each.name for each in self.data if each.name.endswith(_FOREIGN)), None)

    def section_at(self, address: int) -> Section | None:
        """The section of code that holds an address."""
        place = bisect_right(self.sections, address, key=_ADDRESS)
        return (
            self.sections[place - 1] if place and address < self.sections[place - 1].end else None
        )

    def code_at(self, address: int, size: int) -> bytes:
        """Fewer bytes, or none, where the code ends."""
        section = self.section_at(address)
        start = address - section.address if section else 0
        return section.data[start : start + size] if section else b""

    def shown(self, address: int) -> int:
        """An address of code as objdump prints it."""
        section = self.section_at(address) if self.kind == "object" else None
        return address - section.address if section else address
