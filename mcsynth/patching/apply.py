"""Apply a behaviour at its sites, and produce the bytes of the new file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from ..errors import InputError
from ..ir import entry_value
from ..machine.jumps import address_of
from ..machine.liveness import Live
from ..program.listing import CALLS
from ..proof import Proved
from .additions import Additions
from .behaviour import Behaviour
from .code import PatchCode, read_back
from .compiler import PatchCompiler
from .edits import ListedInstruction, PatchEdit
from .exits import NEXT, choices, place, stack_levels, states_before
from .layout import Overwrite, lay_out
from .requirements import requirements
from .sites import PatchSite
from .subject import CodeLine, Subject
from .synthesis import NoCodeFound
from .unwinding import CodeOrigin, rules_at, unwind_tables
from .validation import Detour, PlacedPatch, validate_file


def patched(
    additions: Additions,
    behaviour: Behaviour,
    sites: Sequence[PatchSite],
    compiler: PatchCompiler,
    scratch: Live,
) -> tuple[bytes, list[PatchEdit]]:
    subject = additions.subject
    wanted = dict(zip(sites, requirements(subject, behaviour, sites, scratch), strict=True))
    # Code that was found for a site with much scratch is tried at the others.
    order = sorted(sites, key=lambda site: -len(_scratch(wanted[site])))
    compiled = {
        site: compiler.compile(wanted[site], site.start, site.end - site.start) for site in order
    }
    fitting = {site for site, (code, _) in compiled.items() if _fits(subject, site, code)}
    entries = [*filter(None, map(address_of, choices(behaviour.next_pc)))]
    writer = _PatchWriter(additions, compiled)
    edits = writer.write(lay_out(subject, sites, fitting, entries))
    data = writer.file()
    if not isinstance(verdict := validate_file(subject, data, writer.detours), Proved):
        raise NoCodeFound(f"the new file was not proved: {verdict.reason}")
    return data, edits


def _fits(subject: Subject, site: PatchSite, code: PatchCode) -> bool:
    """Whether a patch can go in place. Go's tables fix the stack level at each address."""
    if site.when != "instead":
        return False
    if subject.binary.foreign_table and any(stack_levels(subject.isa, code.program(site.start))):
        return False
    return len(code.bytes_at(site.start)) <= site.end - site.start


def _check_movable(subject: Subject, line: CodeLine) -> None:
    binary = subject.binary
    if binary.foreign_table and (line.role in CALLS or line.shape.accesses):
        raise InputError(f"{binary.foreign_table} shows that calls and faults are known by address")
    if line.role in CALLS and subject.pinned.lists_return_of(line.address):
        raise InputError("a table in the program's data holds its return address")
    frame = subject.frames.frame_at(line.address) if line.role in CALLS else None
    if frame and frame.section.name != ".debug_frame" and not rules_at(subject, line.address):
        raise InputError("its unwind rules hold only at its own address")
    is_thunk = line.role in CALLS and line.target != line.end and subject.finds_table(line)
    if is_thunk and not binary.is_thunk(line.target):
        raise InputError("it learns its own address in an unknown way")


