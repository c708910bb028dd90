"""What surrounds straight-line code in each target's files."""

from typing import NamedTuple

from ..machine import Isa


class Conventions(NamedTuple):
    return_text: str = ""
    return_bytes: bytes = b""
    intel_preamble: tuple[str, ...] = ()  # what GNU as needs to read the default syntax


_X86 = Conventions("ret", b"\xc3", (".intel_syntax noprefix",))
_KNOWN = {
    "ia32": _X86,
    "x64": _X86,
    "ppc32": Conventions("blr", bytes.fromhex("4e800020")),
}


def conventions(isa: Isa) -> Conventions:
    return _KNOWN.get(isa.name, Conventions())
