"""What surrounds straight-line code in each target's files."""

from typing import NamedTuple

from ..machine import Isa


class Conventions(NamedTuple):
    return_text: str = ""
    return_bytes: bytes = b""
    intel_preamble: tuple[str, ...] = ()  # what GNU as needs to read the default syntax
    object_format: str = ""  # as objdump names it


_X86 = "ret", b"\xc3", (".intel_syntax noprefix",)
_KNOWN = {
    "ia32": Conventions(*_X86, "i386"),
    "x64": Conventions(*_X86, "x86-64"),
    "ppc32": Conventions("blr", bytes.fromhex("4e800020"), (), "powerpc"),
}


def conventions(isa: Isa) -> Conventions:
    return _KNOWN.get(isa.name, Conventions())
