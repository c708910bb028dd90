"""Telling executable, library and object files apart, and loading them."""

import warnings
from itertools import pairwise

from ..errors import InputError
from .image import Binary

LTO_SECTIONS = b".gnu.lto_"  # how the names of those start that hold gcc's intermediate code
LLVM_BITCODE = b"BC\xc0\xde"
LTO_WITHOUT_CODE = (
    "it was compiled with -flto and holds no machine code; use -fno-lto, or give the linked program"
)


def is_binary(data: bytes) -> bool:
    return data.startswith(b"\x7fELF") or _is_pe(data)


def is_object(data: bytes) -> bool:
    """Whether the data is an ELF file that has yet to be linked, in either byte order."""
    return data.startswith(b"\x7fELF") and data[16:18] in (b"\1\0", b"\0\1")


def load_binary(data: bytes, file: str) -> Binary:
    if not is_binary(data):
        cause = "this is not an ELF or PE file, or a damaged one"
        raise InputError(LTO_WITHOUT_CODE if data.startswith(LLVM_BITCODE) else cause, file)
    import lief  # slow to import, and most commands read no binary

    from .elf import load_elf
    from .pe import load_pe

    lief.logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):  # LIEF warns of values that it cannot name
            binary = (load_pe if _is_pe(data) else load_elf)(data, file)
    except InputError as error:
        raise InputError(error.cause, file) from None
    if not binary.sections and LTO_SECTIONS in data:
        raise InputError(LTO_WITHOUT_CODE, file)
    if not binary.sections:
        raise InputError("it has no sections of code; it may be cut short", file)
    for section, following in pairwise(binary.sections):
        if section.end > following.address:
            raise InputError(f"it is damaged: {section.name} overlaps {following.name}", file)
    if max(each.end for each in binary.sections + binary.data) >> 62:
        raise InputError("its addresses are too high for a user's program", file)
    return binary


def _is_pe(data: bytes) -> bool:
    header = int.from_bytes(data[0x3C:0x40], "little")
    return data.startswith(b"MZ") and data.startswith(b"PE\0\0", header)
