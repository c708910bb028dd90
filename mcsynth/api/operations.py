"""Synthesize, optimize, lift and verify. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError, suggestion
from ..machine import Code, Cost, Program, split_names
from ..proof import Proved, Refuted, Undecided, Verdict, check
from ..proof.checker import LONG
from ..spec import Spec, SpecFile, write_spec
from ..term import Valuation
from .code import GivenCode, read_code, require_same_frame
from .context import ContextOptions, Names, clobbering, spec_of_code, spec_of_text
from .results import Lifted, Listing, Optimized, Synthesized, Verified
from .sources import CodeLike, Source, SpecLike, as_source

CostLike = str | Callable[[Program], float]

_SECONDS_TO_LOAD = 0.3
_VERIFY_WORK = 60.0  # nominal seconds, without a time-out


class SearchOptions(ContextOptions, total=False):
    features: Names | None
    cpu: str | None
    max_cost: float | None
    max_bytes: int | None
    pad: bool
    branches: bool
    count: int
    timeout: float | None
    jobs: int
    no_cache: bool


_LEAST = {"max_cost": 0, "max_bytes": 0, "count": 1, "timeout": 0, "jobs": 1, "stack_scratch": 0}
_MOST_PADDING = 1 << 20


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
    options = options | {"features": features, "timeout": _left(options.get("timeout"), start)}
    return Synthesized(name, **_search(file.spec, cost, options), seconds=_since(start))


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
    [given] = _read_code([source], options)
    original = _listing(given, _checked(cost), options.get("cpu"))
    spec, assumption = spec_of_code(given, options)
    timeout = options.get("timeout")
    options["timeout"] = _left(timeout and timeout / 2 if generalize else timeout, start)
    result = Optimized(source.title, **_search(spec, cost, options, original), original=original)
    if generalize and result.answers and not result.interrupted:
        result = _with_rule(result, spec, _left(timeout, start))
    return replace(result, assumed=assumption, seconds=_since(start))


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


def lift(
    code: CodeLike, *, function: str | None = None, **options: Unpack[ContextOptions]
) -> Lifted:
    """The spec of `code`, with no hint of its instructions."""
    start, source = time.perf_counter(), as_source(code, function)
    validate(options, ContextOptions)
    [given] = _read_code([source], options)
    spec, assumption = spec_of_code(given, options)
    result = Lifted(source.title, "ok", given.isa.name, spec=write_spec(spec), assumed=assumption)
    return replace(result, seconds=_since(start))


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
    if function or first.function or second.function:
        first, second = _with_function_where_found(first, second)
    if first.holds_spec():
        spec, assumption = spec_of_text(first, options).spec, ""
        original, [candidate] = None, _read_code([second], options | {"isa": spec.isa.name})
    else:
        original, candidate = _read_code([first, second], options)
        require_same_frame(original, candidate)
        spec, assumption = spec_of_code(original, options)
    if candidate.doubt not in assumption:
        assumption = "; ".join(filter(None, [assumption, candidate.doubt]))
    timeout = _left(timeout, start)
    budget = Budget(_VERIFY_WORK) if timeout is None else Budget(seconds=timeout)
    listing = _listing(candidate, "length")
    verdict: Verdict = Undecided("neither a proof nor a counterexample was found in the time")
    with cut_off(budget):
        is_long = original and len(original.snippet.program) > LONG
        earlier = check(spec, original.code, budget) if original and is_long else None
        verdict = check(spec, listing.code, budget, earlier=earlier)
    result = Verified(second.title, "ok", spec.isa.name, candidate=listing, assumed=assumption)
    result = replace(result, seconds=_since(start))
    if isinstance(verdict, Proved):
        return result
    if isinstance(verdict, Refuted):
        inputs, memory = _inputs(verdict.state, spec), verdict.state.memory
        return replace(
            result, status="refuted", message=verdict.reason, inputs=inputs, memory=memory
        )
    advice = "a longer --timeout, or more that is scratch or assumed, may help"
    return replace(result, status="undecided", message=f"{verdict.reason}; {advice}")


def _with_function_where_found(*sources: Source) -> list[Source]:
    """One of the two may be a whole file, and the other a spec or just the function's code."""
    if not any(each.may_hold_function() for each in sources):
        return list(sources)
    return [each if each.may_hold_function() else replace(each, function=None) for each in sources]


