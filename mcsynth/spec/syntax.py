"""SMT-LIB text as nested lists. Lines are worked out only when there is an error to report."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from ..errors import InputError
from .limits import MOST_CHARACTERS, MOST_NESTING, MOST_TOKENS

_TOKEN = re.compile(r'[()]|[^\s()|";]+|\|[^|]*\||;.*|(?:"[^"]*")++|[|"]')
# Bars mean nothing, unless the name would be taken for a literal or a keyword without them.
_BARRED_NAME = re.compile(r'\|[^0-9#":|]')
# What editors and web pages make of plain text.
_AS_TYPED = str.maketrans({"\ufeff": "", "\u200b": "", "\r": "\n", "\u2019": "'", "\u2032": "'"})


class Group(list["Group | str"]):
    """A parenthesized list. `start` is the index of its opening token."""

    __slots__ = ("start",)
    start: int


Expression = Group | str


class SpecText:
    """The text of a spec, split into tokens. `top` holds its outermost expressions."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"longer than the limit of {MOST_CHARACTERS:,} characters", file)
        self._text = text.replace("\r\n", "\n").translate(_AS_TYPED)
        if "\0" in text:
            line = self._line_at(self._text.index("\0"))
            raise InputError("a NUL character: a spec is UTF-8 text", file, line)
        self.tokens: list[str] = _TOKEN.findall(self._text)
        if len(self.tokens) > MOST_TOKENS:
            raise InputError(f"longer than the limit of {MOST_TOKENS:,} tokens", file)
        self.top = self._nest()

    def line(self, group: Group, atom: str | None = None) -> int:
        """Return the line on which `group` opens, or on which `atom` first stands after that."""
        index = max(group.start, 0)
        if atom:
            later = range(index, len(self.tokens))
            index = next((at for at in later if self.tokens[at] in (atom, f"|{atom}|")), index)
        return self._line_of(index)

    def count(self, name: str) -> int:
        return self.tokens.count(name) + self.tokens.count(f"|{name}|")

    def error(self, cause: str, group: Group, atom: str | None = None) -> InputError:
        return InputError(cause, self.file, self.line(group, atom))

    @contextmanager
    def blaming(self, group: Group) -> Iterator[None]:
        """Give the line of `group` to any error that the block raises without a place."""
        try:
            yield
        except InputError as error:
            if error.file:
                raise
            raise type(error)(error.cause, self.file, self.line(group)) from None

    def pairs(self, items: Expression, within: Group, second: str) -> dict[str, Expression]:
        """Read a list of bindings such as `((a 1) (b 2))` into a dictionary."""
        found: dict[str, Expression] = {}
        for item in [items] if isinstance(items, str) else items:
            if not head(item) or len(item) != 2 or head(item)[0] in '0123456789#":':
                raise self.error(f"{shown(item)} is not a name and {second} in parentheses", within)
            if item[0] in found:
                raise self.error(f"{shown(item[0])} is bound twice", within)
            found[str(item[0])] = item[1]
        return found

    def _nest(self) -> Group:
        group = top = Group()
        top.start = -1
        outer: list[Group] = []
        for index, token in enumerate(self.tokens):
            if token == "(":
                outer.append(group)
                group = Group()
                group.start = index
                outer[-1].append(group)
                if len(outer) > MOST_NESTING:
                    raise self.error(f"nested deeper than the limit of {MOST_NESTING:,}", group)
            elif token == ")":
                if not outer:
                    raise InputError("this ) closes nothing", self.file, self._line_of(index))
                group = outer.pop()
            elif token[0] not in ';|"':
                group.append(token)
            elif token in '|"':
                raise InputError(f"this {token} is never closed", self.file, self._line_of(index))
            elif token[0] != ";":
                group.append(token[1:-1] if _BARRED_NAME.match(token) else token)
        if outer:
            raise self.error("a ( from here on is never closed", [*outer, group][1])
        return top

    def _line_of(self, index: int) -> int:
        token = next(islice(_TOKEN.finditer(self._text), index, None), None)
        return self._line_at(token.start() if token else 0)

    def _line_at(self, position: int) -> int:
        return self._text.count("\n", 0, position) + 1


def keyword(expression: Expression) -> str:
    """Return an atom in lower case, or an empty string for a list."""
    return expression.lower() if isinstance(expression, str) else ""


def head(expression: Expression) -> str:
    """The keyword that a list starts with, if it does."""
    return keyword(expression[0]) if isinstance(expression, Group) and expression else ""


def unquoted(atom: str) -> str:
    return atom[1:-1].replace('""', '"') if atom[0] in '"|' else atom


def numeral(expression: Expression) -> int | None:
    text = keyword(expression)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 4000 else None


def shown(expression: Expression, depth: int = 2) -> str:
    """The start of an expression, on one line, for a message."""
    if isinstance(expression, str):
        text = expression[:60] + "…" * (len(expression) > 60)
        return text if text.isprintable() else repr(text)
    parts = [shown(part, depth - 1) for part in expression[: 4 if depth else 0]]
    return f"({' '.join(parts + ['…'] * (len(parts) < len(expression)))})"
