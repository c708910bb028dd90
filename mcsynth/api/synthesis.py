"""Synthesize and optimize. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any, Unpack

from ..errors import InputError
from ..machine import Code, split_names
from ..spec import Spec, SpecFile
from .context import spec_of_code, spec_of_text
from .given import answer_in, listing_of, read_given
from .options import CostLike, SearchOptions, checked_cost, since, time_left, validate
from .results import Listing, Optimized, Synthesized
from .sources import CodeLike, SpecLike, as_source


def synthesize(
    spec: SpecLike, *, cost: CostLike = "length", **options: Unpack[SearchOptions]
) -> Synthesized:
    """The cheapest code found that is proved to meet `spec`: a path, text or z3py expression."""
    start, source = time.perf_counter(), as_source(spec)
    validate(options, SearchOptions)
    return synthesize_read(source.title, spec_of_text(source, options), cost, options, start)


def synthesize_read(
    name: str, file: SpecFile, cost: CostLike, options: SearchOptions, start: float
) -> Synthesized:
    """For a spec whose reading began at the time `start`."""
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
    [given] = read_given([source], options)
    original = listing_of(given, checked_cost(cost), options.get("cpu"))
    spec, assumption = spec_of_code(given, options)
    timeout = options.get("timeout")
    options["timeout"] = time_left(timeout and timeout / 2 if generalize else timeout, start)
    result = Optimized(source.title, **_search(spec, cost, options, original), original=original)
    if generalize and result.answers and not result.interrupted:
        result = _with_rule(result, spec, time_left(timeout, start))
    return replace(result, assumed=assumption, seconds=since(start))


def _with_rule(result: Optimized, spec: Spec, timeout: float | None) -> Optimized:
    from ..rewrite.generalize import generalize
    from ..rewrite.rule_text import describe

    example = result.original.program, result.best.program
    if result.best.code == result.original.code:
        return replace(result, message="there is no rewrite to generalize")
    try:
        rule = generalize(spec, *example, timeout)
    except KeyboardInterrupt:
        return replace(result, interrupted=True)
    if not rule:
        return replace(result, message="no rule could be proved in the time")
    return replace(result, rule=describe(rule, example))


def _search(
    spec: Spec, cost: CostLike, options: SearchOptions, original: Listing | None = None
) -> dict[str, Any]:
    """The fields of a `Synthesized`. Answers get the label and return of the `original`."""
    from ..search import Settings, search  # it takes a while, and bad input is refused sooner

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
    if original and not options.get("no_cache"):
        from ..rewrite.cache import open_cache
        from ..rewrite.remembered import remembered_search

        outcome = remembered_search(spec, settings, original.program, open_cache())
    else:
        outcome = search(spec, settings, original.program if original else None)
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


def _stays(
    original: Listing, answers: list[Listing], max_bytes: int | None, max_cost: float | None
) -> bool:
    """Code that meets the limits is changed only for a gain."""
    fits = original.bytes <= (math.inf if max_bytes is None else max_bytes)
    cheap = max_cost is None or original.cost <= max_cost
    gains = (_price(answer) < _price(original) for answer in answers)
    return fits and cheap and len(answers) <= 1 and not any(gains)


def _price(listing: Listing) -> tuple[float, int, int]:
    return listing.cost, listing.instructions, listing.bytes


def _padded(answer: Listing, size: int) -> Listing:
    return replace(answer, padding=answer.isa.codec.padding(size - answer.bytes))
