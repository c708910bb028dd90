"""Where control may enter the code, and which regions are not understood well enough to touch.

No jump table is matched to its jump. Instead, every number in the file that is the address of an
instruction, in any encoding that compilers use, counts as an entry; one too many only cuts a
window. If code remains that no entry explains, its whole function is left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..formats.sections import Section
from ..ir import live_sets
from ..machine import Cpu, Isa
from ..machine.flow import BuiltAddresses, Role, Shape
from ..machine.liveness import is_idle
from ..term import FALSE
from .listing import (
    CALLS,
    ENDINGS,
    JUMPS,
    NOWHERE,
    CodeRange,
    InstructionIndex,
    Marks,
    Numbers,
    transfer_of,
)
from .pinned import Pinned

# Tables of distances: the bytes in an entry, and whether it counts from itself or from the first.
_TABLES = ((4, False), (8, False), (4, True))
_WIDE_CONSTANT = 9  # bytes, at least, in an instruction that holds one of 64 bits
_LONGEST_SEQUENCE = 4  # instructions that a linker rewrites as one
_LONGEST_PREAMBLE = 4  # instructions before a marker, as the rotations of Valgrind's requests
_TAKEN = "beside data or a label whose address is taken"


class TextFacts(NamedTuple):
    """What the text of an assembled file shows, by address."""

    transparent: Sequence[int]  # all other instructions are opaque
    # The labels from which tables count, and those that they lead to.
    anchors: Sequence[int] = ()
    cases: Sequence[int] = ()


class Entries:
    """`marked`, `pinned` and `opaque` go by instruction; `doubts` says why a region is left.

    An opaque instruction may mean more than the manual says, so it stays and reads everything.
    One that is `unmoved` stays too, but its effects are known.
    """

    def __init__(self, listing: InstructionIndex, symbolic: bool, text: TextFacts | None) -> None:
        """If `symbolic`, instructions may move whose relocations can be written as symbols."""
        self._listing, self._binary = listing, listing.binary
        self.doubts: dict[int, str] = {}
        self._anchors = _numbers(text.anchors if text else ())
        self._doubt_regions()
        relocated, self.pinned, self.unmoved = self._relocated(symbolic)
        self._pin_shielded()
        starts_pair = np.array([shape.starts_pair for shape in listing.shapes])[listing.shape]
        self.ends_pair = np.roll(starts_pair, 1) & self.unmoved & ~starts_pair
        # A loader that fills in a jump's distance may send it anywhere.
        is_direct = listing.having(Role.CALL, *JUMPS)
        is_known = ~relocated | (self._binary.kind == "object")
        self.target = np.where(is_direct & is_known, listing.target, NOWHERE)
        direct = np.flatnonzero(self.target != NOWHERE)
        self.destination = np.full(len(listing), NOWHERE, np.int32)  # the target's index
        self.destination[direct] = listing.starting(self.target[direct])
        jumping = listing.region[listing.having(Role.INDIRECT_JUMP)]
        self._jumps_anywhere = listing.in_regions(jumping)
        taken = np.union1d(self._taken(relocated, is_direct), self._found_from_counter())

        taken = np.union1d(taken, _numbers([*self._built(), *(text.cases if text else ())]))
        sites = [site for frame in self._binary.frames for site in frame.call_sites]
        stated = [
            *(each.start for each in listing.regions),
            *(each.address for section in self._binary.sections for each in section.functions),
            *self._binary.starts,
            *self._binary.exported,
            *(site.landing for site in sites if site.landing),
        ]
        sure = np.union1d(_numbers(stated), self.target[direct])
        held = listing.holding(sure)
        self._doubt(held[listing.address[held] != sure], "entered within an instruction")
        entered = listing.marks(listing.starting(sure))
        pointed_at = listing.marks(np.concatenate([*self._pointed_at(taken)]))
        self._doubt_unexplained(entered | pointed_at & self._jumps_anywhere)
        caught = [(site.start, site.end) for site in sites if site.landing]
        self._doubt_throwing(caught)
        self.opaque = self._markers() | self._may_throw(caught)
        if text:
            is_named = listing.marks(listing.starting(text.transparent))
            self.opaque |= ~is_named & ~listing.having(Role.PADDING)
        self.with_own_frame = self._with_own_frame()
        edges = [*self._binary.labels, *(edge for site in sites for edge in site[:2])]
        self.pointed_at = pointed_at
        # Control may come to these in some other way than by a direct jump or call.
        self.announced = listing.marks(listing.starting(_numbers(stated))) | pointed_at
        self.marked = entered | pointed_at | listing.marks(listing.starting(_numbers(edges)))
        self.known_by_address = Pinned(listing, self.marked)
        self.opaque[self.known_by_address.indexes] = True

    def _doubt(self, indexes: Numbers, reason: str) -> None:
        for region in np.unique(self._listing.region[indexes[indexes != NOWHERE]]).tolist():
            self.doubts.setdefault(region, reason)

    def _doubt_regions(self) -> None:
        listing, table = self._listing, self._binary.foreign_table
        for number, region in enumerate(listing.regions):
            if table:
                self.doubts[number] = f"described by {table}, which is not understood"
            elif region.section.holds_stubs:
                self.doubts[number] = "in the linker's stubs"
            elif not region.is_function:
                self.doubts[number] = "not known to be code"
            elif not region.sized:
                roles = listing.role[listing.span(number)]
                if not np.isin(roles[roles != Role.PADDING][-1:], ENDINGS).all():
                    self.doubts[number] = "not known to be code"
        self._doubt(np.flatnonzero(listing.having(Role.INVALID)), "beside undecodable bytes")
        self._doubt(listing.holding(_numbers(self._binary.data_starts)), _TAKEN)

    def _relocated(self, symbolic: bool) -> tuple[Marks, Marks, Marks]:
        """Return the instructions with a relocation, the pinned ones and the unmoved ones."""
        listing = self._listing
        fields = [each for section in self._binary.sections for each in section.relocated.items()]
        firsts = listing.holding([address for address, _ in fields])
        lasts = listing.holding([address + field.size - 1 for address, field in fields])
        relocated, pinned = listing.marks(np.append(firsts, lasts)), np.zeros(len(listing), bool)
        for (_, field), first, last in zip(fields, firsts.tolist(), lasts.tolist(), strict=True):
            fits = first == last and (not field.relative or listing.target[first] != NOWHERE)
            pinned[first : max(first, last) + 1] |= not (symbolic and field.symbol and fits)
            for index in range(first, first + _LONGEST_SEQUENCE * field.opens):
                if index == len(listing) or listing.role[index] in CALLS:
                    break
                pinned[index] = True
        if symbolic:  # the assembler has resolved these, so their symbols are unknown
            pinned |= (listing.target != NOWHERE) & ~relocated
        is_narrow = np.array([bool(field.mask and field.symbol) for _, field in fields], bool)
        unmoved = listing.marks(firsts[is_narrow])
        return relocated, pinned & ~unmoved, unmoved

    def _pin_shielded(self) -> None:
        shields = np.array([shape.shields for shape in self._listing.shapes], np.uint8)
        lengths = shields[self._listing.shape]
        for index in np.flatnonzero(lengths).tolist():
            self.pinned[index + 1 : index + 1 + int(lengths[index])] = True

    def _taken(self, relocated: Marks, is_direct: Marks) -> Numbers:
        """Return the addresses that instructions take or access."""
        listing, table = self._listing, self._binary.table
        is_absolute = relocated | (self._binary.kind != "position-independent")
        # Each is the instructions that hold an address, its column, its base, and if it is a place.
        sources = [
            (~is_direct & (listing.target != NOWHERE), listing.target, 0, True),
            (is_absolute & (listing.displacement != 0), listing.displacement, 0, True),
            (is_absolute & (listing.immediate != 0), listing.immediate, 0, False),
        ]
        if table is not None and listing.flow.counts_from_table:
            sources += [(listing.displacement != 0, listing.displacement, table, True)]
        elif table is not None:  # the large code model adds a constant to the table's address
            is_wide = (listing.immediate != 0) & (listing.size >= _WIDE_CONSTANT)
            sources += [(is_wide, listing.immediate, table, False)]
        is_function = np.array([each.is_function for each in listing.regions])
        taken, starts = [], np.array([each.start for each in listing.regions])
        for holds, column, base, is_place in sources:
            takers = np.flatnonzero(holds)
            values = column[takers].astype(np.int64) + base
            if base:  # which register holds the table is not known, so most are mere offsets
                is_whole = listing.holding(values) == listing.starting(values)
                takers, values = takers[is_whole], values[is_whole]
            taken.append(self._wrapped(values))
            is_code = is_function[listing.region[takers]]  # other bytes would cast doubt at random
            self._doubt_taken(taken[-1][is_code], listing.accesses[takers[is_code]] & is_place)
            # A function's start may be the base of a computed jump in it.
            is_own = values == starts[listing.region[takers]]
            self._doubt(takers[is_own & self._jumps_anywhere[takers]], _TAKEN)
        return np.concatenate(taken)

    def _doubt_taken(self, addresses: Numbers, accessed: Marks) -> None:
        """Doubt functions with an inner address taken: it may be data, or the base of a jump."""
        listing = self._listing
        found = listing.holding(addresses)
        is_start = np.isin(addresses, [each.start for each in listing.regions])
        self._doubt(found[accessed | ~(is_start | np.isin(addresses, self._anchors))], _TAKEN)

    def _built(self) -> Iterator[int]:
        """Yield the addresses that code may build in several steps, and doubt what they show."""
        listing, likely = self._listing, list[int]()
        if not (built_addresses := listing.flow.built_addresses):
            return
        for region, first in zip(listing.regions, listing.firsts, strict=False):
            if region.is_function:
                code = self._binary.code_at(region.start, region.end - region.start)
                is_linked = self._binary.kind != "object"
                built = built_addresses(code, region.start) if is_linked else self._named(region)
                likely += built.likely
                if region.start in built.likely and self._jumps_anywhere[first]:
                    self._doubt(np.array([first]), _TAKEN)
                yield from built.possible
        self._doubt_taken(_numbers(likely), np.zeros(len(likely), bool))
        yield from likely

    def _named(self, region: CodeRange) -> BuiltAddresses:
        """Return the addresses whose pages an object's function takes, from its relocations."""
        kinds, references = self._listing.flow.relocations, self._binary.references
        found = filter(None, map(references.get, range(region.start, region.end)))
        pages = (x for x in found if x.kind in kinds and kinds[x.kind].base == "page")
        return BuiltAddresses([x.symbol.address + (x.addend or 0) for x in pages])

    def _found_from_counter(self) -> Numbers:
        """Return the addresses that code computes from its own, and pin the additions."""
        listing, found = self._listing, []
        calls = np.flatnonzero(listing.having(Role.CALL))
        callees = self.target[calls]
        thunks = [
            callee
            for callee in np.unique(callees).tolist()
            if listing.flow.counts_from_table and self._binary.is_thunk(callee)
        ]
        returns = listing.address[calls] + listing.size[calls]
        is_to_next = callees == returns
        if self._binary.isa.convention().link_register:  # or a call that ends its function
            is_to_next &= ~np.isin(returns, [each.start for each in listing.regions])
        # After a call to the next instruction, the address is first popped.
        for chosen, length in ((np.isin(callees, thunks), 1), (is_to_next, 2)):
            after = np.minimum(calls[chosen, None] + 1 + np.arange(length), len(listing) - 1)
            self.pinned[after] = True
            distances = listing.immediate[after[:, -1]]
            self._doubt(calls[chosen][distances == 0], "beside code that reads its own address")
            found.append(self._wrapped(returns[chosen] + distances))
        addresses = np.concatenate(found)
        self._doubt_taken(addresses, np.zeros(len(addresses), bool))
        return addresses

    def _pointed_at(self, taken: Numbers) -> Iterator[Numbers]:
        """Yield the instructions that a pointer or an entry of a table may lead to."""
        listing, binary = self._listing, self._binary
        yield listing.starting(taken)
        yield listing.starting(_numbers(binary.pointers))
        bases = [0] if binary.kind != "position-independent" else []
        if listing.flow.counts_from_table and binary.table is not None:
            bases.append(binary.table)
        low, high = binary.sections[0].address, binary.sections[-1].end
        for section in (*binary.data, *self._left_code()):
            words = _words(section)
            for base in bases:
                # Of a wider pointer, the low half will do.
                offsets = words + np.int32(np.uint32((base - low) % (1 << 32)).view(np.int32))
                offsets = offsets.view(np.uint32)
                yield listing.starting(offsets[offsets < high - low].astype(np.int64) + low)
            for size, from_entry in _TABLES:
                yield from self._tables(section, words, taken, size, from_entry)

    def _tables(
        self, section: Section, words: Numbers, taken: Numbers, size: int, from_entry: bool
    ) -> Iterator[Numbers]:
        """Yield the cases of each table of distances that may start at an address `taken`."""
        listing = self._listing
        bases = taken[np.searchsorted(taken, section.address) : np.searchsorted(taken, section.end)]
        places = bases - section.address
        while len(bases := bases[places < len(words)]):
            places = places[places < len(words)]
            addresses = (section.address + places if from_entry else bases) + words[places]
            yield (found := listing.starting(addresses))
            # A case that cannot occur may lead to the very end of the code.
            goes_on = (found != NOWHERE) | np.isin(
                addresses, [s.end for s in self._binary.sections]
            )
            bases, places = bases[goes_on], places[goes_on] + size

    def _left_code(self) -> Iterator[Section]:
        """Yield the regions in doubt as data, since tables may lie there. Padding holds none."""
        listing = self._listing
        is_used = np.zeros(len(listing.regions), bool)
        is_used[listing.region[listing.role != Role.PADDING]] = True
        for region in (listing.regions[number] for number in [*self.doubts] if is_used[number]):
            yield Section(
                "", region.start, self._binary.code_at(region.start, region.end - region.start)
            )

    def _doubt_unexplained(self, entered: Marks) -> None:
        """Doubt code with no entry after a jump or return, unless it may be padding."""
        listing = self._listing
        is_ending = listing.having(*ENDINGS)
        endings, suspects = np.flatnonzero(is_ending[:-1]) + 1, []
        while len(endings := endings[~entered[endings]]):
            is_padding = listing.role[endings] == Role.PADDING
            suspects.append(endings[~is_padding])
            endings = endings[is_padding & (endings + 1 < len(listing))] + 1
        for found in suspects:
            is_harmless = np.isin(listing.role[found], (Role.JUMP, Role.TRAP))
            self._doubt(found[~is_harmless], "beside unreached bytes")

    def _doubt_throwing(self, spans: list[tuple[int, int]]) -> None:
        """Doubt functions with a call site that has no call, which shows that faults throw."""
        listing = self._listing
        starts, ends = (_numbers(span[side] for span in spans) for side in (0, 1))
        calls = listing.address[listing.having(*CALLS)]
        is_bare = np.searchsorted(calls, starts) == np.searchsorted(calls, ends)
        self._doubt(listing.holding(starts[is_bare]), "where a fault throws an exception")

    def _may_throw(self, spans: list[tuple[int, int]]) -> Marks:
        """Return the accesses and divides in call sites, which compilers join with their calls."""
        listing, covered = self._listing, np.zeros(len(self._listing), bool)
        for span in spans:
            covered[slice(*np.searchsorted(listing.address, _numbers(span)))] = True
        divides = {
            number
            for number in np.unique(listing.shape[covered & ~listing.accesses]).tolist()
            if _may_fault(self._binary.isa, listing.shapes[number])
        }
        may_fault = listing.accesses | listing.of_shapes(divides)
        throws: Marks = covered & may_fault & listing.having(Role.PLAIN)
        return throws

    def _markers(self) -> Marks:
        """Return the signals to emulators. Each ends in a no-op that is no padding."""
        listing, isa = self._listing, self._binary.isa
        markers = [number for number, each in enumerate(listing.shapes) if _is_marker(isa, each)]
        marked = np.zeros(len(listing), bool)
        for index in np.flatnonzero(listing.of_shapes(markers)).tolist():
            marked[max(0, index - _LONGEST_PREAMBLE) : index + 1] = True
        return marked

    def _with_own_frame(self) -> set[int]:
        """Return the regions that only calls are seen to enter, unlike a function's cold part."""
        listing, region, destination = self._listing, self._listing.region, self.destination
        exported = listing.holding(_numbers(self._binary.exported))
        called = np.append(destination[listing.having(Role.CALL)], exported)
        jumps = np.flatnonzero(listing.having(*JUMPS) & (destination != NOWHERE))
        jumped_to = region[destination[jumps]]
        others = jumped_to[jumped_to != region[jumps]]
        if self._binary.isa.convention().link_register:
            # Code that a compiler has outlined is called, and works on its caller's frame.
            stack, isa = live_sets(self._binary.isa).stack_pointer, self._binary.isa
            moving = (
                n for n, x in enumerate(listing.shapes) if transfer_of(isa, x).written & stack
            )
            called = called[np.isin(region[called], region[listing.of_shapes(moving)])]
        return set(np.setdiff1d(region[called[called != NOWHERE]], others).tolist())

    def _wrapped(self, addresses: Numbers) -> Numbers:
        word = self._binary.isa.word
        return addresses % (1 << word) if word < 64 else addresses


def _may_fault(isa: Isa, shape: Shape) -> bool:
    instruction = shape.instruction if shape.role is Role.PLAIN else None
    return bool(instruction and Cpu(isa).run([instruction]).faults is not FALSE)


def _is_marker(isa: Isa, shape: Shape) -> bool:
    instruction = shape.instruction if shape.role is Role.PLAIN else None
    return bool(instruction and len(set(instruction.operands)) == 1 and is_idle(isa, instruction))


def _words(section: Section) -> Numbers:
    """Return the signed 32 bits at every offset, since tables need not be aligned."""
    return np.ndarray(max(len(section.data) - 3, 0), "<i4", section.data, strides=(1,))


def _numbers(values: Iterable[int]) -> Numbers:
    return np.fromiter((value % (1 << 63) for value in values), np.int64)
