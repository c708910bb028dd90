"""Tables with which exceptions and backtraces get through the new code.

Each instruction there is described as a frame that has interrupted the old function at the
address that it stands for. The unwinder then goes on with that function's own tables, so its
landing pads are found too.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import iter_unpack, pack, unpack_from
from typing import NamedTuple

from ...errors import InputError
from ...machine import Isa

_SET_DISTANCE, _DEFINE_FRAME, _VALUE_EXPRESSION, _REGISTER_PLUS = 0x04, 0x0C, 0x16, 0x70
_FROM_PLACE, _COUNT, _FROM_INDEX = 0x1B, 0x03, 0x3B  # encodings, each of four bytes
_INDEX_HEADER = bytes([1, _FROM_PLACE, _COUNT, _FROM_INDEX])


class Stand(NamedTuple):
    """From `address` on, the program counter `at` stands for `old`, with a stack `depth` deeper."""

    address: int
    at: int
    old: int
    depth: int = 0


def frame_table(isa: Isa, stands: Sequence[Stand], end: int, address: int) -> tuple[bytes, int]:
    """A table for `address` with one frame, and the address of that frame's entry."""
    assert isa.flow
    numbered = isa.flow().numbered
    stack, counter = numbered.index(isa.stack_pointer), len(numbered)
    # As a signal's frame, it is told apart from the next one, which has the same stack pointer.
    common = (
        bytes(4) + b"\x01zRS\0\x01" + _signed(-isa.word // 8) + bytes([counter, 1, _FROM_PLACE])
    )
    common = _entry(common)
    start = reached = stands[0].address
    frame = pack("<IiI", len(common) + 4, start - (address + len(common) + 8), end - start) + b"\0"
    for stand in stands:
        expression = bytes([_REGISTER_PLUS + counter]) + _signed(stand.old - stand.at)
        frame += pack("<BI", _SET_DISTANCE, stand.address - reached)
        frame += bytes([_DEFINE_FRAME, stack]) + _signed(max(stand.depth, 0))
        frame += bytes([_VALUE_EXPRESSION, counter, len(expression)]) + expression
        reached = stand.address
    return common + _entry(frame) + bytes(4), address + len(common)


def frame_index(
    old: tuple[int, bytes] | None, table: int, added: tuple[int, int], at: int
) -> bytes:
    """The sorted index that unwinders search, for the address `at`, with one more frame."""
    pairs = [added]
    if old:
        address, data = old
        if not data.startswith(_INDEX_HEADER) or len(data) < 12:
            raise InputError("its index of the tables for unwinding has an unknown form")
        distance, count = unpack_from("<iI", data, 4)
        table, rows = address + 4 + distance, data[12:][: 8 * min(count, (len(data) - 12) // 8)]
        pairs += [(address + start, address + frame) for start, frame in iter_unpack("<ii", rows)]
    index = _INDEX_HEADER + pack("<iI", table - (at + 4), len(pairs))
    return index + b"".join(pack("<ii", start - at, frame - at) for start, frame in sorted(pairs))


def _entry(content: bytes) -> bytes:
    content += bytes(-(len(content) + 4) % 8)
    return pack("<I", len(content)) + content


def _signed(number: int) -> bytes:
    """In LEB128. One that is not negative reads the same as an unsigned one."""
    if -0x40 <= number < 0x40:
        return bytes([number & 0x7F])
    return bytes([number & 0x7F | 0x80]) + _signed(number >> 7)
