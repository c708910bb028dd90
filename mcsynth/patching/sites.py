"""Turn addresses, ranges, symbols and patterns into the sites where a patch runs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal

from ..errors import InputError
from ..machine.flow import Role
from ..program.listing import CALLS, JUMPS
from .subject import CodeLine, Subject

When = Literal["before", "after", "instead"]

_NUMBER = r"(?:0x)?[0-9a-f]+"


@dataclass(frozen=True, eq=False)
class PatchSite:
    """A place for a patch, which runs before, after or instead of `lines`."""

    when: When
    lines: tuple[CodeLine, ...]
    is_function: bool = False  # it stands for a whole function, and returns when it is done

    @property
    def start(self) -> int:
        """Return the address that the old code has reached when the patch starts."""
        return self.lines[-1].end if self.when == "after" else self.lines[0].address

    @property
    def end(self) -> int:
        """Return the address at which the old code goes on after the patch."""
        return self.lines[0].address if self.when == "before" else self.lines[-1].end


def find_sites(
    subject: Subject, when: When, places: Sequence[str | int], patterns: Sequence[str], old: bytes
) -> list[PatchSite]:
    """Return the sites by address. The code at each place or match must start with `old`."""
    named = [_named(subject, place) for place in places]
    named += [([line], False) for pattern in patterns for line in _matches(subject, pattern)]
    sites: dict[tuple[int, int], PatchSite] = {}
    for lines, is_function in named:
        start = lines[0].address
        if (found := subject.binary.code_at(start, len(old))) != old:
            raise subject.refusal(start, f"expected the bytes {old.hex()}, found {found.hex()}")
        for site in _sites(subject, when, lines, is_function):
            _refuse_doubtful(subject, site)
            sites[site.start, site.end] = site
    ordered = [sites[key] for key in sorted(sites)]
    for first, second in pairwise(ordered):
        if second.start < first.end:
            raise subject.refusal(second.start, f"it overlaps the site at {first.start:#x}")
    return ordered


def _refuse_doubtful(subject: Subject, site: PatchSite) -> None:
    """Refuse a site of several instructions in code whose entries may be unknown."""
    start, region = site.lines[0].address, site.lines[0].region
    if not (doubt := subject.analysis.doubt_at(start)):
        return
    is_garbled = any(line.role is Role.INVALID for line in subject.lines(region.start, start + 1))
    if region.section.holds_stubs or is_garbled or len(site.lines) > 1:
        raise subject.refusal(start, f"the code is {doubt}, so jumps to it may be unknown")


def _sites(
    subject: Subject, when: When, lines: list[CodeLine], is_function: bool
) -> Iterator[PatchSite]:
    if when == "before":
        yield _before(subject, lines[0])
    elif when == "after" and is_function:
        yield from (PatchSite("before", (line,)) for line in _returns(subject, lines))
    elif when == "after":
        if not lines[-1].goes_on:
            raise subject.refusal(lines[-1].address, "control never goes on after this instruction")
        yield PatchSite(when, (lines[-1],))
    else:
        lines = lines[len(_preamble(subject, lines[0])) :] or lines
        start, end = lines[0].address, lines[-1].end
        if pinned := next(filter(subject.why_pinned, lines), None):
            if not is_function or pinned is lines[0]:
                raise subject.refusal(pinned.address, subject.why_pinned(pinned) or "")
            end = pinned.address
        while entry := subject.entry_within(start, end, ignoring=range(start, end)):
            if not is_function:
                raise subject.refusal(start, f"control may enter the range at {entry:#x}")
            end = entry  # the rest of the function stays for whatever leads there
        yield PatchSite(when, tuple(line for line in lines if line.address < end), is_function)


def _preamble(subject: Subject, first: CodeLine) -> list[CodeLine]:
    """Return the landing mark and the tracers' hooks at an instruction, which must stay first."""
    is_start = first.address == first.region.start

    def belongs(line: CodeLine) -> bool:
        if subject.patching.is_landing_mark(line.data):
            return True
        is_hook = line.role is Role.PADDING or (is_start and line.role in (Role.JUMP, *CALLS))
        return is_hook and bool(subject.pinned.reason_at(line.address))

    if not belongs(first) or not (is_start or subject.patching.is_landing_mark(first.data)):
        return []
    return list(takewhile(belongs, subject.lines(first.address, first.region.end)))


