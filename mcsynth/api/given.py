"""The user's code, read under the options and shown as a result."""

from __future__ import annotations

from ..machine import Cost
from .code import GivenCode, read_code
from .context import ContextOptions, clobbering
from .options import CostLike
from .results import Listing
from .sources import Source


def read_given(sources: list[Source], options: ContextOptions) -> list[GivenCode]:
    return read_code(
        sources, options.get("isa"), lambda isa: clobbering(isa, options), keeps_frame=True
    )


def listing_of(given: GivenCode, cost: CostLike, cpu: str | None = None) -> Listing:
    code, snippet = given.code, given.snippet
    price = len(code.data) if cost == "size" else Cost.of(given.isa, cost, cpu)(snippet.program)
    frame = snippet.returns, given.label, snippet.lands, snippet.pops
    return Listing(given.isa, code, price, b"", *frame)
