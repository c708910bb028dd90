"""Synthesize and optimize. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..machine import Code, split_names
from ..machine.jumps import has_jumps
from ..spec import Spec, SpecFile
from .code import GivenCode
from .context import spec_of_code, spec_of_text
from .given import answer_in, listing_of, read_given
from .hazards import is_atomic, needed_feature
from .options import (
    UNREAD,
    CostLike,
    SearchOptions,
    checked_cost,
    since,
    time_left,
    until,
    validate,
)
from .results import Listing, Optimized, Synthesized
from .sources import CodeLike, SpecLike, as_source

if TYPE_CHECKING:
    from ..search import Outcome, Settings

_SECONDS_TO_FINISH = 0.75  # for work that watches the clock to hand over its best so far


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
    features = [*split_names(options.get("features") or ()), file.info.get("features", "")]
    options = options | {"features": features, "timeout": time_left(options.get("timeout"), start)}
    return Synthesized(name, **_search(file.spec, cost, options), seconds=since(start))


def optimize(
    code: CodeLike,
    *,
    cost: CostLike = "speed",
    function: str | None = None,
    generalize: bool = False,
    **options: Unpack[SearchOptions],
) -> Optimized:
    """Code that is proved to do the same and is cheaper, or else the same code.

    With `generalize`, cheaper code comes with the `rule` of which it is an example.
    """
    start, source = time.perf_counter(), as_source(code, function)
    validate(options, SearchOptions)
    timeout, spec = options.get("timeout"), None
    with until(timeout, start):
        [given] = read_given([source], options)
        original = listing_of(given, checked_cost(cost), options.get("cpu"))
        original.lines("intel")  # done now, so that printing a long input counts in the time
        spec, assumption = spec_of_code(given, options)
    if not spec:
        return Optimized(source.title, "undecided", message=UNREAD, seconds=since(start))
    options["timeout"] = time_left(timeout and timeout / 2 if generalize else timeout, start)
    if is_atomic(given):
        options["timeout"] = 0
    result = Optimized(source.title, **_search(spec, cost, options, original), original=original)
    result = _without_hazards(result, given, original, options)
    if generalize and result.answers and not result.interrupted:
        result = _with_rule(result, original, spec, timeout, start)
    return replace(result, assumed=assumption, seconds=since(start))


def _without_hazards(
    result: Optimized, given: GivenCode, original: Listing, options: SearchOptions
) -> Optimized:
    """Give the input back if an answer meets the spec, but may still not stand for the input."""
    features = [name.lower() for name in split_names(options.get("features") or ())]
    changed = [each.program for each in result.answers if each.code != original.code]
    needed = (needed_feature(given, each, features, options) for each in changed)
    if is_atomic(given):
        cause = "the function makes an atomic access, and the proof knows no other threads"
    elif feature := next(filter(None, needed), None):
        cause = f"the cheaper code that was found needs --features {feature}"
    else:
        return result
    size, result = options.get("max_bytes"), replace(result, message=cause, optimal=False)
    if not _stays(original, [], size, options.get("max_cost")):
        return replace(result, status="undecided", answers=())
    kept = _padded(original, size) if size is not None and options.get("pad") else original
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
        with until(timeout, start, _SECONDS_TO_FINISH):
            if rule := generalize(spec, *example, time_left(timeout, start)):
                return replace(result, rule=describe(rule, example))
    except KeyboardInterrupt:
        return replace(result, interrupted=True)
    return replace(result, message="no rule could be proved in the time")


def _search(
    spec: Spec, cost: CostLike, options: SearchOptions, original: Listing | None = None
) -> dict[str, Any]:
    """Search, and return the fields of a `Synthesized`. Answers keep the original's frame."""
    from ..search import Settings  # it takes a while, and bad input is refused sooner

    frame = original or Listing(spec.isa, Code(b""), 0)
    room, max_cost = options.get("max_bytes"), options.get("max_cost")
    if room is not None:
        room -= replace(frame, code=Code(b""), ends_in_return=True).bytes
        if room < 0:
            raise InputError(f"an empty function needs more than {options['max_bytes']} bytes")
    settings = Settings(
        cost=checked_cost(cost),
        cpu=options.get("cpu"),
        features=[name.lower() for name in split_names(options.get("features") or ())],
        max_cost=max_cost,
        max_bytes=room,
        timeout=options.get("timeout"),
        count=options.get("count") or 1,
        branches=options.get("branches", False),
        jobs=options.get("jobs") or 1,
    )
    outcome = _outcome(spec, settings, original, bool(options.get("no_cache")))
    answers = [
        answer_in(frame, each.code, each.price[0], settings.cost, settings.cpu)
        for each in outcome.answers
    ]
    answers.sort(key=lambda answer: answer.cost)
    if original and _stays(original, answers, options.get("max_bytes"), max_cost):
        answers, outcome = [original], replace(outcome, status="ok", message="")
    if (size := options.get("max_bytes")) is not None and options.get("pad"):
        answers = [_padded(answer, size) for answer in answers]
    return {
        "status": outcome.status,
        "isa": spec.isa.name,
        "message": outcome.message,
        "interrupted": outcome.stopped == "interrupted",
        "answers": tuple(answers),
        "cost_name": cost if isinstance(cost, str) else "custom",
        "optimal": outcome.optimal,
        "relation": spec.is_relation and not original,
        "searched": outcome.searched,
        "stopped": outcome.stopped,
        "counts": outcome.counts,
    }


def _outcome(spec: Spec, settings: Settings, original: Listing | None, no_cache: bool) -> Outcome:
    from ..search import Outcome, search

    if not original:
        return search(spec, settings)
    from ..opt.rules.cache import open_cache
    from ..opt.rules.remembered import remembered_search

    # The search stops by itself, but only after it has proved the code that it starts from.
    seconds = math.inf if settings.timeout is None else settings.timeout + _SECONDS_TO_FINISH
    with cut_off(Budget(seconds=seconds), _SECONDS_TO_FINISH):
        if no_cache:
            return search(spec, settings, original.program)
        return remembered_search(spec, settings, original.program, open_cache())
    cause = "the time ran out before the search began"
    return Outcome("undecided", message=cause, searched=f"nothing, as {cause}", stopped="timeout")


def _stays(
    original: Listing, answers: list[Listing], max_bytes: int | None, max_cost: float | None
) -> bool:
    """Whether the original is the answer: it meets the limits, and nothing is cheaper."""
    fits = original.bytes <= (math.inf if max_bytes is None else max_bytes)
    cheap = max_cost is None or original.cost <= max_cost
    gains = (_price(answer) < _price(original) for answer in answers)
    return fits and cheap and len(answers) <= 1 and not any(gains)


def _price(listing: Listing) -> tuple[float, int, int]:
    return listing.cost, listing.instructions, listing.bytes


def _padded(answer: Listing, size: int) -> Listing:
    return replace(answer, padding=answer.isa.codec.padding(size - answer.bytes))
