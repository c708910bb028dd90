"""Synthesize and optimize. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Unpack

from ..errors import InputError
from ..machine.jumps import has_jumps
from ..spec import Spec, SpecFile
from .code import GivenCode
from .context import doubts, spec_of_code, spec_of_text
from .given import listing_of, read_given
from .hazards import is_atomic, needed_feature
from .options import (
    UNREAD,
    CostLike,
    SearchOptions,
    checked_cost,
    features_of,
    since,
    time_left,
    until,
    validate,
)
from .reading import likelier, load_unit, needs_no_unit, require_functions
from .results import Listing, Optimized, Synthesized
from .searching import SECONDS_TO_FINISH, padded, search_fields, stays
from .sources import CodeLike, Source, SpecLike, as_source

if TYPE_CHECKING:
    from ..unit import Unit


def synthesize(
    spec: SpecLike, *, cost: CostLike = "length", **options: Unpack[SearchOptions]
) -> Synthesized:
    """The cheapest code found that is proved to meet `spec`: a path, text or z3py expression."""
    start, source = time.perf_counter(), as_source(spec)
    validate(options, SearchOptions)
    file = None
    with until(options.get("timeout"), start):
        file = spec_of_text(source, options)
    if not file:
        return Synthesized(source.title, "undecided", message=UNREAD, seconds=since(start))
    return synthesize_read(source.title, file, cost, options, start)


def synthesize_read(
    name: str, file: SpecFile, cost: CostLike, options: SearchOptions, start: float
) -> Synthesized:
    """Synthesize a spec that is read already. Its time-out counts from `start`."""
    features = [*features_of(options), file.info.get("features", "")]
    options = options | {"features": features, "timeout": time_left(options.get("timeout"), start)}
    return Synthesized(name, **search_fields(file.spec, cost, options), seconds=since(start))


def optimize(
    code: CodeLike,
    *,
    cost: CostLike = "speed",
    function: str | None = None,
    generalize: bool = False,
    **options: Unpack[SearchOptions],
) -> Optimized:
    """Code that is proved to do the same and is cheaper, or else the same code.

    Of a file with several functions and no `function`, each has a result in `functions`. With
    `generalize`, cheaper code comes with the `rule` of which it is an example.
    """
    start, source = time.perf_counter(), as_source(code, function).loaded()
    validate(options, SearchOptions)
    timeout = options.get("timeout")
    snippet: _Snippet | InputError | None = None
    unit = None
    with until(timeout, start):
        snippet = _read_snippet(source, cost, options)
        unit = None if generalize else _read_unit(source, snippet, options)
        if isinstance(snippet, InputError) and not unit:
            raise snippet
    if unit:
        given = None if isinstance(snippet, InputError) or not snippet else snippet.given
        result = _optimize_unit(source, *unit, given, cost, start)
        return replace(result, seconds=since(start))
    if not isinstance(snippet, _Snippet):
        return Optimized(source.title, "undecided", message=UNREAD, seconds=since(start))
    given, original, spec, assumption = snippet
    options["timeout"] = time_left(timeout and timeout / 2 if generalize else timeout, start)
    if is_atomic(given):
        options["timeout"] = 0
    result = Optimized(
        source.title, **search_fields(spec, cost, options, original), original=original
    )
    result = _without_hazards(result, given, original, options)
    if generalize and result.answers and not result.interrupted:
        result = _with_rule(result, original, spec, timeout, start)
    return replace(result, assumed=assumption, seconds=since(start))


class _Snippet(NamedTuple):
    given: GivenCode
    original: Listing
    spec: Spec
    assumption: str


def _read_snippet(source: Source, cost: CostLike, options: SearchOptions) -> _Snippet | InputError:
    """Read code that has a spec. Other code may yet be a function."""
    if source.has_many_functions():
        return InputError("choose one of its functions with --function", source.name)
    try:
        [given] = read_given([source], options)
        spec, assumption = spec_of_code(given, options)
    except InputError as error:
        return error
    original = listing_of(given, checked_cost(cost), options.get("cpu"))
    original.lines("intel")  # done now, so that printing a long input counts in the time
    return _Snippet(given, original, spec, assumption)


def _read_unit(
    source: Source, snippet: _Snippet | InputError, options: SearchOptions
) -> tuple[Unit, SearchOptions] | None:
    given = snippet.given if isinstance(snippet, _Snippet) else None
    if given and (is_atomic(given) or needs_no_unit(given, source, options)):
        return None
    try:
        unit, options = load_unit(source, options, given.isa if given else None)
        require_functions(unit, source)
    except InputError as error:
        if isinstance(snippet, InputError):
            raise likelier(snippet, error, source) from None
        return None
    return unit, options


def _optimize_unit(
    source: Source,
    unit: Unit,
    options: SearchOptions,
    given: GivenCode | None,
    cost: CostLike,
    start: float,
) -> Optimized:
    from .functions import optimize_all, optimize_one, order_for
    from .simple_functions import optimize_simple
    from .units import chosen_functions

    unit.isa.forms_with(features_of(options))
    name, *others = chosen_functions(unit, source)
    is_whole = not source.function and (others or not unit.text)
    order, remark = order_for(source, unit, None if is_whole else name, cost, options)
    if is_whole:
        return optimize_all(order, start)
    if not source.function and not given and unit.text and not unit.text.is_converted:
        order, remark = replace(order, place="file"), ""
    result = optimize_simple(order, name, given, start) or optimize_one(order, name, start)
    assumed = "; ".join(filter(None, [result.assumed, *(doubts(given) if given else ())]))
    message = "; ".join(filter(None, [result.message, remark]))
    return replace(result, assumed=assumed, message=message, function=name)


def _without_hazards(
    result: Optimized, given: GivenCode, original: Listing, options: SearchOptions
) -> Optimized:
    """Give the input back if an answer meets the spec, but may still not stand for the input."""
    features = features_of(options)
    changed = [each.program for each in result.answers if each.code != original.code]
    needed = (needed_feature(given, each, features, options) for each in changed)
    if is_atomic(given):
        cause = "the function makes an atomic access, and the proof knows no other threads"
    elif feature := next(filter(None, needed), None):
        cause = f"the cheaper code that was found needs --features {feature}"
    else:
        return result
    size = options.get("max_bytes")
    result = replace(result, message=cause, optimal=False, measured=None)
    if not stays(original, [], size, options.get("max_cost")):
        return replace(result, status="undecided", answers=())
    kept = padded(original, size) if size is not None and options.get("pad") else original
    return replace(result, status="ok", answers=(kept,))


def _with_rule(
    result: Optimized, original: Listing, spec: Spec, timeout: float | None, start: float
) -> Optimized:
    from ..opt.rules.generalize import generalize
    from ..opt.rules.text import describe

    example = original.program, result.best.program
    if result.best.code == original.code:
        return replace(result, message="there is no rewrite to generalize")
    if any(map(has_jumps, example)):
        return replace(result, message="only code without jumps is generalized")
    try:
        with until(timeout, start, SECONDS_TO_FINISH):
            if rule := generalize(spec, *example, time_left(timeout, start)):
                return replace(result, rule=describe(rule, example))
    except KeyboardInterrupt:
        return replace(result, interrupted=True)
    return replace(result, message="no rule could be proved in the time")
