"""What disassemblers and debuggers print around instructions: addresses, bytes and headings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

_GROUP = r"(?!(?:fadd|add[ce])\s+[%r\d])(?:[0-9a-f]{2})++(?![^\s:|])"  # and no mnemonic
_BYTES = rf"(?P<data>{_GROUP}(?:[ :]{_GROUP})*)\s*"
_ARROWS = r"[-\s/\\|<>+,'`=:.$^\u2500-\u257f]"
_SAMPLE = 1000  # lines


class Margin(NamedTuple):
    text: str  # what follows it
    address: int
    data: bytes
    function: str  # if one starts here
    radix: int | None  # of a number with no prefix or suffix


@dataclass(frozen=True)
class MarginLayout:
    """One family of tools. Some keep labels and directives on lines with no address."""

    pattern: re.Pattern[str]
    radix: int | None = 10
    is_source: bool = False

    def margin(self, line: str) -> Margin | None:
        if not (found := self.pattern.match(line)):
            return None
        parts, text = found.groupdict(""), line[found.end() :]
        data = bytes.fromhex(parts.get("data", "").replace(":", ""))
        place = parts.get("place", "")
        return Margin(
            text.partition("|")[0].strip() if parts.get("bar") else text,
            int(parts["address"].replace("`", ""), 16),
            data,
            "" if re.search(r"[+-](0x\w+|\d+)$", place) else place,
            16 if parts.get("cut", "").endswith(">") else self.radix,
        )


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.I)


# gdb and lldb
_GDB = MarginLayout(
    _pattern(
        r"(?:[=-]>\s*|\S+\[)?0x(?P<address>[0-9a-f]{1,16})\]?(?:\s*<(?P<place>.*?)>)?:\s+"
        rf"(?:{_BYTES})?"
    )
)
# IDA may show the depth of the stack. It cuts its bytes short, and its text keeps the names.
IDA = MarginLayout(
    re.compile(
        r"[.\w]+:(?P<address>[0-9A-F]{8,16})(?:\s+|$)(?:-?[0-9][0-9A-F]{2}\s+)?"
        r"(?:[0-9A-F]{2}(?:\s+|[+…]\s*|$))*"
    ),
    is_source=True,
)
# objdump and llvm-objdump, which never pad an address with zeros
_OBJDUMP = MarginLayout(
    _pattern(
        r"(?P<address>0|[1-9a-f][0-9a-f]{0,15}):\s+(?:(?-i:[-/\\|>+,'X]+)\s+)*" rf"(?:{_BYTES})?"
    )
)
_OBJDUMP_PREFIXED = MarginLayout(
    _pattern(rf"(?P<address>[0-9a-f]{{8,16}}) <(?P<place>.*?)> +(?![ |])(?:{_BYTES})?")
)
# ndisasm, dumpbin, radare2, Ghidra, OllyDbg, x64dbg, WinDbg and Visual Studio. Some print hex with
# no prefix. OllyDbg, which does, marks bytes that it cuts short with >, and radare2 with dots.
_DEBUGGER = MarginLayout(
    _pattern(
        rf"(?:{_ARROWS}*+0x|\d{{1,6}} +(?=[\w`]{{8,17}} +{_GROUP} )|[:.]?(?=[a-f]*\d))"
        r"(?P<address>[0-9a-f]{8}`[0-9a-f]{8}|[0-9a-f]{5,16}|00[0-9a-f]{2})"
        r"(?::(?=\s+\w\w ))?(?=\s)"
        rf"(?:\s*(?:<[^|]*)?(?P<bar>\|)(?=\s)(?!\s+[.$>]))?{_ARROWS}*+"
        rf"(?:(?P<cut>[0-9a-f][0-9a-f :]*+(?:>|\.+\s|…))\s*|{_BYTES})?(?:\|\s*)?"
    ),
    radix=None,
)
_LAYOUTS = _GDB, IDA, _OBJDUMP, _OBJDUMP_PREFIXED, _DEBUGGER

_HEADING = re.compile(
    r"(?:[0-9a-f]+ )?<(.*)>(?: \(File Offset: \w+\))?:"
    r"|Dump of assembler code for function (.*):"
    r"|[\w.+-]+[`!]([^+\[]*?)(?: \[.*\])?:"  # lldb, WinDbg
    r"|[/\u250c\u256d] \d+: (?:[\w*]+ )*?(?:sym\.|dbg\.)?([\w.]+) \(.*"  # radare2
)
_TARGET_WITH_PLACE = re.compile(r"[0-9a-f] <.*>")
_BYTES_ALONE = _pattern(rf"{_BYTES}(?:$|(?=[a-z]{{2}})(?!equ\b|d[wq]\b|proc\b))")


def layout_of(lines: Sequence[str]) -> MarginLayout | None:
    """The layout that most lines have, unless they could all be labelled lines of a source."""
    opening = [*islice(filter(None, lines), _SAMPLE)]
    sample = [line for line in opening if not heading(line)]
    margins = {each: [*filter(None, map(each.margin, sample))] for each in _LAYOUTS}
    layout = max(margins, key=lambda each: len(margins[each]))
    if layout is not _OBJDUMP:
        return layout if margins[layout] else None
    sure = any(each.data or _TARGET_WITH_PLACE.search(each.text) for each in margins[layout])
    all_long = len(margins[layout]) == sum(bool(re.match(r"\d\w{2,}:", each)) for each in sample)
    is_headed = len(sample) < len(opening)
    return layout if sure or all_long or is_headed else None


def heading(line: str) -> str:
    """The function that a line with no margin announces, if any."""
    found = _HEADING.fullmatch(line)
    return "".join(found.groups("")) if found else ""


def leading_bytes(line: str) -> tuple[bytes, str]:
    """Bytes with no address in front, and the rest. A word of letters alone may be a name."""
    found = _BYTES_ALONE.match(line)
    if not found or not re.match(r"(?i).{0,4}\d|(\w\w\s+)*\w\w($|\s\s|\t)", line):
        return b"", line
    return bytes.fromhex(found["data"].replace(":", "")), line[found.end() :]
