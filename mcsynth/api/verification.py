"""Verify and lift: what needs no search. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..proof import Verdict, check
from ..proof.checker import LONG
from ..spec import Spec, write_spec
from .code import GivenCode, depends_on_place, require_same_constants, require_same_frame
from .context import ContextOptions, spec_of_code, spec_of_text
from .given import listing_of, read_given
from .options import UNREAD, SearchOptions, since, time_left, until, validate
from .reading import likelier, load_unit, needs_no_unit, require_functions
from .results import Lifted, Verified
from .sources import CodeLike, Source, SpecLike, as_source
from .verdicts import NOT_IN_TIME, VERIFY_WORK, verified

_Pair = tuple[Spec, str, GivenCode | None, GivenCode]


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
    jobs: int = 1,
    **options: Unpack[ContextOptions],
) -> Verified:
    """May `code` stand for `reference`, which is a spec or code?

    Of files with several functions and no `function`, each has a result in `functions`.
    """
    start = time.perf_counter()
    validate(options, ContextOptions)
    validate({"timeout": timeout, "jobs": jobs}, SearchOptions)
    first, second = (as_source(each, function).loaded() for each in (reference, code))
    listing = loaded = None
    with until(timeout, start):
        if function or first.function or second.function:
            first, second = _with_function_where_found(first, second)
        pair = _read_pair(first, second, options)
        if not (loaded := _load_units(first, second, pair, options)):
            if isinstance(pair, InputError):
                raise pair
            spec, assumption, original, candidate = pair
            are_texts = original and not (original.given_bytes or candidate.given_bytes)
            if are_texts and candidate.code.relocations:
                require_same_constants(candidate, first.text(), second.text())
            listing = listing_of(candidate, "length")
    if loaded:
        from .function_verification import Comparison, verify_functions

        return verify_functions(Comparison(first, second, loaded), timeout, jobs, start)
    if not listing:
        return Verified(second.title, "undecided", message=UNREAD, seconds=since(start))
    timeout = time_left(timeout, start)
    budget = Budget(VERIFY_WORK) if timeout is None else Budget(seconds=timeout)
    verdict: Verdict = NOT_IN_TIME
    with cut_off(budget):
        is_long = original and len(original.snippet.program) > LONG
        earlier = check(spec, original.code, budget) if original and is_long else None
        verdict = check(spec, candidate.code, budget, earlier=earlier)
    result = Verified(second.title, "ok", spec.isa.name, candidate=listing, assumed=assumption)
    return verified(replace(result, seconds=since(start)), verdict, spec.isa)


def _read_pair(first: Source, second: Source, options: ContextOptions) -> _Pair | InputError:
    """Return the spec, what was assumed, the first input if it is code, and the second."""
    if first.holds_spec():
        spec, assumption = spec_of_text(first, options).spec, ""
        original, [candidate] = None, read_given([second], options | {"isa": spec.isa.name})
    elif first.has_many_functions():
        return InputError("choose one of its functions with --function", first.name)
    else:
        try:
            original, candidate = read_given([first, second], options)
            spec, assumption = spec_of_code(original, options)
        except InputError as error:
            return error
        require_same_frame(original, candidate)
    if candidate.doubt not in assumption:
        assumption = "; ".join(filter(None, [assumption, candidate.doubt]))
    return spec, assumption, original, candidate


def _load_units(
    first: Source, second: Source, pair: _Pair | InputError, options: ContextOptions
) -> ContextOptions | None:
    """Return the options under which both inputs load, if they are to be taken as functions."""
    isa = None
    if not isinstance(pair, InputError):
        spec, _, original, candidate = pair
        if not original or not (original.snippet.returns and candidate.snippet.returns):
            return None
        sides, isa = ((original, first), (candidate, second)), spec.isa
        if all(needs_no_unit(given, source, options) for given, source in sides):
            return None
        if any(depends_on_place(given) for given, _ in sides):
            return None
    for source in first, second:
        try:
            unit, options = load_unit(source, options, isa)
            require_functions(unit, source)
        except InputError as error:
            if isinstance(pair, InputError):
                is_past = source is second and pair.file in (first.name, first.title)
                raise error if is_past else likelier(pair, error, source) from None
            return None
        isa = unit.isa
    return options


def _with_function_where_found(*sources: Source) -> list[Source]:
    """Apply `--function` only to the inputs that have that function, if any has."""
    if not any(each.may_hold_function() for each in sources):
        return list(sources)
    return [each if each.may_hold_function() else replace(each, function=None) for each in sources]