def _before(subject: Subject, line: CodeLine) -> PatchSite:
    """Return the site before an instruction, or after the preamble that starts with it."""
    if not (preamble := _preamble(subject, line)):
        return PatchSite("before", (line,))
    passed = range(line.address, preamble[-1].end)
    body = subject.lines(passed.stop, min(passed.stop + 1, line.region.end))
    if body and subject.entry_within(passed.stop - 1, passed.stop + 1, ignoring=passed) is None:
        return PatchSite("before", (body[0],))
    return PatchSite("after", (preamble[-1],))


def _returns(subject: Subject, lines: list[CodeLine]) -> list[CodeLine]:
    own = range(lines[0].region.start, lines[0].region.end)
    for line in lines:
        if line.role is Role.INDIRECT_JUMP or (line.role in JUMPS and line.target not in own):
            cause = "the function may leave by this jump; name the returns by their addresses"
            raise subject.refusal(line.address, cause)
    if not (returns := subject.returns_of(lines[0].region)):
        raise subject.refusal(own.start, "the function never returns")
    return returns


def _named(subject: Subject, place: str | int) -> tuple[list[CodeLine], bool]:
    """Return the instructions at a place, and whether the place is the name of a function."""
    text = hex(place) if isinstance(place, int) else place.strip()
    first, dots, last = text.partition("..")
    line = _line_at(subject, start := _address(subject, first))
    region = line.region
    if not dots:
        is_function = text in subject.symbols and start == region.start and region.sized
        if is_function and region.name:  # a mere label may share its function's address
            is_function = not any(
                s.name == text and not s.is_function for s in subject.binary.symbols
            )
        return (subject.lines(start, region.end) if is_function else [line]), is_function
    end = _address(subject, last)
    if not start < end <= region.end:
        cause = f"the range must end after its start, and by its function's end at {region.end:#x}"
        raise subject.refusal(start, cause)
    if end < region.end:
        _line_at(subject, end)
    return subject.lines(start, end), False


def _address(subject: Subject, text: str) -> int:
    name, plus, distance = text.strip(" <>:").partition("+")
    if plus and not re.fullmatch(r"0x[0-9a-f]+|\d+", distance, re.I):
        raise InputError(f"{distance!r} in {text!r} is no number", "--at")
    is_number = name not in subject.symbols and re.fullmatch(_NUMBER, name, re.I)
    start = int(name, 16) if is_number else subject.address_of(name)
    return start + int(distance or "0", 16 if "x" in distance.lower() else 10)


def _line_at(subject: Subject, address: int) -> CodeLine:
    if not (line := subject.line_around(address)):
        raise subject.refusal(address, "it is in no section of code")
    if line.address != address:
        raise subject.refusal(address, f"it is inside `{subject.text(line)}` at {line.address:#x}")
    return line


def _matches(subject: Subject, pattern: str) -> list[CodeLine]:
    """Return the matching instructions. A lone mnemonic takes any operands, and `*` any text."""
    mnemonic = pattern.strip().partition(" ")[0].lower()
    exact = ".*".join(map(re.escape, _squeezed(pattern).split("*")))
    wanted = re.compile(rf"(\w+ )*{exact}" + "( .*)?" * (" " not in pattern.strip()), re.I)
    names = defaultdict(list)
    for name, addresses in subject.symbols.items():
        for address in addresses:
            names[address].append(name)

    def spellings(line: CodeLine) -> list[str]:
        text = subject.text(line)
        if line.role in (Role.INDIRECT_CALL, Role.INDIRECT_JUMP):
            name = subject.import_through(line)
            return [text, f"{text.split()[0]} {name}"] if name else [text]
        return [text, *(text.replace(hex(line.target), name) for name in names[line.target])]

    candidates = subject.lines_of_shapes(None if "*" in mnemonic else mnemonic)
    found = [
        line
        for line in candidates
        if any(wanted.fullmatch(_squeezed(text)) for text in spellings(line))
    ]
    for line in found:
        if not line.region.is_function and line.target not in subject.stubs:
            cause = "it matches, but may be data; name the sites by their addresses"
            raise subject.refusal(line.address, cause)
    if not found:
        raise InputError(f"no instruction matches {pattern!r}", subject.binary.file)
    return found


def _squeezed(text: str) -> str:
    return re.sub(r" ?([,+-]) ?", r"\1", " ".join(text.split()))
