"""What a binary's unwind tables show of its calls."""

from __future__ import annotations

from bisect import bisect_right
from functools import cache
from operator import attrgetter

from ...errors import InputError
from ...formats.image import Binary
from ...formats.unwind import Frame, Row

_ADDRESS = attrgetter("address")


class UnwindEvidence:
    def __init__(self, binary: Binary) -> None:
        self._isa = binary.isa
        for_exceptions = (each for each in binary.frames if each.section.name == ".eh_frame")
        self._frames = sorted(for_exceptions, key=_ADDRESS)
        self._rows = cache(lambda place: self._frames[place].rows(binary.isa))

    def lets_pass(self, call: int) -> bool:
        """Whether an exception from a call goes on to the caller. Refuses one that is handled."""
        if not (frame := self._frame(call)):
            return False
        site = next((each for each in frame.call_sites if each.start <= call < each.end), None)
        if site and site.landing:
            raise InputError(
                "an exception from this call is caught or cleaned up after, "
                "and the result would have no handler for it"
            )
        return site is not None or frame.exceptions is None

    def is_landing_pad(self, address: int) -> bool:
        frame = self._frame(address)
        return frame is not None and any(each.landing == address for each in frame.call_sites)

    def release_at(self, address: int) -> int | None:
        """Return how many bytes the frame shrinks by at an address, if the tables say so."""
        before, after = self._row(address - 1), self._row(address)
        assert self._isa.flow
        stack = {self._isa.flow().numbered.index(self._isa.stack_pointer)}
        if before and after and before.base == after.base == stack:
            return before.height and after.height and before.height - after.height
        return None

    def _frame(self, address: int) -> Frame | None:
        place = self._place(address)
        frame = self._frames[place] if place >= 0 else None
        return frame if frame and address < frame.address + frame.size else None

    def _row(self, address: int) -> Row | None:
        rows: list[Row] = self._rows(self._place(address)) if self._frame(address) else []
        return rows[bisect_right(rows, address, key=_ADDRESS) - 1] if rows else None

    def _place(self, address: int) -> int:
        return bisect_right(self._frames, address, key=_ADDRESS) - 1
