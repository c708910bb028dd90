"""What the readers of ELF and PE files both need, to take values from LIEF safely."""

from typing import Any

from ..errors import InputError

SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4


class Contents:
    """A file's bytes, of which each section gets a copy."""

    def __init__(self, data: bytes) -> None:
        self._data, self._taken = data, 0

    def section(self, name: str, offset: int, size: int) -> bytes:
        if size and offset + size > len(self._data):
            raise InputError(f"its section {name} lies past its end; it may be cut short")
        self._taken += size
        if self._taken > len(self._data):  # or a small file could fill all memory
            raise InputError("it is damaged: its sections are larger than the file")
        return self._data[offset : offset + size]


def symbols_of(elf: Any) -> list[Any]:
    """Return what LIEF's `symbols` does, which takes quadratic time to go through."""
    return [*elf.dynamic_symbols, *elf.symtab_symbols]


def number_of(constant: Any) -> int:
    """Return the value of a LIEF constant, which is a plain number if it has no name."""
    return int(getattr(constant, "value", constant))


def name_of(constant: Any) -> str:
    return str(getattr(constant, "name", constant))


def text_of(name: str | bytes) -> str:
    """Return a name as text. Bytes that are no UTF-8 are escaped, so names stay distinct."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")
