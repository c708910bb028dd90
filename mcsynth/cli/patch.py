import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..api import Patched, Result, Source
from ..api.sources import as_source
from ..errors import InputError
from .batch import run_each
from .formats import text_lines
from .options import (
    Cost,
    Cpu,
    Destination,
    Features,
    Isa,
    Jobs,
    Json,
    March,
    NoCache,
    file_source,
    option,
    output_option,
)
from .remarks import amount, outcome
from .whole_files import Deadline

_WHAT = "SPEC|CODE"
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|[0-7]{1,2}|.?)", re.DOTALL)
_ESCAPED = dict(zip(b"abefnrtv\\\"'", b"\a\b\x1b\f\n\r\t\v\\\"'", strict=True))


def command(
    binary: Annotated[str, typer.Argument(metavar="BINARY", help="An ELF program or library.")],
    at: Annotated[
        list[str] | None, option("--at", "PLACE", "ADDRESS, ADDRESS..END or SYMBOL[+OFFSET].")
    ] = None,
    match: Annotated[
        list[str] | None, option("--match", "PATTERN", "Every such instruction: 'call malloc'.")
    ] = None,
    before: Annotated[
        str | None, option("--before", _WHAT, "Do this first: a file or text.")
    ] = None,
    after: Annotated[str | None, option("--after", _WHAT, "Do this afterwards.")] = None,
    instead: Annotated[str | None, option("--instead", _WHAT, "Do this instead.")] = None,
    output: Annotated[
        Path | None, output_option("--output -o", "OUT", "Write the new file here.")
    ] = None,
    data: Annotated[
        list[str] | None, option("--data", "NAME:BYTES", "Add zeroed, writable data.")
    ] = None,
    strings: Annotated[
        list[str] | None, option("--string", "NAME=TEXT", "Add a constant, with C's escapes.")
    ] = None,
    link: Annotated[
        list[str] | None, option("--link", "FILE.o", "Add an object file's functions and data.")
    ] = None,
    dry_run: Annotated[bool, option("--dry-run", None, "Show the change; write nothing.")] = False,
    expect: Annotated[
        str | None, option("--expect", "HEX", "Refuse unless each site starts with these bytes.")
    ] = None,
    scratch: Annotated[
        list[str] | None, option("--scratch", "LIST", "May be clobbered, beside what is dead.")
    ] = None,
    pre: Annotated[list[str] | None, option("--assume", "TERM", "A precondition.")] = None,
    isa: Isa = None,
    cost: Cost = "speed",
    cpu: Cpu = None,
    features: Features = None,
    march: March = None,
    timeout: Deadline = None,
    jobs: Jobs = 1,
    no_cache: NoCache = False,
    json: Json = False,
) -> None:
    """Change what a binary does at chosen sites."""
    work = partial(
        api.patch,
        output=output,
        at=at,
        match=match,
        before=_given(before, "--before"),
        after=_given(after, "--after"),
        instead=_given(instead, "--instead"),
        expect=expect,
        data=data,
        strings=_strings(strings or []),
        link=link,
        dry_run=dry_run,
        scratch=scratch,
        pre=pre,
        isa=isa,
        cost=cost,
        cpu=cpu,
        features=features,
        march=march,
        timeout=timeout,
        jobs=jobs,
        no_cache=no_cache,
    )
    run_each(work, [file_source(binary)], _difference, Destination(json))


def _given(text: str | None, name: str) -> Source | None:
    """A file, or else the spec or code itself."""
    if text is None:
        return None
    if text == "-" or os.path.exists(text) or as_source(text).data is None:
        return file_source(text)
    return Source(name, text.encode(errors="replace"))


def _strings(given: list[str]) -> dict[str, bytes]:
    """Read texts of the form NAME=TEXT."""

    def unescaped(escape: re.Match[bytes]) -> bytes:
        if (code := escape[1]) and code[0] in _ESCAPED:
            return bytes([_ESCAPED[code[0]]])
        if len(code) < 3 and code[:1] not in [b"%d" % digit for digit in range(8)]:
            raise InputError(f"\\{os.fsdecode(code)} is no escape; write \\\\ for \\", "--string")
        return bytes([int(code[1:], 16) if code.startswith(b"x") else int(code, 8)])

    strings = {}
    for name, equals, text in (each.partition("=") for each in given):
        if not equals or name in strings:
            raise InputError(f"give {name} one text, as {name}=TEXT", "--string")
        strings[name] = _ESCAPE.sub(unescaped, os.fsencode(text))
    return strings


def _difference(result: Result) -> bytes | None:
    if not isinstance(result, Patched) or not result.ok:
        return None
    lines = []
    for edit in result.edits:
        way = "in place" if edit.in_place else "through a jump"
        lines += [f"{edit.address:#x}{f' in {edit.symbol}' * bool(edit.symbol)}, {way}"]
        for title, names in ("sets", edit.changes), ("scratch", edit.scratch):
            lines[-1] += f"; {title}: {' '.join(names)}" * bool(names)
        for sign, rows in ("-", edit.old), ("+", edit.new + edit.added):
            lines += [f"{sign} {row.address:8x}:  {row.hex:20}  {row.asm}" for row in rows]
    lines += [f"{address:#x} is {name}" for name, address in result.data.items()]
    return text_lines(lines)


@outcome.register
def _patched(result: Patched, head: str) -> list[str]:
    if not result.ok:
        return outcome.dispatch(Result)(result, head)
    done = f"wrote {result.output}" if result.output else "wrote nothing"
    sites = amount(len(result.sites), "site")
    cautions = {f"    note: {text}": 0 for edit in result.edits for text in edit.cautions}
    return [f"{head} proved the patch at {sites}; {done} ({result.seconds:.2f} s)", *cautions]
