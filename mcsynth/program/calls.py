"""What calls and returns keep alive.

A compiler may pass anything in any register to a function that it can see, and keep any register
across the call, so these keep all registers alive. So does a call to another file, whose header may
name any convention. Only what the file binds to the C library is known to follow the ABI.
Status flags are dead at both, unless code on the other side is seen to read them.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ..machine.flow import Role
from .effects import Effect, Effects
from .entries import Entries
from .flags import FlagFlow
from .listing import NOWHERE, InstructionIndex
from .standard import STANDARD


class Calls:
    def __init__(self, listing: InstructionIndex, entries: Entries, effects: Effects) -> None:
        self._listing, self._effects, self._bits = listing, effects, effects.bits
        # Indexing these gives plain integers, and is faster than NumPy.
        self._role, self._shape = listing.role.data, listing.shape.data
        self._region, self._entered = listing.region.data, entries.marked.data
        self._target = entries.target.data
        self._callee = listing.starting(entries.target).data
        self._reading = cache(Effect.reading)
        self._imported = cache(self.import_at)
        self._unread: dict[int, int] = {}  # by the callee's address
        self._flags = FlagFlow(listing, entries, effects, lambda call: bool(self._import_of(call)))
        self._follow_abi(np.flatnonzero(listing.having(Role.CALL)).tolist())

    def effect(self, index: int) -> Effect:
        """That of a call or a return."""
        if self._flags.crosses(index):
            return self._effects.barrier
        unread = self._bits.status | self._unread.get(self._target[index], 0)
        return self._reading(self._bits.everything & ~unread)

    def _follow_abi(self, calls: list[int]) -> None:
        """A register that any call to an import loads and leaves unread is an argument anyway."""
        unused = self._bits.of(self._bits.isa.convention().unused_by_calls)
        standard = STANDARD & self._listing.binary.from_c_library
        for call in calls:
            target = self._target[call]
            if self._import_of(call) in standard:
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

    def _import_of(self, call: int) -> str:
        is_direct = self._role[call] == Role.CALL
        return self._imported(self._target[call], self._callee[call]) if is_direct else ""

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
