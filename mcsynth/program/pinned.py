"""The instructions that a debugger, a tracer, the kernel or a run-time system knows by address.

No change moves or overwrites them, and whoever knows them may read any register there. The tables
that name them are recognized by their content, except where an entry's meaning cannot be told
from it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..formats.sections import Section
from ..machine.flow import Role
from .listing import CALLS, NOWHERE, InstructionIndex, Marks, Numbers

# Jump tables and pointers to functions lie in these, and coverage tools only print the last one's.
_ORDINARY = (".rodata", ".data", ".lrodata", ".ldata", ".tdata", ".got", ".dynamic", "__sancov_pcs")
_MORE_STACK = "__morestack", "__morestack_non_split"
_LONGEST_RECORD = 32  # bytes in a table's entry for one instruction
_XRAY_SLED = 11  # bytes
_NEARBY_CALLS = 4  # on each side


class Pinned:
    def __init__(self, listing: InstructionIndex, entered: Marks) -> None:
        """`entered` marks where control may arrive other than by falling through."""
        self._listing, self._entered, self._word = listing, entered, listing.binary.isa.word // 8
        self._reasons: dict[int, str] = {}  # by the instruction's index
        if listing.binary.kind != "pe":
            self._find_reasons()
        self.indexes = np.fromiter(self._reasons, np.int64)
        self._regions = {listing.regions[listing.region[at]].start for at in self._reasons}

    def _find_reasons(self) -> None:
        listing = self._listing
        for reason, start, end in (*self._probes(), *self._sleds(), *self._critical_sections()):
            first, last = np.searchsorted(listing.address, [start, end]).tolist()
            self._reasons |= dict.fromkeys(range(first, last), reason)
        for reason, index in (*self._listed(), *self._split_stack_returns()):
            self._reasons.setdefault(index, reason)

    def reason_at(self, address: int) -> str | None:
        """What knows the instruction at an address, if anything does."""
        return self._reasons.get(int(self._listing.starting(address))) if self._reasons else None

    def is_in_region(self, start: int) -> bool:
        return start in self._regions

    def lists_return_of(self, address: int) -> bool:
        """Whether data holds a call's return address, as a garbage collector's frame table does.

        Among distances, one match may be chance, but not a match for most of the nearby calls.
        """
        listing, (calls, by_pointer, by_distance) = self._listing, self._returns
        place = int(np.searchsorted(listing.address[calls], address))
        nearby = slice(max(place - _NEARBY_CALLS, 0), place + _NEARBY_CALLS + 1)
        named, region = by_pointer | by_distance, listing.region[calls[place]]
        if named[place] and named[nearby].mean() >= 0.5:
            return True
        has_switch = Role.INDIRECT_JUMP in listing.role[listing.span(region)]
        return bool(by_pointer[place]) and not has_switch

    @cached_property
    def _returns(self) -> tuple[Numbers, Marks, Marks]:
        """The calls, and whether a pointer or a distance leads to the end of each."""
        listing, data = self._listing, self._listing.binary.data
        calls = np.flatnonzero(listing.having(*CALLS))
        ends = listing.address[calls] + listing.size[calls]
        is_inner = ~np.isin(ends, [each.start for each in listing.regions])
        by_pointer, by_distance = np.zeros((2, len(calls)), bool)
        for section in data:
            by_pointer |= np.isin(ends, self._pointers(section)) & is_inner
            by_distance |= np.isin(ends, _distances(section)) & is_inner
        return calls, by_pointer, by_distance

    def _probes(self) -> Iterator[tuple[str, int, int]]:
        binary = self._listing.binary
        for address in filter(binary.section_at, binary.probes):
            yield "a probe of .note.stapsdt", address, address + 1

    def _sleds(self) -> Iterator[tuple[str, int, int]]:
        """XRay overwrites a fixed length, or all that the sled's first instruction jumps over."""
        listing = self._listing
        for section in (each for each in listing.binary.data if each.name == "xray_instr_map"):
            found = np.append(self._pointers(section)[::4], _distances(section)[:: self._word])
            for index in np.setdiff1d(listing.starting(found), [NOWHERE]).tolist():
                start, target = int(listing.address[index]), int(listing.target[index])
                end = target if listing.role[index] == Role.JUMP else 0
                yield "a sled of xray_instr_map", start, max(start + _XRAY_SLED, end)

    def _critical_sections(self) -> Iterator[tuple[str, int, int]]:
        """An rseq descriptor has the version 0, flags, a start, a length and an abort handler."""
        listing, words = self._listing, _LONGEST_RECORD // self._word
        for section in listing.binary.data:
            values = self._words(section)
            records = values[: len(values) // words * words].reshape(-1, words)[:, :: words // 4]
            records = records[(records[:, 0] % (1 << 32) == 0) & (records[:, 2] > 0)]
            _, start, length, abort = records.T
            first, last, handler = map(listing.starting, (start, start + length, abort))
            is_real = (np.minimum(first, np.minimum(last, handler)) != NOWHERE) & (first < last)
            is_real &= listing.region[first] == listing.region[last - 1]
            for index, (_, start, length, abort) in zip(
                first[is_real].tolist(), records[is_real].tolist(), strict=True
            ):
                # The store that arms it must come right before it, and a signature before `abort`.
                armed = int(listing.address[max(index - 1, 0)])
                signed = int(listing.address[listing.holding(abort - 4)])
                yield "a restartable sequence", armed, start + length
                yield "a restartable sequence", signed, abort

    def _listed(self) -> Iterator[tuple[str, int]]:
        """Any other section that is dense with addresses of instructions is a table of them.

        A function's start is listed in order to call it, unless a no-op or a hook stands there.
        """
        listing = self._listing
        is_start, is_nop = (
            listing.marks(np.array(listing.firsts[:-1])),
            listing.having(Role.PADDING),
        )
        is_inner = np.array([each.is_function for each in listing.regions])[listing.region]
        # A landing mark may stand between the no-ops before a function and those in it.
        is_sled = is_nop | is_start & listing.having(Role.BARRIER) & np.roll(is_nop, -1)
        for section in listing.binary.data:
            if section.name.startswith((*_ORDINARY, "xray_")):
                continue
            for addresses in self._pointers(section), _distances(section):
                found = listing.starting(addresses)
                found = found[found != NOWHERE]
                if len(found) * _LONGEST_RECORD < len(section.data):
                    continue
                is_hook = is_nop[found] | (section.name == "__mcount_loc")
                for index in found[is_hook | is_inner[found] & ~is_start[found]].tolist():
                    yield f"an entry of {section.name}", index
                    while is_sled[index : index + 2].sum() == 2:
                        yield f"an entry of {section.name}", (index := index + 1)

    def _split_stack_returns(self) -> Iterator[tuple[str, int]]:
        """`__morestack` runs the function's body by calling the byte after its caller's return."""
        listing = self._listing
        is_skipped = listing.having(Role.RETURN)[1:-1] & listing.having(Role.CALL)[:-2]
        is_skipped &= listing.region[2:] == listing.region[:-2]
        is_body = ~self._entered[2:] & ~listing.having(Role.PADDING, Role.TRAP)[2:]
        helpers = [each.address for each in listing.binary.symbols if each.name in _MORE_STACK]
        is_skipped &= is_body | np.isin(listing.target[:-2], helpers)
        for index in np.flatnonzero(is_skipped).tolist():
            yield from (("a call that returns past its return", at) for at in (index, index + 1))

    def _words(self, section: Section) -> Numbers:
        """A section's words, as they are once the program is loaded at address 0."""
        size, addends = self._word, self._listing.binary.addends
        words = np.frombuffer(section.data, f"<u{size}", len(section.data) // size).astype(np.int64)
        for place in section.relocated:
            index, rest = divmod(place - section.address, size)
            if not rest and index < len(words) and place in addends:
                words[index] = addends[place] % (1 << 63)
        return words

    def _pointers(self, section: Section) -> Numbers:
        """The words that may be addresses: in position-independent code, the relocated ones."""
        words = self._words(section)
        if self._listing.binary.kind != "position-independent":
            return words
        places = section.address + self._word * np.arange(len(words))
        return np.where(np.isin(places, list(section.relocated)), words, NOWHERE)


def _distances(section: Section) -> Numbers:
    """Where each 32 bits of a section lead, as a distance from their own address."""
    places = np.arange(section.address, section.end - 3, 4, dtype=np.int64)
    places += np.frombuffer(section.data, "<i4", len(places))
    return places