class _PatchWriter:
    def __init__(
        self, additions: Additions, compiled: Mapping[PatchSite, tuple[PatchCode, Behaviour]]
    ) -> None:
        self._additions, subject = additions, additions.subject
        self._subject, self._patching, self._compiled = subject, subject.patching, compiled
        self._data, self._added = bytearray(subject.file.data), additions.code.content
        self._origins: list[CodeOrigin] = []
        self._placed: list[PlacedPatch] = []
        self.detours: list[Detour] = []

    @property
    def _here(self) -> int:
        return self._additions.code.end

    def write(self, spans: Sequence[Overwrite]) -> list[PatchEdit]:
        heads, islands, added = {}, {}, {}
        for span in spans:
            start, before, self._placed = self._here, len(self._added), []
            if span.in_place:
                heads[span.start] = self._proved(span.sites[0], span.start)
            else:
                self._add_detour(span)
                target, short = span.island or start, bool(span.island)
                heads[span.start] = self._patching.detour(span.start, target, short)
            island = range(0)
            if span.island:
                islands[span.island] = self._patching.detour(span.island, start)
                last = self._subject.line_around(span.island + len(islands[span.island]) - 1)
                island = range(span.island, last.end if last else 0)
            old, trampoline = range(span.start, span.end), range(start, self._here)
            self.detours.append(Detour(old, island, trampoline, self._placed))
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

    def _edit(
        self,
        span: Overwrite,
        new: tuple[ListedInstruction, ...],
        added: tuple[ListedInstruction, ...],
    ) -> PatchEdit:
        old = self._subject.binary.code_at(span.start, span.end - span.start)
        required = self._compiled[span.sites[0]][1] if span.sites else None
        return PatchEdit(
            span.start,
            self._subject.lines(span.start, span.end)[0].region.name,
            tuple(sorted(site.start for site in span.sites)),
            span.in_place,
            self._listed(old, span.start),
            new,
            added,
            _changes(required) if required else (),
            _scratch(required) if required else (),
            tuple({text: 0 for site in span.sites for text in self._compiled[site][1].cautions}),
        )

    def file(self) -> bytes:
        additions = self._additions
        if not additions.sections:
            return bytes(self._data)
        self._added += self._subject.isa.codec.padding(8 - self._here % 8)
        sections = additions.sections + unwind_tables(additions, self._origins)
        data = bytes(self._data)
        return additions.segments.added_to(data, sections, additions.dynamic, additions.symbols)

    def _add_detour(self, span: Overwrite) -> None:
        """Add a trampoline: the moved instructions, the patches between them, and a jump back."""
        goes_on = True
        for part in self._parts(span):
            if isinstance(part, PatchSite):
                goes_on = self._add_patch(part)
            elif goes_on:
                goes_on = self._add_moved(part)
        if goes_on:
            self._add(self._jump(span.end), span.end)

    def _add(self, data: bytes, old: int) -> None:
        """Add code that stands for the address `old`."""
        self._origins.append(CodeOrigin(self._here, self._here + len(data), old))
        self._added += data

    def _parts(self, span: Overwrite) -> Iterator[PatchSite | CodeLine]:
        position = span.start
        for site in sorted(span.sites, key=lambda each: (each.start, each.when != "after")):
            yield from self._subject.lines(position, site.start)
            yield site
            position = site.end
        yield from self._subject.lines(position, span.end)

    def _add_patch(self, site: PatchSite) -> bool:
        isa, start = self._subject.isa, self._here
        data = self._proved(site, start)
        self._added += data
        # A landing pad expects the state of a call, so only there may an exception go to it.
        may_throw = site.when != "after" and site.lines[0].role in CALLS
        states = states_before(isa, read_back(self._additions, data, start))
        for (first, end), state in zip(pairwise(self._starts(data, start)), states, strict=False):
            known, level = (state.registers, state.stack_level) if state else ({}, None)
            is_intact = all(known.get(at) is entry_value(at) for at in isa.convention().preserved)
            if is_intact and level is not None:
                self._origins.append(CodeOrigin(first, end, site.start, -level, may_throw))
        return self._placed[-1].goes_on

    def _add_moved(self, line: CodeLine) -> bool:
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

    def _proved(self, site: PatchSite, address: int) -> bytes:
        code, required = self._compiled[site]
        data = code.bytes_at(address)
        if not isinstance(verdict := code.verdict(required, data, address), Proved):
            raise NoCodeFound(f"the code for {site.start:#x} was not proved: {verdict.reason}")
        goes_on = place(self._subject.isa, NEXT) in choices(required.next_pc)
        self._placed.append(PlacedPatch(site, address, data, goes_on))
        return data

    def _jump(self, target: int) -> bytes:
        return self._patching.detour(self._here, target)

    def _overwrite(self, pieces: Mapping[int, bytes], end: int) -> tuple[ListedInstruction, ...]:
        """Write each piece at its address, and fill the gaps up to `end` with no-ops."""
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
        """Return the address of each instruction in `data`, and then their end."""
        return [
            *accumulate((step.size for step in self._subject.flow.steps(data)), initial=address)
        ]

    def _listed(self, data: bytes, address: int) -> tuple[ListedInstruction, ...]:
        starts = self._starts(data, address)
        pieces = [(a, data[a - address : b - address]) for a, b in pairwise(starts)]
        return tuple(
            ListedInstruction(at, each.hex(), self._patching.text(each, at)) for at, each in pieces
        )


def _changes(required: Behaviour) -> tuple[str, ...]:
    spec = required.spec
    changed = [
        at.name
        for at, goal in spec.goals.items()
        if (goal.value is not at.initial and not goal.is_free) or at.name in spec.undetermined
    ]
    return (*changed, *["memory"] * any(access.writes for access in spec.allowed))


def _scratch(required: Behaviour) -> tuple[str, ...]:
    return tuple(at.name for at, goal in required.spec.goals.items() if goal.is_free)
