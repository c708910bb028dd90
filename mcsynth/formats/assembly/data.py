"""The read-only data that a text defines, and the loads of vector code that read it."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile

from ...errors import InputError
from ...machine import Isa, Snippet
from ...machine.operands import symbols_of
from ...machine.pools import PoolEntry
from ...machine.vectors import with_pool
from .directives import Directives, StatementParts
from .expression import read_sum
from .listing import rows
from .statement import pieces

_READ_ONLY = re.compile(r"(?i)\.?(?:rodata|rdata|const)\b|__TEXT,__(?:const|literal)")
# A compiler's own constant, which is one even where a paste has lost its section.
_CONSTANT_LABEL = re.compile(r"\.LC\d+|\.?LCPI\d+_\d+")
_ALIGN = re.compile(r"(?i)\.?(p2|b)?align\s+(\w+)")
_WRITABLE = re.compile(r'section\s.*(?:,\s*"\w*w|\swrite\b)')
_WEAK = re.compile(r"\.weak\w*\s+(.*)")
_QUIET = re.compile(r"\.(?:type|size|local|hidden|globl|global|weak\w*|loc|file)\b|$")
_SIZES = {".byte": 1, ".short": 2, ".value": 2, ".word": 2, ".2byte": 2, ".long": 4, ".int": 4}
_SIZES |= {".4byte": 4, ".quad": 8, ".8byte": 8, ".octa": 16, "db": 1, "dw": 2, "dd": 4, "dq": 8}
_ESCAPE = re.compile(r"\\([0-7]{1,3}|.)")
_ESCAPES = dict(zip('btnfr"\\', '\b\t\n\f\r"\\', strict=True))
_MOST_BYTES = 1 << 16


@dataclass
class _Run:
    """Bytes that follow each other without a gap, from a multiple of `alignment` on."""

    section: str
    alignment: int = 1
    is_writable: bool = False  # whatever its section's name says
    data: bytearray = field(default_factory=bytearray)


class ReadOnlyData:
    """The labelled bytes of a text. A statement that is not understood ends a run of them."""

    def __init__(self, text: str) -> None:
        self._directives = Directives(lambda _: False)
        self._run = _Run(self._directives.section)
        self._labels: dict[str, tuple[_Run, int]] = {}
        self._doubtful: set[str] = set()
        self._written: list[StatementParts] = []
        self._is_filtered = True  # no directive has named a section or an alignment
        try:
            for statement in _statements(text):
                self._take(self._directives.read(statement))
        except InputError:
            self._labels.clear()

    def _take(self, parts: StatementParts) -> None:
        run, text = self._run, parts.text
        self._written.append(parts)
        for label in parts.labels:
            if label in self._labels:
                self._doubtful.add(label)
            self._labels[label] = run, len(run.data)
        if weak := _WEAK.fullmatch(text):
            self._doubtful.update(re.findall(r"[\w.$]+", weak[1]))
        is_data = _is_data(parts) and len(run.data) < _MOST_BYTES
        if is_data and (data := _bytes_of(text)) is not None:
            run.data += data
        elif not _QUIET.match(text):
            section = self._directives.section
            is_writable = bool(_WRITABLE.search(text)) or (
                run.is_writable and section == run.section
            )
            self._run = _Run(section, _alignment(text), is_writable)
            self._is_filtered &= self._run.section == run.section and not _ALIGN.match(text)

    def entry(self, label: str, distance: int, size: int) -> PoolEntry | None:
        """Return the bytes at a distance from a label, if no program or linker can change them."""
        if not self._is_constant(label):
            return None
        run, start = self._labels[label]
        if not 0 <= start + distance <= len(run.data) - size:
            return None
        # A compiler aligns its constants as its code needs them.
        is_bare = run.section == ".text" and self._is_filtered
        multiples = (distance,) if is_bare else (run.alignment, start + distance)
        return PoolEntry(bytes(run.data[start + distance :][:size]), math.gcd(size, *multiples))

    def definition(self, label: str, with_place: bool) -> list[int | str] | None:
        """Return a constant's bytes, with the text of those that are not understood.

        `with_place` adds all that comes before it, back to an alignment that is certain.
        """
        if not self._is_constant(label):
            return None
        at = next(n for n, each in enumerate(self._written) if label in each.labels)
        found: list[int | str] = []
        for each in takewhile(lambda x: _is_data(x) or _QUIET.match(x.text), self._written[at:]):
            if found and each.labels:
                break
            found += _spelled(each)
        for each in reversed(self._written[: at * with_place]):
            if (alignment := _alignment(each.text)) > 1:
                return [f"aligned to {alignment}", *found]
            found[:0] = _spelled(each)
        return found

    def _is_constant(self, label: str) -> bool:
        if label not in self._labels or label in self._doubtful | self._directives.exported:
            return False
        run, _ = self._labels[label]
        is_own = run.section == ".text" and bool(_CONSTANT_LABEL.fullmatch(label))
        return not run.is_writable and (is_own or bool(_READ_ONLY.match(run.section)))


def _is_data(parts: StatementParts) -> bool:
    return parts.kind in ("data", "stored")


def _spelled(parts: StatementParts) -> bytes | list[str]:
    return (_bytes_of(parts.text) or parts.text.split()) if _is_data(parts) else []


def with_constants(isa: Isa, snippet: Snippet, text: str) -> Snippet:
    """Make each load of read-only data by a vector instruction a load from a constant pool."""
    if not any(each.form.vector and any(symbols_of(each)) for each in snippet.program):
        return snippet
    data = ReadOnlyData(text)

    return replace(snippet, program=tuple(with_pool(isa, x, data.entry) for x in snippet.program))


def _statements(text: str) -> Iterator[str]:
    """After a semicolon, only a directive or a label is taken for more than a comment."""
    found = rows(text)
    for first, *rest in (pieces(row.text)[0] for row in found):
        goes_on = len(found) == 1 or any(re.match(r"\.[a-z]|[\w.$]+:", each) for each in rest)
        yield from (first, *rest) if goes_on else (first,)


def _alignment(text: str) -> int:
    with suppress(ValueError):
        if (found := _ALIGN.match(text)) and text.count(",") < 2:  # a third number limits the gap
            number = int(found[2], 0)
            return 1 << min(number, 16) if (found[1] or "").lower() == "p2" else max(number, 1)
    return 1


def _bytes_of(text: str) -> bytes | None:
    """Return the little-endian bytes of a directive of plain numbers or of one string."""
    directive, _, rest = " ".join(text.split(maxsplit=1)).partition(" ")
    directive = directive.lower()
    with suppress(InputError, KeyError, ValueError):
        if directive in (".ascii", ".asciz", ".string") and re.fullmatch(
            r'"(?:\\.|[^"\\])*"', rest
        ):
            plain = _ESCAPE.sub(_unescaped, rest[1:-1])
            return (
                plain.encode("latin-1") + bytes(directive != ".ascii") if rest.isascii() else None
            )
        sums = [read_sum(each, 8 if directive[0] == "." else None) for each in rest.split(",")]
        if any(each.names for each in sums):
            return None
        numbers = [each.number for each in sums]
        if directive in (".zero", ".space", ".skip") and len(numbers) <= 2:
            count, filler, *_ = *numbers, 0
            return bytes([filler & 0xFF]) * count if 0 <= count <= _MOST_BYTES else None
        size = _SIZES[directive]
        words = ((number % (1 << 8 * size)).to_bytes(size, "little") for number in numbers)
        return bytes(chain(*words))
    return None


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8) & 0xFF) if escape[1].isdigit() else _ESCAPES[escape[1]]
