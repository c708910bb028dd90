"""The checker's and the validator's verdicts as results."""

from __future__ import annotations

from dataclasses import replace

from ..machine import Isa
from ..proof import Proved, Refuted, Undecided, Verdict
from .results import Verified

VERIFY_WORK = 60.0  # nominal seconds, without a time-out
NOT_IN_TIME = Undecided("neither a proof nor a counterexample was found in the time")


def verified(result: Verified, verdict: Verdict, isa: Isa) -> Verified:
    if isinstance(verdict, Proved):
        return result
    if isinstance(verdict, Refuted):
        shown = replace(result, inputs=_inputs(verdict, isa), memory=verdict.state.memory)
        return replace(shown, status="refuted", message=verdict.reason, lane=verdict.lane)
    advice = "a longer --timeout, or more that is scratch or assumed, may help"
    return replace(result, status="undecided", message=f"{verdict.reason}; {advice}")


def _inputs(verdict: Refuted, isa: Isa) -> tuple[tuple[str, int, int], ...]:
    """List a counterexample's registers and flags in order, then its other values.

    A vector register is shown as its narrowest part that has all the bits that count.
    """
    values, vectors = verdict.state.values, {at.initial: at for at in isa.vectors}
    order = {at.initial: index for index, at in enumerate(isa.locations + isa.vectors)}
    found = []
    for leaf in sorted(values, key=lambda leaf: (order.get(leaf, len(order)), leaf.name)):
        name, width = leaf.name, leaf.width
        if whole := vectors.get(leaf):
            bits = verdict.read.get(leaf, 0)
            part = next((x for x in isa.parts_of(whole) if not bits & leaf.ones & ~x.mask), whole)
            name, width = part.name, part.width
        found.append((name, values[leaf] & (1 << width) - 1, width))
    return tuple(found)
