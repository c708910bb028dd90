"""The lines of a text, without what disassemblers and assemblers' listings put around the code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from ...errors import InputError
from .margins import MarginLayout, heading, layout_of, leading_bytes

_MOST_LINES, _LONGEST_LINE = 500_000, 100_000

# The listings of `as -al` and `nasm -l` number their lines. Their bytes are not yet linked.
_UNLINKED = r"(?:[0-9A-F\[\]()?-]{2,}+|<re[ps] \w+>)++"
_NUMBERED = re.compile(
    rf"^ *+[1-9]\d{{0,5}}(?P<code> ++(?:[0-9a-f?]{{4}}|[0-9A-F]{{8}}) {_UNLINKED}(?!\S))?"
    r"(?: ++[0-9A-F]++ *+$)?(?!\S)|^\f?(?:GAS LISTING .*|(?:NO )?(?:UN)?DEFINED SYMBOLS[\s\S]*)",
    re.M,
)
_WINDBG_HEADING = re.compile(r"^\w++!\w.*:$", re.M)  # its lines may be numbered too
_TYPOGRAPHY = str.maketrans({"\xa0": " ", "\u2013": "-", "\u2212": "-", "\u200b": None})
_DECORATION = re.compile(r"\S+:\s+file format \S+|Disassembly of section .*|```\w*")
_RELOCATION = re.compile(
    r"(?:\b([0-9a-f]{1,16}): +|^)"
    r"(R_[0-9A-Z]+_\w+|IMAGE_REL_\w+|X86_64_RELOC_\w+|dir32|DISP32|secrel32)\s+(?!=|equ )(\S.*)"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_BLOCK_COMMENT = re.compile(
    r'("[^"\n]*"|(?:#(?![-\d(:])|//)[^\n]*|;(?![^\n;]*\*/)[^\n;]*)|/\*.*?(?:\*/|\Z)', re.S
)
_PROCEDURE = re.compile(r"\sPROC\b")
_SOME_MARGIN = re.compile(r"(?i)\b[0-9a-f]{8,16}[ |]++[0-9a-f]{2}\b|\b\d[0-9a-f]*+:\t|\+\d++>:")


@dataclass(frozen=True, slots=True)
class ListedRelocation:
    """A relocation line: `offset` counts from the start of the instruction."""

    offset: int
    kind: str
    target: str


@dataclass(slots=True)
class ListingRow:
    line: int
    text: str
    address: int | None = None
    data: bytes = b""
    function: str = ""  # the one that a disassembler says starts here
    radix: int | None = 10  # of a number with no prefix or suffix
    is_aside: bool = False  # it has no address amid a disassembly: source code, or a title
    relocations: list[ListedRelocation] = field(default_factory=list)


@lru_cache(2)  # each target looks at the text
def rows(text: str) -> tuple[ListingRow, ...]:
    """Each line that is not blank, with its comment still on it."""
    if max(text.count("\n"), text.count("\r")) + text.count(";") > _MOST_LINES:
        raise InputError(f"longer than the limit of {_MOST_LINES:,} lines and semicolons")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).translate(_TYPOGRAPHY)
    text = _COLOUR.sub("", text)
    raw = _lines(text)
    if any(each["code"] for each in _NUMBERED.finditer(text)) and not _WINDBG_HEADING.search(text):
        text = _NUMBERED.sub("", text)
    lines = _lines(_BLOCK_COMMENT.sub(_blank, text))
    layout = layout_of(lines)
    # Source code between the instructions may open a comment and never close it.
    has_asides = bool(layout and not layout.is_source and not _PROCEDURE.search(text))
    if not has_asides:
        _require_closed_comments(text)
    found = tuple(_joined(raw if has_asides else lines, layout, has_asides))
    if bare := next((row for row in found if row.data and not row.text), None):
        raise InputError("these bytes have no instruction beside them", line=bare.line)
    return found


def _lines(text: str) -> list[str]:
    lines = [line.strip() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_LINE:
            raise InputError(f"the line has more than {_LONGEST_LINE:,} characters", line=number)
    return lines


def _blank(comment: re.Match[str]) -> str:
    return comment[1] or " " + "\n" * comment[0].count("\n")


def _require_closed_comments(text: str) -> None:
    for comment in _BLOCK_COMMENT.finditer(text):
        if not comment[1] and not comment[0][2:].endswith("*/"):
            line = text.count("\n", 0, comment.start()) + 1
            raise InputError("this comment is never closed", line=line)


def _joined(
    lines: list[str], layout: MarginLayout | None, has_asides: bool
) -> Iterator[ListingRow]:
    """Yield the rows. An instruction's row gets the bytes and relocations of later lines too."""
    last = ListingRow(0, "")  # the latest that may be an instruction
    for number, line in enumerate(lines, 1):
        relocation = _RELOCATION.search(line)
        row = _row(number, line[: relocation.start()].strip() if relocation else line, layout)
        if has_asides and row.address is None and not (row.data and last.data and not row.text):
            yield from _aside(row, line, last)
        elif row.data and (last.data and not last.text):  # MSVC puts the text last
            last.data, last.text = last.data + row.data, row.text
        elif row.data and last.data and not row.text and (row.address is None or row.radix == 10):
            last.data += row.data
        elif row.text or row.data or row.function:
            yield (last := row)
        if relocation:
            if last.address is None or not relocation[1]:
                cause = "a relocation needs the instruction's address and bytes, as in objdump -dr"
                raise InputError(cause, line=number)
            offset = int(relocation[1], 16) - last.address
            last.relocations.append(ListedRelocation(offset, relocation[2], relocation[3]))


def _aside(row: ListingRow, line: str, last: ListingRow) -> Iterator[ListingRow]:
    if re.fullmatch(r"-(?:[0-9A-F]{2})+", line) and last.data:  # from ndisasm
        last.data += bytes.fromhex(line[1:])
    elif _SOME_MARGIN.search(row.text):
        raise InputError("this line is not laid out as the rest of the listing is", line=row.line)
    elif row.text or row.function:
        is_title = not last.line and re.fullmatch(r"[\w@?$]+:", row.text)
        name = row.text[:-1] if is_title else row.function
        yield ListingRow(row.line, row.text, function=name, is_aside=True)


def _row(number: int, line: str, layout: MarginLayout | None) -> ListingRow:
    if not line or _DECORATION.fullmatch(line):
        return ListingRow(number, "")
    if function := heading(line):
        return ListingRow(number, "", function=function)
    if layout and (margin := layout.margin(line)):
        return ListingRow(number, *margin)
    data, text = leading_bytes(line)
    return ListingRow(number, text, data=data)
