"""Replacing functions within the text of an assembly file.

A function's instructions, unwind directives and tables go, and all else stays. Its old labels
gather at its end, so debug information that names them still assembles.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count

from ..formats.assembly.lines import marks_inline
from ..machine import Syntax
from ..machine.linkage import Irregular
from .decoding import Binding
from .definition import Definition
from .printer import Printed, Style
from .text import LABELS, aligns, keyword
from .unit import Unit

_DATA = (
    *(".byte", ".value", ".short", ".word", ".long", ".quad", ".uleb128", ".sleb128", ".zero"),
    *(".2byte", ".4byte", ".8byte", ".hword", ".xword"),
)
_VIEW = re.compile(r"\bview\s+(\.L\w+)")
_NAME = re.compile(r"[\w.$]+")


class Extent:
    """The lines that belong to a function. Raises `Irregular` if they cannot be replaced."""

    def __init__(self, unit: Unit, definition: Definition) -> None:
        assert unit.text
        self._unit, self._text, self._definition = unit, unit.text, definition
        text, lines, decoded = unit.text, unit.text.lines, definition.decoded
        self.first = text.number_at(decoded.parts[0].start)
        self.range = range(self.first, text.number_at(decoded.parts[-1].stop - 1) + 1)
        spans = (
            range(text.number_at(x.start), text.number_at(x.stop - 1) + 1) for x in decoded.parts
        )
        self.code = {
            number
            for part, span in zip(decoded.parts, spans, strict=True)
            for number in text.numbers_in(part)
            if number in span and (keyword(lines[number])[0] != "." or self._takes_room(number))
        }
        self.unwinding = set(self._unwinding())
        self.tables = {name: self._data_in(x.span) for name, x in decoded.tables.items()}
        self.exceptions = [
            number for span in self._exception_tables() for number in self._data_in(span)
        ]
        self._require_plain()

    @property
    def syntax(self) -> Syntax:
        dialect = self._text.lines[self.first].dialect
        assert dialect
        return dialect

    @cached_property
    def owned(self) -> set[int]:
        tables = (number for numbers in self.tables.values() for number in numbers)
        return {*self.code, *self.unwinding, *tables, *self.exceptions}

    def _takes_room(self, number: int) -> bool:
        line = self._text.lines[number]
        return aligns(line) or keyword(line) in (*_DATA, ".tlsdesccall")

    def _unwinding(self) -> Iterator[int]:
        text = self._text
        for frame in self._definition.frames:
            there = text.numbers_in(range(frame.address, frame.address + 1))
            openings = [at for at in there if keyword(text.lines[at]) == ".cfi_startproc"]
            if not openings:
                raise Irregular("its unwind tables are not written with directives")
            for number in count(openings[-1]):
                if (word := keyword(text.lines[number])).startswith(".cfi_"):
                    yield from [number] * (word != ".cfi_sections")
                if word == ".cfi_endproc":
                    break

    def _exception_tables(self) -> Iterator[range]:
        starts = self._unit.exception_tables
        for table in filter(None, (frame.exceptions for frame in self._definition.frames)):
            if starts[table.address] > 1:
                raise Irregular("it shares its exception table")
            later = (at for at in starts if table.address < at < table.section.end)
            yield range(table.address, min(later, default=table.section.end))

    def _data_in(self, span: range) -> list[int]:
        lines = self._text.lines
        return [at for at in self._text.numbers_in(span) if keyword(lines[at]) in _DATA]

    def _require_plain(self) -> None:
        text, decoded = self._text, self._definition.decoded
        for number in (*self.range, *self.owned):
            line, address = text.lines[number], text.address_of.get(number)
            if marks_inline(line.text):  # gcc does not show an empty asm at all
                continue
            if line.is_handwritten:
                raise Irregular("it holds inline assembly or macros", address)
            has_directive = any(each.strip()[:1] == "." for each in line.statement.split(";")[1:])
            if not line.dialect or has_directive:
                raise Irregular("its text is not one instruction a line", address)
        for part in decoded.parts:
            if any(text.number_at(at) not in self.code for at in part):
                raise Irregular("directives make some of its code", part.start)
        names = self._unit.names
        for name in (each.name for each in names.at[decoded.parts[0].start]):
            beside = re.compile(rf"{re.escape(name)}(@\w+)?\s*\+\s*\d|\d\s*\+\s*{re.escape(name)}")
            if any(beside.search(text.lines[at].statement) for at in text.uses.get(name, ())):
                raise Irregular("the file counts bytes from its start", decoded.parts[0].start)
        inner = (at for part in decoded.parts for at in part[1:])
        for label in (each for at in inner for each in names.at.get(at, ())):
            others = (at for at in text.uses.get(label.name, ()) if at not in self.owned)
            if any(keyword(text.lines[at]) not in (".type", ".size") for at in others):
                raise Irregular(f"other text refers to its label {label.name}", label.address)


def style_in_file(unit: Unit, definition: Definition, extent: Extent, aligns: bool) -> Style:
    assert unit.text
    bases = definition.decoded.bases

    def spelled(binding: Binding) -> str:
        if binding in bases and not bases[binding].name:
            raise Irregular("it refers to data by a name that the text does not show")
        return bases[binding].name if binding in bases else binding.name

    prefix = f"{unit.unused_prefix}{extent.first}"
    unwinds = bool(definition.frames)
    return Style(extent.syntax, prefix, spelled, unwinds, aligns, unit.text.location_at)


def splice(unit: Unit, changes: Mapping[str, Printed]) -> tuple[list[str], list[str | None]]:
    """Return the file's lines with functions replaced, and for each new line its function."""
    assert unit.text
    lines = unit.text.lines
    edits: dict[int, tuple[str, list[str]]] = {}
    spare: set[int] = set()  # labels that go unless something still names them
    for name, printed in changes.items():
        extent = Extent(unit, unit.definition(name))
        edits |= {at: (name, new) for at, new in _edits(unit, name, extent, printed).items()}
        spare |= {at for at in extent.range if lines[at].statement and not keyword(lines[at])}
    texts = [
        [_like(lines[number].text, each) for each in edits[number][1]]
        if number in edits
        else [line.text]
        for number, line in enumerate(lines)
    ]
    mentions = Counter(name for each in texts for text in each for name in _NAME.findall(text))
    for number in spare - edits.keys():
        if all(mentions[name] == 1 for name in _NAME.findall(lines[number].statement)):
            texts[number] = [] if not lines[number].statement[0].isdigit() else texts[number]
    owners = [edits.get(at, (None,))[0] for at, each in enumerate(texts) for _ in each]
    return [text for each in texts for text in each], owners


