"""From a behaviour and its sites to the bytes of the new file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from ..errors import InputError
from ..machine.liveness import Live
from ..program.listing import CALLS
from ..proof import Proved
from .behaviour import Behaviour
from .draft import Draft, read_back
from .drafting import Drafter
from .edits import Edit, Listed
from .exits import NEXT, address_of, choices, place, stack_heights
from .layout import Span, lay_out
from .needs import needs
from .segment import ADDED_CODE, ADDED_EXCEPTIONS, ADDED_FRAMES, ADDED_INDEX, NewSegment
from .sites import Site
from .subject import Line, Subject
from .synthesis import NotFound
from .unwinding import Origin, rules_at, unwind_tables


def patched(
    subject: Subject, behaviour: Behaviour, sites: Sequence[Site], drafter: Drafter, scratch: Live
) -> tuple[bytes, list[Edit]]:
    wanted = dict(zip(sites, needs(subject, behaviour, sites, scratch), strict=True))
    # Code that was found for a site with much scratch is tried at the others.
    order = sorted(sites, key=lambda site: -len(_scratch(wanted[site])))
    drafts = {
        site: drafter.draft(wanted[site], site.start, site.end - site.start) for site in order
    }
    fitting = {site for site, (draft, _) in drafts.items() if _fits(subject, site, draft)}
    entries = [*filter(None, map(address_of, choices(behaviour.whereto)))]
    writer = _Writer(subject, drafts)
    edits = writer.write(lay_out(subject, sites, fitting, entries))
    return writer.file(), edits


def _fits(subject: Subject, site: Site, draft: Draft) -> bool:
    """Foreign tables give the stack's depth at each address, so then the patch must not move it."""
    if site.when != "instead":
        return False
    if subject.binary.foreign_table and any(stack_heights(subject.isa, draft.program(site.start))):
        return False
    return len(draft.bytes_at(site.start)) <= site.end - site.start


def _check_movable(subject: Subject, line: Line) -> None:
    binary = subject.binary
    if binary.foreign_table and (line.role in CALLS or line.shape.accesses):
        raise InputError(f"{binary.foreign_table} shows that calls and faults are known by address")
    if line.role in CALLS and subject.pinned.lists_return_of(line.address):
        raise InputError("a table in the program's data holds its return address")
    frame = subject.frame_at(line.address) if line.role in CALLS else None
    if frame and frame.section.name != ".debug_frame" and not rules_at(subject, line.address):
        raise InputError("its unwind rules hold only at its own address")
    is_thunk = line.role in CALLS and line.target != line.end and subject.finds_table(line)
    if is_thunk and not subject.flow.is_thunk(binary.code_at(line.target, 16)):
        raise InputError("it learns its own address in an unknown way")


