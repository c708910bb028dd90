"""Windows executables and libraries, read with LIEF."""

from io import BytesIO
from struct import iter_unpack

import lief

from ..errors import InputError
from ..machine import isa_where
from .image import Binary
from .parsed import Contents, name_of, number_of, text_of
from .sections import Field, FunctionExtent, Section, with_functions

_EXECUTABLE = 0x20000000
_RUNTIME_FUNCTION = 12  # bytes: its start, its end and its unwind information


def load_pe(data: bytes, file: str) -> Binary:
    pe = lief.PE.parse(BytesIO(data))
    if pe is None or len(pe.sections) != pe.header.numberof_sections:
        raise InputError("this PE file is damaged; it may be cut short")
    machine = number_of(pe.header.machine)
    if not (isa := isa_where(lambda isa: isa.toolchain.pe_machine == machine)):
        raise InputError(f"there is no target for its processor, {name_of(pe.header.machine)}")
    base = pe.optional_header.imagebase
    fields = {
        base + entry.address: Field(isa.word // 8)
        for block in pe.relocations
        for entry in block.entries
        if entry.type != entry.BASE_TYPES.ABS
    }
    exports = pe.get_export()
    starts = {base + pe.optional_header.addressof_entrypoint: ""}
    starts |= {base + e.address: text_of(e.name) for e in (exports.entries if exports else ())}
    functions = [
        FunctionExtent(starts.get(base + start, ""), base + start, end - start)
        for start, end, _ in iter_unpack("<III", _exception_table(pe) if isa.word == 64 else b"")
        if start < end
    ]
    contents = Contents(data)
    code: list[Section] = []
    others: list[Section] = []
    for header in sorted(pe.sections, key=lambda header: header.virtual_address):
        name, address = text_of(header.name), base + header.virtual_address
        size = min(header.sizeof_raw_data, header.virtual_size or header.sizeof_raw_data)
        own = {at: field for at, field in fields.items() if 0 <= at - address < size}
        if content := contents.section(name, header.offset, size):
            section = Section(name, address, content, header.offset, relocated=own)
            (code if header.characteristics & _EXECUTABLE else others).append(section)
    sections = with_functions(code, functions)
    return Binary(file, isa, "pe", sections, tuple(others), starts=starts, labels=starts)


def _exception_table(pe: lief.PE.Binary) -> bytes:
    entry = pe.data_directory(lief.PE.DataDirectory.TYPES.EXCEPTION_TABLE)
    if entry is None or not entry.size:
        return b""
    table = bytes(pe.get_content_from_virtual_address(entry.rva, entry.size, pe.VA_TYPES.RVA))
    return table[: len(table) - len(table) % _RUNTIME_FUNCTION]
