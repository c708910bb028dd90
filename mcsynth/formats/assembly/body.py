"""Which statements of a text are the code: all of them, or those of one function."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...errors import InputError, unknown_name
from ...machine import LONGEST_INSTRUCTION
from ..reachable import MOST_INSTRUCTIONS, TOO_LONG
from .directives import Directives, StatementParts
from .labels import Labels
from .listing import ListingRow
from .statement import split_statement

LOCAL_NAME = re.compile(r"[.$\d]|@@|loc(ret)?_|L(BB|tmp|func_|loh)?\d")
_NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class SourceInstruction:
    """One instruction as the text has it."""

    text: str
    mnemonic: str
    operands: list[str]
    row: ListingRow
    comment: str
    syntax: str

    @property
    def plain(self) -> str:
        """Return the instruction's text in lower case, with no more space than is needed."""
        return " ".join(f"{self.mnemonic} {','.join(self.operands)}".lower().split())


@dataclass
class SourceBody:
    """The statements of the code. An error among them is raised only if control gets to it."""

    name: str = ""
    steps: list[SourceInstruction | InputError] = field(default_factory=list)
    labels: Labels = field(default_factory=Labels)
    others: list[str] = field(default_factory=list)  # names that may be other functions'
    next_function: ListingRow | None = None  # its first instruction

    def choice(self) -> str:
        """The end of a message that asks for one function."""
        names = [*dict.fromkeys(filter(None, [self.name, *self.others]))]
        shown = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
        return f"choose with --function: {shown}" if len(names) > 1 else "give one function"


def body_of(
    statements: Iterable[tuple[ListingRow, str, str]], directives: Directives, function: str
) -> SourceBody:
    """Select the code from a text's statements, each of which comes with its row and comment."""
    selector = _BodySelector(directives, function)
    for row, statement, comment in statements:
        try:
            selector.take(row, statement, comment)
        except InputError as error:
            raise InputError(error.cause, line=row.line) from None
    body = selector.body
    if function and not body.name:
        raise unknown_name("function", function, body.others)
    if function and not selector.last:
        raise InputError(f"no instruction follows the label {function}")
    return body


class _BodySelector:
    def __init__(self, directives: Directives, function: str) -> None:
        self.body = SourceBody()
        self.last: ListingRow | None = None  # the body's latest instruction
        self._function = function
        self._directives = directives
        self._section = ""  # of the body
        self._ended = False  # a later instruction belongs to another function
        self._labelled = False  # since the first instruction
        self._aside: ListingRow | None = None  # since the last instruction

    def take(self, row: ListingRow, statement: str, comment: str) -> None:
        parts, body = self._directives.read(statement), self.body
        names = [each for each in (row.function, *parts.labels) if each]
        self._note_names(names)
        if body.next_function or (self._function and not body.name):
            return
        self._aside = row if row.is_aside or row.function else self._aside
        self._ended |= parts.kind == "end" and bool(self.last)
        if not self._ended and not self._has_left_section():
            body.labels.name(parts.labels, len(body.steps))
        if parts.kind == "instruction":
            self._add_instruction(parts, row, comment)
        elif parts.kind in ("data", "stored") and not self._ended:
            if parts.kind == "data":
                cause = f"data in the code would be executed: {parts.text[:80]}"
                body.steps.append(InputError(cause, line=row.line))
            if not self.last and self._function:
                raise InputError(f"{self._function} is data, not a function")
            body.name = body.name if self.last else ""

    def _has_left_section(self) -> bool:
        return bool(self.last) and self._directives.section != self._section

    def _note_names(self, names: list[str]) -> None:
        body, public = self.body, [name for name in names if not LOCAL_NAME.match(name)]
        if names and not self.last and not self._function and body.steps:
            body = self.body = SourceBody()  # what came before was data
        if self._function:
            wanted = [name for name in names if self._function in (name, bare_name(name))]
            if wanted and self.last and wanted[0] != body.name != self._function:
                raise InputError(f"{self._function} may be {body.name} or {wanted[0]}; say which")
            body.name = body.name or next(iter(wanted), "")
            self._ended |= bool(self.last) and not self._directives.exported.isdisjoint(names)
        elif not self.last:
            body.name = body.name or next(iter(public), "")
        body.others += public
        self._labelled |= bool(public and self.last)

    def _add_instruction(self, parts: StatementParts, row: ListingRow, comment: str) -> None:
        body, directives = self.body, self._directives
        before = self.last.address if self.last else None
        goes_back = before is not None and row.address is not None and row.address <= before
        if goes_back and not self._labelled:
            raise InputError("the addresses go back here; list the instructions in their order")
        is_full = len(body.steps) >= MOST_INSTRUCTIONS
        if is_full and not self._function:
            raise InputError(TOO_LONG)
        if is_full or self._ended or goes_back or self._has_left_section():
            cause = TOO_LONG if is_full else "control runs on into another function or section"
            body.steps.append(InputError(cause, line=row.line))
            body.next_function = row
            return
        if self.last and self._aside and _is_gap(self.last, self._aside, row):
            body.steps.append(InputError("the listing leaves code out here", line=self._aside.line))
        mnemonic, operands = split_statement(parts.text)
        operands = list(map(directives.expand, operands))
        body.labels.place(row, len(body.steps))
        body.steps.append(
            SourceInstruction(parts.text, mnemonic, operands, row, comment, directives.syntax)
        )
        self.last, self._section, self._aside = row, directives.section, None


def _is_gap(before: ListingRow, aside: ListingRow, after: ListingRow) -> bool:
    """Whether a listing shows that it leaves code out. Lines that were deleted leave no trace."""
    if before.data and before.address is not None:
        return after.address != before.address + len(before.data)
    distance = (after.address or 0) - (before.address or 0)
    return aside.text in ("...", "…") or distance > LONGEST_INSTRUCTION


def bare_name(name: str) -> str:
    """Return a name without a demangler's types or a library's version."""
    return "".join(re.split(r"\(|@@", name)[0].split()[-1:])
