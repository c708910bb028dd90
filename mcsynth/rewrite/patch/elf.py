"""Adding a segment to an ELF file. LIEF would move the old ones, so the headers are packed here."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from io import BytesIO
from struct import Struct
from struct import error as StructError
from typing import NamedTuple

from ...errors import InputError

ADDED_CODE = ".mcsynth"

_LOAD, _NOTE, _HEADERS, _FRAME_INDEX, _READ_ONLY_LATER = 1, 4, 6, 0x6474E550, 0x6474E552
_EXECUTE, _WRITE, _READ = 1, 2, 4
_PROGRAM_DATA, _ALLOCATED, _EXECUTABLE = 1, 2, 4
_PAGE = 0x1000
_MOST_PADDING = 256 << 20
_SECTIONS = (ADDED_CODE, ".eh_frame.mcsynth", ".eh_frame_hdr.mcsynth")


class _Header(NamedTuple):
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_index: int


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical: int
    file_size: int
    size: int
    alignment: int


class ElfFile:
    """A little-endian one. The new segment will lie at `address`, above all the old ones."""

    def __init__(self, data: bytes, word: int) -> None:
        self.data, self._is_wide, number = data, word == 64, "Q" if word == 64 else "I"
        self._header_form, self._header_at = Struct(f"<2{number}I6H"), 24 + word // 8
        self._segment_form = Struct(f"<2I6{number}")
        self._section_form = Struct(f"<2I4{number}2I2{number}")
        header = self._header = _Header(*self._header_form.unpack_from(data, self._header_at))
        try:
            self._segments = [self._segment(index) for index in range(header.segments)]
        except (StructError, OverflowError):
            raise InputError("its table of segments is damaged; it may be cut short") from None
        self._loaded = [each for each in self._segments if each.kind == _LOAD]
        if not self._loaded or not 0 < header.names_index < header.sections:
            raise InputError("it has no segments to load, or no names for its sections")
        self.address = _rounded(max(each.address + each.size for each in self._loaded), _PAGE)
        self._offset = _rounded(len(data), _PAGE)
        notes = sum(each.kind == _NOTE for each in self._segments)
        # A note gives up its header if it can. Else the table moves, and old kernels then look for
        # it as if the new segment were part of the first.
        self._moves_headers = notes < 1 + (self.frame_index is None)
        if self._moves_headers:
            shift = self._loaded[0].address - self._loaded[0].offset
            self._offset = max(self._offset, self.address - shift)
            self.address = self._offset + shift

    @cached_property
    def symbols(self) -> dict[str, set[int]]:
        import lief

        from ...program.parsed import text_of

        elf, found = lief.ELF.parse(BytesIO(self.data)), defaultdict(set)
        kinds = lief.ELF.Symbol.TYPE
        for each in elf.symbols if elf else ():
            is_placed = each.type in (kinds.FUNC, kinds.OBJECT, kinds.NOTYPE)
            if each.name and is_placed and 0 < each.shndx < self._header.sections:
                found[text_of(each.name).partition("@")[0]].add(each.value)
        return dict(found)

    @property
    def frame_index(self) -> tuple[int, bytes] | None:
        """Its address and content."""
        found = next((each for each in self._segments if each.kind == _FRAME_INDEX), None)
        return found and (found.address, self.data[found.offset :][: found.file_size])

    def permits(self, address: int, size: int, writes: bool) -> bool:
        """Whether the running program may make an access."""
        around = [s for s in self._segments if s.address <= address <= s.address + s.size - size]
        if writes and any(each.kind == _READ_ONLY_LATER for each in around):
            return False
        return any(s.kind == _LOAD and s.flags & (_WRITE if writes else _READ) for s in around)

    def with_segment(self, data: bytes, code: bytes, frames: bytes, index: bytes) -> bytes:
        """`data` is this file, changed in place. The three parts go one after another."""
        if self._offset - len(data) > _MOST_PADDING:
            raise InputError("it has no header to spare for a new segment")
        content, header = code + frames + index, self._header
        segments = self._segments_with(len(content), len(index))
        table = b"".join(map(self._packed, segments))
        new = bytearray(data.ljust(self._offset, b"\0") + content)
        if self._moves_headers:
            new += bytes(-len(new) % 8)
            header = header._replace(segments_at=len(new))
        new[header.segments_at : header.segments_at + len(table)] = table
        sections = self._sections_with(new, [len(code), len(frames), len(index)])
        new += bytes(-len(new) % 8)
        header = header._replace(segments=len(segments), sections=len(sections))
        self._header_form.pack_into(new, self._header_at, *header._replace(sections_at=len(new)))
        return bytes(new + b"".join(self._section_form.pack(*each) for each in sections))

    def _segments_with(self, size: int, index_size: int) -> list[_Segment]:
        def placed(
            kind: int, start: int, size: int, flags: int = _READ, align: int = 4
        ) -> _Segment:
            address = self.address + start
            return _Segment(kind, flags, self._offset + start, address, address, size, size, align)

        segments = [each for each in self._segments if each.kind != _FRAME_INDEX]
        segments.append(placed(_FRAME_INDEX, size - index_size, index_size))
        if self._moves_headers:
            start, length = _rounded(size, 8), (len(segments) + 1) * self._segment_form.size
            headers, size = placed(_HEADERS, start, length), start + length
            segments = [headers if each.kind == _HEADERS else each for each in segments]
        while not self._moves_headers and len(segments) >= len(self._segments):
            segments.remove(next(each for each in segments if each.kind == _NOTE))
        after_last = segments.index(self._loaded[-1]) + 1  # they must ascend
        segments.insert(after_last, placed(_LOAD, 0, size, _READ | _EXECUTE, _PAGE))
        return segments

    def _sections_with(self, new: bytearray, sizes: list[int]) -> list[list[int]]:
        """Their names are added to the end of `new`."""
        header, form = self._header, self._section_form
        places = (header.sections_at + n * header.section_size for n in range(header.sections))
        sections = [list(form.unpack_from(self.data, place)) for place in places]
        offset, size = sections[header.names_index][4:6]
        names, start = self.data[offset : offset + size], 0
        for name, size in zip(_SECTIONS, sizes, strict=True):
            flags = _ALLOCATED | _EXECUTABLE * (not start)
            place = self.address + start, self._offset + start
            sections.append([len(names), _PROGRAM_DATA, flags, *place, size, 0, 0, 4, 0])
            names, start = names + name.encode() + b"\0", start + size
        sections[header.names_index][4:6] = len(new), len(names)
        new += names
        return sections

    def _segment(self, index: int) -> _Segment:
        place = self._header.segments_at + index * self._header.segment_size
        kind, *rest = self._segment_form.unpack_from(self.data, place)
        return _Segment(kind, *(rest if self._is_wide else [rest.pop(5), *rest]))

    def _packed(self, segment: _Segment) -> bytes:
        kind, flags, *place, alignment = segment
        fields = segment if self._is_wide else (kind, *place, flags, alignment)
        return self._segment_form.pack(*fields)


def _rounded(number: int, unit: int) -> int:
    return number + -number % unit
