"""Adding a segment to an ELF file. LIEF would move the old ones, so the headers are packed here.

The table of segments stays behind the ELF header, since GNU strip puts it there whatever the file
says. To let it grow, the sections after it move to the new segment, if only headers point to them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from .elf import (
    PF_R,
    PF_X,
    PT_DYNAMIC,
    PT_GNU_EH_FRAME,
    PT_INTERP,
    PT_LOAD,
    PT_NOTE,
    PT_PHDR,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_PROGBITS,
    ElfFile,
    ProgramHeader,
    SectionHeader,
)

ADDED_CODE = ".mcsynth"
ADDED_EXCEPTIONS = ".gcc_except_table.mcsynth"
ADDED_FRAMES = ".eh_frame.mcsynth"
ADDED_INDEX = ".eh_frame_hdr.mcsynth"

_PAGE, _ALIGNMENT = 0x1000, 16
# The dynamic tags that point to whole sections: hashes, names, symbols, and their versions.
_SECTION_TAGS = (4, 5, 6, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)


class _MovedBytes(NamedTuple):
    """The bytes at the offsets `old` go so much further in the file and in memory."""

    old: range
    in_file: int
    in_memory: int


class NewSegment:
    """It lies above all old segments, and continues that of an earlier patch if there is one."""

    def __init__(self, file: ElfFile) -> None:
        self._file, last = file, max(file.loaded, key=lambda each: each.address + each.size)
        is_ours = any(each.address == last.address for each in file.named(ADDED_CODE))
        self._earlier = last if is_ours else None
        self.address = _rounded(last.address + last.size, _ALIGNMENT if is_ours else _PAGE)

    def added_to(self, data: bytes, parts: Sequence[tuple[str, bytes]]) -> bytes:
        """The file `data` with the named sections one after another, from `address` on."""
        file, earlier = self._file, self._earlier
        segments, displaced = self._room()
        sections, names = list(file.sections), file.content(file.sections[file.header.names_index])
        new = bytearray(data + bytes(-len(data) % _PAGE))
        start, first = len(new), earlier.address if earlier else self.address
        shift, moves = first - start, []
        if earlier:  # other data follows it in the file, so it can grow only in a copy
            kept = range(earlier.offset, earlier.offset + earlier.file_size)
            moves.append(_MovedBytes(kept, start - kept.start, 0))
            new += data[kept.start : kept.stop].ljust(self.address - first, b"\0")
        index = None
        for name, content in (each for each in parts if each[1]):
            flags = SHF_ALLOC | SHF_EXECINSTR * (name == ADDED_CODE)
            place = len(new) + shift, len(new), len(content)
            sections.append(SectionHeader(len(names), SHT_PROGBITS, flags, *place))
            index = _segment(PT_GNU_EH_FRAME, *place) if name == ADDED_INDEX else index
            names += name.encode() + b"\0"
            new += content
        if displaced:
            new += bytes((displaced.start - len(new)) % _ALIGNMENT)
            distance, home = len(new) - displaced.start, self._home
            moves.append(
                _MovedBytes(displaced, distance, distance + shift - home.address + home.offset)
            )
            new += data[displaced.start : displaced.stop]
            new[displaced.start : displaced.stop] = bytes(len(displaced))
            self._redirect_tags(new, moves[-1])
        assert index
        added = _segment(PT_LOAD, first, start, len(new) - start, PF_R | PF_X, _PAGE)
        segments = [_moved_segment(each, moves) for each in segments]
        after_last = max(at for at, each in enumerate(segments) if each.kind == PT_LOAD) + 1
        segments = [*segments[:after_last], added, *segments[after_last:], index]
        old = len(file.sections)
        sections[:old] = [_moved_section(each, moves) for each in sections[:old]]
        return self._with_headers(new, segments, sections, names)

    @property
    def _home(self) -> ProgramHeader:
        """The loaded segment that holds the table of segments."""
        at = self._file.header.segments_at
        homes = (s for s in self._file.loaded if s.offset <= at < s.offset + s.file_size)
        return next(homes, self._file.loaded[0])

    def _room(self) -> tuple[list[ProgramHeader], range]:
        """The old headers that stay, and the bytes that must move to make room for two more."""
        file = self._file
        if self._earlier and self._home == self._earlier:
            raise InputError("release 0.1.0 moved its table of segments; patch the original again")
        kept = [s for s in file.segments if s.kind != PT_GNU_EH_FRAME and s != self._earlier]
        spare = [each for each in reversed(kept) if each.kind == PT_NOTE]
        if not file.segment(PT_DYNAMIC):  # no loader asks where a static program lies
            spare += [each for each in kept if each.kind == PT_PHDR]
        while (displaced := self._displaced(len(kept) + 2)) is None:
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

    def _redirect_tags(self, new: bytearray, move: _MovedBytes) -> None:
        shift = self._home.address - self._home.offset
        for offset, tag, value in self._tags():
            if tag in _SECTION_TAGS and value - shift in move.old:
                self._file.dynamic_form.pack_into(new, offset, tag, value + move.in_memory)

    def _with_headers(
        self,
        new: bytearray,
        segments: list[ProgramHeader],
        sections: list[SectionHeader],
        names: bytes,
    ) -> bytes:
        file, header = self._file, self._file.header
        size = len(segments) * header.segment_size
        for index, each in enumerate(segments):
            covering = header.segments_at + size - each.offset
            if each.kind == PT_PHDR or (each == self._home and 0 < each.size < covering):
                segments[index] = each._replace(file_size=covering, size=covering)
        new[header.segments_at : header.segments_at + size] = b"".join(map(file.packed, segments))
        at = header.names_index
        sections[at] = sections[at]._replace(offset=len(new), size=len(names))
        new += names + bytes(-(len(new) + len(names)) % 8)
        header = header._replace(segments=len(segments), sections=len(sections))
        file.pack_header(new, header._replace(sections_at=len(new)))
        return bytes(new + b"".join(file.section_form.pack(*each) for each in sections))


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
