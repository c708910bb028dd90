"""Where control may enter the code, and which regions are not understood well enough to touch.

No jump table is matched to its jump. Instead, every number in the file that is the address of an
instruction, in any encoding that compilers use, counts as an entry; one too many only cuts a
window. If code remains that no entry explains, its whole function is left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..formats.sections import Section
from ..machine import Cpu, Isa
from ..machine.flow import Role, Shape
from ..machine.liveness import is_idle
from ..term import FALSE
from .listing import CALLS, ENDINGS, JUMPS, NOWHERE, InstructionIndex, Marks, Numbers

# Tables of distances: the bytes in an entry, and whether it counts from itself or from the first.
_TABLES = ((4, False), (8, False), (4, True))
_WIDE_CONSTANT = 9  # bytes, at least, in an instruction that holds one of 64 bits
_LONGEST_SEQUENCE = 4  # instructions that a linker rewrites as one
_LONGEST_PREAMBLE = 4  # instructions before a marker, as the rotations of Valgrind's requests
_TAKEN = "beside data or a label whose address is taken"


class Entries:
    """`marked`, `pinned` and `opaque` go by instruction; `doubts` says why a region is left.

    An opaque instruction may mean more than the manual says, so it stays and reads everything.
    """

    def __init__(
        self, listing: InstructionIndex, symbolic: bool, transparent: Sequence[int] | None
    ) -> None:
        """If `symbolic`, instructions may move whose relocations can be written as symbols."""
        self._listing, self._binary = listing, listing.binary
        self.doubts: dict[int, str] = {}
        self._doubt_regions()
        relocated, self.pinned = self._relocated(symbolic)
        self._pin_shielded()
        # A loader that fills in a jump's distance may send it anywhere.
        is_direct = listing.having(Role.CALL, *JUMPS)
        is_known = ~relocated | (self._binary.kind == "object")
        self.target = np.where(is_direct & is_known, listing.target, NOWHERE)
        jumping = listing.region[listing.having(Role.INDIRECT_JUMP)]
        self._jumps_anywhere = np.isin(listing.region, jumping)
        taken = np.union1d(self._taken(relocated, is_direct), self._found_from_counter())

        sites = [site for frame in self._binary.frames for site in frame.call_sites]
        stated = [
            *(each.start for each in listing.regions),
            *(each.address for section in self._binary.sections for each in section.functions),
            *self._binary.starts,
            *self._binary.exported,
            *(site.landing for site in sites if site.landing),
        ]
        sure = np.concatenate([_numbers(stated), self.target[self.target != NOWHERE]])
        held = listing.holding(sure)
        self._doubt(held[listing.address[held] != sure], "entered within an instruction")
        entered = listing.marks(listing.starting(sure))
        pointed_at = listing.marks(np.concatenate([*self._pointed_at(taken)]))
        self._doubt_unexplained(entered | pointed_at & self._jumps_anywhere)
        caught = [(site.start, site.end) for site in sites if site.landing]
        self._doubt_throwing(caught)
        self.opaque = self._markers() | self._may_throw(caught)
        if transparent is not None:
            is_named = listing.marks(listing.starting(transparent))
            self.opaque |= ~is_named & ~listing.having(Role.PADDING)
        self.with_own_frame = self._with_own_frame()
        edges = [*self._binary.labels, *(edge for site in sites for edge in site[:2])]
        self.pointed_at = pointed_at
        # Control may come to these in some other way than by a direct jump or call.
        self.announced = listing.marks(listing.starting(_numbers(stated))) | pointed_at
        self.marked = entered | pointed_at | listing.marks(listing.starting(_numbers(edges)))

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

    def _relocated(self, symbolic: bool) -> tuple[Marks, Marks]:
        """The instructions with a relocation, and those that must stay as they are."""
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
        return relocated, pinned

    def _pin_shielded(self) -> None:
        lengths = np.array([shape.shields for shape in self._listing.shapes])[self._listing.shape]
        for index in np.flatnonzero(lengths).tolist():
            self.pinned[index + 1 : index + 1 + lengths[index]] = True

    def _taken(self, relocated: Marks, is_direct: Marks) -> Numbers:
        """The addresses that instructions take or access."""
        listing, table = self._listing, self._binary.table
        absolute = relocated | (self._binary.kind != "position-independent")
        # Each is the instructions that hold an address, that address, and whether it is accessed.
        sources = [
            (~is_direct & (listing.target != NOWHERE), listing.target, listing.accesses),
            (absolute & (listing.displacement != 0), listing.displacement, listing.accesses),
            (absolute & (listing.immediate != 0), listing.immediate, np.zeros_like(absolute)),
        ]
        if listing.flow.counts_from_table and table is not None:
            # Which register holds the table is not known, so most of these are mere offsets.
            values, holds = listing.displacement + table, listing.displacement != 0
            holds[holds] = listing.holding(values[holds]) == listing.starting(values[holds])
            sources += [(holds, values, listing.accesses)]
        elif table is not None:  # the large code model adds a constant to the table's address
            values, holds = listing.immediate + table, listing.immediate != 0
            holds[holds] = listing.holding(values[holds]) == listing.starting(values[holds])
            sources += [(holds & (listing.size >= _WIDE_CONSTANT), values, np.zeros_like(holds))]
        # Bytes that are no code would cast doubt at random.
        is_code = np.array([each.is_function for each in listing.regions])[listing.region]
        taken, starts = [], np.array([each.start for each in listing.regions])
        for holds, values, accessed in sources:
            taken.append(self._wrapped(values[holds]))
            self._doubt_taken(taken[-1][is_code[holds]], accessed[holds & is_code])
            takers = np.flatnonzero(holds & self._jumps_anywhere)
            is_own = values[takers] == starts[listing.region[takers]]
            self._doubt(takers[is_own], _TAKEN)  # its start may be the base of a computed jump
        return np.concatenate(taken)

    def _doubt_taken(self, addresses: Numbers, accessed: Marks) -> None:
        """What is inside a function may be data, or the base of a computed jump."""
        listing = self._listing
        found = listing.holding(addresses)
        is_start = np.isin(addresses, [each.start for each in listing.regions])
        self._doubt(found[accessed | ~is_start], _TAKEN)

    def _found_from_counter(self) -> Numbers:
        """Code that calls to learn its own address adds a distance at once, which must stay."""
        listing, found = self._listing, []
        calls = np.flatnonzero(listing.having(Role.CALL))
        callees = self.target[calls]
        thunks = [
            callee
            for callee in np.unique(callees).tolist()
            if listing.flow.counts_from_table
            and listing.flow.is_thunk(self._binary.code_at(callee, 16))
        ]
        returns = listing.address[calls] + listing.size[calls]
        # After a call to the next instruction, the address is first popped.
        for chosen, length in ((np.isin(callees, thunks), 1), (callees == returns, 2)):
            after = np.minimum(calls[chosen, None] + 1 + np.arange(length), len(listing) - 1)
            self.pinned[after] = True
            distances = listing.immediate[after[:, -1]]
            self._doubt(calls[chosen][distances == 0], "beside code that reads its own address")
            found.append(self._wrapped(returns[chosen] + distances))
        addresses = np.concatenate(found)
        self._doubt_taken(addresses, np.zeros(len(addresses), bool))
        return addresses

    def _pointed_at(self, taken: Numbers) -> Iterator[Numbers]:
        """The instructions that a pointer or an entry of a table may lead to."""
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
        """Any of the sorted addresses `taken` may be that of a table of distances."""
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
        """Tables may lie between functions too. Mere padding holds none."""
        listing = self._listing
        is_used = np.zeros(len(listing.regions), bool)
        is_used[listing.region[listing.role != Role.PADDING]] = True
        for region in (listing.regions[number] for number in [*self.doubts] if is_used[number]):
            yield Section(
                "", region.start, self._binary.code_at(region.start, region.end - region.start)
            )

    def _doubt_unexplained(self, entered: Marks) -> None:
        """Code after a jump or return needs an entry. Assemblers also pad with a jump."""
        listing = self._listing
        real = np.flatnonzero(listing.role != Role.PADDING)
        ends = listing.having(*ENDINGS)
        unentered = np.diff(np.cumsum(entered)[real]) == 0
        is_harmless = listing.having(Role.JUMP, Role.TRAP)[real[1:]]
        self._doubt(real[1:][ends[real[:-1]] & unentered & ~is_harmless], "beside unreached bytes")

    def _doubt_throwing(self, spans: list[tuple[int, int]]) -> None:
        """With a landing pad and no call, faults throw; then any access needs every register."""
        listing = self._listing
        starts, ends = (_numbers(span[side] for span in spans) for side in (0, 1))
        calls = listing.address[listing.having(*CALLS)]
        is_bare = np.searchsorted(calls, starts) == np.searchsorted(calls, ends)
        self._doubt(listing.holding(starts[is_bare]), "where a fault throws an exception")

    def _may_throw(self, spans: list[tuple[int, int]]) -> Marks:
        """Compilers join neighbouring call sites, so one with a call may cover faults as well."""
        listing, covered = self._listing, np.zeros(len(self._listing), bool)
        for span in spans:
            covered[slice(*np.searchsorted(listing.address, _numbers(span)))] = True
        if not covered.any():
            return covered
        may_fault = np.array([_may_fault(self._binary.isa, shape) for shape in listing.shapes])
        throws: Marks = covered & may_fault[listing.shape]
        return throws

    def _markers(self) -> Marks:
        """An instruction that does nothing, and is no padding, ends a signal to an emulator."""
        listing, isa = self._listing, self._binary.isa
        is_marker = [
            bool(each.role == Role.PLAIN and each.instruction and is_idle(isa, each.instruction))
            for each in listing.shapes
        ]
        marked = np.zeros(len(listing), bool)
        for index in np.flatnonzero(np.array(is_marker)[listing.shape]).tolist():
            marked[max(0, index - _LONGEST_PREAMBLE) : index + 1] = True
        return marked

    def _with_own_frame(self) -> set[int]:
        """The regions that are seen to be entered by calls alone, unlike a function's cold part."""
        listing = self._listing
        targets = listing.holding(self.target)
        is_known = targets != NOWHERE
        exported = listing.holding(_numbers(self._binary.exported))
        called = np.append(targets[is_known & listing.having(Role.CALL)], exported)
        leaves = is_known & listing.having(*JUMPS) & (listing.region[targets] != listing.region)
        regions = listing.region[called[called != NOWHERE]], listing.region[targets[leaves]]
        return set(np.setdiff1d(*regions).tolist())

    def _wrapped(self, addresses: Numbers) -> Numbers:
        word = self._binary.isa.word
        return addresses % (1 << word) if word < 64 else addresses


def _may_fault(isa: Isa, shape: Shape) -> bool:
    if shape.role != Role.PLAIN or not shape.instruction:
        return False
    return shape.accesses or Cpu(isa).run([shape.instruction]).faults is not FALSE


def _words(section: Section) -> Numbers:
    """The signed 32 bits at every offset, since tables need not be aligned."""
    return np.ndarray(max(len(section.data) - 3, 0), "<i4", section.data, strides=(1,))


def _numbers(values: Iterable[int]) -> Numbers:
    return np.fromiter((value % (1 << 63) for value in values), np.int64)
