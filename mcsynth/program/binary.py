"""ELF files, read with LIEF: their target, their code and their functions."""

from __future__ import annotations

from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

from ..errors import InputError, suggestion
from ..machine import Code, Isa, find_isa

if TYPE_CHECKING:
    import lief

_TARGETS = {("I386", "LSB"): "ia32", ("X86_64", "LSB"): "x64", ("PPC", "MSB"): "ppc32"}


@dataclass(frozen=True)
class Function:
    name: str  # empty if only the unwind tables know of it
    address: int
    size: int


@dataclass(frozen=True)
class Section:
    """Executable bytes. `relocated` lists the addresses that a linker or loader has yet to fill."""

    name: str
    address: int
    data: bytes
    functions: tuple[Function, ...]  # by address
    relocated: tuple[int, ...]

    def bytes_of(self, function: Function) -> bytes:
        start = function.address - self.address
        return self.data[start : start + function.size]


@dataclass(frozen=True)
class Binary:
    file: str
    isa: Isa
    sections: tuple[Section, ...]

    def code_of(self, name: str) -> Code:
        known = {f.name: (section, f) for section in self.sections for f in section.functions}
        if not name or name not in known:
            raise InputError(f"there is no function {name!r}{suggestion(name, known)}", self.file)
        section, function = known[name]
        if any(0 <= address - function.address < function.size for address in section.relocated):
            cause = f"{name} has bytes that are yet to be linked; give its assembly text instead"
            raise InputError(cause, self.file)
        return Code(section.bytes_of(function))


def is_binary(data: bytes) -> bool:
    return data.startswith(b"\x7fELF")


def load_binary(data: bytes, file: str) -> Binary:
    import lief  # slow to import, and most commands read no binary

    lief.logging.disable()
    elf = lief.ELF.parse(BytesIO(data)) if is_binary(data) else None
    if elf is None:
        raise InputError("this is not an ELF file, or a damaged one", file)
    machine = elf.header.machine_type, elf.header.identity_data
    target = _TARGETS.get((getattr(machine[0], "name", ""), getattr(machine[1], "name", "")))
    if target is None:
        raise InputError(f"there is no target for its processor, {machine[0]}", file)
    sections = tuple(
        _section(elf, index, section)
        for index, section in enumerate(elf.sections)
        if section.has(section.FLAGS.EXECINSTR) and 0 < section.size == len(section.content)
    )
    if not sections:
        raise InputError("it has no sections of code; it may be cut short", file)
    return Binary(file, find_isa(target), sections)


def _section(elf: lief.ELF.Binary, index: int, section: lief.ELF.Section) -> Section:
    start, end = section.virtual_address, section.virtual_address + section.size
    linked = elf.header.file_type != elf.header.FILE_TYPE.REL
    functions = {
        Function(str(symbol.name), symbol.value, symbol.size)
        for symbol in elf.symbols
        if symbol.is_function and symbol.shndx == index and symbol.size
    }
    named = {function.address for function in functions}
    functions |= {
        Function("", found.address, found.size)
        for found in (elf.functions if linked else ())
        if found.size and start <= found.address < end and found.address not in named
    }
    # Each section of an object file starts at address 0.
    relocated = tuple(
        entry.address
        for entry in elf.relocations
        if start <= entry.address < end
        and (linked or (entry.section and entry.section.offset == section.offset))
    )
    ordered = tuple(sorted(functions, key=lambda function: (function.address, function.name)))
    return Section(str(section.name), start, bytes(section.content), ordered, relocated)
