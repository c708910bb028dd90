"""Code that must keep its size, because the text gives a distance across it as a number."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...formats.assembly.lines import NAME, Line
from ...program.analysis import Analysis
from ...program.listing import NOWHERE

_LABEL = rf"{NAME}|\d+[bf]\b"
_TO_LABEL = re.compile(
    rf"[\w.]+(?:\s+[a-z]+|\s+#?\w+,)*\s+(?!\.$)(?:{_LABEL})(?:@\w+)?", re.IGNORECASE
)
_BESIDE = re.compile(rf"(?<![\w%@.])({_LABEL})(?:@\w+)?\s*(?:\+|-\s*\d)|\d\s*\+\s*({_LABEL})")
_NUMBERED = re.compile(r"\.L(\d+)\x02")  # what assemblers call a label that is a number


_ENTRY = re.compile(rf"(\.\w+)\s+\(?({NAME})\s*-\s*({NAME})\)?\s*(/\s*4|>>\s*2)?")
_ENTRY_BITS = {".byte": 8, ".2byte": 16, ".hword": 16, ".4byte": 32, ".word": 32}


class TableEntry(NamedTuple):
    """An entry of a jump table that counts from a label in the code, in steps of `scale` bytes."""

    case: int
    anchor: int
    scale: int
    bits: int

    def fits_like(self, old: TableEntry) -> bool:
        """Whether it is read rightly wherever `old` is. Assemblers take either sign."""
        before, now = ((each.case - each.anchor) // each.scale for each in (old, self))
        half = 1 << self.bits - 1
        return -half * (before < 0) <= now < half * (1 + (before >= half))


def table_entries(lines: list[Line], labels: Mapping[str, int]) -> Iterator[TableEntry]:
    """`labels` has the addresses of those in code."""
    for line in lines:
        found = _ENTRY.fullmatch(line.statement) if line.names else None
        if found and found[1] in _ENTRY_BITS and found[2] in labels and found[3] in labels:
            scale = 4 if found[4] else 1
            yield TableEntry(labels[found[2]], labels[found[3]], scale, _ENTRY_BITS[found[1]])


def measured(
    analysis: Analysis, lines: list[Line], spans: Mapping[int, range], labels: Mapping[str, int]
) -> Iterator[range]:
    """Yield the ranges of addresses that must keep their size. `spans` are the plain lines'."""
    listing, entries = analysis.parts
    named = [
        at.start for number, at in spans.items() if _TO_LABEL.fullmatch(lines[number].statement)
    ]
    starts = [region.start for region in listing.regions]
    # In a macro, in inline assembly or as bytes, there is no telling how a jump names its target.
    counts = ~np.isin(listing.address, named) & ~np.isin(entries.target, [NOWHERE, *starts])
    counts &= listing.holding(entries.target) != NOWHERE
    for ends in zip(listing.address[counts].tolist(), entries.target[counts].tolist(), strict=True):
        yield range(min(ends), max(ends))

    found = (_BESIDE.findall(line.statement) for line in lines if line.names)
    bases = {before or after for pairs in found for before, after in pairs}
    for name, address in labels.items():
        number = _NUMBERED.match(name)
        if bases & ({f"{number[1]}b", f"{number[1]}f"} if number else {name}):
            for index in {*listing.holding([address]).tolist()} - {NOWHERE}:
                region = listing.regions[listing.region[index]]
                yield range(region.start, region.end)
