"""The sections of a program, with their functions and relocated fields."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from ..machine import Relocation
from ..term import symbol

_ADDRESS = attrgetter("address")


@dataclass(frozen=True)
class FunctionExtent:
    name: str  # empty if only the unwind tables know of it
    address: int
    size: int


class Field(NamedTuple):
    """Bytes that a linker or loader has yet to fill.

    They stand for `symbol` plus `addend`, less their own address if `relative`. With no symbol,
    their instruction must stay as it is; if they `open` a sequence, so must all up to a call.
    """

    size: int
    symbol: str = ""
    addend: int = 0
    relative: bool = False
    opens: bool = False
    target: str = ""  # with no `symbol`: what the relocation names, such as the callee of a call
    mask: int = 0  # if it takes only these bits. Its instruction then stays, but may be shared
    # The next local symbols, each with its addend. An immediate after the field may lead into one.
    neighbours: tuple[tuple[str, int], ...] = ()

    def relocation(self, offset: int, end: int, word: int) -> Relocation:
        """Return the field as a relocation at `offset`, in an instruction that ends at `end`."""
        bias = (end - offset) * self.relative
        reached = (each for each in reversed(self.neighbours) if each[1] + bias >= 0)
        name, addend = next(reached, (self.symbol, self.addend))
        return Relocation(offset, self.size, symbol(name, word) + (addend + bias), self.relative)


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    data: bytes
    offset: int = 0  # in the file
    functions: tuple[FunctionExtent, ...] = ()  # by address
    relocated: Mapping[int, Field] = field(default_factory=dict)  # by address
    holds_stubs: bool = False  # the linker's, which lead to other files' functions
    read_only: bool = False  # once it is loaded
    size: int = 0  # in memory, where zeros may follow its `data`
    alignment: int = 1
    entry_size: int = 0  # if the linker merges equal entries; of a character if it `holds_strings`
    holds_strings: bool = False

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    def bytes_of(self, function: FunctionExtent) -> bytes:
        start = function.address - self.address
        return self.data[start : start + function.size]


def with_functions(
    sections: Iterable[Section], found: Iterable[FunctionExtent]
) -> tuple[Section, ...]:
    """Return the sections by address, each with the functions that start in it."""
    functions = sorted(set(found), key=attrgetter("address", "name", "size"))

    def own(section: Section) -> tuple[FunctionExtent, ...]:
        start, end = (
            bisect_left(functions, at, key=_ADDRESS) for at in (section.address, section.end)
        )
        return tuple(functions[start:end])

    return tuple(replace(each, functions=own(each)) for each in sorted(sections, key=_ADDRESS))
