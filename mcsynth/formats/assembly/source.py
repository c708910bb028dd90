"""Assembly text to a snippet, for any target."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Protocol

from ...errors import InputError
from ...files import printable
from ...machine import Form, Instruction, Operand, Snippet
from ...machine.jumps import jump
from ...term import Term
from ..reachable import Item, is_return, reachable, snippet_of
from .body import SourceBody, SourceInstruction, body_of
from .directives import Directives, split_labels
from .listing import ListingRow, rows
from .statement import pieces

_PREPROCESSOR = re.compile(r"#(?:if|define|include|\s*ifn?def)\b")

# A jump's form, its target, which may be text, and the operands that it tests.
WrittenJump = tuple[Form, Term | str, *tuple[Operand, ...]]


class Reader(Protocol):
    """What a target knows of its own syntax."""

    # What `;` means to the assembler that the text is for, if the text shows which that is.
    semicolon_separates: bool | None
    hash_marks_numbers: bool

    def is_mnemonic(self, word: str) -> bool: ...

    def may_be_code(self, text: str) -> bool:
        """Whether the text after a semicolon may be an instruction, and not prose."""

    def is_code(self, text: str) -> bool:
        """Whether a line amid a disassembly is an instruction, and not source code."""

    def is_padding(self, written: SourceInstruction) -> bool: ...

    def is_landing(self, written: SourceInstruction) -> bool: ...

    def read(self, written: SourceInstruction) -> Instruction | WrittenJump:
        """Read an instruction, or the parts of a jump."""


class JumpSyntax(Protocol):
    always: Form

    def outside(self, text: str) -> Term: ...


def parse(
    reader: Reader, text: str, file: str, function: str = "", jumps: JumpSyntax | None = None
) -> Snippet:
    try:
        body = body_of(statements_of(reader, rows(text)), Directives(reader.is_mnemonic), function)
        return _snippet(reader, jumps, body, function)
    except InputError as error:
        raise InputError(printable(error.cause), file, error.line) from None


@lru_cache(2)
def statements_in(text: str) -> tuple[str, ...]:
    """Return the distinct statements, without labels or comments, to tell a text's dialect by."""
    try:
        found = [pieces(row.text)[0] for row in rows(text) if not row.is_aside]
    except InputError:
        return ()
    chosen = found[0] if len(found) == 1 else [each[0] for each in found]
    bare = (" ".join(split_labels(each)[1].split()) for each in chosen)
    return tuple(dict.fromkeys(filter(None, bare)))


def _snippet(reader: Reader, jumps: JumpSyntax | None, body: SourceBody, function: str) -> Snippet:
    steps, always = body.steps, jumps.always if jumps else None
    lands = bool(steps) and isinstance(steps[0], SourceInstruction) and reader.is_landing(steps[0])
    code = steps[lands:]
    item_at = partial(_item, reader, jumps, body, lands)
    reached, runs_off = reachable(item_at, len(code))
    lines = [
        (each.row.line if isinstance(each, SourceInstruction) else each.line) or 0 for each in code
    ]
    if not function:
        last = len(code) if runs_off else max(reached)
        after = [each for each in code[last + 1 :] if isinstance(each, SourceInstruction)]
        extra = next((each.row for each in after if not reader.is_padding(each)), None)
        ends = is_return(reached.get(last))
        if row := (extra if ends else None) or body.next_function:
            cause = f"code follows the return or the function's end; {body.choice()}"
            raise InputError(cause, line=row.line)
    snippet = snippet_of(reached, runs_off, always, lines)
    address = code[0].row.address if code and isinstance(code[0], SourceInstruction) else None
    return replace(snippet, name=body.name, lands=lands, address=address or 0)


def _item(
    reader: Reader, jumps: JumpSyntax | None, body: SourceBody, first: int, index: int
) -> Item:
    """Read the instruction at `index`, which counts from the step `first`."""
    written = body.steps[first + index]
    if isinstance(written, InputError):
        return written
    try:
        if not isinstance(item := reader.read(written), tuple):
            return item
        form, target, tested = item[0], item[1], item[2:]
        if not isinstance(target, str):
            return jump(form, target, *tested)
        place = body.labels.resolve(target, first + index, written.row)
        if isinstance(place, int):
            return jump(form, max(place - first, 0) - index - 1, *tested)
        assert jumps
        return jump(form, jumps.outside(place), *tested)
    except InputError as error:
        shown, line = " ".join(written.text.split())[:80], written.row.text
        after_semicolon = 0 <= line.find(";") < line.find(written.text)
        hint = f" (here ; starts an instruction, and {_mark(reader)} a comment)" * after_semicolon
        hint = hint or " (list it without demangling)" * ("::" in written.text)
        return InputError(f"{shown}: {error.cause}{hint}", line=written.row.line)


def statements_of(
    reader: Reader, found: Sequence[ListingRow]
) -> Iterator[tuple[ListingRow, str, str]]:
    """Yield each statement with its row and comment.

    On a single line `;` separates. Otherwise it starts a comment if prose follows, and if code
    follows, it takes the assembler's own signs, or other comments in the text, to decide.
    """
    split = [(row, *pieces(row.text, reader.hash_marks_numbers)) for row in found]
    tails = (parts for _, parts, _ in split if any(parts[1:]))
    has_prose = any(not parts[0] or not _continues(reader, parts) for parts in tails)
    for row, parts, comment in split:
        separates = reader.semicolon_separates
        if row.is_aside:
            if not row.text.endswith(";") and reader.is_code(split_labels(parts[0])[1]):
                cause = "this instruction has no address, and the rest of the listing has them"
                raise InputError(f"{cause}; give every line one, or none", line=row.line)
            parts, separates = [""], False
        elif directive := _PREPROCESSOR.match(row.text):
            cause = f"{directive[0]} may be a comment or for the C preprocessor"
            raise InputError(f"{cause}; give the output of cpp -P, or remove it", line=row.line)
        elif not parts[0] or not any(parts[1:]) or row.data or row.address is not None:
            separates = False
        elif len(found) == 1:
            separates = True
        elif not _continues(reader, parts):
            separates = False
        elif separates is None and not has_prose:
            cause = "; may start a comment or another instruction here"
            raise InputError(f"{cause}; use {_mark(reader)} or a new line", line=row.line)
        for statement in parts if separates else parts[:1]:
            yield row, statement, comment


def _mark(reader: Reader) -> str:
    return "//" if reader.hash_marks_numbers else "#"


def _continues(reader: Reader, parts: list[str]) -> bool:
    tail = next(filter(None, (split_labels(part)[1] for part in parts[1:])), "")
    directive = tail[:1] == "." and tail[1:2].isalpha()
    return bool(tail) and (directive or reader.may_be_code(tail))
