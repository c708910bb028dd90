"""The calls and returns across which status flags are read, as they are in handwritten code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ..machine import Cpu
from ..machine.flow import FlagUse, Role
from .effects import Effects
from .entries import Entries
from .listing import CALLS, ENDINGS, JUMPS, NOWHERE, InstructionIndex

# A fact is one of these with an index: flags matter before a call, after one, at an instruction
# that is called, or where a region returns.
_BEFORE, _AFTER, _ENTRY, _RETURN = range(4)
_Fact = tuple[int, int]
_TRUE = (_BEFORE, NOWHERE)
# The same for some function whose address is taken, and so for any that a pointer leads to.
_ANY_ENTRY, _ANY_RETURN = (_ENTRY, NOWHERE), (_RETURN, NOWHERE)


class FlagFlow:
    """Gathers which fact implies which, and then follows that from the instructions that read."""

    def __init__(
        self,
        listing: InstructionIndex,
        entries: Entries,
        effects: Effects,
        leaves: Callable[[int], bool],
    ) -> None:
        """`leaves` tells whether a call goes to another file."""
        self._listing, self._entries, self._effects = listing, entries, effects
        # Indexing these gives plain integers, and is faster than NumPy.
        self._role, self._shape = listing.role.data, listing.shape.data
        self._region, self._target = listing.region.data, listing.starting(entries.target).data
        self._status, self._leaves = effects.bits.status, leaves
        self._implied: dict[_Fact, list[_Fact]] = defaultdict(list)
        self._gather()
        self._facts: set[_Fact] = set()
        waiting = [_TRUE, *self._returns_to_other_files()]
        while waiting:
            if (fact := waiting.pop()) not in self._facts:
                self._facts.add(fact)
                waiting += [*self._implied.get(fact, ()), *self._consequences(*fact)]

    def crosses(self, index: int) -> bool:
        """Whether flags matter at a call or a return."""
        is_return = self._role[index] == Role.RETURN
        return ((_RETURN, self._region[index]) if is_return else (_BEFORE, index)) in self._facts

    def _gather(self) -> None:
        listing, implied = self._listing, self._implied
        callees = set(self._pointed_starts)
        for call in np.flatnonzero(listing.having(*CALLS)).tolist():
            for cause in self._reached(call + 1):
                implied[cause].append((_AFTER, call))
            if not self._leaves(call):
                callees.add(self._target[call])
                implied[_ENTRY, self._target[call]].append((_BEFORE, call))
        for callee in callees - {NOWHERE}:
            for cause in self._reached(callee):
                if cause[0] != _RETURN:  # flags that only pass through matter after the call
                    implied[cause].append((_ENTRY, callee))
        for start in self._pointed_starts:
            implied[_ENTRY, start].append(_ANY_ENTRY)

    @cached_property
    def _pointed_starts(self) -> list[int]:
        regions = zip(self._listing.regions, self._listing.firsts, strict=False)
        return [at for each, at in regions if each.is_function and self._entries.pointed_at[at]]

    def _consequences(self, kind: int, index: int) -> Iterator[_Fact]:
        if kind == _AFTER:
            yield _BEFORE, index
            if not self._leaves(index):
                yield self._return_of(self._target[index])
        elif (kind, index) == _ANY_RETURN:
            yield from map(self._return_of, self._pointed_starts)
        elif kind == _RETURN:  # and so does all that it goes on to
            span = self._listing.span(index)
            for each in range(span.start, span.stop):
                if self._role[each] in (*JUMPS, Role.INDIRECT_JUMP):
                    yield self._return_of(self._target[each])
            if self._role[span.stop - 1] not in (*ENDINGS, *CALLS) and span.stop < len(self._role):
                yield self._return_of(span.stop)

    def _return_of(self, index: int) -> _Fact:
        return _ANY_RETURN if index == NOWHERE else (_RETURN, self._region[index])

    def _reached(self, start: int) -> Iterator[_Fact]:
        """What makes the flags at `start` matter, on any path that has not yet set them all."""
        waiting, seen = [(start, self._status)], set()
        while waiting:
            index, unset = step = waiting.pop()
            if not unset or not 0 <= index < len(self._role) or step in seen:
                continue
            seen.add(step)
            role = self._role[index]
            if role in CALLS:
                yield _BEFORE, index
            elif role == Role.RETURN:
                yield _RETURN, self._region[index]
            elif role == Role.INDIRECT_JUMP:
                yield _ANY_ENTRY
                span = self._listing.span(self._region[index])
                cases = np.flatnonzero(self._entries.pointed_at[span]) + span.start
                waiting += [(case, unset) for case in cases.tolist()]
            elif role not in (Role.TRAP, Role.INVALID):
                if (left := self._left_unset(index, unset)) is None:
                    yield _TRUE
                    return
                waiting += [(self._target[index], left)] * (role in JUMPS)
                waiting += [(index + 1, left)] * (role != Role.JUMP)

    def _left_unset(self, index: int, unset: int) -> int | None:
        """The flags that still depend on those `unset`; `None` if anything else comes to."""
        effect = self._effects[self._shape[index]]
        if effect is self._effects.barrier:
            use = self._listing.shapes[self._shape[index]].flags
            return {FlagUse.KEEPS: unset, FlagUse.SETS: 0, FlagUse.READS: None}[use]
        if effect[effect.written & ~self._status] & unset:
            return None
        written = effect.written & self._status
        return unset & effect.kept | written * bool(effect[written] & unset)

    def _returns_to_other_files(self) -> Iterator[_Fact]:
        """Their callers cannot be seen, but only a result explains `stc` or `cmp` before `ret`."""
        listing = self._listing
        held = listing.holding(list(listing.binary.exported))
        is_exported = np.isin(listing.region, listing.region[held[held != NOWHERE]])
        for index in np.flatnonzero(is_exported & listing.having(Role.RETURN)).tolist():
            for earlier in range(index - 1, listing.firsts[self._region[index]] - 1, -1):
                effect = self._effects[self._shape[earlier]]
                is_read = effect[effect.written & ~self._status] & self._status
                if self._role[earlier] != Role.PLAIN or is_read:
                    break
                if effect.written & self._status:
                    if not effect.written & ~self._status and not self._stores(earlier):
                        yield _RETURN, self._region[index]
                    break

    def _stores(self, index: int) -> bool:
        instruction = self._listing.shapes[self._shape[index]].instruction
        assert instruction
        return bool(Cpu(self._listing.binary.isa).run([instruction]).stored_values)