class _Writer:
    def __init__(self, subject: Subject, drafts: Mapping[Site, tuple[Draft, Behaviour]]) -> None:
        self._subject, self._patching, self._drafts = subject, subject.patching, drafts
        self._data, self._added = bytearray(subject.file.data), bytearray()
        self._segment, self._origins = NewSegment(subject.file), list[Origin]()

    @property
    def _here(self) -> int:
        return self._segment.address + len(self._added)

    def write(self, spans: Sequence[Span]) -> list[Edit]:
        heads, islands, added = {}, {}, {}
        for span in spans:
            start, before = self._here, len(self._added)
            if span.in_place:
                heads[span.start] = self._proved(span.sites[0], span.start)
            else:
                self._add_detour(span)
                target, short = span.island or start, bool(span.island)
                heads[span.start] = self._patching.detour(span.start, target, short)
            if span.island:
                islands[span.island] = self._patching.detour(span.island, start)
            added[span.start] = self._listed(bytes(self._added[before:]), start)
        new = {}
        for span in spans:
            inside = {at: islands.pop(at) for at in sorted(islands) if span.start < at < span.end}
            new[span.start] = self._overwrite({span.start: heads[span.start]} | inside, span.end)
        for at, jump in islands.items():  # those in padding
            new[at] = self._overwrite({at: jump}, self._subject.lines(at, at + len(jump))[-1].end)
        return [
            self._edit(span, new[span.start] + new.get(span.island or -1, ()), added[span.start])
            for span in spans
        ]

    def _edit(self, span: Span, new: tuple[Listed, ...], added: tuple[Listed, ...]) -> Edit:
        old = self._subject.binary.code_at(span.start, span.end - span.start)
        need = self._drafts[span.sites[0]][1] if span.sites else None
        return Edit(
            span.start,
            self._subject.lines(span.start, span.end)[0].region.name,
            tuple(sorted(site.start for site in span.sites)),
            span.in_place,
            self._listed(old, span.start),
            new,
            added,
            _changes(need) if need else (),
            _scratch(need) if need else (),
            tuple({text: 0 for site in span.sites for text in self._drafts[site][1].cautions}),
        )

    def file(self) -> bytes:
        if not self._added:
            return bytes(self._data)
        self._added += self._subject.isa.codec.padding(-len(self._added) % 8)
        tables = unwind_tables(self._subject, self._origins, self._here)
        names = ADDED_CODE, ADDED_EXCEPTIONS, ADDED_FRAMES, ADDED_INDEX
        parts = list(zip(names, (bytes(self._added), *tables), strict=True))
        return self._segment.added_to(bytes(self._data), parts)

    def _add_detour(self, span: Span) -> None:
        """The old instructions that stay and the patches between them, then the way back."""
        goes_on = True
        for part in self._parts(span):
            if isinstance(part, Site):
                goes_on = self._add_patch(part)
            elif goes_on:
                goes_on = self._add_moved(part)
        if goes_on:
            self._add(self._jump(span.end), span.end)

    def _add(self, data: bytes, old: int, depth: int = 0) -> None:
        """Add code that stands for the address `old`, with `depth` more bytes on the stack."""
        self._origins.append(Origin(self._here, self._here + len(data), old, depth))
        self._added += data

    def _parts(self, span: Span) -> Iterator[Site | Line]:
        position = span.start
        for site in sorted(span.sites, key=lambda each: (each.start, each.when != "after")):
            yield from self._subject.lines(position, site.start)
            yield site
            position = site.end
        yield from self._subject.lines(position, span.end)

    def _add_patch(self, site: Site) -> bool:
        isa, start = self._subject.isa, self._here
        data = self._proved(site, start)
        heights = stack_heights(isa, read_back(isa, self._patching, data, start))
        for (first, end), height in zip(pairwise(self._starts(data, 0)), heights, strict=False):
            self._add(data[first:end], site.start, -(height or 0))
        return place(isa, NEXT) in choices(self._drafts[site][1].whereto)

    def _add_moved(self, line: Line) -> bool:
        start, binary = self._here, self._subject.binary
        try:
            _check_movable(self._subject, line)
            data = self._patching.moved(line.data, line.address, start, binary.code_at)
        except InputError as error:
            cause = f"`{self._subject.text(line)}` would have to move, but {error.cause}"
            raise self._subject.refusal(line.address, cause) from None
        size = self._starts(data, 0)[1]
        self._add(data[:size], line.address)
        following = self._subject.lines(line.end, line.end + 1) if line.role in CALLS else []
        if following and self._patching.is_landing_mark(following[0].data):
            data += following[0].data  # `longjmp` comes back by an indirect jump
        if data[size:]:
            self._add(data[size:], line.end)
        return line.goes_on

    def _proved(self, site: Site, address: int) -> bytes:
        draft, need = self._drafts[site]
        data = draft.bytes_at(address)
        if not isinstance(verdict := draft.verdict(need, data, address), Proved):
            raise NotFound(f"the code for {site.start:#x} was not proved: {verdict.reason}")
        return data

    def _jump(self, target: int) -> bytes:
        return self._patching.detour(self._here, target)

    def _overwrite(self, pieces: Mapping[int, bytes], end: int) -> tuple[Listed, ...]:
        """Each piece goes to its address, and no-ops fill the gaps."""
        start, data = min(pieces), b""
        for address, piece in (*pieces.items(), (end, b"")):
            assert start + len(data) <= address
            data += self._subject.isa.codec.padding(address - start - len(data)) + piece
        section = self._subject.binary.section_at(start)
        assert section
        offset = section.offset + start - section.address
        self._data[offset : offset + len(data)] = data
        return self._listed(data, start)

    def _starts(self, data: bytes, address: int) -> list[int]:
        """Of each instruction, and their end."""
        return [
            *accumulate((step.size for step in self._subject.flow.steps(data)), initial=address)
        ]

    def _listed(self, data: bytes, address: int) -> tuple[Listed, ...]:
        starts = self._starts(data, address)
        pieces = [(a, data[a - address : b - address]) for a, b in pairwise(starts)]
        return tuple(Listed(at, each.hex(), self._patching.text(each, at)) for at, each in pieces)


def _changes(need: Behaviour) -> tuple[str, ...]:
    spec = need.spec
    changed = [
        at.name
        for at, goal in spec.goals.items()
        if (goal.value is not at.initial and not goal.is_free) or at.name in spec.undetermined
    ]
    return (*changed, *["memory"] * any(access.writes for access in spec.allowed))


def _scratch(need: Behaviour) -> tuple[str, ...]:
    return tuple(at.name for at, goal in need.spec.goals.items() if goal.is_free)
