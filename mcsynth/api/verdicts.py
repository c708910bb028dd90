"""The checker's and the validator's verdicts as results."""

from __future__ import annotations

from dataclasses import replace

from ..machine import Isa
from ..proof import Proved, Refuted, Undecided, Verdict
from ..term import Valuation
from .results import Verified

VERIFY_WORK = 60.0  # nominal seconds, without a time-out
NOT_IN_TIME = Undecided("neither a proof nor a counterexample was found in the time")


def verified(result: Verified, verdict: Verdict, isa: Isa) -> Verified:
    if isinstance(verdict, Proved):
        return result
    if isinstance(verdict, Refuted):
        inputs, memory = _inputs(verdict.state, isa), verdict.state.memory
        return replace(
            result, status="refuted", message=verdict.reason, inputs=inputs, memory=memory
        )
    advice = "a longer --timeout, or more that is scratch or assumed, may help"
    return replace(result, status="undecided", message=f"{verdict.reason}; {advice}")


def _inputs(state: Valuation, isa: Isa) -> tuple[tuple[str, int, int], ...]:
    """List a counterexample's registers and flags in order, then its other values."""
    order = {location.initial: index for index, location in enumerate(isa.locations)}
    leaves = sorted(state.values, key=lambda leaf: (order.get(leaf, len(order)), leaf.name))
    return tuple((leaf.name, state.values[leaf], leaf.width) for leaf in leaves)