def validate(options: Mapping[str, Any], kind: type) -> None:
    for name, value in options.items():
        if name not in kind.__annotations__:
            hint = suggestion("pre" if name == "assume" else name, kind.__annotations__)
            raise TypeError(f"unexpected keyword {name!r}{hint}")
        if name in _LEAST and value is not None:
            _require_number(name, value)
    if options.get("pad") and options.get("max_bytes") is None:
        raise InputError("--pad needs --max-bytes, the size to fill")
    if options.get("pad") and options["max_bytes"] > _MOST_PADDING:
        raise InputError(f"--pad fills at most {_MOST_PADDING} bytes")


def _require_number(name: str, value: Any) -> None:
    is_whole = name not in ("max_cost", "timeout")
    if not (isinstance(value, Integral if is_whole else Real) and float(value) >= _LEAST[name]):
        number = "a whole number" if is_whole else "a number"
        raise InputError(f"{name} must be {number} of at least {_LEAST[name]}, not {value!r}")


def _checked(cost: CostLike) -> CostLike:
    """Not an `InputError`, which the search takes for a program that cannot be encoded."""
    if not callable(cost):
        return str(cost)

    def checked(program: Program) -> float:
        value = cost(program)
        if not isinstance(value, Real) or math.isnan(value):
            raise TypeError(f"the cost function must return a number, not {value!r}")
        return value

    return checked


def _read_code(sources: list[Source], options: ContextOptions) -> list[GivenCode]:
    return read_code(
        sources, options.get("isa"), lambda isa: clobbering(isa, options), keeps_frame=True
    )


def _listing(given: GivenCode, cost: CostLike, cpu: str | None = None) -> Listing:
    code, snippet = given.code, given.snippet
    price = len(code.data) if cost == "size" else Cost.of(given.isa, cost, cpu)(snippet.program)
    frame = snippet.returns, given.label, snippet.lands, snippet.pops
    return Listing(given.isa, code, price, b"", *frame)


def _search(
    spec: Spec, cost: CostLike, options: SearchOptions, original: Listing | None = None
) -> dict[str, Any]:
    """The fields of a `Synthesized`. Answers get the label and return of the `original`."""
    from ..search import Settings, search  # lift and verify start faster without it

    frame = original or Listing(spec.isa, Code(b""), 0)
    room, max_cost = options.get("max_bytes"), options.get("max_cost")
    if room is not None:
        room -= frame.bytes - len(frame.code.data)
        if room < 0:
            raise InputError(f"an empty function needs more than {options['max_bytes']} bytes")
    settings = Settings(
        cost=_checked(cost),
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
    answers = [replace(frame, code=each.code, cost=each.price[0]) for each in outcome.answers]
    if original and _stays(original, answers, room, max_cost):
        answers, outcome = [original], replace(outcome, status="ok", message="")
    if room is not None and options.get("pad"):
        answers = [_padded(answer, room) for answer in answers]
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
    original: Listing, answers: list[Listing], room: int | None, max_cost: float | None
) -> bool:
    """Code that meets the limits is changed only for a gain."""
    fits = len(original.code.data) <= (math.inf if room is None else room)
    cheap = max_cost is None or original.cost <= max_cost
    gains = (_price(answer) < _price(original) for answer in answers)
    return fits and cheap and len(answers) <= 1 and not any(gains)


def _price(listing: Listing) -> tuple[float, int, int]:
    return listing.cost, listing.instructions, listing.bytes


def _padded(answer: Listing, size: int) -> Listing:
    return replace(answer, padding=answer.isa.codec.padding(size - len(answer.code.data)))


def _inputs(state: Valuation, spec: Spec) -> tuple[tuple[str, int, int], ...]:
    """Registers and flags in the target's order, then symbols and undefined values."""
    order = {location.initial: index for index, location in enumerate(spec.isa.locations)}
    leaves = sorted(state.values, key=lambda leaf: (order.get(leaf, len(order)), leaf.name))
    return tuple((leaf.name, state.values[leaf], leaf.width) for leaf in leaves)


def _left(timeout: float | None, start: float) -> float | None:
    """A short time-out is not used up by loading the target, but long reading counts."""
    return timeout and max(0, timeout - max(0, _since(start) - _SECONDS_TO_LOAD))


def _since(start: float) -> float:
    return time.perf_counter() - start
