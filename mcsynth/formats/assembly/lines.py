"""The little that must be known of a file's text: which lines may change, and what may move."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from ...errors import InputError
from ...machine import Syntax

# Within these, a file needs less than 2 GB.
_MOST_LINES, _MOST_INSTRUCTION_LINES = 1_500_000, 250_000
_MOST_RECALLED = 1 << 16  # lines
NAME = r"[A-Za-z_.\x80-\U0010ffff][\w.$\x80-\U0010ffff]*"
_MODIFIER = re.compile(r"(?<=[\s,#]):\w+:")  # it asks for a part of a symbol, as `:lo12:` does
_NAMES = re.compile(rf"(?<![\w%@.]){NAME}|\b\d+[bf]\b")
_LOCAL_LABEL = re.compile(r"\.L[\w.$]*(?=:$)")
_LABELS = re.compile(r"(?:[^\s:;]+:\s*)*")
# A suffix is a condition, as in `b.eq`. Others choose an encoding, which must then stay.
_INSTRUCTION = re.compile(r"[A-Za-z]\w*(?:\.[A-Za-z]{2})?(?:\s+(?P<operands>[^;:=\"']*))?")
_INDENTED_WORD = re.compile(r"^[ \t]+[A-Za-z]", re.MULTILINE)
_ANY_NUMBER = ""  # a key for all lines of `_NUMBER`, of which tables have millions
_NUMBER = re.compile(r"\t\.(?:byte|value|short|long|word|quad|[su]leb128)\t(?:-?\d+|0x[\da-f]+)\n")
# A colour code or a no-break space, unless it is in a string or is a character constant.
_DECORATION = re.compile(r"""(?P<string>"(?:\\.|[^"\\\n])*+"|'\\?.)|\x1b\[[\d;]*+[mK]|\xa0""")
_PREPROCESSOR = re.compile(r"#\s*(include\s*[<\"]|define\s+\w|ifn?def\s+\w+\s*$|endif\s*$)")
LLVM_IR = re.compile(r'^target triple = "', re.MULTILINE)
_SECTIONS = (".section", ".pushsection", ".popsection", ".previous", ".text", ".data", ".bss")
_OPENS, _CLOSES = (".macro", ".rept", ".irp", ".if"), (".endm", ".endr", ".endif")
_SYNTAXES: dict[str, Syntax] = {
    ".att_syntax": "att",
    ".att_syntax prefix": "att",
    ".intel_syntax noprefix": "intel",
}


class Line(NamedTuple):
    text: str  # with its ending
    statement: str  # without comments, and with its strings emptied
    comment: str
    syntax: Syntax | None  # if it may hold one instruction and nothing else
    names: tuple[str, ...]  # those that it refers to, unless it only serves debuggers
    is_described: bool  # directives give the frame's address as a register plus a number
    dialect: Syntax | None  # in which an instruction here would be read
    is_handwritten: bool  # inline assembly, a macro, or other text that no compiler writes
    takes_label: bool  # a label may be put before it, and it does not only serve debuggers

    def like(self, statement: str) -> str:
        """Return a statement with this line's indentation and ending."""
        indentation = self.text[: len(self.text) - len(self.text.lstrip())]
        return indentation + statement + ("\r\n" if self.text.endswith("\r\n") else "\n")


def saved_text(data: bytes) -> str:
    """Return a file's text without what editors, terminals and web pages add to it."""
    text = data.decode(errors="surrogateescape").removeprefix("\ufeff")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if "\x1b" not in text and "\xa0" not in text:
        return text
    return _DECORATION.sub(lambda found: found["string"] or " " * (found[0] == "\xa0"), text)


def read_lines(text: str, file: str, comment: str = "#") -> list[Line]:
    reader = _LineReader(comment)
    if LLVM_IR.search(text):
        raise InputError("this is LLVM IR, as -flto makes it; compile with -fno-lto", file)
    refuse_oversized(text, file)
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    for number, line in enumerate(lines, 1):
        if line[0] == "#" and _PREPROCESSOR.match(line):
            raise InputError("it needs the C preprocessor; give the output of that", file, number)
    return list(_recalling(reader, lines))


def refuse_oversized(text: str, file: str) -> None:
    if (count := text.count("\n")) > _MOST_LINES:
        raise InputError(f"it has {count:,} lines, and the limit is {_MOST_LINES:,}", file)
    most = _MOST_INSTRUCTION_LINES
    if count > most and (count := len(_INDENTED_WORD.findall(text))) > most:
        raise InputError(f"it has {count:,} instructions, and the limit is {most:,}", file)


