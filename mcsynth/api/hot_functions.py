"""`rewrite --profile` on assembly: the hot functions are optimized whole, and the rest stays."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from ..errors import InputError
from ..formats.samples import read_samples
from ..unit import Unit
from .functions import optimize_all
from .options import SearchOptions
from .replacement import WorkOrder
from .results import Optimized
from .sources import Source
from .units import unit_of

_LEAST_SHARE = 0.01  # of all samples, for a function to be hot


def optimize_hot(
    source: Source, profile: Source, options: SearchOptions, start: float
) -> Optimized | None:
    """Return None if no function of the file is hot."""
    unit = unit_of(source, options.get("isa"))
    if not unit.text or unit.text.is_converted:
        raise InputError("this is not text for the GNU assembler", source.name)
    order = WorkOrder(source, "file", "speed", options, keeps_accesses=True)
    hot = _hot_functions(unit, profile)
    return optimize_all(order, start, hot) if hot else None


def _hot_functions(unit: Unit, profile: Source) -> dict[str, int]:
    """Addresses change when the program is built again, so only names count."""
    groups = read_samples(profile.text(), profile.name, needs_addresses=False).values()
    if not (named := sum((each.functions for each in groups), Counter[str]())):
        raise InputError("it names no function in which it has samples", profile.name)
    own = Counter[str]()
    for name in named.keys() & unit.names.by_name.keys():
        with suppress(InputError):  # it is no function, or a cold part of one
            own[unit.canonical(name)] += named[name]
    least = _LEAST_SHARE * named.total()
    hottest_first = sorted(own.items(), key=lambda each: (-each[1], each[0]))
    return {name: count for name, count in hottest_first if count >= least}
