"""Code that must keep its size, because the text gives a distance across it as a number."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np

from ...formats.assembly.lines import NAME, Line
from ...program.analysis import Analysis
from ...program.listing import NOWHERE

_LABEL = rf"{NAME}|\d+[bf]\b"
_TO_LABEL = re.compile(rf"\w+(?:\s+[a-z]+)*\s+(?!\.$)(?:{_LABEL})(?:@\w+)?", re.IGNORECASE)
_BESIDE = re.compile(rf"(?<![\w%@.])({_LABEL})(?:@\w+)?\s*(?:\+|-\s*\d)|\d\s*\+\s*({_LABEL})")
_NUMBERED = re.compile(r"\.L(\d+)\x02")  # what assemblers call a label that is a number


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