def _edits(unit: Unit, name: str, extent: Extent, printed: Printed) -> dict[int, list[str]]:
    assert unit.text
    lines, files = unit.text.lines, list[str]()
    edits = {number: LABELS.findall(lines[number].statement)[0].split() for number in extent.owned}
    for number in extent.range:
        word, statement = keyword(lines[number]), lines[number].statement
        if word == ".loc":
            edits[number] = [f".set {view}, 0" for view in _VIEW.findall(statement)]
        elif word == ".file":
            edits[number], files = [], [*files, lines[number].text.strip()]
        elif not statement and lines[number].comment:
            edits[number] = []
    if cold := unit.cold_parts.get(name):  # its code moves to the end of the function
        edits |= {at: [] for at in unit.text.uses.get(cold.name, ()) if at not in edits}
    edits[extent.first] += files + printed.code
    for table, numbers in extent.tables.items():
        edits[numbers[0]] += printed.tables.get(table, [])
    if printed.exceptions:
        edits[extent.exceptions[0]] += printed.exceptions
    return edits


def _like(old: str, statement: str) -> str:
    """Return a line with the ending of an old one, and indented as compilers do it."""
    if not statement.endswith(":"):
        statement = "\t" + statement.replace(" ", "\t", 1)
    return statement + ("\r\n" if old.endswith("\r\n") else "\n")
