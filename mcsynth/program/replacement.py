"""Checking code that replaces a region of a file. Files repeat themselves, so proofs are reused."""

from __future__ import annotations

import math
from dataclasses import replace

from ..budget import Budget
from ..machine import Code
from ..machine.liveness import written_by
from ..proof import Proved, Verdict, check
from ..spec.region import Region

_MOST_PROOFS = 1 << 13

# The claims that this process has proved. Nothing is added but by the checker.
_work_to_prove: dict[object, float] = {}


def check_replacement(region: Region, code: Code, budget: Budget, address: int = 0) -> Verdict:
    """Whether `code` may stand for the region. Raises `InputError` if either is not understood."""
    isa = region.isa
    both = region.body + isa.codec.decode(code, address).program
    written = {at for each in both for at in written_by(isa, each)}
    # What neither side writes is made live. That asks for no less, and more claims are then equal.
    live = {at: bits for at, bits in region.live_out.items() if bits}
    live |= {at: at.mask for at in isa.locations if at not in written}
    claim = replace(region, live_out=live)
    key = isa, claim.key, code, address
    if (work := _work_to_prove.get(key, math.inf)) < budget.work_left:
        budget.spend(work)  # as the proof did, so that counted work repeats exactly
        return Proved()
    verdict = check(claim.spec(), code, share := budget.share(math.inf), address)
    if isinstance(verdict, Proved):
        if len(_work_to_prove) >= _MOST_PROOFS:
            _work_to_prove.clear()
        _work_to_prove[key] = share.spent
    return verdict
