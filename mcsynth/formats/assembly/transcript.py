"""Pasted code as a file for the GNU assembler, so that whole functions can be loaded from it.

The text may be a listing, another assembler's source, or what Compiler Explorer shows.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

from ...errors import InputError, unknown_name
from ...files import printable
from ...machine import Control
from ...machine.linkage import Transcript
from .body import LOCAL_NAME, SourceBody, SourceInstruction, bare_name, body_of
from .directives import Directives, StatementParts
from .listing import ListingRow, rows
from .source import Reader, statements_of

UNNAMED = "function"
_LABEL_OF_COMPILER = re.compile(r"\.L[\w.$]*")
_Statement = tuple[ListingRow, str, str]


class DirectJump(NamedTuple):
    """A direct jump or call. `place` may be a label of the code; if not, `name` is the callee."""

    opening: str  # the text before the target
    place: str
    name: str
    is_call: bool = False


class Transcriber(Reader, Protocol):
    def control(self, text: str) -> Control:
        """Guess how control leaves a statement. Returns and padding count as traps."""

    def transcribe(self, written: SourceInstruction) -> str | DirectJump:
        """Return an instruction as text for the GNU assembler, in its default syntax."""


def transcribe(reader: Transcriber, text: str, file: str, function: str = "") -> Transcript:
    """Convert all functions, or one and those that name it, since they show what it must keep."""
    try:
        statements = list(statements_of(reader, rows(text)))
        directives = Directives(reader.is_mnemonic)
        parts = [(_read(directives, each), directives.section) for each in statements]
    except InputError as error:
        raise InputError(printable(error.cause), file, error.line) from None
    result, kinds = Transcript([], {}), [each for each, _ in parts]
    data = dict(_data_labels(kinds))
    starts = _function_starts(reader, statements, kinds, data, function)
    wanted = [name for name in starts.values() if function in (name, bare_name(name))]
    if function and len(wanted) != 1:
        raise unknown_name("function", function, starts.values())
    directives, renamed = Directives(reader.is_mnemonic), dict.fromkeys(wanted, function)
    firsts = [0, *[*starts][1:], len(statements)]
    for name, (start, end) in zip(starts.values(), pairwise(firsts), strict=False):
        own = [statements[at] for at in range(start, end) if at not in data]
        if function and name not in wanted and not any(function in each[1] for each in own):
            for each in own:
                _read(directives, each)
            continue
        name = renamed.get(name, name)
        try:
            body = body_of(own, directives, "")
            result.lines.extend([*_function(reader, name, body, f".Lstep{start}.", renamed)])
        except InputError as error:
            result.errors[name] = InputError(printable(error.cause), file, error.line)
            result.lines.extend((line, 0) for line in (*_opening(name), ".byte 0"))
        result.lines.append((f".size {_quoted(name)}, .-{_quoted(name)}", 0))
    result.lines.extend(_constants(statements, parts, data))
    return result


def _read(directives: Directives, statement: _Statement) -> StatementParts:
    try:
        return directives.read(statement[1])
    except InputError as error:
        raise InputError(error.cause, line=statement[0].line) from None


def _data_labels(parts: Sequence[StatementParts]) -> Iterator[tuple[int, str]]:
    """Yield each statement that is data or only labels it, with the label that it comes under."""
    waiting, label = list[int](), ""
    for index, each in enumerate(parts):
        waiting += [index] * bool(each.labels)
        if each.kind in ("data", "stored"):
            label = parts[waiting[-1]].labels[-1] if waiting else label
            yield from ((at, label) for at in (*waiting[-1:], index) if label)
            waiting = []
        elif each.kind == "instruction":
            waiting, label = [], ""


def _function_starts(
    reader: Transcriber,
    statements: Sequence[_Statement],
    parts: Sequence[StatementParts],
    data: dict[int, str],
    function: str,
) -> dict[int, str]:
    """A label starts a function unless a jump names it, and compilers' own labels show better."""
    code = {each.text: reader.control(each.text) for each in parts if each.kind == "instruction"}
    jumps = (text for text, control in code.items() if control in (Control.JUMP, Control.BRANCH))
    targets = {text.replace(",", " ").split()[-1] for text in jumps}
    called = {x.split(maxsplit=1)[-1] for x, control in code.items() if control is Control.CALL}
    is_compiled = any(_LABEL_OF_COMPILER.match(name) for each in parts for name in each.labels)
    starts: dict[int, str] = {}
    waiting, runs_on = None, False
    for index, ((row, _, _), each) in enumerate(zip(statements, parts, strict=True)):
        for name in () if index in data else filter(None, (row.function, *each.labels)):
            is_named = name == row.function or name in called or function in (name, bare_name(name))
            is_apart = is_compiled or "(" in name or not (name in targets or runs_on)
            if is_named or (not LOCAL_NAME.match(name) and (is_apart or not starts)):
                waiting = waiting if waiting and name != function else (index, name)
        if each.kind == "instruction":
            if waiting or not starts:
                first, name = waiting or (index, UNNAMED)
                starts[first] = name if name not in starts.values() else f"{name}.{index}"
            waiting, runs_on = None, code[each.text] in (Control.NEXT, Control.BRANCH)
    return starts


