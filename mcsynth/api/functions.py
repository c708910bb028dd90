"""`opt` on whole functions: one of them, or all of a file."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Literal

from ..budget import Budget
from ..errors import InputError
from ..formats.assembly.transcript import UNNAMED
from ..machine import Code
from ..parallel import Executor, Lost, open_executor
from ..unit import Unit
from ..unit.standalone import private_names
from .context import precondition
from .function_listing import FunctionListing, function_listing, with_sources
from .measuring import Timed, timed_function
from .options import CostLike, SearchOptions, is_native, since, time_left
from .replacement import (
    Effort,
    Proposal,
    Settled,
    WorkOrder,
    efforts,
    prepare,
    propose,
    settle,
    smallest_first,
)
from .results import Listing, Optimized, Result
from .sources import Source

_SHARE_OF_SEARCH = 0.6  # of a time-out; the rest is for validation
_LEAST_SECONDS_TO_PROVE = 0.5
_SECONDS_PER_BYTE = 1e-4  # of code, kept back to assemble the file, load it again and list it
_NAMES_SHOWN = 3


def order_for(
    source: Source, unit: Unit, name: str | None, cost: CostLike, options: SearchOptions
) -> tuple[WorkOrder, str]:
    """Decide where one function, or all, will be written. A remark says what is unusual in that."""
    has_file = unit.text is not None and not unit.text.is_converted
    place: Literal["file", "alone", "whole"] = (
        "file" if has_file else "alone" if unit.text else "whole"
    )
    order = WorkOrder(source, place, cost, options)
    if name is None:
        return order, ""
    alone = replace(order, place="alone")
    if name not in unit.definitions or (has_file and prepare(order, name).kept):
        return order if has_file else alone, ""
    exported = (each for each in unit.names.symbols if not each.is_local)
    if has_file and not source.function and any(not each.is_function for each in exported):
        return order, ""
    if not (private := private_names(unit, unit.definition(name))):
        return alone, ""
    shown = ", ".join(private[:_NAMES_SHOWN]) + ", …" * (len(private) > _NAMES_SHOWN)
    remark = f"it refers to {shown}, which other files cannot name"
    if has_file:
        return order, f"{remark}, so the output is its whole file"
    return alone, remark + "; without --function the output is the whole file" * (not unit.text)


def deadline_of(timeout: float | None, start: float, share: float = 1) -> float | None:
    """A time-out of 0 only leaves out the search."""
    if not timeout:
        return None
    left = (time_left(timeout, start) or 0) * share
    return time.monotonic() + max(left, _LEAST_SECONDS_TO_PROVE)


def optimize_one(order: WorkOrder, name: str, start: float) -> Optimized:
    options, timeout = order.options, order.options.get("timeout")
    if options.get("pad"):
        raise InputError("--pad is for code without calls, loops or unmodelled instructions")
    executor, proposal = Executor(), Proposal(message="interrupted")
    effort = next(efforts({name: 1}, deadline_of(timeout, start, _SHARE_OF_SEARCH), 1))
    effort = effort._replace(most=effort.most / _SHARE_OF_SEARCH)
    for done in executor.map(partial(propose, order, False), [effort]):
        proposal = proposal if isinstance(done, Lost) else done
    if executor.interrupted:
        proposal = prepare(order, name)
    settled = settle(order, {name: proposal}, executor, deadline_of(timeout, start))
    if proposal.error or not settled:
        assert proposal.error
        raise proposal.error
    result = _result(order, order.source.title, name, proposal, settled)
    best = linkable(result.best, order, name, settled)
    result = replace(result, answers=(best,), interrupted=executor.interrupted)
    most_bytes, most_cost = options.get("max_bytes"), options.get("max_cost")
    if best.bytes > _limit(most_bytes) or best.cost > _limit(most_cost):
        message = "no code within the limit was found"
        return replace(result, status="undecided", answers=(), message=message)
    return result


def linkable(listing: Listing, order: WorkOrder, name: str, settled: Settled) -> Listing:
    return listing if is_unnamed(order, name) else with_sources(listing, settled.sources, name)


def is_unnamed(order: WorkOrder, name: str) -> bool:
    """Whether code was given without a name, and is therefore printed without one."""
    return name == UNNAMED and order.unit.names.is_from_paste


def _limit(most: float | None) -> float:
    return math.inf if most is None else most


def optimize_all(
    order: WorkOrder,
    start: float,
    weights: Mapping[str, int] | None = None,
    limit: Budget | None = None,
) -> Optimized:
    """With `weights`, only the functions named there are taken, in that order.

    Workers that outlast the `limit` are not waited for.
    """
    unit, options = order.unit, order.options
    for option in "max_cost", "max_bytes", "count":
        if options.get(option) not in (None, 1 if option == "count" else None):
            flag = option.replace("_", "-")
            raise InputError(f"--{flag} is for one function; choose it with --function", unit.name)
    chosen = [name for name in unit.functions if not weights or name in weights]
    timeout, jobs = options.get("timeout"), min(options.get("jobs") or 1, len(chosen))
    sizes = {name: sum(map(len, unit.parts(name))) for name in unit.functions}
    timeout = timeout and max(timeout - sum(sizes.values()) * _SECONDS_PER_BYTE, timeout / 4)
    sizes, proposals = dict(weights or smallest_first(sizes)), {}
    with open_executor(jobs, budget=limit) as executor:
        shares = efforts(sizes, deadline_of(timeout, start, _SHARE_OF_SEARCH), jobs)
        # A worker would load the whole file just to say that it is too late.
        in_time = takewhile(lambda each: each.most > 0, shares)
        done = executor.map(partial(propose, order, not weights), in_time)
        for name in sizes:
            if not (found := next(done, None)):
                late = Effort(name, 0, 0)
                found = (
                    Lost("interrupted")
                    if executor.has_stopped
                    else propose(order, not weights, late)
                )
            if isinstance(found, Lost):
                found = replace(prepare(order, name), message=found.message)
            proposals[name] = found
        proposals = {name: proposals[name] for name in chosen}
        settled = settle(order, proposals, executor, deadline_of(timeout, start), jobs)
    results = [
        _result(order, f"{unit.name}:{name}", name, proposal, settled)
        if settled and not proposal.error
        else _failure(unit, name, proposal)
        for name, proposal in proposals.items()
    ]
    if not settled:
        return Optimized(unit.name, "error", unit.isa.name, functions=tuple(results))
    taken = [each for each in results if isinstance(each, Optimized)]
    before = _total(unit, [each.original for each in taken if each.original])
    after = with_sources(_total(unit, [each.best for each in taken]), settled.sources, "")
    return Optimized(
        unit.name,
        "ok",
        unit.isa.name,
        seconds=since(start),
        interrupted=executor.interrupted,
        functions=tuple(results),
        answers=(after,),
        original=before,
        cost_name=order.measure.name,
    )


def _failure(unit: Unit, name: str, proposal: Proposal) -> Result:
    error = proposal.error
    assert error
    message = str(InputError(f"{name}: {error.cause}", unit.name, error.line))
    return Result(f"{unit.name}:{name}", "error", unit.isa.name, message, function=name)


def given_listing(order: WorkOrder, name: str) -> FunctionListing:
    unit = order.unit
    old = unit.definitions.get(name)
    return function_listing(unit, name, order.measure, old.function if old else None)


def _result(
    order: WorkOrder, title: str, name: str, proposal: Proposal, settled: Settled
) -> Optimized:
    before = after = given_listing(order, name)
    if proposal.candidates:
        new = settled.unit.definition(settled.unit.canonical(name))
        after = function_listing(settled.unit, new.name, order.measure, new.function)
    elif order.place == "alone":  # only this text has all the relocations
        code = function_listing(
            settled.unit, settled.unit.canonical(name), order.measure, None
        ).code
        before = after = replace(before, code=code)
    kept = proposal.kept and f"kept as it is, since {proposal.kept}"
    message = kept or ("" if proposal.candidates else proposal.message)
    timed = settled.timings.get(name) or (None if kept else _timed_as_given(order, name))
    return Optimized(
        title,
        "ok",
        order.unit.isa.name,
        message or (timed.message if timed else ""),
        round(proposal.seconds, 4),
        assumed=proposal.assumed,
        answers=(after,),
        original=before,
        cost_name=order.measure.name,
        stopped="timeout" if order.options.get("timeout") else "work",
        function=name,
        kept=bool(kept),
        measured=timed.measured if timed else None,
    )


def _timed_as_given(order: WorkOrder, name: str) -> Timed | None:
    if not is_native(order.options):
        return None
    function = order.unit.definition(name).function
    pre = precondition(order.unit.isa, order.options)
    return timed_function(function, function, order.contract(name)[0], pre)


def _total(unit: Unit, listings: Sequence[Listing]) -> FunctionListing:
    return FunctionListing(
        unit.isa,
        Code(b"".join(each.code.data for each in listings)),
        sum(each.cost for each in listings),
        texts={"intel": [], "att": []},
        count=sum(each.instructions for each in listings),
        size=sum(each.bytes for each in listings),
    )
