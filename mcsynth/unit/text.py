"""An assembly file's text, and the address that the assembler gave each of its lines."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property

from ..formats.assembly.lines import Line
from ..formats.image import Binary

MARK = ".Lmcsynth.line."

LABELS = re.compile(r"(?:[^\s:;]+:\s*)*")
_ALIGNS = (".align", ".balign", ".p2align")
# These lines take no room, and are many.
_UNMARKED = re.compile(r"\.loc\s|\.cfi_(?!startproc|endproc)|\.(?:type|size|globl|file)\s")
_QUOTED = re.compile(r'"([^"]+)"')


def marked(lines: list[Line]) -> bytes:
    """Return the text with a label at the start of each line, which changes no byte of code."""
    return encoded(
        "".join(
            f"{MARK}{number}: {line.text}" if _needs_mark(line) else line.text
            for number, line in enumerate(lines)
        )
    )


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def keyword(line: Line) -> str:
    """Return a line's directive or mnemonic, or nothing if it only has labels."""
    words = LABELS.sub("", line.statement, count=1).split(maxsplit=1)
    return words[0].lower() if words else ""


def aligns(line: Line) -> bool:
    return keyword(line) in _ALIGNS


def _needs_mark(line: Line) -> bool:
    return line.takes_label and bool(keyword(line)) and not _UNMARKED.match(line.statement)


class AssemblyText:
    """Lines are counted from 0. `origins` gives their numbers in a text that was converted."""

    def __init__(self, lines: list[Line], binary: Binary | None, origins: list[int]) -> None:
        self.lines, self._origins = lines, origins
        marks = (each for each in binary.symbols if each.name.startswith(MARK)) if binary else ()
        places = sorted((each.address, int(each.name[len(MARK) :])) for each in marks)
        self._addresses = [address for address, _ in places]
        self._numbers = [number for _, number in places]
        self.address_of = {number: address for address, number in places}

    @property
    def is_converted(self) -> bool:
        return bool(self._origins)

    def number_at(self, address: int) -> int:
        """Return the number of the line that made the byte at an address."""
        return self._numbers[bisect_right(self._addresses, address) - 1]

    def line_at(self, address: int) -> Line:
        return self.lines[self.number_at(address)]

    def shown_line(self, address: int) -> int | None:
        """Return that line's number in the user's text, counted from 1."""
        number = self.number_at(address)
        return (self._origins[number] or None) if self._origins else number + 1

    def numbers_in(self, span: range) -> list[int]:
        """Return the marked lines that start within some addresses."""
        first, last = (bisect_left(self._addresses, at) for at in (span.start, span.stop))
        return self._numbers[first:last]

    def names_at(self, address: int) -> tuple[str, ...]:
        line = self.line_at(address)
        return line.names + tuple(_QUOTED.findall(line.text))

    def without_padding(self, span: range) -> range:
        """Return a span without the bytes at its end that only align what follows."""
        end = span.stop
        while end > span.start and aligns(self.line_at(end - 1)):
            end = self.address_of[self.number_at(end - 1)]
        return range(span.start, max(end, span.start))

    @cached_property
    def uses(self) -> dict[str, list[int]]:
        """Return the lines that refer to each name, other than in debug information."""
        found = defaultdict(list)
        for number, line in enumerate(self.lines):
            for name in line.names:
                found[name].append(number)
        return found

    def location_at(self, address: int) -> str:
        """Return the `.loc` directive that holds for an instruction, without its options."""
        numbers = self._locations
        place = bisect_right(numbers, self.number_at(address))
        words = self.lines[numbers[place - 1]].statement.split()[:4] if place else []
        return " ".join(word for word in words if word == ".loc" or word.isdigit())

    @cached_property
    def _locations(self) -> list[int]:
        return [number for number, line in enumerate(self.lines) if keyword(line) == ".loc"]
