"""`--cpu native`: nothing stays that measures slower than the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..ir import Contract, Function
from ..ir.layout import in_block_order
from ..machine.trial import Measured
from ..measure.finalists import Unmeasurable, time_functions, time_programs
from ..spec import Spec
from ..term import Term
from .results import Listing

_SLOWER = "cheaper code was found, but it measured slower on this processor"
_FAILED = "cheaper code was found, but it crashed or hung on this processor"


class Timed(NamedTuple):
    """`message` says why nothing was measured, or why code was dropped."""

    is_accepted: bool
    measured: Measured | None = None
    message: str = ""


def timed_answers(
    spec: Spec, original: Listing | None, answers: Sequence[Listing], by_speed: bool
) -> tuple[list[Listing], Timed]:
    """Return the answers that measure no slower than the original, the best first."""
    new = [each for each in answers if not original or each.code != original.code]
    old = (original or new[0]).program
    try:
        own, *times = time_programs(spec, old, [each.program for each in new])
    except Unmeasurable as reason:
        return [*answers], Timed(True, message=f"it was not timed, since {reason}")
    passed = [
        (each, time if original else time._replace(before=None))
        for each, time in zip(new, times, strict=True)
        if time and not (original and time.is_slower)
    ]
    if not passed:
        return [], Timed(False, own, (_SLOWER if any(times) else _FAILED) if new else "")
    passed.sort(key=lambda pair: pair[1].after if by_speed else 0)
    return [each for each, _ in passed], Timed(True, passed[0][1])


def timed_function(old: Function, new: Function, contract: Contract, pre: Term) -> Timed:
    others = [new] * (in_block_order(new) != in_block_order(old))
    try:
        own, *times = time_functions(old, others, contract, pre)
    except Unmeasurable as reason:
        return Timed(True, message=f"it was not timed, since {reason}")
    if not times or (times[0] and not times[0].is_slower):
        return Timed(True, times[0] if times else own)
    return Timed(False, own, _SLOWER if times[0] else _FAILED)
