"""What calls and returns keep alive.

A compiler may pass anything in any register to a function that it can see, and keep any register
across the call, so these keep all registers alive. So does a call to another file, whose header may
name any convention. Only what the file binds to the C library is known to follow the ABI.
Status flags are dead at both, unless code on the other side is seen to read them.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..formats.stubs import import_at
from ..ir import Transfer, live_sets
from ..machine.flow import Role
from .entries import Entries
from .flags import FlagFlow
from .listing import InstructionIndex, reading_all_but, transfer_of
from .standard import STANDARD


class Calls:
    def __init__(self, listing: InstructionIndex, entries: Entries) -> None:
        self._listing, self._isa = listing, listing.binary.isa
        self._sets = live_sets(self._isa)
        # Indexing these gives plain integers, and is faster than NumPy.
        self._role, self._shape = listing.role.data, listing.shape.data
        self._entered, self._target = entries.marked.data, entries.target.data
        calls = np.flatnonzero(listing.having(Role.CALL))
        callees = np.unique(entries.target[calls]).tolist()
        self._imports = {at: name for at in callees if (name := import_at(listing.binary, at))}
        self._unread: dict[int, int] = {}  # by the callee's address
        self._flags = FlagFlow(listing, entries, lambda call: self._target[call] in self._imports)
        self._follow_abi(calls.data)

    def transfer(self, index: int) -> Transfer:
        """Return what a call or a return does to liveness."""
        unread = self._sets.status | self._unread.get(self._target[index], 0)
        return reading_all_but(self._isa, 0 if self._flags.crosses(index) else unread)

    def _follow_abi(self, calls: Iterable[int]) -> None:
        """Free what the ABI frees, but no register that any call of that callee sets up."""
        unused = self._sets.of(self._isa.convention().unused_by_calls)
        standard = STANDARD & self._listing.binary.from_c_library
        for call in calls:
            if self._imports.get(target := self._target[call]) in standard:
                unread = self._unread.get(target, unused)
                self._unread[target] = unread & ~self._loaded_before(call, unread)

    def _loaded_before(self, index: int, candidates: int) -> int:
        """Return those `candidates` that the block writes and then leaves unread."""
        loaded = 0
        while candidates and not self._entered[index] and self._role[index - 1] == Role.PLAIN:
            index -= 1
            transfer = transfer_of(self._isa, self._listing.shapes[self._shape[index]])
            if not transfer.written & self._sets.stack_pointer:  # a pop may only release stack
                loaded |= transfer.written & candidates
            read = self._sets.of(self._sets.unpack(transfer[transfer.written] & candidates))
            candidates &= ~(transfer.written | read)
        return loaded
