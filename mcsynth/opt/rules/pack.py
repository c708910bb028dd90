"""Rule packs as files: a header, a number for each rule, and a checksum.

Nothing here is trusted: whoever applies a rule has the checker prove the result.

8, 2 bytes    `mcsrules`, and the version
    16            the target's name
    2, 4          how many forms the target had, and a CRC-32 of their mnemonics
    1, up to 255  for each rule, a length and the number that `encoding` gives it
    4             a CRC-32 of all that comes before

Numbers are little-endian. A pack is decoded with the number of forms in its header, so it stays
valid when later releases add forms. An earlier release refuses a pack that has more forms.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...errors import InputError
from ...machine import Isa, find_isa
from .encoding import decode_rule, encode_rule
from .rule import Rule

VERSION = 1
MOST_RULES, MOST_BYTES = 20_000, 1 << 20

_MAGIC = b"mcsrules"
_HEADER = struct.Struct("<8sH16sHI")  # magic, version, target, number of forms, their checksum
_CHECKSUM = struct.Struct("<I")
_LONGEST_RECORD = 255
_BUILT_IN = Path(__file__).with_name("packs")


@dataclass(frozen=True)
class Pack:
    """The rules of one target, as they were encoded when it had so many `forms`."""

    isa: Isa
    forms: int
    records: tuple[int, ...] = ()

    @staticmethod
    def of(isa: Isa, rules: Iterable[Rule]) -> Pack:
        return Pack(isa, len(isa.forms), tuple(map(record_of, rules)))

    def rules(self) -> list[Rule]:
        return [decode_rule(self.isa, self.forms, record) for record in self.records]

    def __bytes__(self) -> bytes:
        name, table = self.isa.name.encode(), _table_checksum(self.isa, self.forms)
        records = (each.to_bytes(-(-each.bit_length() // 8), "little") for each in self.records)
        data = _HEADER.pack(_MAGIC, VERSION, name, self.forms, table)
        data += b"".join(bytes([len(record)]) + record for record in records)
        return data + _CHECKSUM.pack(zlib.crc32(data))


def record_of(rule: Rule) -> int:
    """Return a rule's number. Raises `ValueError` if no pack can hold the rule."""
    if (record := encode_rule(rule)) >> 8 * _LONGEST_RECORD:
        raise ValueError("the rule is too long")
    return record


def read_pack(data: bytes, name: str) -> Pack:
    if not data.startswith(_MAGIC) or len(data) < _HEADER.size + _CHECKSUM.size:
        raise InputError("this is no rule pack", name)
    if len(data) > MOST_BYTES:
        raise InputError(f"a rule pack may have at most {MOST_BYTES} bytes", name)
    _, version, target, forms, table = _HEADER.unpack_from(data)
    if version != VERSION:
        raise InputError(f"the pack has version {version}, and this release reads {VERSION}", name)
    body, place, records = data[: -_CHECKSUM.size], _HEADER.size, list[int]()
    while place < len(body) and len(records) <= MOST_RULES:
        start, place = place + 1, place + 1 + body[place]
        records.append(int.from_bytes(body[start:place], "little"))
    if place > len(body) or _CHECKSUM.pack(zlib.crc32(body)) != data[len(body) :]:
        raise InputError("the rule pack is damaged", name)
    if len(records) > MOST_RULES:
        raise InputError(f"a rule pack may have at most {MOST_RULES} rules", name)
    try:
        isa = find_isa(target.rstrip(b"\0").decode(errors="replace"))
    except InputError as error:
        raise InputError(error.cause, name) from None
    if not 0 < forms <= len(isa.forms) or table != _table_checksum(isa, forms):
        raise InputError(f"the pack is for instructions of {isa} that this release lacks", name)
    return Pack(isa, forms, tuple(records))


def built_in_path(name: str) -> Path:
    return _BUILT_IN / f"{name}.rules"


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.rules"))


@cache
def built_in_packs(isa: Isa, cost: str) -> tuple[Pack, ...]:
    """Return the pack for size or for speed, and both for any other cost."""
    costs = [cost] if cost in ("size", "speed") else ["size", "speed"]
    paths = (built_in_path(f"{isa.name}-{each}") for each in costs)
    return tuple(read_pack(path.read_bytes(), str(path)) for path in paths if path.exists())


@cache
def _table_checksum(isa: Isa, forms: int) -> int:
    """New forms go at the end of a target's table, so this stays the same in later releases."""
    return zlib.crc32(" ".join(form.mnemonic for form in isa.forms[:forms]).encode())
