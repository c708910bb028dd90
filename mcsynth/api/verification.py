"""Verify and lift: what needs no search. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..proof import Proved, Refuted, Undecided, Verdict, check
from ..proof.checker import LONG
from ..spec import Spec, write_spec
from ..term import Valuation
from .code import GivenCode, require_same_frame
from .context import ContextOptions, spec_of_code, spec_of_text
from .given import listing_of, read_given
from .options import UNREAD, SearchOptions, since, time_left, until, validate
from .results import Lifted, Verified
from .sources import CodeLike, Source, SpecLike, as_source

_VERIFY_WORK = 60.0  # nominal seconds, without a time-out


def lift(
    code: CodeLike, *, function: str | None = None, **options: Unpack[ContextOptions]
) -> Lifted:
    """The spec of `code`, with no hint of its instructions."""
    start, source = time.perf_counter(), as_source(code, function)
    validate(options, ContextOptions)
    [given] = read_given([source], options)
    spec, assumption = spec_of_code(given, options)
    result = Lifted(source.title, "ok", given.isa.name, spec=write_spec(spec), assumed=assumption)
    return replace(result, seconds=since(start))


def verify(
    reference: SpecLike | CodeLike,
    code: CodeLike,
    *,
    function: str | None = None,
    timeout: float | None = None,
    **options: Unpack[ContextOptions],
) -> Verified:
    """May `code` stand for `reference`, which is a spec or code?"""
    start = time.perf_counter()
    validate(options, ContextOptions)
    validate({"timeout": timeout}, SearchOptions)
    first, second = (as_source(each, function).loaded() for each in (reference, code))
    listing = None
    with until(timeout, start):
        if function or first.function or second.function:
            first, second = _with_function_where_found(first, second)
        spec, assumption, original, candidate = _read_pair(first, second, options)
        listing = listing_of(candidate, "length")
    if not listing:
        return Verified(second.title, "undecided", message=UNREAD, seconds=since(start))
    timeout = time_left(timeout, start)
    budget = Budget(_VERIFY_WORK) if timeout is None else Budget(seconds=timeout)
    verdict: Verdict = Undecided("neither a proof nor a counterexample was found in the time")
    with cut_off(budget):
        is_long = original and len(original.snippet.program) > LONG
        earlier = check(spec, original.code, budget) if original and is_long else None
        verdict = check(spec, candidate.code, budget, earlier=earlier)
    result = Verified(second.title, "ok", spec.isa.name, candidate=listing, assumed=assumption)
    result = replace(result, seconds=since(start))
    if isinstance(verdict, Proved):
        return result
    if isinstance(verdict, Refuted):
        inputs, memory = _inputs(verdict.state, spec), verdict.state.memory
        return replace(
            result, status="refuted", message=verdict.reason, inputs=inputs, memory=memory
        )
    advice = "a longer --timeout, or more that is scratch or assumed, may help"
    return replace(result, status="undecided", message=f"{verdict.reason}; {advice}")


def _read_pair(
    first: Source, second: Source, options: ContextOptions
) -> tuple[Spec, str, GivenCode | None, GivenCode]:
    """Return the spec, what was assumed, the first input if it is code, and the second."""
    if first.holds_spec():
        spec, assumption = spec_of_text(first, options).spec, ""
        original, [candidate] = None, read_given([second], options | {"isa": spec.isa.name})
    else:
        original, candidate = read_given([first, second], options)
        require_same_frame(original, candidate)
        spec, assumption = spec_of_code(original, options)
    if candidate.doubt not in assumption:
        assumption = "; ".join(filter(None, [assumption, candidate.doubt]))
    return spec, assumption, original, candidate


def _with_function_where_found(*sources: Source) -> list[Source]:
    """Apply `--function` only to the inputs that have that function, if any has."""
    if not any(each.may_hold_function() for each in sources):
        return list(sources)
    return [each if each.may_hold_function() else replace(each, function=None) for each in sources]


def _inputs(state: Valuation, spec: Spec) -> tuple[tuple[str, int, int], ...]:
    """List a counterexample's registers and flags in order, then its other values."""
    order = {location.initial: index for index, location in enumerate(spec.isa.locations)}
    leaves = sorted(state.values, key=lambda leaf: (order.get(leaf, len(order)), leaf.name))
    return tuple((leaf.name, state.values[leaf], leaf.width) for leaf in leaves)
