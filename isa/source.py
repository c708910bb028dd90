"""Assembly text to a snippet, for any target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from mcsynth.errors import InputError
from mcsynth.machine import Form, Instruction, Snippet
from mcsynth.machine.jumps import jump
from mcsynth.term import Term

from .directives import Directives, labels_of, without_labels
from .labels import Labels
from .listing import Row, heading_name, pieces, rows, split_statement
from .reachable import Item, reachable, snippet_of


@dataclass(frozen=True, slots=True)
class Written:
    """One instruction as the text has it."""

    mnemonic: str
    operands: list[str]
    row: Row
    comment: str
    syntax: str


class Reader(Protocol):
    """What a target knows of its own syntax."""

    # What `;` means to the assembler that the text is for, if the text shows which that is.
    semicolon_separates: bool | None

    def looks_like_code(self, text: str) -> bool: ...

    def is_return(self, written: Written) -> bool: ...

    def is_padding(self, written: Written) -> bool: ...

    def instruction(self, written: Written) -> Instruction: ...


class Jumps(Protocol):
    always: Form

    def read(self, mnemonic: str, operands: list[str]) -> tuple[Form, str] | None: ...

    def outside(self, text: str) -> Term: ...


def parse(reader: Reader, text: str, file: str, jumps: Jumps | None = None) -> Snippet:
    found: list[tuple[Written, str]] = []
    labels, directives, line = Labels(), Directives(), None
    always = jumps.always if jumps else None
    try:
        for row, statement, comment in _statements(reader, list(rows(text))):
            line = row.line
            code = directives.instruction_in(statement)
            labels.note(row, labels_of(statement), is_instruction=bool(code))
            if code:
                mnemonic, operands = split_statement(code)
                operands = list(map(directives.expand, operands))
                found.append((Written(mnemonic, operands, row, comment, directives.syntax), code))
        items = [_item(reader, jumps, labels, index, *each) for index, each in enumerate(found)]
        reached = reachable(items, always)
        snippet = snippet_of(items, reached, always, [written.row.line for written, _ in found])
        for written, _ in found[reached[-1] + 1 :] if snippet.returns else ():
            if not reader.is_padding(written):
                cause = "code follows the return, and nothing jumps to it; give one function"
                raise InputError(cause, line=written.row.line)
        directives.finish(snippet.returns)
    except InputError as error:
        cause = "".join(each if each.isprintable() else "?" for each in error.cause)
        raise InputError(cause, file, error.line or line) from None
    return replace(snippet, name=directives.name or heading_name(text))


def statements_in(text: str) -> list[str]:
    """For telling a text's dialect: what stands before any comment, without labels."""
    try:
        found = [pieces(row.text)[0] for row in rows(text)]
    except InputError:
        return []
    chosen = found[0] if len(found) == 1 else [each[0] for each in found]
    return [statement for statement in map(without_labels, chosen) if statement]


def _item(
    reader: Reader, jumps: Jumps | None, labels: Labels, index: int, written: Written, code: str
) -> Item:
    if reader.is_return(written):
        return "return"
    try:
        if not (jumps and (branch := jumps.read(written.mnemonic, written.operands))):
            return reader.instruction(written)
        target = labels.resolve(branch[1], index, written.row)
        return jump(
            branch[0], jumps.outside(target) if isinstance(target, str) else target - index - 1
        )
    except InputError as error:
        shown = " ".join(code.split())[:80]
        after_semicolon = 0 <= written.row.text.find(";") < written.row.text.find(code)
        hint = " (here ; starts an instruction, and # a comment)" if after_semicolon else ""
        return InputError(f"{shown}: {error.cause}{hint}", line=written.row.line)


def _statements(reader: Reader, found: Sequence[Row]) -> Iterator[tuple[Row, str, str]]:
    """Each with its row and comment.

    On a single line `;` separates. Otherwise it starts a comment if prose follows, and if code
    follows, it takes the assembler's own signs, or other comments in the text, to decide.
    """
    split = [(row, *pieces(row.text)) for row in found]
    tails = [parts for _, parts, _ in split if any(parts[1:])]
    has_prose = any(not parts[0] or not _continues(reader, parts) for parts in tails)
    for row, parts, comment in split:
        separates = reader.semicolon_separates
        is_listed = row.data or (row.address or 0) >= 0x100  # a small address may be a label
        if not parts[0] or not any(parts[1:]) or is_listed:
            separates = False
        elif len(found) == 1:
            separates = True
        elif not _continues(reader, parts):
            separates = False
        elif separates is None and not has_prose:
            cause = "; may start a comment or another instruction here; use # or a new line"
            raise InputError(cause, line=row.line)
        for statement in parts if separates else parts[:1]:
            yield row, statement, comment


def _continues(reader: Reader, parts: list[str]) -> bool:
    tail = next(filter(None, map(without_labels, parts[1:])), "")
    directive = tail[:1] == "." and tail[1:2].isalpha()
    return bool(tail) and (directive or reader.looks_like_code(tail))
