"""A function with no call, loop or opaque instruction as one spec, for the search."""

from __future__ import annotations

from dataclasses import replace

from ...errors import InputError
from ...ir import (
    END,
    Block,
    Contract,
    Function,
    lay_out,
    live_sets,
)
from ...machine import Access, Control, Isa, Program
from ...machine.liveness import Live
from ...spec import Spec
from ...spec.region import Region
from ...spec.spec import all_avoid
from ...term import TRUE, linear_form, offset


def simple_form(function: Function, contract: Contract) -> tuple[Spec, Program] | None:
    """Return the spec of a function without its return, and its code, if it has a spec.

    The frame is dead at the end, and no pointer from outside reaches it or the arguments.
    """
    isa, blocks, base = function.isa, function.blocks, function.isa.stack_pointer.initial
    if len({x.terminator for x in blocks.values() if not x.successors}) != 1 or any(
        block.control not in (Control.NEXT, Control.BRANCH, Control.RETURN)
        for block in blocks.values()
    ):
        return None
    open_ended = {at: Block(x.body, (END,)) for at, x in blocks.items() if not x.successors}
    program, has_red_zone = (
        lay_out(function.with_blocks(open_ended)),
        bool(contract.convention.red_zone),
    )
    try:
        spec = Region(isa, program, _live(isa, contract.live_out), has_red_zone=has_red_zone).spec()
    except InputError:
        return None
    own = {each: at for each in spec.allowed if (at := offset(each.address, base)) is not None}
    outside = [each for each in spec.allowed if each not in own]
    if any(base in linear_form(each.address)[0] for each in outside):
        return spec, program
    low = min(own.values(), default=0)
    span = base + low, max((at + each.size for each, at in own.items()), default=0) - low
    anytime = (Access(x.address, x.size, False, base) for x, at in own.items() if at > 0)
    return replace(
        spec,
        pre=spec.pre
        & (all_avoid((x for x in outside if x.writes or low < 0), span) if own else TRUE),
        free_bytes=tuple({(x.address, x.size): None for x, at in own.items() if x.writes and at}),
        allowed=tuple(dict.fromkeys((*spec.allowed, *anytime))),
    ), program


def _live(isa: Isa, live: Live) -> Live:
    sets = live_sets(isa)
    return sets.unpack(sets.pack(live) | sets.always)
