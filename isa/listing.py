"""The lines of a listing, without what objdump, gdb, IDA and the like put around the code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mcsynth.errors import InputError

_LONGEST_LINE = 100_000

_SPACED = r"(?:[0-9a-f]{2}[ ])*[0-9a-f]{2}"
_MARGINS = [
    re.compile(pattern)
    for pattern in (
        # gdb
        rf"(?:=>)?\s*0x(?P<address>[0-9a-f]{{1,16}})(?:\s*<.*?>)?:\s+(?:(?P<data>{_SPACED})(?:\s+|$))?",
        # IDA, which cuts its bytes short
        r"[.\w]+:(?P<address>[0-9A-F]{8,16})(?:\s+|$)(?:[0-9A-F]{2}(?:\s+|[+…]\s*|$))*",
        # objdump; without bytes, a tab after the address tells it from a label
        rf"(?P<address>[0-9a-f]{{1,16}}):\s+(?P<data>{_SPACED})(?:\s+|$)",
        r"(?P<address>\d[0-9a-f]{0,15}|[0-9a-f]{3,16}(?=: *\t)):\s+",
        # ndisasm, debuggers on Windows
        rf"(?i)(?P<address>\d[0-9a-f]{{4,15}})\s+(?P<data>{_SPACED}|(?:[0-9a-f]{{2}})+)(?:\s+|$)",
    )
]
# Without an address, as debuggers copy them.
_BYTES_ALONE = re.compile(
    r"(?i)(?=.{0,4}\d)(?:[0-9a-f]{2}\s+)++(?=[a-z]{2})(?!equ\b|d[wq]\b|proc\b)"
)
# The listings of `as -al` and `nasm -l` number their lines. Their bytes are not yet linked.
_NUMBERED = re.compile(
    r"^ *[1-9]\d*(?P<code> +(?:[0-9a-f]{4}|[0-9A-F]{8}) [0-9A-F\[\]()-]{2,}+(?!\S))?"
    r"(?: +[0-9A-F]+ *$)?(?!\S)|^\f?(?:GAS LISTING .*|(?:NO )?(?:UN)?DEFINED SYMBOLS[\s\S]*)",
    re.M,
)
# The last is a label such as add, which is otherwise taken for an address.
_NAMED_HEADING = re.compile(
    r"^ *(?:[0-9a-f]+ <(.*)>|Dump of .* for function (.*)):\s*$|^([a-f][0-9a-f]{2,6}): *\t", re.M
)
_TYPOGRAPHY = str.maketrans({"\xa0": " ", "\u2013": "-", "\u2212": "-", "\u200b": None})
_HEADING = re.compile(
    r"\S+:\s+file format \S+|Disassembly of section .*|[0-9a-f]+ <.*>:|\.\.\."
    r"|Dump of assembler code .*|End of assembler dump\.|\(gdb\) .*|```\w*"
)
_RELOCATION = re.compile(
    r"\b([0-9a-f]{1,16}): +(R_\w+|IMAGE_REL_\w+|X86_64_RELOC_\w+|dir32|DISP32|secrel32)\s+(\S+)$"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_BLOCK_COMMENT = re.compile(
    r'("[^"\n]*"|(?:#|//)[^\n]*|;(?![^\n;]*\*/)[^\n;]*)|/\*.*?(?:\*/|\Z)', re.S
)
_PIECE = re.compile(r"""((?:"(?:[^"\\]|\\.)*"|'[^']'|/(?!/)|[^;#/])*)(;|#|//|$)""")


@dataclass(frozen=True, slots=True)
class Mention:
    """A relocation line: `offset` counts from the start of the instruction."""

    offset: int
    kind: str
    target: str


@dataclass(slots=True)
class Row:
    line: int
    text: str
    address: int | None = None
    data: bytes = b""
    mentions: list[Mention] = field(default_factory=list)


def rows(text: str) -> Iterator[Row]:
    """Each line that is not blank, with its comment still on it."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).translate(_TYPOGRAPHY)
    if any(margin["code"] for margin in _NUMBERED.finditer(text)):
        text = _NUMBERED.sub("", text)
    text, last = _COLOUR.sub("", text), None
    for number, line in enumerate(_BLOCK_COMMENT.sub(_blank, text).split("\n"), 1):
        if len(line) > _LONGEST_LINE:
            raise InputError(f"the line has more than {_LONGEST_LINE} characters", line=number)
        line = line.strip()
        relocation = _RELOCATION.search(line)
        row = _row(number, line[: relocation.start()].strip() if relocation else line)
        if row.text:
            yield from [last] if last else []
            last = row
        elif row.data:  # the rest of a long instruction's bytes
            if not last or not last.data:
                raise InputError("these bytes have no instruction beside them", line=number)
            last.data += row.data
        if relocation:
            if not last or last.address is None:
                raise InputError("this relocation follows no instruction", line=number)
            offset = int(relocation[1], 16) - last.address
            last.mentions.append(Mention(offset, relocation[2], relocation[3]))
    yield from [last] if last else []


def heading_name(text: str) -> str:
    """The function that a disassembler's first heading names, if any."""
    found = _NAMED_HEADING.search(text)
    return "".join(found.groups("")) if found else ""


def pieces(text: str) -> tuple[list[str], str]:
    """What stands between a line's semicolons, and its `#` or `//` comment."""
    found = []
    for piece in _PIECE.finditer(text):
        found.append(piece[1].strip())
        if piece[2] != ";":
            return found, text[piece.end() :].strip()
    raise AssertionError("the pattern matches at the end of any text")


def split_statement(text: str) -> tuple[str, list[str]]:
    """The mnemonic in lower case, and the operands."""
    mnemonic, rest = re.split(r"\s+|(?=[\[%])|$", text, maxsplit=1)
    operands = re.findall(r"""((?:'.'|"[^"]*"|\([^()]*\)|[^,])*),""", rest + ",") if rest else []
    return mnemonic.lower(), [operand.strip() for operand in operands]


def _blank(match: re.Match[str]) -> str:
    if not match[1] and not match[0][2:].endswith("*/"):
        line = match.string.count("\n", 0, match.start()) + 1
        raise InputError("this comment is never closed", line=line)
    return match[1] or " " + "\n" * match[0].count("\n")


def _row(number: int, line: str) -> Row:
    if _HEADING.fullmatch(line):
        return Row(number, "")
    for margin in _MARGINS:
        if found := margin.match(line):
            data = bytes.fromhex(found.groupdict().get("data") or "")
            return Row(number, line[found.end() :], int(found["address"], 16), data)
    listed = _BYTES_ALONE.match(line)
    return Row(number, line[listed.end() :] if listed else line)
