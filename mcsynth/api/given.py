"""The user's code, read under the options and shown as a result."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..machine import Code, Cost, Isa, Program
from ..machine.jumps import destination
from ..machine.pools import pool_size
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
    """Return the code as it was given, with each return where it stood."""
    isa, snippet = given.isa, given.snippet
    program, early = snippet.program, snippet.early_returns
    ends_in_return = _reaches_end(isa, program, early)
    if given.given_bytes is None:
        code = _with_returns(isa, program, early, snippet.pops)
    elif snippet.returns and ends_in_return:
        *_, (last, _, _) = isa.codec.sweep(given.given_bytes.data)
        code = Code(given.given_bytes.data[:last], given.given_bytes.relocations)
    else:
        code = given.given_bytes
    frame = snippet.returns, given.label, snippet.lands, snippet.pops, ends_in_return
    return _priced(Listing(isa, code, 0, b"", *frame), program, cost, cpu)


def answer_in(frame: Listing, code: Code, price: float, cost: CostLike, cpu: str | None) -> Listing:
    """Put proved code between the landing mark and the return of `frame`.

    Jumps to that return become returns themselves, unless that takes more bytes.
    """
    isa, plain = frame.isa, replace(frame, code=code, cost=price, ends_in_return=True)
    program = plain.program if frame.returns else ()
    early = [at for at in _jumps_to_end(program) if _always_jumps(isa, program, at)]
    if not early:
        return plain
    code, ends = _with_returns(isa, program, early, frame.pops), _reaches_end(isa, program, early)
    returning = _priced(replace(plain, code=code, ends_in_return=ends), program, cost, cpu)
    # The new bytes are right because they read back as the very program that was proved.
    return returning if returning.bytes <= plain.bytes and returning.program == program else plain


def _priced(listing: Listing, program: Program, cost: CostLike, cpu: str | None) -> Listing:
    """Set the cost, which leaves out one return: the final one, or else an early one."""
    if cost == "size":
        empty = replace(listing, code=Code(b""), ends_in_return=True)
        return replace(listing, cost=listing.bytes - empty.bytes + pool_size(program))
    if isinstance(cost, str) and not listing.ends_in_return:
        last = _jumps_to_end(program)[-1]
        program = program[:last] + program[last + 1 :]
    return replace(listing, cost=Cost.of(listing.isa, cost, cpu)(program))


def _with_returns(isa: Isa, program: Program, early: Collection[int], pops: int) -> Code:
    if early and isa.branching:
        leave = isa.branching.returning(pops)
        program = tuple(leave if at in early else each for at, each in enumerate(program))
    return isa.codec.encode(program)


def _jumps_to_end(program: Program) -> list[int]:
    return [at for at, each in enumerate(program) if destination(each, at) == len(program)]


def _always_jumps(isa: Isa, program: Program, index: int) -> bool:
    return bool(isa.branching and program and program[index].form is isa.branching.always)


def _reaches_end(isa: Isa, program: Program, early: Collection[int]) -> bool:
    """Whether control gets past the last instruction, once the `early` jumps are returns."""
    if not early or not _always_jumps(isa, program, -1):
        return True
    return any(at not in early for at in _jumps_to_end(program))
