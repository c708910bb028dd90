"""The headers and symbols of a linked little-endian ELF file, as patching needs them."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from io import BytesIO
from struct import Struct
from struct import error as StructError
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..formats.parsed import name_of, number_of, text_of

if TYPE_CHECKING:
    import lief

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 1, 2, 3, 4, 6
PT_GNU_EH_FRAME, PT_GNU_RELRO = 0x6474E550, 0x6474E552
PF_X, PF_W, PF_R = 1, 2, 4
SHT_PROGBITS, SHT_NOTE, SHT_NOBITS = 1, 7, 8
SHF_ALLOC, SHF_EXECINSTR = 2, 4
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
        for each in self._parsed.symbols:
            is_placed = name_of(each.type) in ("FUNC", "OBJECT", "NOTYPE")
            if each.name and is_placed and 0 < each.shndx < self.header.sections:
                found[text_of(each.name).partition("@")[0]].add(each.value)
        return dict(found)

    @cached_property
    def relocated(self) -> dict[int, int]:
        """By place, the words that the loader fills with an address that the file does not hold."""
        return {
            each.address: each.addend + (each.symbol.value if each.symbol else 0)
            for each in self._parsed.dynamic_relocations
            if each.is_rela
        }

    @cached_property
    def preemptible(self) -> dict[str, int | None]:
        """A library's variables of which an executable may hold the copy that counts.

        Each comes with the slot where the loader puts the address of that copy, if it has one.
        """
        tags = {number_of(each.tag): each.value for each in self._parsed.dynamic_entries}
        is_symbolic = DT_SYMBOLIC in tags or tags.get(DT_FLAGS, 0) & DF_SYMBOLIC
        is_executable = DT_DEBUG in tags or name_of(self._parsed.header.file_type) != "DYN"
        if is_symbolic or is_executable:
            return {}
        slots = {
            text_of(each.symbol.name): each.address
            for each in self._parsed.dynamic_relocations
            if each.symbol and name_of(each.type).endswith("GLOB_DAT")
        }
        return {
            text_of(each.name): slots.get(text_of(each.name))
            for each in self._parsed.dynamic_symbols
            if each.shndx and name_of(each.visibility) == "DEFAULT"
            if name_of(each.binding) != "LOCAL" and self.permits(each.value, 1, writes=True)
            if name_of(each.type) != "TLS"
        }

    def is_from_c_library(self, name: str) -> bool:
        """Whether an import is bound to the C library, by its version or for lack of another."""
        for each in self._parsed.dynamic_symbols:
            version = each.symbol_version if each.name == name else None
            if version and (needed := version.symbol_version_auxiliary):
                return text_of(needed.name).startswith("GLIBC_")
        libraries = [text_of(each) for each in self._parsed.libraries]
        return bool(libraries) and all(each.startswith("libc.") for each in libraries)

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

    def pack_header(self, data: bytearray, header: ElfHeader) -> None:
        self._header_form.pack_into(data, self._header_at, *header)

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
