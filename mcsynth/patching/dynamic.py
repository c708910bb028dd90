"""Add imports and relocations to the tables that the dynamic loader reads.

A table cannot grow where it lies, so a longer copy goes into the new segment. A new import is bound
to the version that a linker on this machine would choose, because a loader gives the oldest version
to a name without one.
"""

from __future__ import annotations

import re
from functools import cached_property
from glob import glob
from pathlib import Path
from struct import Struct, pack

from ..errors import InputError
from ..files import reporting
from .elf import (
    DT_REL,
    DT_RELA,
    DT_STRTAB,
    DT_SYMTAB,
    DT_VERNEED,
    DT_VERSYM,
    STB_GLOBAL,
    STT_FUNC,
    STT_OBJECT,
    DynamicSymbol,
    ElfFile,
)

_DT_STRSZ, DT_VERNEEDNUM = 10, 0x6FFFFFFF
_UNVERSIONED = 1
_NEED, _NEEDED_VERSION = Struct("<2H3I"), Struct("<I2H2I")
_LIBRARY_FOLDERS = ("/lib*", "/usr/lib*", "/usr/lib/*-linux-*", "/usr/local/lib")


class DynamicTables:
    """The loader's `tables` that have grown, and the `counts` that measure them, by their tags."""

    def __init__(self, file: ElfFile, path: str) -> None:
        self._file, self._folder = file, Path(path).resolve().parent
        self._added: dict[str, DynamicSymbol] = {}
        self.tables: dict[int, bytearray] = {}
        self.counts: dict[int, int] = {}

    def find(self, name: str) -> DynamicSymbol | None:
        """Return a name's symbol, which is added if a library that the file needs defines it."""
        if known := self._file.dynamic_symbols.get(name) or self._added.get(name):
            return known
        for library, file in self._libraries:
            if (export := file.dynamic_symbols.get(name)) and export.is_defined:
                self._added[name] = self._add_import(name, library, export)
                return self._added[name]
        return None

    def is_from_c_library(self, name: str) -> bool:
        """Whether an import is bound to the C library, by its version or for lack of another."""
        found, libraries = self.find(name), self._file.libraries
        is_alone = bool(libraries) and all(each.startswith("libc.") for each in libraries)
        return bool(found and (found.version.startswith("GLIBC_") or is_alone))

    def add_relocation(self, kind: int, place: int, symbol: int = 0, addend: int = 0) -> None:
        """The word at `place` must hold the addend too, since ia32 keeps it there."""
        tag = DT_RELA if self._file.word == 8 else DT_REL
        table = self._table(tag, "relocations")
        if tag == DT_RELA:
            table += pack("<Q2Iq", place, kind, symbol, addend)
        else:
            table += pack("<2I", place, symbol << 8 | kind)
        self.counts[tag + 1] = len(table)  # the next tag has the table's size

    def _add_import(self, name: str, library: str, export: DynamicSymbol) -> DynamicSymbol:
        symbols, kind = (
            self._table(DT_SYMTAB, "symbols"),
            STT_OBJECT if export.is_data else STT_FUNC,
        )
        entry = self._file.packed_symbol(self._add_name(name), STB_GLOBAL | kind)
        symbols += entry
        if export.version or DT_VERSYM in self._file.tags:
            version = self._add_version(library, export.version) if export.version else _UNVERSIONED
            self._table(DT_VERSYM, "symbol versions").extend(pack("<H", version))
        return export._replace(number=len(symbols) // len(entry) - 1, is_defined=False)

    def _add_version(self, library: str, version: str) -> int:
        """Append an entry to the chain of needed versions, and return the version's number."""
        needs, last = self._table(DT_VERNEED, "needed versions"), 0
        while step := (fields := _NEED.unpack_from(needs, last))[-1]:
            last += step
        _NEED.pack_into(needs, last, *fields[:-1], len(needs) - last)
        count = self.counts.get(DT_VERNEEDNUM, self._file.tags[DT_VERNEEDNUM]) + 1
        number = self._file.last_version + count - self._file.tags[DT_VERNEEDNUM]
        needs += _NEED.pack(1, 1, self._add_name(library), _NEED.size, 0)
        name = self._add_name(version)
        needs += _NEEDED_VERSION.pack(_elf_hash(version), 0, number, name, 0)
        self.counts[DT_VERNEEDNUM] = count
        return number

    def _add_name(self, name: str) -> int:
        names = self._table(DT_STRTAB, "dynamic names")
        start = len(names)
        names += name.encode() + b"\0"
        self.counts[_DT_STRSZ] = len(names)
        return start

    def _table(self, tag: int, what: str) -> bytearray:
        if tag not in self.tables:
            section = self._file.section_of_tag(tag)
            if not section or (
                tag in (DT_REL, DT_RELA) and section.size != self._file.tags[tag + 1]
            ):
                raise InputError(f"it has no table of {what} for the loader that could be extended")
            self.tables[tag] = bytearray(self._file.content(section))
        return self.tables[tag]

    @cached_property
    def _libraries(self) -> list[tuple[str, ElfFile]]:
        """Return the name and content of each needed library that this machine has."""
        origin = str(self._folder)
        folders = [re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, at) for at in self._file.run_path]
        folders += [folder for pattern in _LIBRARY_FOLDERS for folder in sorted(glob(pattern))]
        found = []
        for name in self._file.libraries:
            paths = (Path(folder, name) for folder in folders)
            with reporting("read", name):
                if path := next(filter(self._file.has_same_target, paths), None):
                    found.append((name, ElfFile(path.read_bytes(), 8 * self._file.word)))
        return found


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value
