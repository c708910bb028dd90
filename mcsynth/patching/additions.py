"""What a patch adds beside its own code: data, strings, imports and linked object files.

Writable things go into one new segment, and constants and code into a second one above it. Every
name is resolved here, in the manner of a linker, before any code for a site is made.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import InputError
from ..formats.linking import TABLE_SYMBOL
from ..machine import ORIGIN
from ..machine.flow import Role
from ..machine.patching import CallPlan
from ..program.listing import JUMPS
from .dynamic import DynamicTables
from .elf import AddedSymbol
from .objects import InputRelocation, InputSection, InputSymbol, ObjectFile, Placement
from .segment import (
    ADDED_CODE,
    ADDED_CONSTANTS,
    ADDED_DATA,
    ADDED_FRAMES,
    ADDED_ZEROS,
    AddedSection,
    NewSegments,
)
from .subject import Subject

ABORT = "abort"

_DATA_ALIGNMENT, _MOST_DATA = 64, 1 << 30


@dataclass(frozen=True)
class Extras:
    """What the user asks to add: zeroed data by its size, constants, and object files."""

    data: Mapping[str, int] = field(default_factory=dict)
    strings: Mapping[str, bytes] = field(default_factory=dict)
    objects: Sequence[ObjectFile] = ()

    @property
    def names(self) -> list[str]:
        linked = (symbol.name for each in self.objects for symbol in each.exported)
        return [*self.data, *self.strings, *linked]


class Additions:
    def __init__(
        self, subject: Subject, extras: Extras, names: Collection[str], has_calls: bool = False
    ) -> None:
        """Leave room for the slots that a patch with these `names`, and its calls, may need."""
        self.subject, self._word = subject, subject.file.word
        self.dynamic = DynamicTables(subject.file, subject.binary.file)
        self.defined: dict[str, InputSymbol] = {}
        self.routines: dict[int, CallPlan] = {}  # by address
        self.routine_ranges: list[range] = []
        self.abort: int | None = None  # the code that aligns the stack and calls `abort`
        self._inputs = [section for each in extras.objects for section in each.sections]
        self._define(extras)
        relocations = [(file, each) for file in extras.objects for each in file.relocations]
        unbound = [name for name in names if self.address(name) is None]
        slots = len(unbound) + has_calls + len({each.symbol for _, each in relocations})
        self._slot_area = InputSection("data", b"", slots * self._word, self._word)
        self._inputs.append(self._slot_area)
        self._slots: dict[str | int, int] = {}  # the new ones, by name or by content
        self.used_slots: set[int] = set()
        self._stubs: dict[str, int] = {}

        self.segments = NewSegments(subject.file, self._room("data") + self._room("zeros"))
        self._sections = self._place(self.segments.data_address, "data", "zeros")
        self._sections |= self._place(self.segments.address, "constants", "frames", "code")
        self.code = self._sections["code"]
        for file, relocation in relocations:
            try:
                self._relocate(relocation)
            except InputError as error:
                raise InputError(error.cause, file.name) from None

    @property
    def sections(self) -> list[AddedSection]:
        """Return the sections that hold anything, by address. Unused slots do not count."""
        is_used = self._slots or any(each.size for each in self._writable_inputs)
        used = (each for each in self._sections.values() if each.size)
        return [each for each in used if is_used or not each.is_writable]

    @property
    def _writable_inputs(self) -> list[InputSection]:
        writable = (each for each in self._inputs if each.placement in ("data", "zeros"))
        return [each for each in writable if each is not self._slot_area]

    @property
    def symbols(self) -> list[AddedSymbol]:
        named = self.defined.values()
        return [AddedSymbol(each.name, each.address, each.size, each.is_function) for each in named]

    def add_code(self, data: bytes) -> int:
        """Append code, and return its address."""
        address = self.code.end
        self.code.content += data
        return address

    def permits(self, address: int, size: int, writes: bool) -> bool:
        """Whether the running program may make an access."""
        for each in self._sections.values():
            if each.address <= address <= each.end - size:
                return each.is_writable or not writes
        return self.subject.file.permits(address, size, writes)

    def is_function(self, address: int) -> bool:
        """Whether a function or a stub that was added starts at an address."""
        linked = self.defined.values()
        code = (
            each.address for each in linked if each.section and each.section.placement == "code"
        )
        return address in (*code, *self._stubs.values(), self.abort)

    def is_stub(self, address: int) -> bool:
        section = self.subject.binary.section_at(address)
        return section.holds_stubs if section else address in self._stubs.values()

    def function(self, name: str) -> int:
        """Return the address to call for a name. An import gets a stub if it has none."""
        name = name.removesuffix("@PLT").removesuffix("@plt")
        if name in self.defined or name in self.subject.symbols:
            return self._own(name)
        if name not in self._stubs:
            if (found := self.dynamic.find(name)) and found.is_data:
                raise InputError(f"{name} is a variable of another file, and no function")
            table = self._table if self.subject.is_movable else None
            stub = self.subject.patching.stub(self.code.end, self.slot(name), table)
            self._stubs[name] = self.add_code(stub)
        return self._stubs[name]

    def address(self, name: str) -> int | None:
        """Return the address that a name stands for, or None if only its slot will hold that."""
        if name in self.defined:
            return self._own(name)
        is_fixed = (
            name.replace("@PLT", "@plt") in self.subject.symbols
            and name not in self.subject.file.preemptible
        )
        return self._own(name) if is_fixed else None

    def slot(self, name: str) -> int:
        """Return the address of a word that the loader fills with the address of a name."""
        if not (slot := self.subject.file.slots.get(name) or self._slots.get(name)):
            if not (found := self.dynamic.find(name)):
                raise self.subject.unknown_symbol(name, self.defined)
            slot = self._new_slot(name)
            self.dynamic.add_relocation(self.subject.patching.slot_relocation, slot, found.number)
        self.used_slots.add(slot)
        return slot

    def abort_routine(self) -> int | None:
        """Return code that calls `abort` from any stack level, if the file shows that it stops."""
        if self.abort is None and self._abort_never_returns():
            target, patching = self.function(ABORT), self.subject.patching
            self.abort = self.add_code(patching.aborting(self.code.end, target, self._table))
        return self.abort

    def routine(self, plan: CallPlan) -> int:
        """Return the address of the routine that makes a call and keeps all other state."""
        if plan not in self.routines.values():
            note = self._slots.get(ORIGIN) or self._new_slot(ORIGIN)
            code = self.subject.patching.call_routine(self.code.end, plan, note, self._table)
            self.routines[start := self.add_code(code)] = plan
            self.routine_ranges.append(range(start, self.code.end))
        return next(address for address, each in self.routines.items() if each == plan)

    @property
    def _table(self) -> int:
        return self.subject.binary.table or self.segments.data_address

    def _abort_never_returns(self) -> bool:
        subject = self.subject
        if ABORT in self.defined:
            return False
        if ABORT not in subject.file.symbols:
            return self.dynamic.is_from_c_library(ABORT)
        line = subject.line_around(subject.address_of(ABORT))
        own = range(line.region.start, line.region.end) if line and line.region.sized else range(0)
        return bool(own) and not any(
            each.role in (Role.RETURN, Role.INDIRECT_JUMP)
            or (each.role in JUMPS and each.target not in own)
            for each in subject.lines(own.start, own.stop)
        )

    def _own(self, name: str) -> int:
        return self.defined[name].address if name in self.defined else self.subject.address_of(name)

    def _define(self, extras: Extras) -> None:
        given = [(name, "zeros", b"", size) for name, size in extras.data.items()]
        given += [(name, "constants", text, len(text)) for name, text in extras.strings.items()]
        symbols = [(file.name, symbol) for file in extras.objects for symbol in file.exported]
        for name, placement, content, size in given:
            is_data = placement == "zeros"
            alignment = min(1 << size.bit_length(), _DATA_ALIGNMENT) if is_data else 1
            section = InputSection("zeros" if is_data else "constants", content, size, alignment)
            self._inputs.append(section)
            option = "--data" if is_data else "--string"
            if name.upper() in self.subject.isa.by_name:
                raise InputError(f"{name} is a register; choose another name", option)
            symbols.append((option, InputSymbol(name, section, 0, size, False, False)))
        for origin, symbol in sorted(symbols, key=lambda pair: pair[1].is_weak):
            is_taken = symbol.name in self.defined or symbol.name in self.subject.file.symbols
            if is_taken and not symbol.is_weak:
                raise InputError(f"the name {symbol.name} is taken; choose another", origin)
            if not is_taken:
                self.defined[symbol.name] = symbol
        if sum(each.size for each in self._inputs) > _MOST_DATA:
            raise InputError(f"a patch can add at most {_MOST_DATA:,} bytes")

    def _room(self, placement: Placement) -> int:
        own = (each for each in self._inputs if each.placement == placement and each.size)
        return sum(each.size + each.alignment + self._word for each in own)

    def _place(self, address: int, *placements: Placement) -> dict[Placement, AddedSection]:
        """Give addresses to the input sections of each placement in turn."""
        names = {"data": ADDED_DATA, "zeros": ADDED_ZEROS, "constants": ADDED_CONSTANTS}
        names |= {"frames": ADDED_FRAMES, "code": ADDED_CODE}
        sections = {}
        for placement in placements:
            section = sections[placement] = AddedSection(names[placement], address)
            for each in (each for each in self._inputs if each.placement == placement):
                # Unwinders would take a gap between frames for their end.
                alignment = 1 if placement == "frames" or not each.size else each.alignment
                each.address = section.end + -section.end % alignment
                section.extend(each.address, each.content, each.size)
            address = section.end + -section.end % self._word
        return sections

    def _new_slot(self, key: str | int) -> int:
        slot = self._slots[key] = self._slot_area.address + len(self._slots) * self._word
        assert slot < self._slot_area.address + self._slot_area.size
        return slot

    def _relocate(self, relocation: InputRelocation) -> None:
        section, offset, number, symbol, addend = relocation
        kind, patching = self.subject.flow.relocations.get(number), self.subject.patching
        if not kind or number not in patching.linkable_relocations:
            raise InputError(f"it has a relocation of type {number}, which cannot be linked")
        if not 0 <= offset <= len(section.content) - kind.size:
            raise InputError("it is damaged: a relocation lies outside its section")
        place = section.address + offset
        if addend is None:
            addend = int.from_bytes(section.content[offset:][: kind.size], "little", signed=True)
        is_pointer = section.placement == "data" and (kind.base, kind.size) == ("zero", self._word)
        if is_pointer and self._fixed(symbol) is None and (found := self.dynamic.find(symbol.name)):
            self.dynamic.add_relocation(number, place, found.number, addend)
            return
        is_call = number == patching.call_relocation
        target = self._slot_for(symbol) if kind.slot else self._target(symbol, is_call)
        base = {"zero": 0, "place": place, "table": self._table}[kind.base]
        if kind.base == "table" and kind.slot and patching.lacks_base(section.content[:offset]):
            raise InputError("it was compiled with -fno-pic -fno-plt; compile it with -fPIC")
        if kind.base == "zero" and self.subject.is_movable:
            if not is_pointer:
                raise InputError("it holds absolute addresses; compile it with -fPIC")
            self.dynamic.add_relocation(patching.base_relocation, place, 0, target + addend)
        self._write(place, target + addend - base, kind.size)

    def _target(self, symbol: InputSymbol, is_call: bool) -> int:
        if (fixed := self._fixed(symbol)) is not None:
            return fixed
        # A stub for ia32's position-independent code needs the register that only a call sets up.
        needs_table = self.subject.is_movable and self.subject.flow.counts_from_table
        found = None if symbol.name in self.subject.file.symbols else self.dynamic.find(symbol.name)
        is_data = symbol.name in self.subject.file.preemptible or (found and found.is_data)
        if is_data or (found and needs_table and not is_call):
            raise InputError(f"it takes {symbol.name} for the program's own; compile it with -fPIC")
        return self.function(symbol.name)

    def _slot_for(self, symbol: InputSymbol) -> int:
        if (target := self._fixed(symbol)) is None:
            return self.slot(symbol.name)
        if target not in self._slots:
            self._write(slot := self._new_slot(target), target, self._word)
            if self.subject.is_movable:
                self.dynamic.add_relocation(self.subject.patching.base_relocation, slot, 0, target)
        return self._slots[target]

    def _fixed(self, symbol: InputSymbol) -> int | None:
        """Return the address of an object file's symbol, unless the loader decides it."""
        name, file = symbol.name, self.subject.file
        if name == TABLE_SYMBOL:
            return self._table
        if name in self.defined or (name in file.symbols and name not in file.preemptible):
            is_copy = symbol.section and symbol.is_function and name not in self.defined
            return symbol.address if is_copy else self._own(name)
        return symbol.address if symbol.section else None

    def _write(self, place: int, value: int, size: int) -> None:
        if size < self._word and not -1 << 8 * size - 1 <= value < 1 << 8 * size - 1:
            raise InputError(f"the address or distance {value:#x} does not fit its field")
        section = next(each for each in self._sections.values() if each.address <= place < each.end)
        start = place - section.address
        section.content[start : start + size] = (value % (1 << 8 * size)).to_bytes(size, "little")
