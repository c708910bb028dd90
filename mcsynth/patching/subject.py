"""The program that is patched: its instructions one by one, its names and its entries."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import InputError, unknown_name
from ..formats.sections import Section
from ..formats.stubs import import_at, import_through
from ..formats.unwind import Frame, FrameIndex, read_frames
from ..machine import ORIGIN, Instruction
from ..machine.flow import Role, Shape
from ..program.analysis import Analysis
from ..program.listing import ENDINGS, NOWHERE, CodeRange
from .elf import ElfFile
from .segment import ADDED_CONSTANTS, ADDED_EXCEPTIONS, ADDED_FRAMES


class CodeLine(NamedTuple):
    address: int
    data: bytes
    shape: Shape
    target: int  # of a direct jump or call, or of an operand that counts from the program counter
    region: CodeRange

    @property
    def end(self) -> int:
        return self.address + len(self.data)

    @property
    def role(self) -> Role:
        return self.shape.role

    @property
    def goes_on(self) -> bool:
        return self.role not in ENDINGS


class Subject:
    def __init__(self, analysis: Analysis, file: ElfFile) -> None:
        self.analysis, self.file, self.binary = analysis, file, analysis.binary
        self._listing, self._entries = analysis.parts
        self.isa, self.flow = self.binary.isa, self._listing.flow
        if not self.isa.patching:
            raise InputError(f"{self.isa.name} programs cannot be patched", self.binary.file)
        self.patching = self.isa.patching()
        self.is_movable = self.binary.kind == "position-independent"
        self.pinned = self._entries.known_by_address
        self.frames = FrameIndex(self.isa, [*self.binary.frames, *self._frames_of_patches()])
        order = np.argsort(self._entries.target)
        self._targets = self._entries.target[order].astype(np.int64)
        self._sources = self._listing.address[order]

    def _frames_of_patches(self) -> Iterator[Frame]:
        file = self.file
        tables, exceptions, constants = (
            [Section(name, each.address, file.content(each)) for each in file.named(name)]
            for name in (ADDED_FRAMES, ADDED_EXCEPTIONS, ADDED_CONSTANTS)
        )
        exceptions += constants  # where linked object files have theirs
        return (frame for table in tables for frame in read_frames(self.isa, table, exceptions))

    @cached_property
    def _gaps(self) -> set[int]:
        """Return the starts of the padding between functions, which nothing leads to."""
        listing = self._listing
        firsts = zip(listing.regions, listing.role[listing.firsts[:-1]].tolist(), strict=True)
        gaps = {
            each.start for each, role in firsts if not each.is_function and role == Role.PADDING
        }
        return gaps - self.binary.exported

    def refusal(self, address: int, cause: str) -> InputError:
        return InputError(f"cannot patch at {address:#x}: {cause}", self.binary.file)

    def line_around(self, address: int) -> CodeLine | None:
        index = int(self._listing.holding(address)) if self.binary.section_at(address) else NOWHERE
        return None if index == NOWHERE else self._line(index)

    def lines(self, start: int, end: int) -> list[CodeLine]:
        return [self._line(index) for index in self._indexes(start, end)]

    def returns_of(self, region: CodeRange) -> list[CodeLine]:
        return [line for line in self.lines(region.start, region.end) if line.role is Role.RETURN]

    def lines_of_shapes(self, mnemonic: str | None) -> Iterator[CodeLine]:
        """Yield the instructions with a mnemonic, or else all, outside the linker's stubs."""
        listing = self._listing
        shapes, firsts = np.unique(listing.shape, return_index=True)
        texts = (self.text(self._line(first)).split() for first in firsts.tolist())
        chosen = shapes[[mnemonic is None or mnemonic in words for words in texts]]
        for line in map(self._line, np.flatnonzero(np.isin(listing.shape, chosen)).tolist()):
            if not line.region.section.holds_stubs:
                yield line

    def decoded(self, line: CodeLine) -> Instruction:
        return self.isa.codec.decode_one(line.data, line.address)[1]

    def text(self, line: CodeLine) -> str:
        return self.patching.text(line.data, line.address)

    def entry_within(
        self, start: int, end: int, also: Collection[int] = (), ignoring: range = range(0)
    ) -> int | None:
        """Return the first address between `start` and `end` that control may jump to.

        Jumps that lie in `ignoring` do not count.
        """
        inner = self._indexes(start + 1, end)
        announced = self._entries.announced[inner.start : inner.stop]
        found: list[int] = self._listing.address[inner.start : inner.stop][announced].tolist()
        found = [each for each in found if each not in self._gaps]
        jumps = slice(*np.searchsorted(self._targets, [start + 1, end]))
        pairs = zip(self._targets[jumps].tolist(), self._sources[jumps].tolist(), strict=True)
        found += [target for target, source in pairs if source not in ignoring]
        return min([*found, *(each for each in also if start < each < end)], default=None)

    def import_through(self, line: CodeLine) -> str:
        return import_through(self.binary, line.address)

    def finds_table(self, call: CodeLine) -> bool:
        """Whether the code after a call computes the global offset table from its own address."""
        after = int(self._listing.starting(call.end))
        distance = int(self._listing.immediate[after]) if after != NOWHERE else 0
        return call.end + distance == self.binary.table and self.flow.counts_from_table

    def why_pinned(self, line: CodeLine) -> str | None:
        """Why an instruction must stay at its address as it is, if it must."""
        if any(at in line.region.section.relocated for at in range(line.address, line.end)):
            return "the loader writes into this instruction"
        if self.patching.is_landing_mark(line.data):
            return "indirect jumps and calls need this mark"
        reason = self.pinned.reason_at(line.address)
        return reason and f"this instruction is known by its address, as part of {reason}"

    @cached_property
    def symbols(self) -> dict[str, set[int]]:
        """Return the file's own symbols, and for each import the linker's stub."""
        found = {name: {address} for address, name in self.stubs.items()}
        found |= {f"{name}@plt": addresses for name, addresses in found.items()}
        return found | self.file.symbols | {ORIGIN: {0}}

    @cached_property
    def stubs(self) -> dict[int, str]:
        targets = np.unique(self._targets)
        return {at: name for at in targets.tolist() if (name := import_at(self.binary, at))}

    def address_of(self, name: str) -> int:
        addresses = sorted(self.symbols.get(name.replace("@PLT", "@plt"), ()))
        if not addresses:
            raise self.unknown_symbol(name)
        if len(addresses) > 1:
            places = " and ".join(map(hex, addresses))
            raise InputError(f"{name} names both {places}; give the address", self.binary.file)
        return addresses[0]

    def unknown_symbol(self, name: str, added: Collection[str] = ()) -> InputError:
        return unknown_name("symbol", name, [*self.symbols, *added], self.binary.file)

    def _indexes(self, start: int, end: int) -> range:
        addresses = self._listing.address.data
        return range(bisect_left(addresses, start), bisect_left(addresses, end))

    def _line(self, index: int) -> CodeLine:
        listing, address = self._listing, int(self._listing.address[index])
        return CodeLine(
            address,
            self.binary.code_at(address, int(listing.size[index])),
            listing.shapes[listing.shape[index]],
            int(listing.target[index]),
            listing.regions[listing.region[index]],
        )
