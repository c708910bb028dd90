"""Optimizing the functions of an assembly file whole, as a part of `rewrite` or `cc`."""

from __future__ import annotations

import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..formats.samples import read_samples
from ..parallel import Executor
from ..rewrite.assembly.source import AssemblyFile
from ..unit import Unit
from .functions import optimize_all
from .options import SearchOptions
from .replacement import WorkOrder
from .reports import changed_functions
from .results import Optimized
from .sources import Source

_LEAST_SHARE = 0.01  # of all samples, for a function to be hot
_SHARE_OF_TIME, _LARGEST_SHARE_OF_TIME = 0.5, 0.7  # of a rewrite; windows get the rest


def optimize_hot(
    source: Source, profile: Source, options: SearchOptions, start: float
) -> Optimized | None:
    """Return None if no function of the file is hot."""
    order = _work_order(source, "speed", options)
    hot = _hot_functions(order.unit, profile)
    return optimize_all(order, start, hot) if hot else None


def with_whole_functions(
    old: AssemblyFile, cost: str, options: SearchOptions, budget: Budget, executor: Executor
) -> tuple[AssemblyFile, int]:
    """Run the passes over every function, and return the file and how many have changed.

    Ctrl-C keeps what is proved so far, and stops the `executor` of the later steps too.
    """
    start, seconds, done = time.perf_counter(), budget.seconds_left, None
    source, limit = Source(old.name, old.data), Budget(seconds=seconds * _LARGEST_SHARE_OF_TIME)
    aim = seconds * _SHARE_OF_TIME if seconds < math.inf else None
    # Windows may still gain if this fails, as it does where the assembler needs options.
    with cut_off(limit), suppress(InputError):
        if source.is_complete_file():
            order = _work_order(source, cost, {**options, "isa": old.isa.name, "timeout": aim})
            order = replace(order, searches=False, keeps_to_own_registers=True)
            done = optimize_all(order, start, limit=limit)
    executor.interrupted |= bool(done and done.interrupted)
    if not done or not done.ok or not done.saving:
        return old, 0
    new = old.with_text(done.best.source_text())
    if cost == "size" and new.object.size > old.object.size:
        return old, 0
    return new, len(changed_functions(done.functions))


def _work_order(source: Source, cost: str, options: SearchOptions) -> WorkOrder:
    order = WorkOrder(source, "file", cost, options, keeps_accesses=True)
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
