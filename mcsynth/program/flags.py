"""The calls and returns across which status flags are read, as they are in handwritten code."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from functools import cache, cached_property

import numpy as np

from ..ir import live_sets, reachable
from ..machine import Cpu
from ..machine.flow import FlagUse, Role
from .entries import Entries
from .listing import CALLS, ENDINGS, JUMPS, NOWHERE, InstructionIndex, transfer_of

# A fact is one of these kinds plus `_KINDS` times an index. Flags matter before a call, after one,
# at an instruction that is called, or where a region returns.
_BEFORE, _AFTER, _ENTRY, _RETURN = range(_KINDS := 4)


def _fact(kind: int, index: int) -> int:
    return kind + _KINDS * index


_TRUE = _fact(_BEFORE, NOWHERE)
# The same for some function whose address is taken, and so for any that a pointer leads to.
_ANY_ENTRY, _ANY_RETURN = _fact(_ENTRY, NOWHERE), _fact(_RETURN, NOWHERE)


class FlagFlow:
    """Gathers which fact implies which, and follows that from the instructions that read flags."""

    def __init__(
        self, index: InstructionIndex, entries: Entries, leaves: Callable[[int], bool]
    ) -> None:
        """`leaves` tells whether a call goes to another file."""
        self._index, self._entries, self._isa = index, entries, index.binary.isa
        # Indexing these gives plain integers, and is faster than NumPy.
        self._role, self._shape = index.role.data, index.shape.data
        self._region, self._target = index.region.data, entries.destination.data
        self._status, self._leaves = live_sets(self._isa).status, leaves
        self._left_unset = cache(self._after_shape)
        pairs = array("q", (fact for pair in self._implications() for fact in pair))
        causes, effects = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
        order = np.argsort(causes)
        causes, effects = causes[order], effects[order]

        def implied(fact: int) -> list[int]:
            listed = effects[slice(*np.searchsorted(causes, (fact, fact + 1)))]
            return [*listed.tolist(), *self._consequences(fact)]

        self._facts = set(reachable([_TRUE, *self._returns_to_other_files()], implied))

    def crosses(self, index: int) -> bool:
        """Whether flags matter at a call or a return."""
        is_return = self._role[index] == Role.RETURN
        return (self._return_of(index) if is_return else _fact(_BEFORE, index)) in self._facts

    def _implications(self) -> Iterator[tuple[int, int]]:
        """Yield pairs of a fact and one that follows from it."""
        callees = set(self._pointed_starts)
        for call in np.flatnonzero(self._index.having(*CALLS)).data:
            yield from ((cause, _fact(_AFTER, call)) for cause in self._causes(call + 1))
            if not self._leaves(call):
                callees.add(self._target[call])
                yield _fact(_ENTRY, self._target[call]), _fact(_BEFORE, call)
        for callee in callees - {NOWHERE}:
            for cause in self._causes(callee):
                if cause % _KINDS != _RETURN:  # flags that only pass through matter after the call
                    yield cause, _fact(_ENTRY, callee)
        yield from ((_fact(_ENTRY, start), _ANY_ENTRY) for start in self._pointed_starts)

    @cached_property
    def _pointed_starts(self) -> list[int]:
        regions = zip(self._index.regions, self._index.firsts, strict=False)
        return [at for each, at in regions if each.is_function and self._entries.pointed_at[at]]

    def _consequences(self, fact: int) -> Iterator[int]:
        index, kind = divmod(fact, _KINDS)
        if kind == _AFTER:
            yield _fact(_BEFORE, index)
            if not self._leaves(index):
                yield self._return_of(self._target[index])
        elif fact == _ANY_RETURN:
            yield from map(self._return_of, self._pointed_starts)
        elif kind == _RETURN:  # and so does each region that this one jumps or falls to
            span = self._index.span(index)
            for each in range(span.start, span.stop):
                if self._role[each] in (*JUMPS, Role.INDIRECT_JUMP):
                    yield self._return_of(self._target[each])
            if self._role[span.stop - 1] not in (*ENDINGS, *CALLS) and span.stop < len(self._role):
                yield self._return_of(span.stop)

    def _return_of(self, index: int) -> int:
        return _ANY_RETURN if index == NOWHERE else _fact(_RETURN, self._region[index])

    def _causes(self, start: int) -> list[int]:
        """Return the facts that make the flags at `start` matter, on any path that keeps some."""
        causes = []

        def onward(state: tuple[int, int]) -> list[tuple[int, int]]:
            index, unset = state
            role = self._role[index] if 0 <= index < len(self._role) else Role.INVALID
            if role in CALLS:
                causes.append(_fact(_BEFORE, index))
            elif role == Role.RETURN:
                causes.append(self._return_of(index))
            elif role == Role.INDIRECT_JUMP:
                causes.append(_ANY_ENTRY)
                span = self._index.span(self._region[index])
                cases = np.flatnonzero(self._entries.pointed_at[span]) + span.start
                return [(case, unset) for case in cases.tolist()]
            elif role not in (Role.TRAP, Role.INVALID):
                if (left := self._left_unset(self._shape[index], unset)) is None:
                    causes.append(_TRUE)
                elif left:
                    taken = [(self._target[index], left)] if role in JUMPS else []
                    return taken if role == Role.JUMP else [*taken, (index + 1, left)]
            return []

        reachable([(start, self._status)], onward)
        return causes

    def _after_shape(self, number: int, unset: int) -> int | None:
        """Return the flags that still depend on those `unset`, or `None` if anything else does."""
        shape = self._index.shapes[number]
        if not shape.instruction:
            return {FlagUse.KEEPS: unset, FlagUse.SETS: 0, FlagUse.READS: None}[shape.flags]
        transfer = transfer_of(self._isa, shape)
        if transfer[transfer.written & ~self._status] & unset:
            return None
        written = transfer.written & self._status
        return unset & ~written | written * bool(transfer[written] & unset)

    def _returns_to_other_files(self) -> Iterator[int]:
        """Yield the returns of exported functions after a `stc` or `cmp` that nothing reads."""
        index = self._index
        held = index.holding(list(index.binary.exported))
        returns = np.flatnonzero(index.having(Role.RETURN))
        is_exported = np.isin(index.region[returns], index.region[held[held != NOWHERE]])
        for last in returns[is_exported].tolist():
            for earlier in range(last - 1, index.firsts[self._region[last]] - 1, -1):
                shape = index.shapes[self._shape[earlier]]
                transfer = transfer_of(self._isa, shape)
                results = transfer.written & ~self._status
                if shape.role != Role.PLAIN or transfer[results] & self._status:
                    break
                if transfer.written & self._status:
                    assert shape.instruction
                    if not results and not Cpu(self._isa).run([shape.instruction]).stored_values:
                        yield self._return_of(last)
                    break
