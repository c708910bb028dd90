"""The headers and symbols of a linked little-endian ELF file, as patching needs them."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from io import BytesIO
from pathlib import Path
from struct import Struct, pack
from struct import error as StructError
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..formats.parsed import SHF_ALLOC, name_of, number_of, symbols_of, text_of

if TYPE_CHECKING:
    import lief

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 1, 2, 3, 4, 6
PT_GNU_EH_FRAME, PT_GNU_RELRO = 0x6474E550, 0x6474E552
PF_X, PF_W, PF_R = 1, 2, 4
SHT_PROGBITS, SHT_SYMTAB, SHT_NOTE, SHT_NOBITS = 1, 2, 7, 8
STB_GLOBAL, STT_OBJECT, STT_FUNC = 0x10, 1, 2  # as they stand in a symbol's one byte for both
DT_STRTAB, DT_SYMTAB, DT_RELA, DT_REL, DT_VERSYM, DT_VERNEED = 5, 6, 7, 17, 0x6FFFFFF0, 0x6FFFFFFE
_HIDDEN_VERSION = 0x8000
DT_SYMBOLIC, DT_DEBUG, DT_FLAGS, DF_SYMBOLIC = 16, 21, 30, 2


class ElfHeader(NamedTuple):
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_index: int


class ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical: int
    file_size: int
    size: int
    alignment: int


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 4
    entry_size: int = 0


class AddedSymbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool


class DynamicSymbol(NamedTuple):
    number: int
    is_data: bool
    is_function: bool
    is_defined: bool
    version: str  # of a definition, the one that new programs get


class ElfFile:
    def __init__(self, data: bytes, word: int) -> None:
        self.data, self.word, number = data, word // 8, "Q" if word == 64 else "I"
        self._header_form, self._header_at = Struct(f"<2{number}I6H"), 24 + self.word
        self._segment_form = Struct(f"<2I6{number}")
        self.section_form = Struct(f"<2I4{number}2I2{number}")
        self.dynamic_form = Struct(f"<2{number}")
        header = self.header = ElfHeader(*self._header_form.unpack_from(data, self._header_at))
        try:
            self.segments = [self._segment(index) for index in range(header.segments)]
            self.sections = [self._section(index) for index in range(header.sections)]
        except (StructError, OverflowError):
            raise InputError("its table of segments is damaged; it may be cut short") from None
        self.loaded = [each for each in self.segments if each.kind == PT_LOAD]
        if not self.loaded or not 0 < header.names_index < header.sections:
            raise InputError("it has no segments to load, or no names for its sections")

    def content(self, section: SectionHeader) -> bytes:
        size = 0 if section.kind == SHT_NOBITS else section.size
        return self.data[section.offset : section.offset + size]

    def name(self, section: SectionHeader) -> str:
        names = self.content(self.sections[self.header.names_index])
        return text_of(names[section.name :].partition(b"\0")[0])

    def named(self, name: str) -> list[SectionHeader]:
        return [each for each in self.sections if self.name(each) == name]

    def segment(self, kind: int) -> ProgramHeader | None:
        return next((each for each in self.segments if each.kind == kind), None)

    @cached_property
    def _parsed(self) -> lief.ELF.Binary:
        import lief

        parsed = lief.ELF.parse(BytesIO(self.data))
        assert parsed  # the program was loaded from the same bytes
        return parsed

    @cached_property
    def symbols(self) -> dict[str, set[int]]:
        found = defaultdict(set)
        for each in symbols_of(self._parsed):
            is_placed = name_of(each.type) in ("FUNC", "OBJECT", "NOTYPE")
            if each.name and is_placed and 0 < each.shndx < self.header.sections:
                found[text_of(each.name).partition("@")[0]].add(each.value)
        return dict(found)

    @cached_property
    def tags(self) -> dict[int, int]:
        return {number_of(each.tag): each.value for each in self._parsed.dynamic_entries}

    def section_of_tag(self, tag: int) -> SectionHeader | None:
        loaded = (each for each in self.sections if each.flags & SHF_ALLOC and each.size)
        return next((each for each in loaded if each.address == self.tags.get(tag)), None)

    @property
    def libraries(self) -> list[str]:
        return [text_of(each) for each in self._parsed.libraries]

    @property
    def run_path(self) -> list[str]:
        entries = self._parsed.dynamic_entries
        return [text_of(path) for each in entries for path in getattr(each, "paths", ())]

    def has_same_target(self, path: Path) -> bool:
        """Whether a path leads to an ELF file with this one's class and machine."""
        if not path.is_file():
            return False
        with path.open("rb") as other:
            start = other.read(20)
        return (start[:6], start[18:]) == (self.data[:6], self.data[18:20])

    @cached_property
    def dynamic_symbols(self) -> dict[str, DynamicSymbol]:
        """Return the imports and the exports, but no export that is kept only for old programs."""
        found = {}
        for number, each in enumerate(self._parsed.dynamic_symbols):
            version, kind = each.symbol_version, name_of(each.type)
            is_hidden = version and version.value & _HIDDEN_VERSION
            if each.name and kind != "TLS" and name_of(each.binding) != "LOCAL" and not is_hidden:
                name = version and version.symbol_version_auxiliary
                kinds = kind == "OBJECT", kind in ("FUNC", "GNU_IFUNC")
                details = bool(each.shndx), text_of(name.name) if name else ""
                found[text_of(each.name)] = DynamicSymbol(number, *kinds, *details)
        return found

    @property
    def last_version(self) -> int:
        """Return the highest number that a version has in this file."""
        needs, defined = (
            self._parsed.symbols_version_requirement,
            self._parsed.symbols_version_definition,
        )
        needed = (each.other for library in needs for each in library.get_auxiliary_symbols())
        return max([1, *needed, *(each.ndx for each in defined)])

    @cached_property
    def slots(self) -> dict[str, int]:
        """Return, by name, the words that get a symbol's address before any code runs."""
        slots, resolved = {}, {}
        for each in self._parsed.relocations:
            if each.symbol and name_of(each.type).endswith("GLOB_DAT"):
                slots[text_of(each.symbol.name)] = each.address
            elif name_of(each.type).endswith("IRELATIVE"):
                held = self._parsed.get_int_from_virtual_address(each.address, self.word)
                resolved[each.addend if each.is_rela else held] = each.address
        indirect = (each for each in symbols_of(self._parsed) if name_of(each.type) == "GNU_IFUNC")
        return {text_of(x.name): resolved[x.value] for x in indirect if x.value in resolved} | slots

    @cached_property
    def preemptible(self) -> set[str]:
        """Return a library's variables of which an executable may hold the copy that counts."""
        tags = self.tags
        is_symbolic = DT_SYMBOLIC in tags or tags.get(DT_FLAGS, 0) & DF_SYMBOLIC
        is_executable = DT_DEBUG in tags or name_of(self._parsed.header.file_type) != "DYN"
        if is_symbolic or is_executable:
            return set()
        return {
            text_of(each.name)
            for each in self._parsed.dynamic_symbols
            if each.shndx and name_of(each.visibility) == "DEFAULT"
            if name_of(each.binding) != "LOCAL" and self.permits(each.value, 1, writes=True)
            if name_of(each.type) != "TLS"
        }

    @property
    def frame_index(self) -> tuple[int, bytes] | None:
        """The address and content of the index of the unwind tables."""
        found = self.segment(PT_GNU_EH_FRAME)
        return found and (found.address, self.data[found.offset :][: found.file_size])

    def permits(self, address: int, size: int, writes: bool) -> bool:
        """Whether the running program may make an access."""
        around = [s for s in self.segments if s.address <= address <= s.address + s.size - size]
        if writes and any(each.kind == PT_GNU_RELRO for each in around):
            return False
        return any(s.kind == PT_LOAD and s.flags & (PF_W if writes else PF_R) for s in around)

    def code_at(self, address: int, size: int) -> bytes:
        """Return the bytes that the loader maps executable at an address, or fewer at their end."""
        for each in reversed(self.loaded):
            if 0 <= (distance := address - each.address) < each.file_size and each.flags & PF_X:
                start = each.offset + distance
                return self.data[start : start + min(size, each.file_size - distance)]
        return b""

    def pack_header(self, data: bytearray, header: ElfHeader) -> None:
        self._header_form.pack_into(data, self._header_at, *header)

    def packed_symbol(
        self, name: int, kind: int, section: int = 0, address: int = 0, size: int = 0
    ) -> bytes:
        if self.word == 8:
            return pack("<I2BH2Q", name, kind, 0, section, address, size)
        return pack("<3I2BH", name, address, size, kind, 0, section)

    def packed(self, segment: ProgramHeader) -> bytes:
        kind, flags, *place, alignment = segment
        fields = segment if self.word == 8 else (kind, *place, flags, alignment)
        return self._segment_form.pack(*fields)

    def _segment(self, index: int) -> ProgramHeader:
        place = self.header.segments_at + index * self.header.segment_size
        kind, *rest = self._segment_form.unpack_from(self.data, place)
        return ProgramHeader(kind, *(rest if self.word == 8 else [rest.pop(5), *rest]))

    def _section(self, index: int) -> SectionHeader:
        place = self.header.sections_at + index * self.header.section_size
        return SectionHeader(*self.section_form.unpack_from(self.data, place))