def _recalling(reader: _LineReader, texts: list[str]) -> Iterator[Line]:
    """Read lines. Most repeat, in a file and in its next version, and leave the state as it is."""
    known = _lines_read_in(state := reader.state)
    for text in texts:
        line = known.get(text)
        if not line and _NUMBER.fullmatch(text) and (like := known.get(_ANY_NUMBER)):
            line = Line(text, like.statement and text.strip(), *like[2:])  # empty in a comment
        if not line:
            line = reader.read(text)
            if reader.state != state:
                known = _lines_read_in(state := reader.state)
            elif len(known) < _MOST_RECALLED:
                known[_ANY_NUMBER if _NUMBER.fullmatch(text) else text] = line
            else:
                known.clear()
        yield line


@lru_cache(maxsize=16)
def _lines_read_in(state: tuple[object, ...]) -> dict[str, Line]:
    return {}


def inert_lines(lines: list[Line]) -> Iterator[bool]:
    """Return, for each line, whether instructions may move across it."""
    used = {name for line in lines for name in line.names}
    for line in lines:
        if label := _LOCAL_LABEL.match(line.statement):
            yield label[0] not in used
        else:
            yield not line.statement or line.statement.split()[0] == ".loc"


def marks_inline(text: str) -> bool:
    """Whether a line is the comment with which a compiler opens or closes inline assembly."""
    return text.strip() in ("#APP", "#NO_APP", "//APP", "//NO_APP")


@cache
def _opaque(comment: str) -> re.Pattern[str]:
    """Match a string, a character, or a comment. One in brackets may go on in the next line."""
    return re.compile(rf""""(?:\\.|[^"\\])*"|'\\?.|(?:^#|{comment}).*|/\*.*?(?:\*/|$)""")


class _LineReader:
    def __init__(self, comment: str) -> None:
        self._comment, self._opaque = comment, _opaque(comment)
        self._syntax: Syntax | None = "att"
        self._macros = frozenset[str]()
        self._depth = 0  # of macros, repeats and conditions
        self._conditions = 0  # of those, the conditions
        self._in_comment = self._inline = self._debugging = self._described = False
        self._other_mode = self._after_inline = False

    @property
    def state(self) -> tuple[object, ...]:
        return tuple(vars(self).values())

    def read(self, text: str) -> Line:
        body = "/*" * self._in_comment + text.rstrip("\r\n")
        takes_label = not (self._depth > self._conditions or self._in_comment or self._debugging)
        opaque = self._opaque.findall(body.lstrip())
        last = opaque[-1] if opaque else ""
        self._in_comment = last.startswith("/*") and not last[2:].endswith("*/")
        statement = self._opaque.sub(lambda x: '""' * (x[0][0] in "\"'"), body.lstrip()).strip()
        if marks_inline(body):  # a programmer's own assembly stays as it is
            self._inline = "NO_" not in body
        for each in statement.split(";") if "." in statement else ():
            self._follow(_LABELS.sub("", each.strip(), count=1).split())
        found = _INSTRUCTION.fullmatch(_MODIFIER.sub("", statement))
        # Inline assembly may be empty, so the instruction after it reads everything in its place.
        is_inline = self._inline or self._after_inline
        self._after_inline = self._inline or (self._after_inline and not found)
        is_macro = bool(statement) and statement.split()[0].lower() in self._macros
        is_handwritten = bool(self._depth or self._inline or self._other_mode or is_macro)
        is_free = found and not (is_handwritten or is_inline or "/*" in body)
        used = found["operands"] or "" if found else _LABELS.sub("", statement, count=1)
        return Line(
            text,
            statement,
            last if last.startswith(("#", self._comment)) else "",
            self._syntax if is_free else None,
            () if self._debugging else tuple(_NAMES.findall(used)),
            self._described,
            self._syntax,
            is_handwritten or self._in_comment or body.startswith("/*"),
            takes_label,
        )

    def _follow(self, words: list[str]) -> None:
        directive = words[0].lower() if words else ""
        self._depth += directive.startswith(_OPENS) - (directive in _CLOSES)
        self._conditions += directive.startswith(".if") - (directive == ".endif")
        if directive == ".macro" and words[1:]:
            self._macros |= {words[1].rstrip(",").lower()}
        elif directive in _SECTIONS:
            self._debugging = directive == ".section" and "".join(words[1:]).startswith(".debug")
        elif directive.endswith("_syntax"):
            self._syntax = _SYNTAXES.get(" ".join(words).lower())
        elif directive.startswith(".code"):
            self._other_mode = True
        elif directive in (".cfi_startproc", ".cfi_endproc", ".cfi_escape"):
            self._described = directive == ".cfi_startproc"
