"""An assembly file's windows, each with the lines that it came from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...formats.assembly.lines import inert_lines, read_lines, saved_text
from ...formats.binary import load_binary
from ...formats.image import Binary
from ...formats.system_assembler import Object, Refusal, assemble
from ...machine import Code, Isa, find_isa, targets
from ...program.analysis import Analysis, analyse
from ...program.entries import TextFacts
from ...program.listing import Marks
from ...program.windows import Site
from .distances import TableEntry, measured, table_entries

_LONGEST_WINDOW = 48  # instructions
_MARK = "mcsynth.line."
_NAMELESS = re.compile(r"\d+[bf]|\.")  # a numbered label, or the current address


class SourceWindow(NamedTuple):
    """Instructions that have a line each, with nothing between them that must keep its place."""

    site: Site
    lines: tuple[int, ...]  # counted from 0


class AssemblyFile:
    def __init__(self, name: str, text: str, isa: Isa, assembler: tuple[str, ...] = ()) -> None:
        self.name, self.isa, self._assembler = name, isa, assembler
        self.lines = read_lines(text, name, isa.toolchain.comment)
        self.object: Object = assemble(isa, self.data, name, assembler)
        self.left = Counter[str]()  # instructions in sites but in no window, by the reason

    def with_text(self, text: str) -> AssemblyFile:
        try:
            return AssemblyFile(self.name, text, self.isa, self._assembler)
        except InputError as error:
            cause = f"with the changes, {error.cause}; nothing is written"
            raise InputError(cause, self.name) from None

    @property
    def data(self) -> bytes:
        return _joined(line.text for line in self.lines)

    @cached_property
    def binary(self) -> Binary | None:
        """Return the loaded object, or `None` if the file has no code."""
        return load_binary(self.object.data, self.name) if self.object.places else None

    @cached_property
    def analysis(self) -> Analysis | None:
        """Analyse the object. What is not on a plain line, as inline assembly, is opaque."""
        if not self.binary:
            return None
        plain, entries = [each.start for each in self.spans.values() if each], self.table_entries
        facts = TextFacts(plain, [x.anchor for x in entries], [x.case for x in entries])
        return analyse(self.binary, text=facts)

    @cached_property
    def table_entries(self) -> list[TableEntry]:
        return list(table_entries(self.lines, self._addresses(self.object)))

    @cached_property
    def sites(self) -> list[Site]:
        return list(self.analysis.sites(_LONGEST_WINDOW)) if self.analysis else []

    @cached_property
    def spans(self) -> dict[int, range]:
        """Return the addresses of each plain line, found from labels put around it in a copy."""
        marked = _joined(
            f"{_MARK}{number}:\n{line.statement}\n{_MARK}{number}.end:\n"
            if line.syntax
            else line.text
            for number, line in enumerate(self.lines)
        )
        labels = self._addresses(assemble(self.isa, marked, self.name, self._assembler))
        names = ((number, f"{_MARK}{number}") for number in range(len(self.lines)))
        return {
            n: range(labels[name], labels[f"{name}.end"]) for n, name in names if name in labels
        }

    def code_of(self, number: int) -> Code | None:
        """Return what one line was assembled to, if that could be in a window."""
        span = self.spans.get(number)
        site = self.analysis.site(span.start, len(span)) if self.analysis and span else None
        return site.window.code if site else None

    @cached_property
    def windows(self) -> list[SourceWindow]:
        return list(self._windows())

    @cached_property
    def measured(self) -> Marks:
        """Mark the instructions across which the text may give a distance as a number."""
        assert self.analysis
        listing = self.analysis.parts[0]
        marks = np.zeros(len(listing), bool)
        for span in measured(self.analysis, self.lines, self.spans, self._addresses(self.object)):
            marks[slice(*np.searchsorted(listing.address, (span.start, span.stop)))] = True
        return marks

    def symbols_on(self, number: int) -> int:
        """Count the names on a line that stand for addresses or constants."""
        names = self.lines[number].names
        return sum(each in self.object.names or bool(_NAMELESS.fullmatch(each)) for each in names)

    def _windows(self) -> Iterator[SourceWindow]:
        if not self.analysis:
            return
        inert, listing = list(inert_lines(self.lines)), self.analysis.parts[0]
        firsts = listing.starting([site.address for site in self.sites]).tolist()
        for site, first in zip(self.sites, firsts, strict=True):
            if self.measured[first : first + site.instructions].any():
                self.left["within a distance that may be given as a number"] += site.instructions
                continue
            edges, run = site.window.offsets, list[int]()
            numbers = [self._line_of(site, range(*pair)) for pair in pairwise(edges)]
            for end, (this, later) in enumerate(pairwise([*numbers, None]), 1):
                if this is None:
                    self.left["in symbolic expressions"] += 1
                    continue
                run.append(this)
                if later is None or later < this or not all(inert[this + 1 : later]):
                    yield _source_window(site, edges, end, run)
                    run = []

    @cached_property
    def _numbers(self) -> dict[range, int]:
        return {span: number for number, span in self.spans.items()}

    def _line_of(self, site: Site, offsets: range) -> int | None:
        """Return an instruction's line, unless the assembler made a number of a name in it."""
        number = self._numbers.get(range(site.address + offsets.start, site.address + offsets.stop))
        relocations = [each for each in site.window.code.relocations if each.offset in offsets]
        return number if number is None or self.symbols_on(number) <= len(relocations) else None

    def _addresses(self, assembled: Object) -> dict[str, int]:
        sections = self.binary.sections if self.binary else ()
        places = assembled.places.items() if sections else ()
        return {name: sections[number].address + offset for name, (number, offset) in places}


def read_assembly(
    data: bytes, name: str, isa: str | None = None, assembler: tuple[str, ...] = ()
) -> AssemblyFile:
    """Assemble a file for `isa`, or else for the target on which it makes the most sense."""
    text = data.decode(errors="surrogateescape") if assembler else saved_text(data)
    if isa:
        return AssemblyFile(name, text, find_isa(isa), assembler)
    candidates = [each for each in map(find_isa, targets()) if each.assemblers]
    files, errors = [], []
    for each in candidates:
        try:
            files.append(AssemblyFile(name, text, each))
        except Refusal as error:
            errors.append(error)
    if not files:
        raise max(errors, key=lambda error: error.line or 0)

    def oddness(file: AssemblyFile) -> tuple[int, int]:
        """Count the registers that were taken for symbols, and the unknown instructions."""
        registers = {name.lower() for each in candidates for name in each.by_name}
        unknown = file.analysis.left.get("not modelled", 0) if file.analysis else 0
        return len(registers & file.object.names), unknown

    if len(files) > 1 and files[0].analysis:
        files.sort(key=oddness)
        if oddness(files[0]) == oddness(files[1]):
            names = " or ".join(file.isa.name for file in files[:2])
            raise InputError(f"it could be for {names}; say which with --isa", name)
    return files[0]


def _joined(texts: Iterable[str]) -> bytes:
    return "".join(texts).encode(errors="surrogateescape")


def _source_window(site: Site, edges: tuple[int, ...], end: int, lines: list[int]) -> SourceWindow:
    start = end - len(lines)
    if len(lines) < len(edges) - 1:
        address, size = site.address + edges[start], edges[end] - edges[start]
        site = Site(
            site.section, address, size, site.symbol, site.window.part(start, end), len(lines)
        )
    return SourceWindow(site, tuple(lines))
