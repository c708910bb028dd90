"""Add segments to an ELF file. LIEF would move the old ones, so the headers are packed here.

The table of segments stays behind the ELF header, since GNU strip puts it there whatever the file
says. To let it grow, the sections after it move to the new segment, if only headers point to them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import InputError
from ..formats.parsed import SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE
from .dynamic import DT_VERNEEDNUM, DynamicTables
from .elf import (
    DT_STRTAB,
    DT_SYMTAB,
    DT_VERNEED,
    DT_VERSYM,
    PF_R,
    PF_W,
    PF_X,
    PT_DYNAMIC,
    PT_GNU_EH_FRAME,
    PT_INTERP,
    PT_LOAD,
    PT_NOTE,
    PT_PHDR,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_PROGBITS,
    SHT_SYMTAB,
    STB_GLOBAL,
    STT_FUNC,
    STT_OBJECT,
    AddedSymbol,
    ElfFile,
    ProgramHeader,
    SectionHeader,
)

ADDED_CODE = ".mcsynth"
ADDED_CONSTANTS = ".rodata.mcsynth"
ADDED_DATA = ".data.mcsynth"
ADDED_ZEROS = ".bss.mcsynth"
ADDED_EXCEPTIONS = ".gcc_except_table.mcsynth"
ADDED_FRAMES = ".eh_frame.mcsynth"
ADDED_INDEX = ".eh_frame_hdr.mcsynth"

_PAGE, _ALIGNMENT = 0x1000, 16
# The dynamic tags that point to whole sections: hashes, names, symbols, and their versions.
_SECTION_TAGS = (4, DT_STRTAB, DT_SYMTAB, 0x6FFFFEF5, DT_VERSYM, 0x6FFFFFFC, DT_VERNEED)


@dataclass
class AddedSection:
    name: str
    address: int
    content: bytearray = field(default_factory=bytearray)
    zeros: int = 0  # bytes after the content, which take no room in the file

    @property
    def size(self) -> int:
        return len(self.content) + self.zeros

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_writable(self) -> bool:
        return self.name in (ADDED_DATA, ADDED_ZEROS)

    def extend(self, address: int, content: bytes, size: int) -> None:
        """Add `size` bytes at an address at or past the end. They start with `content`."""
        if self.name == ADDED_ZEROS:
            self.zeros = address + size - self.address
        else:
            self.content += bytes(address - self.end) + content.ljust(size, b"\0")


class _MovedBytes(NamedTuple):
    """The bytes at the offsets `old` go so much further in the file and in memory."""

    old: range
    in_file: int
    in_memory: int


class NewSegments:
    """One for `data_size` writable bytes, and above it one for constants and code.

    They lie above all old segments. With no data, the second continues that of an earlier patch.
    """

    def __init__(self, file: ElfFile, data_size: int) -> None:
        self._file, last = file, max(file.loaded, key=lambda each: each.address + each.size)
        is_ours = any(each.address >= last.address for each in file.named(ADDED_CODE))
        self._earlier = last if is_ours and not data_size else None
        self.data_address = _rounded(last.address + last.size, _PAGE)
        self.address = _rounded(self.data_address + data_size, _PAGE)
        if self._earlier:
            self.address = _rounded(last.address + last.size, _ALIGNMENT)

    def added_to(
        self,
        data: bytes,
        added: Sequence[AddedSection],
        dynamic: DynamicTables,
        symbols: Sequence[AddedSymbol],
    ) -> bytes:
        """Return the file `data` with more sections, which ascend, and with the grown tables."""
        file, earlier = self._file, self._earlier
        writable = [each for each in added if each.is_writable]
        segments, displaced = self._room(2 + bool(writable))
        writer, loads, moves = _FileWriter(file, data), [], []
        if writable:
            writer.start_segment(self.data_address)
            writer.add_sections(writable)
            loads.append(
                writer.segment(PF_R | PF_W)._replace(size=writable[-1].end - writer.address)
            )
        writer.start_segment(earlier.address if earlier else self.address)
        if earlier:  # other data follows it in the file, so it can grow only in a copy
            kept = range(earlier.offset, earlier.offset + earlier.file_size)
            moves.append(
                _MovedBytes(kept, writer.append(data[kept.start : kept.stop]) - kept.start, 0)
            )
        writer.add_sections([each for each in added if not each.is_writable and each.size])
        index = writer.sections[-1]
        if displaced:
            content = data[displaced.start : displaced.stop]
            distance = writer.append(content, displaced.start % _ALIGNMENT) - displaced.start
            in_memory = distance + writer.shift - self._home.address + self._home.offset
            moves.append(_MovedBytes(displaced, distance, in_memory))
            writer.data[displaced.start : displaced.stop] = bytes(len(displaced))
        old = len(file.sections)
        writer.sections[:old] = [_moved_section(each, moves) for each in file.sections]
        self._write_dynamic(writer, dynamic)
        loads.append(writer.segment(PF_R | PF_X))
        writer.add_symbols(symbols)
        segments = [_moved_segment(each, moves) for each in segments]
        after_last = max(at for at, each in enumerate(segments) if each.kind == PT_LOAD) + 1
        segments[after_last:after_last] = loads
        segments.append(_segment(PT_GNU_EH_FRAME, index.address, index.offset, index.size))
        return writer.finished(segments, self._home)

    def _write_dynamic(self, writer: _FileWriter, dynamic: DynamicTables) -> None:
        """Add the grown tables, and point the dynamic tags to wherever their sections now are."""
        file = self._file
        for offset, tag, value in self._tags():
            if (tag in _SECTION_TAGS or tag in dynamic.tables) and (
                old := file.section_of_tag(tag)
            ):
                number = file.sections.index(old)
                if tag in dynamic.tables:
                    writer.replace_section(number, dynamic.tables[tag])
                if tag == DT_VERNEED:
                    count = dynamic.counts.get(DT_VERNEEDNUM, old.info)
                    writer.sections[number] = writer.sections[number]._replace(info=count)
                value = writer.sections[number].address
            file.dynamic_form.pack_into(writer.data, offset, tag, dynamic.counts.get(tag, value))

    @property
    def _home(self) -> ProgramHeader:
        """The loaded segment that holds the table of segments."""
        at = self._file.header.segments_at
        homes = (s for s in self._file.loaded if s.offset <= at < s.offset + s.file_size)
        return next(homes, self._file.loaded[0])

    def _room(self, more: int) -> tuple[list[ProgramHeader], range]:
        """Return the old headers that stay, and the bytes that must move to make room for more."""
        file = self._file
        if self._earlier and self._home == self._earlier:
            raise InputError("release 0.1.0 moved its table of segments; patch the original again")
        kept = [s for s in file.segments if s.kind != PT_GNU_EH_FRAME and s != self._earlier]
        spare = [each for each in reversed(kept) if each.kind == PT_NOTE]
        if not file.segment(PT_DYNAMIC):  # no loader asks where a static program lies
            spare += [each for each in kept if each.kind == PT_PHDR]
        while (displaced := self._displaced(len(kept) + more)) is None:
            if not spare:
                raise InputError("it has no room for a segment's header; link it with --build-id")
            kept.remove(spare.pop(0))
        return kept, displaced

    def _displaced(self, count: int) -> range | None:
        """The offsets of what lies in the way of `count` headers, or None if that cannot move."""
        file, header = self._file, self._file.header
        start = header.segments_at + header.segments * header.segment_size
        needed = header.segments_at + count * header.segment_size
        sections = [s for s in file.sections if s.kind != SHT_NOBITS and s.offset >= start]
        parts = [(s.offset, s.size, self._can_move(s)) for s in sections if s.size]
        parts += [
            (each.offset, each.file_size, each.kind != PT_LOAD)
            for each in file.segments
            if each.offset >= start and each.file_size
        ]
        displaced = range(0)
        for offset, size, can_move in sorted(parts):
            if offset >= max(needed, displaced.stop):
                break
            if not can_move:
                return None
            first = displaced.start if displaced else offset
            displaced = range(first, max(displaced.stop, offset + size))
        return displaced

    def _can_move(self, section: SectionHeader) -> bool:
        known = [value for _, tag, value in self._tags() if tag in _SECTION_TAGS]
        known += [each.address for each in self._file.segments if each.kind == PT_INTERP]
        is_known = section.kind == SHT_NOTE or section.address in known
        return is_known and bool(section.flags & SHF_ALLOC)

    def _tags(self) -> Iterator[tuple[int, int, int]]:
        """The offset, tag and value of each entry of the dynamic section."""
        dynamic, form = self._file.segment(PT_DYNAMIC), self._file.dynamic_form
        end = min(dynamic.offset + dynamic.file_size, len(self._file.data)) if dynamic else 0
        for offset in range(dynamic.offset if dynamic else 0, end - form.size + 1, form.size):
            tag, value = form.unpack_from(self._file.data, offset)
            yield offset, tag, value


class _FileWriter:
    """Appends segments and sections to a file, and then writes its headers."""

    def __init__(self, file: ElfFile, data: bytes) -> None:
        self._file, self.data, self.sections = file, bytearray(data), list(file.sections)
        self._names = file.content(file.sections[file.header.names_index])
        self.address = self.shift = 0  # of the current segment; its addresses less its offsets

    def start_segment(self, address: int) -> None:
        self.data += bytes(-len(self.data) % _PAGE)
        self.address, self.shift = address, address - len(self.data)

    def segment(self, flags: int) -> ProgramHeader:
        offset = self.address - self.shift
        return _segment(PT_LOAD, self.address, offset, len(self.data) - offset, flags, _PAGE)

    def append(self, content: bytes | bytearray, misalignment: int = 0) -> int:
        """Append bytes, and return their offset."""
        self.data += bytes((misalignment - len(self.data)) % _ALIGNMENT) + content
        return len(self.data) - len(content)

    def add_sections(self, added: Sequence[AddedSection]) -> None:
        for each in added:
            offset = each.address - self.shift
            self.data += bytes(offset - len(self.data)) + each.content
            flags = (
                SHF_ALLOC | SHF_WRITE * each.is_writable | SHF_EXECINSTR * (each.name == ADDED_CODE)
            )
            kind, place = (
                SHT_NOBITS if each.zeros else SHT_PROGBITS,
                (each.address, offset, each.size),
            )
            self.sections.append(SectionHeader(len(self._names), kind, flags, *place))
            self._names += each.name.encode() + b"\0"

    def replace_section(self, number: int, content: bytes | bytearray) -> None:
        offset, old = self.append(content), self.sections[number]
        address = offset + self.shift if old.flags & SHF_ALLOC else 0
        self.sections[number] = old._replace(address=address, offset=offset, size=len(content))

    def add_symbols(self, symbols: Sequence[AddedSymbol]) -> None:
        """Name what was added, for debuggers and later patches, unless the file is stripped."""
        file, kinds = self._file, [each.kind for each in self.sections]
        if not symbols or SHT_SYMTAB not in kinds:
            return
        old = file.sections[number := kinds.index(SHT_SYMTAB)]
        if old.link in (0, file.header.names_index) or old.link >= len(file.sections):
            return
        table, names = file.content(old), file.content(file.sections[old.link])
        added = list(enumerate(self.sections))[len(file.sections) :]
        for name, address, size, is_function in symbols:
            home = max((at for at, each in added if each.address <= address), default=added[0][0])
            kind = STB_GLOBAL | (STT_FUNC if is_function else STT_OBJECT)
            table += file.packed_symbol(len(names), kind, home, address, size)
            names += name.encode() + b"\0"
        self.replace_section(number, table)
        self.replace_section(old.link, names)

    def finished(self, segments: list[ProgramHeader], home: ProgramHeader) -> bytes:
        """Write the headers. `home` is the segment that must cover their table."""
        file, header = self._file, self._file.header
        table = slice(header.segments_at, header.segments_at + len(segments) * header.segment_size)
        for index, each in enumerate(segments):
            covering = table.stop - each.offset
            if each.kind == PT_PHDR or (each == home and 0 < each.size < covering):
                segments[index] = each._replace(file_size=covering, size=covering)
        self.data[table] = b"".join(map(file.packed, segments))
        self.replace_section(header.names_index, self._names)
        offset = self.append(b"".join(file.section_form.pack(*each) for each in self.sections))
        counts = {"segments": len(segments), "sections": len(self.sections)}
        file.pack_header(self.data, header._replace(sections_at=offset, **counts))
        return bytes(self.data)


def _segment(
    kind: int, address: int, offset: int, size: int, flags: int = PF_R, alignment: int = 4
) -> ProgramHeader:
    return ProgramHeader(kind, flags, offset, address, address, size, size, alignment)


def _moved_segment(segment: ProgramHeader, moves: list[_MovedBytes]) -> ProgramHeader:
    for old, in_file, in_memory in moves:
        if segment.offset in old and segment.file_size:
            address, offset = segment.address + in_memory, segment.offset + in_file
            return segment._replace(offset=offset, address=address, physical=address)
    return segment


def _moved_section(section: SectionHeader, moves: list[_MovedBytes]) -> SectionHeader:
    for old, in_file, in_memory in moves:
        if section.offset in old and section.flags & SHF_ALLOC and section.kind != SHT_NOBITS:
            offset, address = section.offset + in_file, section.address + in_memory
            return section._replace(offset=offset, address=address)
    return section


def _rounded(number: int, unit: int) -> int:
    return number + -number % unit
