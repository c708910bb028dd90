"""What calls and returns keep alive.

A compiler may pass anything in any register to a function that it can see, and keep any register
across the call, so these keep all registers alive. So does a call to another file, whose header may
name any convention; only the C library is known to follow the ABI.
Status flags are dead at both, unless code on the other side is seen to read them.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ..machine.flow import Role
from .effects import Effect, Effects
from .entries import Entries
from .listing import CALLS, ENDINGS, JUMPS, NOWHERE, Listing
from .standard import STANDARD

_FARTHEST = 64  # instructions followed in search of one that reads a flag


class Calls:
    def __init__(self, listing: Listing, entries: Entries, effects: Effects) -> None:
        self._listing, self._effects, self._bits = listing, effects, effects.bits
        # Indexing these gives plain integers, and is faster than NumPy.
        self._role, self._shape = listing.role.data, listing.shape.data
        self._region, self._entered = listing.region.data, entries.marked.data
        self._target = entries.target.data
        self._callee = listing.starting(entries.target).data
        self._reading = cache(Effect.reading)
        self._passing_flags: set[int] = set()  # calls
        self._returning_flags: set[int] = set()  # regions
        self._unread: dict[int, int] = {}  # by the callee's address
        calls = np.flatnonzero(listing.having(*CALLS)).tolist()
        self._follow_flags([*calls])
        self._follow_abi(calls)

    def effect(self, index: int) -> Effect:
        """That of a call or a return."""
        if index in self._passing_flags or (
            self._role[index] == Role.RETURN and self._region[index] in self._returning_flags
        ):
            return self._effects.barrier
        unread = self._bits.status | self._unread.get(self._target[index], 0)
        return self._reading(self._bits.everything & ~unread)

    def _follow_flags(self, calls: list[int]) -> None:
        takes_flags = cache(self._reads_flags)
        self._passing_flags |= {call for call in calls if takes_flags(self._callee[call])}
        while calls:
            call = calls.pop()
            if self._reads_flags(call + 1):
                self._passing_flags.add(call)
                calls += self._returns_flags(self._callee[call])

    def _returns_flags(self, callee: int) -> list[int]:
        """Notes that it does, as do those that it goes on to. Their calls need another look."""
        calls, waiting = [], [callee]
        while waiting:
            index = waiting.pop()
            if not 0 <= index < len(self._role) or self._region[index] in self._returning_flags:
                continue
            self._returning_flags.add(self._region[index])
            span = self._listing.span(self._region[index])
            own = range(span.start, span.stop)
            calls += [each for each in own if self._role[each] in CALLS]
            waiting += [self._callee[each] for each in own if self._role[each] in JUMPS]
            waiting += [span.stop] * (self._role[own[-1]] not in (*ENDINGS, *CALLS))
        return calls

    def _reads_flags(self, index: int) -> bool:
        """Whether the code from here on is seen to read a status flag that it has not set."""
        unset = self._bits.status
        for _ in range(_FARTHEST):
            if not (unset and 0 <= index < len(self._role)):
                break
            role, effect = self._role[index], self._effects[self._shape[index]]
            if role == Role.RETURN:
                return self._region[index] in self._returning_flags
            if role in (*CALLS, Role.INDIRECT_JUMP, Role.TRAP, Role.INVALID):
                break
            if effect is not self._effects.barrier:
                if effect[effect.written & ~self._bits.status] & unset:
                    return True
                unset &= effect.kept
            index = self._callee[index] if role == Role.JUMP else index + 1
        return False

    def _follow_abi(self, calls: list[int]) -> None:
        """A register that any call to an import loads and leaves unread is an argument anyway."""
        unused, name = self._bits.of(self._listing.flow.unused_by_calls), cache(self.import_at)
        for call in calls:
            target = self._target[call]
            if self._role[call] == Role.CALL and name(target, self._callee[call]) in STANDARD:
                unread = self._unread.get(target, unused)
                self._unread[target] = unread & ~self._loaded_before(call, unread)

    def _loaded_before(self, index: int, candidates: int) -> int:
        loaded = 0
        while candidates and not self._entered[index] and self._role[index - 1] == Role.PLAIN:
            index -= 1
            effect = self._effects[self._shape[index]]
            if not effect.written & self._bits.stack_pointer:  # a pop may only release stack
                loaded |= effect.written & candidates
            read = self._bits.of(self._bits.unpack(effect[effect.written] & candidates))
            candidates &= ~(effect.written | read)
        return loaded

    def import_at(self, target: int, stub: int) -> str:
        """The name of the other file's function that a call leads to; `stub` is its index."""
        listing, binary = self._listing, self._listing.binary
        if binary.kind == "object":
            return binary.imports.get(target, "")
        if stub == NOWHERE or not listing.regions[self._region[stub]].section.holds_stubs:
            return ""
        jump = stub + (self._role[stub] == Role.BARRIER)  # after a mark for indirect branches
        if jump == len(listing) or self._role[jump] != Role.INDIRECT_JUMP:
            return ""
        return self.import_through(jump)

    def import_through(self, index: int) -> str:
        """The name in the slot through which an indirect call or jump goes, if it is one."""
        listing, binary = self._listing, self._listing.binary
        displacement = int(listing.displacement[index])
        from_table = displacement + (binary.table or 0) * listing.flow.counts_from_table
        slots = int(listing.target[index]), displacement, from_table if displacement else NOWHERE
        return next((binary.imports[slot] for slot in slots if slot in binary.imports), "")
