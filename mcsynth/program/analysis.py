"""From a whole program to the windows that may be changed, and an account of all the rest.

A window never crosses an entry, a change in the unwind rows, or an instruction that must stay: one
that is opaque, that linking needs, that may throw, or that is there for a tracer, an emulator, a
stack probe or the stack protector. Only its last instruction may write a register that the unwinder
reads, so a backtrace is right at every instruction.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np

from ..budget import Budget
from ..formats.image import Binary
from ..formats.sections import FunctionExtent
from ..formats.unwind import Frame
from ..ir import live_sets
from ..machine import ORIGIN, Code, Location, Relocation
from ..machine.flow import Role
from ..term import symbol
from .body import FunctionBody
from .calls import Calls
from .entries import Entries, TextFacts
from .listing import NOWHERE, InstructionIndex, Marks, Numbers, list_program
from .windows import Site, Window, named_bits

_DISTANCE = 4  # bytes, in an operand that counts from the program counter


def analyse(
    binary: Binary,
    *,
    in_place: bool = False,
    budget: Budget | None = None,
    text: TextFacts | None = None,
) -> Analysis:
    """Index a program. An object file's windows hold relocations, unless it changes `in_place`.

    Nothing is known until all the code is read, so a budget that ends before raises `TimeoutError`.
    """
    listing = list_program(binary, budget or Budget())
    return Analysis(listing, binary.kind == "object" and not in_place, text)


class Analysis:
    """Entries and calls are found at once, and a function's liveness when it is asked for."""

    def __init__(self, listing: InstructionIndex, symbolic: bool, text: TextFacts | None) -> None:
        self._listing, self._symbolic = listing, symbolic
        self.binary = binary = listing.binary
        self._entries = Entries(listing, symbolic, text)
        self._calls, self._sets = Calls(listing, self._entries), live_sets(binary.isa)
        self._frames: dict[int, list[Frame]] = defaultdict(list)
        starts = [each.start for each in listing.regions]
        for frame in binary.frames:  # one may cover several functions
            first = max(bisect_right(starts, frame.address) - 1, 0)
            for region in range(first, bisect_left(starts, frame.address + frame.size)):
                self._frames[region].append(frame)
        self._body = lru_cache(8)(self._analyse_body)
        self._named_bits = lru_cache(1 << 16)(self._name_bits)
        self._names = cache(lambda bits: tuple(name for name, _ in self._name_bits(bits)))

    @property
    def parts(self) -> tuple[InstructionIndex, Entries]:
        """Return the whole-file analyses, for changes that do not stay within a window."""
        return self._listing, self._entries

    @property
    def instructions(self) -> int:
        """Return the number of instructions that are no padding."""
        return int(np.count_nonzero(self._listing.role != Role.PADDING))

    @cached_property
    def entries(self) -> Numbers:
        """Return, in order, the addresses that control may reach other than by falling through."""
        return self._listing.address[self._entries.marked]

    @cached_property
    def functions(self) -> tuple[FunctionExtent, ...]:
        """Return the functions that are not in doubt."""
        regions = (self._listing.regions[number] for number in self._understood())
        return tuple(
            FunctionExtent(each.name, each.start, each.end - each.start) for each in regions
        )

    @cached_property
    def left(self) -> dict[str, int]:
        """Count the instructions that are in no window, by the reason, the commonest first."""
        listing, doubts, counts = self._listing, self._entries.doubts, Counter[str]()
        real = listing.role != Role.PADDING
        sizes = np.add.reduceat(real, listing.firsts[:-1], dtype=np.int32)
        for region, reason in doubts.items():
            counts[reason] += int(sizes[region])
        understood = real & ~listing.in_regions(list(doubts))
        plain, unknown = listing.having(Role.PLAIN), listing.having(Role.BARRIER)
        plain, unknown = plain | unknown & self._entries.unmoved, unknown & ~self._entries.unmoved
        pinned, opaque = self._entries.pinned | self._entries.unmoved, self._entries.opaque
        for reason, marks in (
            ("jumps, calls and returns", ~plain & ~unknown),
            ("not modelled", unknown),
            ("needed as they are by linking or hardening", plain & pinned),
            ("in inline assembly, markers or reach of a landing pad", plain & opaque & ~pinned),
        ):
            counts[reason] = int(np.count_nonzero(marks & understood))
        return dict((+counts).most_common())

    def starts_instruction(self, addresses: Numbers) -> Marks:
        return np.not_equal(self._listing.starting(addresses), NOWHERE)

    def doubt_at(self, address: int) -> str | None:
        """Return why the code around an address is left alone, if it is."""
        region = self._region_at(address)
        return "not in a section of code" if region is None else self._entries.doubts.get(region)

    def live_before(self, address: int) -> dict[Location, int]:
        """Return the bits that are live at an instruction, or all where nothing is known."""
        found = self._locate(address)
        live = found[0].live[found[1]] if found else self._sets.everything
        return {self.binary.isa.by_name[name]: bits for name, bits in self._named_bits(live)}

    def may_push(self, address: int, is_constant: bool) -> bool:
        """Whether the word below the stack pointer is dead, from here to the end of the region.

        Any value but a constant may be a secret, which must not stay behind on the stack.
        """
        if not (found := self._locate(address)):
            return False
        body, place = found
        return body.may_push(place) and (is_constant or body.call_overwrites_push(place))

    def sites(self, max_instructions: int, first: Sequence[int] = ()) -> Iterator[Site]:
        """Yield all windows by address, but first the functions around the addresses `first`.

        A longer straight-line region is cut into about equal parts.
        """
        listing, doubts = self._listing, self._entries.doubts
        leading = [
            each for each in listing.region[listing.holding(first)].tolist() if each not in doubts
        ]
        for region in dict.fromkeys([*leading, *self._understood()]):
            body = self._body(region)
            for run in body.straight_lines():
                count = -(-len(run) // max_instructions)
                for part in range(count):
                    start, end = (run.start + len(run) * n // count for n in (part, part + 1))
                    yield self._site(body, start, end)

    def site(self, address: int, size: int) -> Site | None:
        """Return the window of these bytes, if they are instructions of a straight-line region."""
        if size <= 0 or not (found := self._locate(address)):
            return None
        body, start = found
        end = bisect_left(body.addresses, address + size)
        is_whole = body.addresses[end : end + 1] == [address + size]
        return (
            self._site(body, start, end) if is_whole and body.is_straight_line(start, end) else None
        )

    def _understood(self) -> Iterator[int]:
        return (
            each for each in range(len(self._listing.regions)) if each not in self._entries.doubts
        )

    def _region_at(self, address: int) -> int | None:
        if not self.binary.section_at(address):
            return None
        return int(self._listing.region[self._listing.holding(address)])

    def _locate(self, address: int) -> tuple[FunctionBody, int] | None:
        region = self._region_at(address)
        if region is None or region in self._entries.doubts:
            return None
        body = self._body(region)
        place = bisect_left(body.addresses, address)
        return (body, place) if body.addresses[place] == address else None

    def _analyse_body(self, region: int) -> FunctionBody:
        frames = self._frames.get(region, ())
        return FunctionBody(self._listing, region, self._entries, self._calls, frames)

    def _name_bits(self, bits: int, vectors: bool = False) -> tuple[tuple[str, int], ...]:
        return named_bits(self.binary.isa, self._sets.unpack(bits), vectors)

    def _site(self, body: FunctionBody, start: int, end: int) -> Site:
        section, address, keeps = body.region.section, body.addresses[start], body.keeps[start]
        size = body.addresses[end] - address
        code = Code(section.data[address - section.address : address - section.address + size])
        if self._symbolic or max(body.operands[start:end]) != NOWHERE:
            code = self._without_addresses(code, body, range(start, end))
        live = self._named_bits(body.live[end] | keeps, body.has_vectors(start, end))
        frame = self._names(body.frame[start])
        window = Window(self.binary.isa.name, code, live, frame, self._names(keeps))
        return Site(section.name, address, size, body.region.name, window, end - start)

    def _without_addresses(self, code: Code, body: FunctionBody, places: range) -> Code:
        """Return the code with zeros and a relocation for each field that holds an address."""
        isa, origin, relocations = self.binary.isa, body.addresses[places.start], []
        for place in places:
            start, end, target = *body.addresses[place : place + 2], body.operands[place]
            if self._symbolic:
                for at in range(start, end):
                    if field := body.region.section.relocated.get(at):
                        relocations.append(field.relocation(at - origin, end - origin, isa.word))
            elif target != NOWHERE:
                distance = (target - end).to_bytes(_DISTANCE, isa.byte_order, signed=True)
                offset = code.data.index(distance, start - origin + 1)
                value = symbol(ORIGIN, isa.word) + target
                relocations.append(Relocation(offset, _DISTANCE, value, relative=True))
        return Code.unlinked(code.data, relocations)
