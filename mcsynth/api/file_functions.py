"""Optimizing the functions of an assembly file whole, as a part of `rewrite` or `cc`."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..formats.samples import read_samples
from ..unit import Unit
from .functions import optimize_all
from .options import SearchOptions
from .replacement import WorkOrder
from .results import Optimized
from .sources import Source

_LEAST_SHARE = 0.01  # of all samples, for a function to be hot


def optimize_hot(
    source: Source, profile: Source, options: SearchOptions, start: float
) -> Optimized | None:
    """Return None if no function of the file is hot."""
    order = _work_order(source, "speed", options, is_blanket=False)
    hot = _hot_functions(order.unit, profile)
    return optimize_all(order, start, hot) if hot else None


def optimize_without_search(
    source: Source, cost: str, options: SearchOptions, limit: Budget
) -> Optimized | None:
    """Run the passes over every function. Return None if there is none, or no time is left."""
    start = time.perf_counter()
    # Windows may still gain if this fails, as it does where the assembler needs options.
    with cut_off(limit), suppress(InputError):
        if source.is_complete_file():
            return optimize_all(
                _work_order(source, cost, options, is_blanket=True), start, limit=limit
            )
    return None


def _work_order(source: Source, cost: str, options: SearchOptions, is_blanket: bool) -> WorkOrder:
    order = WorkOrder(source, "file", cost, options, keeps_accesses=True, is_blanket=is_blanket)
    if not order.unit.text or order.unit.text.is_converted:
        raise InputError("this is not text for the GNU assembler", source.name)
    return order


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
