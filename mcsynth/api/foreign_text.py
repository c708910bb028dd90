"""Naming the language of a text that no target could read, so that the error gives the cause."""

import re

from ..errors import InputError
from ..formats.assembly.lines import LLVM_IR

_SAMPLE = 100_000  # characters
_GO = re.compile(r"\bTEXT\s++\S+\(SB\)|^\S++ STEXT ", re.M)
_PROCESSORS = {
    "32-bit Arm": r"file format \S*arm\b|\.(syntax unified|eabi_attribute)\b|\bbx[ \t]++lr\b",
    "RISC-V": r'file format \S*riscv|\.attribute[ \t]++\w++, "rv|\ba[0-7], ?a[0-7], ?[-\w]++$',
}


def refuse_foreign_text(text: str, file: str) -> None:
    """Raise if the text shows a language that is not read. Call it only once reading has failed."""
    sample = text[:_SAMPLE]
    if _GO.search(sample):
        cause = "this is in Go's own assembly language, which is not read"
        raise InputError(f"{cause}; list the built program with GNU objdump -d", file)
    for name, sign in _PROCESSORS.items():
        if re.search(sign, sample, re.M):
            raise InputError(f"this is {name} assembly, and no target reads that", file)


def is_only_intermediate(text: str) -> bool:
    """Whether a compiler wrote the text for `-flto`, with no machine code in it."""
    return "__gnu_lto_slim" in text or bool(LLVM_IR.search(text[:_SAMPLE]))
