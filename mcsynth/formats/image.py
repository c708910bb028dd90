"""A program as it lies in memory, whatever the format of its file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from ..machine import LONGEST_INSTRUCTION, Isa
from .linking import RelocationEntry, Symbol
from .sections import Section
from .unwind import Frame

# Go, the Linux kernel and LLVM's collectors keep facts about single instructions. A linker may
# merge Go's table into other data, but leaves its build information apart.
_FOREIGN = (".gopclntab", ".go.buildinfo", "__ex_table", ".altinstructions", ".llvm_stackmaps")
_ADDRESS = attrgetter("address")


@dataclass(frozen=True)
class Binary:
    """A loaded file. In an object file, each section and outside symbol is given an address."""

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
    numbered: Mapping[int, Section] = field(default_factory=dict)  # all, by `Symbol.section`
    references: Mapping[int, RelocationEntry] = field(default_factory=dict)  # an object's
    data_starts: frozenset[int] = frozenset()  # within code, by its mapping symbols
    addends: Mapping[int, int] = field(default_factory=dict)  # by place: what the loader fills in
    probes: frozenset[int] = frozenset()  # the no-ops at which SystemTap and debuggers stop

    @property
    def foreign_table(self) -> str | None:
        """Name a section which shows that a run-time system looks instructions up by address."""
        return next((each.name for each in self.data if each.name.endswith(_FOREIGN)), None)

    @property
    def property_note(self) -> bytes:
        """Return the note that marks the code as fit for protections such as a shadow stack."""
        return next((x.data for x in self.numbered.values() if x.name == ".note.gnu.property"), b"")

    def section_at(self, address: int) -> Section | None:
        """Return the section of code that holds an address."""
        place = bisect_right(self.sections, address, key=_ADDRESS)
        return (
            self.sections[place - 1] if place and address < self.sections[place - 1].end else None
        )

    def code_at(self, address: int, size: int) -> bytes:
        """Return the bytes of code at an address: fewer, or none, where the code ends."""
        section = self.section_at(address)
        start = address - section.address if section else 0
        return section.data[start : start + size] if section else b""

    def is_thunk(self, address: int) -> bool:
        """Whether the function at an address only gives its return address to its caller."""
        code = self.code_at(address, LONGEST_INSTRUCTION)
        return bool(self.isa.flow and self.isa.flow().thunk_register(code))

    def shown(self, address: int) -> int:
        """Return an address of code as objdump prints it."""
        section = self.section_at(address) if self.kind == "object" else None
        return address - section.address if section else address
