"""Read an object file that is to be linked into a patched program."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from typing import Literal, NamedTuple

import lief

from ..errors import InputError
from ..formats.binary import is_object, load_binary
from ..formats.elf import section_relocations
from ..formats.parsed import (
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHF_WRITE,
    name_of,
    number_of,
    symbols_of,
    text_of,
)
from ..machine import Isa
from .elf import SHT_NOBITS, SHT_NOTE

Placement = Literal["code", "constants", "frames", "data", "zeros"]

_SHF_TLS, _SHN_COMMON, _PAGE = 0x400, 0xFFF2, 0x1000
_AT_START_OR_END = (".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors")


@dataclass(eq=False)
class InputSection:
    """A section of an object file. It gets its `address` when it is placed."""

    placement: Placement
    content: bytes
    size: int
    alignment: int
    address: int = 0


class InputSymbol(NamedTuple):
    name: str
    section: InputSection | None  # None if the file does not define it
    offset: int
    size: int
    is_function: bool
    is_weak: bool  # another definition may replace it

    @property
    def address(self) -> int:
        return self.section.address + self.offset if self.section else 0


class InputRelocation(NamedTuple):
    section: InputSection
    offset: int
    kind: int
    symbol: InputSymbol
    addend: int | None  # None if the field holds it


@dataclass
class ObjectFile:
    name: str
    sections: list[InputSection] = field(default_factory=list)
    exported: list[InputSymbol] = field(default_factory=list)
    relocations: list[InputRelocation] = field(default_factory=list)


def read_object(isa: Isa, data: bytes, name: str) -> ObjectFile:
    with warnings.catch_warnings(action="ignore"):  # LIEF warns of values that it cannot name
        return _object_file(isa, data, name)


def _object_file(isa: Isa, data: bytes, name: str) -> ObjectFile:
    """Refuse what would need the help of the loader or of the program's start-up code."""
    if not is_object(data) or (elf := lief.ELF.parse(BytesIO(data))) is None:
        raise InputError("--link takes an object file, as `cc -c` makes", name)
    if any(each.flags & SHF_EXECINSTR and each.size for each in elf.sections):
        load_binary(data, name)  # it reports any damage
    word = 64 if name_of(elf.header.identity_class) == "ELF64" else 32
    if (number_of(elf.header.machine_type), word) != (isa.toolchain.elf_machine, isa.word):
        raise InputError(f"it is not for {isa.name}, as the program is", name)
    try:
        sections = dict(_sections(elf, data))
        symbols = (
            each for each in symbols_of(elf) if name_of(each.binding) != "LOCAL" and each.shndx
        )
        exported = [_symbol(each, sections) for each in symbols]
        relocations = list(_relocations(elf, sections))
        return ObjectFile(name, list(sections.values()), exported, relocations)
    except InputError as error:
        raise InputError(error.cause, name) from None


def _sections(elf: lief.ELF.Binary, data: bytes) -> Iterator[tuple[int, InputSection]]:
    for index, header in enumerate(elf.sections):
        name, kind = text_of(header.name), number_of(header.type)
        if name.startswith(".gnu.lto_") or name == ".llvm.lto":
            raise InputError("it was compiled with -flto; compile it without")
        if not header.flags & SHF_ALLOC or kind == SHT_NOTE:
            continue
        if header.flags & _SHF_TLS:
            raise InputError("it has thread-local variables, which a patch cannot add")
        if name.startswith(_AT_START_OR_END):
            raise InputError("it has constructors or destructors, which nothing would run")
        if header.alignment > _PAGE:
            raise InputError(f"its section {name} must be aligned to more than a page")
        placement: Placement = "frames" if name == ".eh_frame" else "constants"
        if header.flags & (SHF_EXECINSTR | SHF_WRITE):
            placement = "code" if header.flags & SHF_EXECINSTR else "data"
        content = data[header.offset : header.offset + header.size]
        if kind == SHT_NOBITS:
            placement, content = "zeros", b""
        elif len(content) < header.size:
            raise InputError(f"its section {name} lies past its end; it may be cut short")
        yield index, InputSection(placement, content, header.size, header.alignment or 1)


def _symbol(symbol: lief.ELF.Symbol, sections: dict[int, InputSection]) -> InputSymbol:
    name, kind, section = text_of(symbol.name), name_of(symbol.type), sections.get(symbol.shndx)
    if symbol.shndx == _SHN_COMMON:
        raise InputError(f"{name} is a common symbol; compile with -fno-common")
    if kind == "GNU_IFUNC" or (symbol.shndx and not section):
        raise InputError(f"the symbol {name} has no fixed place in the file's code or data")
    # Each object file has its own copy of a hidden helper, such as a PC thunk.
    is_helper = kind == "FUNC" and name_of(symbol.visibility) == "HIDDEN"
    is_weak = name_of(symbol.binding) != "GLOBAL" or is_helper
    return InputSymbol(name, section, symbol.value, symbol.size, kind == "FUNC", is_weak)


def _relocations(
    elf: lief.ELF.Binary, sections: dict[int, InputSection]
) -> Iterator[InputRelocation]:
    for index, kind, entry in section_relocations(elf):
        if section := sections.get(index):
            if not entry.symbol:
                raise InputError("it has a relocation with no symbol")
            symbol, addend = _symbol(entry.symbol, sections), entry.addend
            if name_of(entry.symbol.binding) == "LOCAL":
                symbol = symbol._replace(name="")
            yield InputRelocation(
                section, entry.address, kind, symbol, addend if entry.is_rela else None
            )
