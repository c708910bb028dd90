"""Tables with which exceptions and backtraces get through the new code.

Each new instruction gets the unwind rules, the landing pad and the catch clauses of the old address
that it stands for. It must not be described as a frame of its own, because unwinders pop one entry
of the shadow stack for each frame.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from struct import iter_unpack, pack, unpack_from
from typing import NamedTuple

from ..errors import InputError
from ..formats.dwarf import INDIRECT, OMITTED, Cursor, encoded_size, leb128
from ..formats.sections import Section
from ..formats.unwind import CallSite, Common, ExceptionTable, Frame, read_frames
from ..machine import Isa
from .additions import Additions
from .segment import ADDED_CONSTANTS, ADDED_EXCEPTIONS, ADDED_FRAMES, ADDED_INDEX, AddedSection
from .subject import Subject

_DEFINE_CFA_OFFSET, _ARGS_SIZE = 0x0E, 0x2E
_LEB128, _UNSIGNED_4, _RELATIVE_4, _RELATIVE_8, _FROM_INDEX = 0x01, 0x03, 0x1B, 0x1C, 0x3B
_INDEX_HEADER = bytes([1, _RELATIVE_4, _UNSIGNED_4, _FROM_INDEX])


class CodeOrigin(NamedTuple):
    """The new code from `start` to `end` stands for `old`, with `depth` more bytes on the stack."""

    start: int
    end: int
    old: int
    depth: int = 0
    may_throw: bool = True  # if not, an exception ends the program unless the frame has no LSDA


class UnwindRules(NamedTuple):
    """All that an unwinder learns about one address."""

    frame: Frame
    instructions: bytes
    call_site: CallSite | None


def rules_at(
    subject: Subject, address: int, depth: int = 0, may_throw: bool = True
) -> UnwindRules | None:
    """The rules of an old address, if it has any and they hold at another address too."""
    frame, row = subject.frames.frame_at(address), subject.frames.row_at(address)
    if not frame or not row or frame.section.name == ".debug_frame":
        return None
    [stack], read = subject.frames.stack, row.base | row.holders
    tables = [frame.section, *([frame.exceptions.section] if frame.exceptions else [])]
    if frame.common.return_column in read or any(each.relocated for each in tables):
        return None
    instructions = frame.instructions_at(subject.isa, address)
    if depth and stack in read:
        if stack in row.holders or row.height is None or row.height + depth <= 0:
            return None
        instructions += bytes([_DEFINE_CFA_OFFSET]) + leb128(row.height + depth)
    site = frame.site_at(address)
    if depth and site and may_throw:
        instructions += bytes([_ARGS_SIZE]) + leb128(max(row.args_size + depth, 0))
    return UnwindRules(frame, instructions, site if may_throw else None)


def unwind_tables(additions: Additions, origins: Sequence[CodeOrigin]) -> list[AddedSection]:
    """Return the sections that follow the added code. The last is the index of all frames."""
    subject, isa = additions.subject, additions.subject.isa
    exceptions = _SectionBuilder(isa, additions.code.end)
    described: list[tuple[range, UnwindRules | None]] = []
    for index, each in enumerate(origins):
        rules = rules_at(subject, each.old, each.depth, each.may_throw)
        if index and described[-1][1] == rules and described[-1][0].stop == each.start:
            each = each._replace(start=described.pop()[0].start)
        described.append((range(each.start, each.end), rules))
    tables = [
        (code, rules, _add_exception_table(exceptions, rules, len(code)))
        for code, rules in described
        if rules
    ]
    exceptions.align()
    frames, pairs = _SectionBuilder(isa, exceptions.end), [*_linked_frames(additions)]
    for code, (frame, instructions, _), table in tables:
        initial = frame.section.data[frame.common.program.start : frame.common.program.stop]
        entry = _add_frame(frames, code, frame.common, initial, instructions, table)
        pairs.append((code.start, entry))
    plain = Common(1, -frames.word, len(subject.flow.numbered), "", 0, 0, 0, 0, range(0))
    for code in additions.routine_ranges:
        instructions = subject.patching.call_routine_unwinding(len(code))
        pairs.append((code.start, _add_frame(frames, code, plain, b"", instructions, 0)))
    frames.data += bytes(4)
    index_data = _frame_index(subject.file.frame_index, frames.address, pairs, frames.end)
    return [
        AddedSection(ADDED_EXCEPTIONS, exceptions.address, exceptions.data),
        AddedSection(ADDED_FRAMES, frames.address, frames.data),
        AddedSection(ADDED_INDEX, frames.end, bytearray(index_data)),
    ]


def _linked_frames(additions: Additions) -> Iterator[tuple[int, int]]:
    """Yield the address of each function of the linked object files, and that of its FDE."""
    sections = [Section(x.name, x.address, bytes(x.content)) for x in additions.sections]
    constants = [each for each in sections if each.name == ADDED_CONSTANTS]
    for section in (each for each in sections if each.name == ADDED_FRAMES):
        for frame in read_frames(additions.subject.isa, section, constants):
            yield frame.address, section.address + frame.entry


class _SectionBuilder:
    """A section that is being written. Its pointers are words that count from their own place."""

    def __init__(self, isa: Isa, address: int) -> None:
        self.isa, self.address, self.data = isa, address, bytearray()
        self.word = isa.word // 8

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    def encoding(self, old: int = 0) -> bytes:
        """The encoding of its pointers, which is indirect if the encoding `old` is."""
        return bytes([(_RELATIVE_8 if self.word == 8 else _RELATIVE_4) | old & INDIRECT])

    def add_pointer(self, target: int) -> None:
        distance = (target - self.end) % (1 << self.isa.word) if target else 0
        self.data += distance.to_bytes(self.word, "little")

    def align(self) -> None:
        self.data += bytes(-self.end % self.word)

    def close_entry(self, start: int) -> None:
        """Fill in the length of the CIE or FDE at the address `start`."""
        self.align()
        offset = start - self.address
        self.data[offset : offset + 4] = pack("<I", self.end - start - 4)


def _add_frame(
    table: _SectionBuilder,
    code: range,
    common: Common,
    initial: bytes,
    instructions: bytes,
    exceptions: int,
) -> int:
    """Add a CIE and an FDE, and return the address of the FDE."""
    start = table.end
    letters = "zR" + "PL" * bool(common.personality) + "S" * ("S" in common.augmentation)
    table.data += bytes(8) + b"\x01" + letters.encode() + b"\0\x01" + leb128(common.data_step)
    table.data += bytes([common.return_column, 1 + (2 + table.word) * bool(common.personality)])
    table.data.append(_RELATIVE_4)
    if common.personality:
        table.data += table.encoding(common.personality_encoding)
        table.add_pointer(common.personality)
        table.data += table.encoding()
    table.data += initial
    table.close_entry(start)
    entry = table.end
    table.data += pack("<IIiI", 0, entry + 4 - start, code.start - (entry + 8), len(code))
    table.data.append(table.word * bool(common.personality))
    if common.personality:
        table.add_pointer(exceptions)
    table.data += instructions
    table.close_entry(entry)
    return entry


def _add_exception_table(table: _SectionBuilder, rules: UnwindRules, size: int) -> int:
    """Add an LSDA with the one call site, and return its address, or 0 if the frame has none."""
    old, site, start = rules.frame.exceptions, rules.call_site, table.end
    if not old:
        return 0
    # Landing pads test the selectors, so those must stay the same.
    filters = old.selectors(table.isa, site.action) if site else []
    # The landing pad is given as 1 past a base, since the distance 0 means that there is none.
    landing = site.landing if site else 0
    record = b"\0" + leb128(size) + bytes([bool(landing), bool(filters)]) if site else b""
    body = bytes([_LEB128, len(record)]) + record
    for count, each in enumerate(filters, 1):
        body += leb128(each) + bytes([count < len(filters)])
    table.data += table.encoding()
    table.add_pointer(landing - 1 if landing else rules.frame.address)
    if old.type_encoding == OMITTED:
        table.data += bytes([OMITTED]) + body
        return start
    types, lists = _types(table.isa, old, filters)
    table.data += table.encoding(old.type_encoding) + leb128(len(body) + table.word * len(types))
    table.data += body
    for each in reversed(types):
        table.add_pointer(each)
    table.data += lists
    return start


def _types(isa: Isa, table: ExceptionTable, filters: list[int]) -> tuple[list[int], bytes]:
    """The types from number 1 up to the last that is used, and the exception specifications."""
    base = table.types - table.section.address
    cursor, count, end = Cursor(isa, table.section), max([0, *filters]), base
    for each in (each for each in filters if each < 0):
        cursor.position = base - each - 1
        count = max([count, *iter(cursor.varying, 0)])
        end = max(end, cursor.position)
    cursor.position = base - count * encoded_size(table.type_encoding, isa.word)
    types = [cursor.pointer(table.type_encoding) for _ in range(count)]
    return types[::-1], table.section.data[base:end]


def _frame_index(
    old: tuple[int, bytes] | None, table: int, added: list[tuple[int, int]], at: int
) -> bytes:
    """The sorted index that unwinders search, for the address `at`."""
    pairs = list(added)
    if old:
        address, data = old
        if not data.startswith(_INDEX_HEADER) or len(data) < 12:
            raise InputError("its index of the tables for unwinding has an unknown form")
        distance, count = unpack_from("<iI", data, 4)
        table, rows = address + 4 + distance, data[12:][: 8 * min(count, (len(data) - 12) // 8)]
        pairs += [(address + start, address + frame) for start, frame in iter_unpack("<ii", rows)]
    index = _INDEX_HEADER + pack("<iI", table - (at + 4), len(pairs))
    return index + b"".join(pack("<ii", start - at, frame - at) for start, frame in sorted(pairs))
