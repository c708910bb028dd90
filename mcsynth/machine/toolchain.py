"""How a target appears to other tools: assemblers, file formats and distributions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol


class Disassembler(Protocol):
    """A Capstone engine, or the like."""

    def disasm_lite(self, code: bytes, offset: int) -> Iterator[tuple[int, int, str, str]]:
        """Each instruction's address, size, mnemonic and operands."""


@dataclass(frozen=True)
class Debian:
    """Where real programs come from. Packages map to a pattern for the file to take from them.

    Without packages, the architecture's builds of the usual programs are taken.
    """

    architecture: str
    corpus: Mapping[str, str] | None = None
    outside: Mapping[str, str] | None = None  # for measuring on code that nothing was tuned to


@dataclass(frozen=True)
class Toolchain:
    return_text: str = ""
    return_bytes: bytes = b""
    # What marks the start of a function as a place that indirect calls may reach.
    landing_text: str = ""
    landing_bytes: bytes = b""
    other_landings: tuple[str, ...] = ()  # the mnemonics of more such marks, as for jumps
    # If any are named, only a jump through one of these may reach the mark of a function.
    guarded_jump_registers: tuple[str, ...] = ()
    preamble: tuple[str, ...] = ()  # what GNU as needs to read the default syntax
    comment: str = "#"  # what starts one for GNU as; "#" always does at the start of a line
    mapping_symbols: bool = False  # `$d` and its kin mark data and code, and are no names
    elf_machine: int | None = None
    pe_machine: int | None = None
    # These two are for harvesting a corpus.
    disassembler: Callable[[], Disassembler] | None = None
    debian: Debian | None = None
