"""A rebuilt routine as it is handed out, with copies of the constant data that it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from ..errors import InputError
from ..formats.assembly.writing import (
    byte_lines,
    constant_lines,
    indented,
    property_lines,
    size_directive,
)
from ..machine import Syntax
from ..machine.jumps import format_program
from ..opt.specialize.call_frames import Directives
from ..opt.specialize.rebuild import RebuiltCode
from ..opt.specialize.routine import Routine
from ..term import leaves
from .results import Listing, Record

_ALIGNMENT = 64  # bytes
_PLAIN_NAME = re.compile(r"(?![\d$])[\w.$]+(@+[\w.]+)?")
_LABEL = "_the_label_"  # stands for the label, which may yet be changed


@dataclass(frozen=True, kw_only=True)
class RoutineListing(Listing):
    """A rebuilt routine. It keeps its text, because `program` decodes no opaque instructions."""

    texts: Mapping[Syntax, list[str]]
    count: int  # of instructions
    copies: Mapping[str, bytes]  # by label
    optional: tuple[str, ...]  # the weak symbols that it names
    call_frames: Directives | None  # None if it needs no unwind table
    is_elf: bool  # it replaces a function of an ELF file, whose symbol has a type and a size
    property_note: bytes

    @property
    def instructions(self) -> int:
        return self.lands + self.count + self.returns

    def _code_lines(self, syntax: Syntax) -> list[str]:
        return [line.replace(f".L{_LABEL}", f".L{self.label}") for line in self.texts[syntax]]

    def _definition(self, syntax: Syntax) -> Iterator[str]:
        yield from [f".type {self.label}, @function"] * self.is_elf
        yield from (f"{self.label}:", *map(indented, self._with_call_frames(syntax)))
        yield from [size_directive(self.label)] * self.is_elf
        yield from (f".weak {name}" for name in self.optional)
        for label, data in self.copies.items():
            yield from constant_lines(label, ".rodata", _ALIGNMENT, byte_lines(data, len(data)))
        yield from property_lines(self.property_note, self.isa.word)

    def _with_call_frames(self, syntax: Syntax) -> list[str]:
        if self.call_frames is None:
            return self.lines(syntax)
        lines, index = [".cfi_startproc"], -self.lands
        for line in self.lines(syntax):
            if not line.endswith(":"):
                lines += self.call_frames.get(index, ())
                index += 1
            lines.append(line)
        return [*lines, ".cfi_endproc"]

    def record(self) -> Record:
        return super().record() | {"data": {name: x.hex() for name, x in self.copies.items()}}


def listing_of(routine: Routine, finished: RebuiltCode, cost: float) -> RoutineListing:
    isa, program, code = routine.isa, finished.program, finished.code
    names = [leaf.name for leaf in leaves(each.value for each in code.relocations)]
    for name in (routine.label, *names) if routine.follows_abi else ():
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(f"the symbol {name!r} cannot be written in assembly", routine.name)
    label = _LABEL if routine.label else ""
    return RoutineListing(
        isa,
        code,
        cost,
        returns=routine.returns,
        label=routine.label,
        lands=routine.lands,
        pops=routine.pops or 0,
        texts={each: format_program(isa, program, each, label) for each in get_args(Syntax)},
        count=len(program),
        copies={name: data for name in names if (data := routine.addresses.copy(name))},
        optional=tuple(sorted(routine.addresses.optional & {x.partition("@")[0] for x in names})),
        call_frames=finished.call_frames,
        is_elf=routine.is_elf,
        property_note=routine.property_note,
    )
