"""Running the search under the options, and turning what it finds into listings."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..machine import Code, Cost
from ..machine.references import has_room_for_pool
from ..machine.vectors import features_of_code
from ..spec import Spec
from .given import answer_in
from .loop_bodies import gains_in_a_loop, is_loop_body
from .options import CostLike, SearchOptions, checked_cost, features_of, is_native
from .packs import packs_for
from .results import Listing

if TYPE_CHECKING:
    from ..search import Outcome, Settings

SECONDS_TO_FINISH = 0.75  # for work that watches the clock to hand over its best so far
_FINALISTS, _SECONDS_TO_MEASURE = 5, 1.0
_VECTOR_EFFORT = 2  # times the usual work after an answer, as there are many more forms to try
_NO_GAIN_IN_A_LOOP = "as the body of a loop, which it seems to be, no other code was found faster"


def search_fields(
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
    if spec.has_vectors and room is None and not options.get("no_pool"):
        known = spec.references
        spec = replace(spec, may_pool=known is None or has_room_for_pool(spec.isa, known))
    count, timeout = options.get("count") or 1, options.get("timeout")
    if is_timed := is_native(options) and timeout != 0:
        timeout = timeout and max(timeout * 0.75, timeout - _SECONDS_TO_MEASURE)
    settings = Settings(
        cost=checked_cost(cost),
        cpu=options.get("cpu"),
        features=features_of(options),
        packs=packs_for(spec.isa, options.get("rules")),
        max_cost=max_cost,
        max_bytes=room,
        timeout=timeout,
        count=max(count, _FINALISTS * is_timed),
        spare=max(_FINALISTS * is_timed - count, 0),
        branches=options.get("branches", False),
        jobs=options.get("jobs") or 1,
    ).with_features(spec.features)
    if not spec.is_scalar or (original and features_of_code(original.program)):
        settings = replace(settings, work_after_answer=settings.work_after_answer * _VECTOR_EFFORT)
    outcome = _outcome(spec, settings, original, bool(options.get("no_cache")))
    answers = [
        answer_in(frame, each.code, each.price[0], settings.cost, settings.cpu)
        for each in outcome.answers
    ]
    answers.sort(key=lambda answer: answer.cost)
    measured, remark = None, ""
    limits = (options.get("max_bytes"), max_cost)
    fallback = original if original and stays(original, [], *limits) else None
    if fallback and count == 1:
        answers = [each for each in answers if price(each) < price(fallback)]
        if answers and cost == "speed" and is_loop_body(spec, fallback.program):
            model = Cost(spec.isa, "speed", cpu=settings.cpu)
            answers = [x for x in answers if gains_in_a_loop(fallback.program, x.program, model)]
            outcome = outcome if answers else replace(outcome, optimal=False)
            remark = "" if answers else _NO_GAIN_IN_A_LOOP
    if is_timed and (answers or original) and outcome.stopped != "interrupted":
        from .measuring import timed_answers

        kept, (_, measured, message) = timed_answers(spec, original, answers, cost == "speed")
        if kept[:1] != answers[:1]:
            outcome = replace(outcome, optimal=False)
        if answers and not kept:
            outcome = replace(outcome, status="undecided", message=message)
        answers, remark = kept[:count], message or remark
    if original and stays(original, answers, *limits):
        answers, outcome = [original], replace(outcome, status="ok", message="")
    if (size := options.get("max_bytes")) is not None and options.get("pad"):
        answers = [padded(answer, size) for answer in answers]
    return {
        "status": outcome.status,
        "isa": spec.isa.name,
        "message": outcome.message or remark,
        "measured": measured,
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
    from ..opt.rules.start import after_rules

    # The search stops by itself, but only after it has proved the code that it starts from.
    seconds = math.inf if settings.timeout is None else settings.timeout + SECONDS_TO_FINISH
    with cut_off(Budget(seconds=seconds), SECONDS_TO_FINISH):
        if no_cache:
            return search(spec, settings, after_rules(spec, settings, original.program))
        return remembered_search(spec, settings, original.program, open_cache())
    cause = "the time ran out before the search began"
    return Outcome("undecided", message=cause, searched=f"nothing, as {cause}", stopped="timeout")


def stays(
    original: Listing, answers: list[Listing], max_bytes: int | None, max_cost: float | None
) -> bool:
    """Whether the original is the answer: it meets the limits, and nothing is cheaper."""
    fits = original.bytes <= (math.inf if max_bytes is None else max_bytes)
    cheap = max_cost is None or original.cost <= max_cost
    gains = (price(answer) < price(original) for answer in answers)
    return fits and cheap and len(answers) <= 1 and not any(gains)


def price(listing: Listing) -> tuple[float, int, int]:
    return listing.cost, listing.instructions, listing.bytes


def padded(answer: Listing, size: int) -> Listing:
    return replace(answer, padding=answer.isa.codec.padding(size - answer.bytes))