def _opening(name: str) -> tuple[str, ...]:
    return f".globl {_quoted(name)}", f".type {_quoted(name)}, @function", f"{_quoted(name)}:"


def _function(
    reader: Transcriber,
    name: str,
    body: SourceBody,
    stem: str,
    renamed: dict[str, str],
) -> Iterator[tuple[str, int]]:
    steps = list(body.steps)
    while steps[1:] and (isinstance(steps[-1], InputError) or _is_filler(reader, steps)):
        steps.pop()
    yield from ((line, 0) for line in _opening(name))
    for index, step in enumerate(steps):
        if isinstance(step, InputError):
            raise step
        yield from ((f"{label}:", 0) for label in _labels(body, stem, index))
        try:
            text = reader.transcribe(step)
            if isinstance(text, DirectJump):
                callee = renamed.get(text.name, text.name)
                text = f"{text.opening} {_target(body, text, index, stem) or _quoted(callee)}"
        except InputError as error:
            shown = " ".join(step.text.split())[:80]
            raise InputError(f"{shown}: {error.cause}", line=step.row.line) from None
        yield from ((line.strip(), step.row.line) for line in text.split(";"))
    for index in range(len(steps), len(body.steps) + 1):
        yield from ((f"{label}:", 0) for label in _labels(body, stem, index))


def _is_filler(reader: Reader, steps: Sequence[SourceInstruction | InputError]) -> bool:
    last = steps[-1]
    return not isinstance(last, InputError) and reader.is_padding(last) and last.mnemonic != "ud2"


def _labels(body: SourceBody, stem: str, index: int) -> Iterator[str]:
    """Tables name the compiler's labels, so those stay."""
    yield f"{stem}{index}"
    yield from filter(_LABEL_OF_COMPILER.fullmatch, body.labels.names_at(index))


def _target(body: SourceBody, transfer: DirectJump, index: int, stem: str) -> str | None:
    step = body.steps[index]
    assert isinstance(step, SourceInstruction)
    place = body.labels.resolve(transfer.place, index, step.row) if transfer.place else None
    is_next_function = place == len(body.steps) and step.row.address is not None
    if not isinstance(place, int) or (transfer.is_call and not place) or is_next_function:
        return None
    return f"{stem}{place}"


def _constants(
    statements: Sequence[_Statement],
    parts: Sequence[tuple[StatementParts, str]],
    data: dict[int, str],
) -> Iterator[tuple[str, int]]:
    """Only a compiler's labels show that data is constant. Other data is left to the linker."""
    yield '.section .data.rel.ro, "aw"', 0
    for index, label in data.items():
        (each, section), line = parts[index], statements[index][0].line
        if _LABEL_OF_COMPILER.fullmatch(label) and (each.kind != "stored" or "rodata" in section):
            yield from ((".balign 64", 0), (f"{label}:", 0)) * (label in each.labels)
            yield from [(each.text, line)] * (each.kind != "other")


def _quoted(name: str) -> str:
    """A demangled name cannot be linked, but is kept for the reader."""
    found = re.fullmatch(r'"?(.*?)"?(@PLT|\+0x[0-9a-f]+|)', name)
    assert found
    if '"' in found[1] or "\\" in found[1] or not found[1].isprintable():
        raise InputError(f"the symbol {name!r} cannot be written in assembly")
    is_plain = re.fullmatch(r"[A-Za-z_.][\w.$]*", found[1])
    return (found[1] if is_plain else f'"{found[1]}"') + found[2]
