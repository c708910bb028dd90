"""A function's frame, kept apart from memory while no pointer to it escapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from ...term import ByteOrder, Term, concat, extract

# Gives the contents of so many bytes at an offset, where nothing has been written.
Unwritten = Callable[[int, int], Term]


class Escapes(Exception):
    """The frame cannot be kept apart: its address escapes, or an offset in it is not constant."""


@dataclass(frozen=True)
class PrivateFrame:
    """Maps each written byte to the value that was stored over it, and that value's offset.

    Offsets count from the stack pointer at the function's entry.
    """

    byte_order: ByteOrder
    written: Mapping[int, tuple[Term, int]] = field(default_factory=dict)

    def load(self, start: int, size: int, unwritten: Unwritten) -> Term:
        pieces = []
        for first, end in pairwise(self._edges(range(start, start + size))):
            if first not in self.written:
                pieces.append(unwritten(first, end - first))
                continue
            value, at = self.written[first]
            skipped = first - at if self.byte_order == "little" else at + value.width // 8 - end
            pieces.append(extract(value, 8 * skipped, 8 * (end - first)))
        return concat(*pieces[:: -1 if self.byte_order == "little" else 1])

    def stored(self, values: Iterable[tuple[int, Term]]) -> PrivateFrame:
        """Return the frame with each value written at its offset."""
        written = dict(self.written)
        for start, value in values:
            written |= dict.fromkeys(range(start, start + value.width // 8), (value, start))
        return PrivateFrame(self.byte_order, written)

    def above(self, level: int) -> PrivateFrame:
        """Return the frame without the bytes below `level`."""
        if min(self.written, default=level) >= level:
            return self
        return PrivateFrame(
            self.byte_order, {at: x for at, x in self.written.items() if at >= level}
        )

    def counted_from(self, level: int) -> PrivateFrame:
        """Return the bytes from `level` up, with offsets that count from there."""
        kept = self.above(level).written.items()
        return PrivateFrame(
            self.byte_order, {at - level: (x, start - level) for at, (x, start) in kept}
        )

    def _edges(self, span: range) -> list[int]:
        get = self.written.get
        return [span.start, *(at for at in span[1:] if get(at) != get(at - 1)), span.stop]


def slots(frames: Sequence[PrivateFrame]) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each written run of bytes that no frame has two values in."""
    offsets = enumerate(sorted({at for frame in frames for at in frame.written}))

    def run_of(numbered: tuple[int, int]) -> object:
        index, at = numbered
        return at - index, [frame.written.get(at) for frame in frames]

    for _, run in groupby(offsets, run_of):
        (_, start), *rest = run
        yield start, 1 + len(rest)
