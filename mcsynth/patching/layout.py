"""Choose the old instructions that give way to the jump to a patch.

If the site is shorter than a jump, its neighbours move too, but never one that control enters from
afar. If only two bytes are free, a short jump leads to padding nearby, or to room that is made by
moving other code. Moving a call is avoided where possible.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ..machine.flow import Role
from ..program.listing import CALLS
from .sites import PatchSite
from .subject import CodeLine, Subject

_MOST_NEIGHBOURS = 5
_REACH = 120  # bytes that a short jump covers either way


@dataclass
class Overwrite:
    """A range of old code that is overwritten. Control enters it only at its start."""

    start: int
    end: int
    sites: list[PatchSite] = field(default_factory=list)
    in_place: bool = False
    island: int | None = None  # where the long jump is, if only a short one fits here


def lay_out(
    subject: Subject,
    sites: Sequence[PatchSite],
    fitting: Collection[PatchSite],
    entries: Collection[int],
) -> list[Overwrite]:
    """Plan the overwrites. The patches of `fitting` go in place, and all leave to `entries`."""
    long, short = (len(subject.patching.detour(0, 0, short)) for short in (False, True))
    spans = []
    for site in sites:
        if entered := [each for each in entries if site.start < each < site.end]:
            raise subject.refusal(
                site.start, f"the patch leaves to {entered[0]:#x}, which it replaces"
            )
        if site in fitting:
            spans.append(Overwrite(site.start, site.end, [site], in_place=True))
        elif span := _span(subject, site, long, entries) or _span(subject, site, short, entries):
            spans.append(span)
        else:
            raise subject.refusal(site.start, _no_room(subject, site))
    spans, hosts = _merged(spans), list[Overwrite]()
    cramped = [span for span in spans if not span.in_place and span.end - span.start < long]
    fixed = [range(span.start, span.end) for span in spans if span.in_place or span in cramped]
    for span in cramped:
        taken = [*fixed, *(range(each.start, each.end) for each in spans + hosts)]
        if not (island := _idle_padding(subject, span, long, taken, entries)):
            hosts.append(host := _host(subject, span, 2 * long, fixed, entries))
            fixed.append(range(host.start, host.end))
            island = host.start + long
        span.island = island
        fixed.append(range(island, island + long))
    return _merged(spans + hosts)


def _no_room(subject: Subject, site: PatchSite) -> str:
    if reason := next(filter(None, map(subject.why_pinned, site.lines)), None):
        is_passed = site.when == "after" and subject.patching.is_landing_mark(site.lines[0].data)
        return f"{reason}, and there is no room for a jump after it" if is_passed else reason
    if doubt := subject.analysis.doubt_at(site.lines[0].address):
        return f"the instruction is too short for a jump, and the code around it is {doubt}"
    return "there is no room for a jump between the places where control enters the code"


def _span(
    subject: Subject, site: PatchSite, size: int, entries: Collection[int]
) -> Overwrite | None:
    """Return an overwrite of at least `size` bytes that moves the fewest calls, then bytes."""
    replaced = range(site.start, site.end)
    starts = [
        site.start,
        site.lines[0].address,
        *(line.address for line in _neighbours(subject, site, forward=False)),
    ]
    ends = [
        site.end,
        site.lines[-1].end,
        *(line.end for line in _neighbours(subject, site, forward=True)),
    ]
    found = []
    for start, end in ((start, end) for start in starts for end in ends if end - start >= size):
        # On the site's far side, only those that pass through it may get to the patch.
        low, high = min(start, site.lines[0].address), max(end, site.lines[-1].end)
        low, high = (
            (low if site.when == "after" else start),
            (high if site.when == "before" else end),
        )
        if subject.entry_within(low, high, entries, replaced) is not None:
            continue
        lines = subject.lines(start, end)
        if not any(map(subject.why_pinned, lines)):
            calls = sum(line.role in CALLS and line.address not in replaced for line in lines)
            found.append(((calls, end - start, -start), Overwrite(start, end, [site])))
    return min(found, key=lambda each: each[0])[1] if found else None


def _neighbours(subject: Subject, site: PatchSite, forward: bool) -> Iterator[CodeLine]:
    """Yield the movable neighbours, going outward. Past a jump, only padding counts."""
    edge, region = site.end if forward else site.start, site.lines[0].region
    ended = site.when == "instead" and not site.lines[-1].goes_on
    for _ in range(0 if subject.analysis.doubt_at(site.lines[0].address) else _MOST_NEIGHBOURS):
        line = subject.line_around(edge if forward else edge - 1)
        if not line or subject.why_pinned(line):
            return
        is_inside = line.region.start == region.start
        if forward and (ended or not is_inside):
            if line.role is not Role.PADDING or line.region.is_function != is_inside:
                return
        elif not is_inside or not (forward or line.goes_on):
            return
        yield line
        edge, ended = line.end if forward else line.address, ended or not line.goes_on


def _merged(spans: list[Overwrite]) -> list[Overwrite]:
    merged: list[Overwrite] = []
    for span in sorted(spans, key=lambda each: each.start):
        if merged and span.start < (last := merged[-1]).end:
            last.end, last.in_place = max(last.end, span.end), False
            last.sites += span.sites
        else:
            merged.append(span)
    return merged


def _idle_padding(
    subject: Subject, span: Overwrite, size: int, taken: list[range], entries: Collection[int]
) -> int | None:
    """Return the address of nearby padding that control never gets to, for a branch island."""
    start = None
    for line in subject.lines(span.start - _REACH, span.start + _REACH):
        is_free = _is_free(line.address, line.end, taken) and not subject.why_pinned(line)
        if line.role is not Role.PADDING or not is_free or _is_entered(subject, line, entries):
            is_end = is_free and not line.goes_on and not subject.analysis.doubt_at(line.address)
            start = line.end if is_end else None
        elif start is not None and line.end - start >= size:
            return start
    return None


def _host(
    subject: Subject, span: Overwrite, size: int, taken: list[range], entries: Collection[int]
) -> Overwrite:
    """Return other code nearby that can move too, to make room for a branch island."""
    lines, found = subject.lines(span.start - _REACH, span.start + _REACH), []
    for index, first in enumerate(lines):
        run = [line for line in lines[index:] if line.address < first.address + size]
        start, end = first.address, run[-1].end
        if (
            end - start >= size
            and end <= first.region.end
            and _is_free(start, end, taken)
            and not subject.analysis.doubt_at(start)
            and all(line.goes_on for line in run[:-1])
            and not any(map(subject.why_pinned, run))
            and subject.entry_within(start, end, entries) is None
        ):
            calls = sum(line.role in CALLS for line in run)
            found.append(((calls, abs(start - span.start)), Overwrite(start, end)))
    if not found:
        raise subject.refusal(span.sites[0].start, _no_room(subject, span.sites[0]))
    return min(found, key=lambda each: each[0])[1]


def _is_free(start: int, end: int, taken: list[range]) -> bool:
    return not any(start < each.stop and each.start < end for each in taken)


def _is_entered(subject: Subject, line: CodeLine, entries: Collection[int]) -> bool:
    return subject.entry_within(line.address - 1, line.end, entries) is not None
