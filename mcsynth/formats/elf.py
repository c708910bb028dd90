"""ELF files, read with LIEF."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Literal

import lief

from ..errors import InputError
from ..machine import Isa
from .image import Binary
from .linking import Linked, RelocationEntry, Symbol, lay_out, link
from .parsed import (
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHF_WRITE,
    Contents,
    name_of,
    number_of,
    symbols_of,
    text_of,
)
from .sections import Field, FunctionExtent, Section, with_functions
from .system_assembler import target_of_object
from .unwind import read_frames

_KINDS: dict[str, Literal["executable", "position-independent", "object"]] = {
    "EXEC": "executable",
    "DYN": "position-independent",
    "REL": "object",
}
_STUBS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_FRAME_TABLES = (".eh_frame", ".debug_frame")
_WITHOUT_POINTERS = (*_FRAME_TABLES, ".eh_frame_hdr", ".gcc_except_table")
_DATA_TYPES = ("PROGBITS", "INIT_ARRAY", "FINI_ARRAY", "PREINIT_ARRAY", "DYNAMIC")
_MERGED, _STRINGS, _COMPRESSED = 0x10, 0x20, 0x800
_DF_1_PIE = 0x0800_0000
_MAPPING_SYMBOL = re.compile(r"\$[a-z](\..*)?")


def load_elf(data: bytes, file: str) -> Binary:
    elf = lief.ELF.parse(BytesIO(data))
    if elf is None:
        raise InputError("this ELF file is damaged; it may be cut short")
    isa, kind = _target(elf.header, data), _KINDS.get(name_of(elf.header.file_type))
    if kind is None:
        raise InputError("it is no executable, library or object file")
    headers = dict(enumerate(elf.sections))
    if not elf.header.section_header_offset:
        raise InputError("it has no table of sections, which is needed to tell code from data")
    if len(headers) != elf.header.numberof_sections and elf.header.numberof_sections:
        raise InputError("its table of sections is damaged; it may be cut short")
    contents = Contents(data)
    loaded = {
        index: _section(header, contents, _is_read_only(elf, header))
        for index, header in headers.items()
        if header.flags & SHF_ALLOC
        or (header.name == ".debug_frame" and not header.flags & _COMPRESSED)
    }
    if kind == "object":
        loaded = lay_out(loaded, {index: headers[index].size for index in loaded})
    symbols = [_symbol(each, loaded, kind == "object") for each in symbols_of(elf)]
    mapping = set[Symbol]()
    if isa.toolchain.mapping_symbols:
        mapping = {
            each for each in symbols if each.is_local and _MAPPING_SYMBOL.fullmatch(each.name)
        }
        symbols = [each for each in symbols if each not in mapping]
    if _is_executable(elf):  # its own definitions come first in every lookup
        symbols = [each._replace(is_preemptible=False) for each in symbols]
    if kind == "object":
        linked = link(isa, loaded, symbols, _references(elf, loaded))
    else:
        linked = _as_linked(
            elf, isa, loaded, {at for at in loaded if headers[at].flags & SHF_EXECINSTR}
        )

    sections = {index: each for index, each in linked.sections.items() if each.data}
    code = {index: each for index, each in sections.items() if headers[index].flags & SHF_EXECINSTR}
    others = [each for each in sections.values() if each.name != ".debug_frame"]
    frames = [
        frame
        for section in sections.values()
        if section.name in _FRAME_TABLES
        for frame in read_frames(isa, section, others)
    ]
    # A symbol may lie anywhere outside its section, even at an address that is too high to index.
    in_code = [x for x in symbols if x.section in code and x.name and not x.address >> 62]
    sized = [
        FunctionExtent(each.name, each.address, each.size)
        for each in in_code
        if each.is_function and each.size
    ]
    named = {function.address for function in sized}
    sized += [
        FunctionExtent("", f.address, f.size) for f in frames if f.size and f.address not in named
    ]
    starts = {each.address: each.name for each in in_code if each.is_function}
    return Binary(
        file,
        isa,
        kind,
        with_functions(code.values(), sized),
        tuple(
            each
            for index, each in sections.items()
            if index not in code
            and name_of(headers[index].type) in _DATA_TYPES
            and not each.name.startswith(_WITHOUT_POINTERS)
        ),
        tuple(frames),
        starts if kind == "object" else {elf.entrypoint: ""} | starts,
        {each.address: each.name for each in in_code if not each.name.startswith(".L")},
        frozenset(each.address for each in in_code if not each.is_local),
        linked.pointers,
        linked.imports,
        linked.table,
        tuple(each for each in symbols if each.name and each.section is not None),
        frozenset(each.name for each in symbols if each.is_replaceable and each.section is None),
        from_c_library=frozenset(text_of(e.name) for e in elf.imported_symbols if _is_of_glibc(e)),
        numbered=linked.sections,
        references=linked.references,
        data_starts=frozenset(x.address for x in mapping if x.name[1] == "d" and x.section in code),
        addends=linked.addends,
        probes=frozenset(_probes(elf, isa, loaded)),
    )


def _probes(elf: lief.ELF.Binary, isa: Isa, loaded: dict[int, Section]) -> Iterator[int]:
    """Each of SystemTap's notes starts with the address of a no-op that tracers overwrite."""
    notes = {at: each for at, each in enumerate(elf.sections) if each.name == ".note.stapsdt"}
    is_object = bool(notes) and name_of(elf.header.file_type) == "REL"
    relocations = section_relocations(elf) if is_object else ()
    filled = {
        (index, entry.address): _symbol(entry.symbol, loaded, True).address + entry.addend
        for index, _, entry in relocations
        if index in notes and entry.symbol
    }

    def number(data: bytes, start: int, size: int) -> int:
        return int.from_bytes(data[start : start + size], isa.byte_order)

    for index, header in notes.items():
        data, position = bytes(header.content), 0
        while position + 12 <= len(data):
            name, size = (-(-number(data, position + at, 4) // 4) * 4 for at in (0, 4))
            position += 12 + name
            yield number(data, position, isa.word // 8) + filled.get((index, position), 0)
            position += size


def _is_of_glibc(symbol: lief.ELF.Symbol) -> bool:
    version = symbol.symbol_version and symbol.symbol_version.symbol_version_auxiliary
    return bool(version and text_of(version.name).startswith("GLIBC_"))


def _target(header: lief.ELF.Header, data: bytes) -> Isa:
    if isa := target_of_object(data):
        return isa
    processor = f"{name_of(header.machine_type)} in {name_of(header.identity_class)}"
    raise InputError(f"there is no target for its processor, {processor}")


def _section(header: lief.ELF.Section, contents: Contents, read_only: bool) -> Section:
    name, size = text_of(header.name), 0 if name_of(header.type) == "NOBITS" else header.size
    content = contents.section(name, header.offset, size)
    section = Section(name, header.virtual_address, content, header.offset)
    return replace(
        section,
        holds_stubs=name in _STUBS,
        read_only=read_only,
        size=header.size,
        alignment=max(header.alignment, 1),
        entry_size=header.entry_size if header.flags & _MERGED else 0,
        holds_strings=bool(header.flags & _STRINGS),
    )


def _is_read_only(elf: lief.ELF.Binary, header: lief.ELF.Section) -> bool:
    """Whether nothing writes to the section once the file's code runs.

    A file without imports relocates itself, and fills variables in RELRO before it protects them.
    """
    if not header.flags & SHF_WRITE:
        return True
    if not f"{text_of(header.name)}.".startswith(".data.rel.ro."):  # as linkers match the name
        return False
    if name_of(elf.header.file_type) == "REL":
        return True
    relro = elf.get(lief.ELF.Segment.TYPE.GNU_RELRO)
    return (
        relro is not None
        and 0 <= header.virtual_address - relro.virtual_address <= relro.virtual_size - header.size
        and any(each.name and not each.shndx for each in elf.dynamic_symbols)
    )


def _is_executable(elf: lief.ELF.Binary) -> bool:
    flags = elf.get(lief.ELF.DynamicEntry.TAG.FLAGS_1)
    return name_of(elf.header.file_type) == "EXEC" or bool(flags and flags.value & _DF_1_PIE)


def _symbol(symbol: lief.ELF.Symbol, sections: dict[int, Section], is_offset: bool) -> Symbol:
    home, kind = sections.get(symbol.shndx), name_of(symbol.type)
    return Symbol(
        "" if kind == "SECTION" else text_of(symbol.name),
        symbol.value + (home.address if home and is_offset else 0),
        0 if kind == "TLS" else symbol.size,  # its value is no address
        symbol.shndx if home else None,
        is_function=kind in ("FUNC", "GNU_IFUNC"),
        is_local=name_of(symbol.binding) == "LOCAL",
        is_import=not symbol.shndx and name_of(symbol.visibility) == "DEFAULT",
        is_replaceable=name_of(symbol.binding) == "WEAK" or kind == "GNU_IFUNC",
        is_weak=name_of(symbol.binding) == "WEAK",
        visibility=name_of(symbol.visibility).lower(),
        is_preemptible=name_of(symbol.binding) != "LOCAL"
        and name_of(symbol.visibility) == "DEFAULT",
    )


def section_relocations(elf: lief.ELF.Binary) -> Iterator[tuple[int, int, lief.ELF.Relocation]]:
    """Yield each relocation of an object file, after its section's index and its ELF type."""
    indexes = {(each.offset, each.name): at for at, each in enumerate(elf.sections) if each.size}
    for entry in elf.relocations:
        home, kind = entry.section, number_of(entry.type) & 0xFFFF  # LIEF adds the processor
        if kind and home and (index := indexes.get((home.offset, home.name))):
            yield index, kind, entry


def _references(elf: lief.ELF.Binary, loaded: dict[int, Section]) -> Iterator[RelocationEntry]:
    for index, kind, entry in section_relocations(elf):
        if index in loaded:
            symbol = _symbol(entry.symbol, loaded, True) if entry.symbol else Symbol("", 0)
            addend = entry.addend if entry.is_rela else None
            yield RelocationEntry(index, entry.address, kind, symbol, addend)


def _as_linked(
    elf: lief.ELF.Binary, isa: Isa, sections: dict[int, Section], code: set[int]
) -> Linked:
    size, pointers, imports, addends = isa.word // 8, set(), {}, {}
    fields: dict[int, dict[int, Field]] = {index: {} for index in sections}
    spans = [(each.address, each.end, index) for index, each in sections.items() if each.address]
    for entry in elf.relocations:
        address, symbol = entry.address, entry.symbol
        index = next((index for start, end, index in spans if start <= address < end), None)
        if index is None:
            continue
        name = text_of(symbol.name) if symbol else ""
        fields[index][address] = Field(size, "" if index in code else name)  # code stays as it is
        start = address - sections[index].address
        held = int.from_bytes(sections[index].data[start : start + size], isa.byte_order)
        value = (entry.addend if entry.is_rela else held) + (symbol.value if symbol else 0)
        pointers.add(value)
        if entry.is_rela and name_of(entry.purpose) == "DYNAMIC":
            addends[address] = value
        if symbol and name and not symbol.shndx:
            imports[address] = name
    by_name = {each.name: each.address for each in sections.values()}
    stated = elf.get(lief.ELF.DynamicEntry.TAG.PLTGOT)
    return Linked(
        {index: replace(each, relocated=fields[index]) for index, each in sections.items()},
        frozenset(pointers),
        imports,
        stated.value if stated else by_name.get(".got.plt", by_name.get(".got")),
        addends=addends,
    )
