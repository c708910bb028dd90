"""Constant pools: read-only data that travels with the code that loads it.

An entry is a symbol whose name spells its bytes and its alignment. So a program stays a plain
tuple of instructions, and two programs that load the same bytes load the same value.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..term import Term, base_and_offset, const, eq, extract, linear_form, symbol
from ..term.operators import SYMBOL
from .instruction import Program
from .operands import symbols_of

if TYPE_CHECKING:
    from .isa import Isa

POOL = ".Lpool."


@dataclass(frozen=True)
class PoolEntry:
    """Read-only bytes at an address that is a multiple of `alignment`."""

    data: bytes
    alignment: int

    @property
    def name(self) -> str:
        return f"{POOL}{self.alignment}.{self.data.hex()}"

    @property
    def label(self) -> str:
        """The name in printed code. It is not `name`, so that only the printed bytes count."""
        return f".LCP{zlib.crc32(self.name.encode()):08x}"

    @staticmethod
    def named(name: str) -> PoolEntry | None:
        if not name.startswith(POOL):
            return None
        alignment, _, data = name.removeprefix(POOL).partition(".")
        try:
            return PoolEntry(bytes.fromhex(data), int(alignment))
        except ValueError:
            return None


def pooled(isa: Isa, data: bytes) -> Term:
    """Return the address of read-only `data`, which is aligned to its size."""
    return symbol(PoolEntry(data, 1 << (len(data) - 1).bit_length()).name, isa.word)


def entry_at(address: Term) -> tuple[PoolEntry, int] | None:
    """Return the entry from which an address counts, and the distance."""
    base, distance = base_and_offset(address)
    entry = PoolEntry.named(base.name) if base and base.op is SYMBOL else None
    return (entry, distance) if entry else None


def constant_at(isa: Isa, address: Term, width: int) -> Term | None:
    """Return the value that a load gives, if it lies within an entry."""
    if not (found := entry_at(address)):
        return None
    entry, start = found
    if not 0 <= start <= len(entry.data) - width // 8:
        return None
    return const(int.from_bytes(entry.data[start : start + width // 8], isa.byte_order), width)


def is_aligned(address: Term, size: int) -> Term:
    """Whether an address is a multiple of `size`, a power of two."""
    found = entry_at(address)
    if found and found[0].alignment % size == 0:
        return const(found[1] % size == 0, 1)
    address -= linear_form(address)[1] & -size
    return eq(extract(address, 0, size.bit_length() - 1), 0)


def pool_of(program: Program) -> list[PoolEntry]:
    """Return the entries that a program refers to, each once."""
    return list(filter(None, (PoolEntry.named(each.name) for each in symbols_of(*program))))


def pool_size(program: Program) -> int:
    return sum(len(each.data) for each in pool_of(program))
