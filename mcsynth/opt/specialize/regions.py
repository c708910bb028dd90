"""Handing residual code to the window optimizer, with what its surroundings allow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...machine import Cpu, Location, Program
from ...machine.liveness import Live
from ...proof import Proved, check
from ...spec.region import Region
from ..windows import WindowOptimizer
from .code_model import fits_code_model
from .folding import FoldingCpu
from .residual_graph import Residual
from .routine import cell_at

_PROOF_WORK = 1.0  # nominal seconds


def optimized(
    optimizer: WindowOptimizer,
    body: Program,
    kept: Sequence[Residual],
    untouched: Live,
    division_work: float,
) -> Program:
    """Return cheaper code for `body`, which is the `kept` code with names for its addresses.

    The new code must also link, and look the same to other threads.
    """
    context, after = kept[0].effects.context, kept[-1].after
    if any(each.effects.is_pinned for each in kept):
        return body
    is_dead = (
        access.writes and not cpu.writes_outside and after.frame.isdisjoint(cpu.stored)
        for cpu in (each.effects for each in kept)
        for access in cpu.accesses
    )
    accesses = zip(Cpu(context.isa).run(body).accesses, is_dead, strict=True)
    dead = tuple(dict.fromkeys((each.address, each.size) for each, dead in accesses if dead))
    live = {**after.bits, **untouched}
    region = Region(context.isa, body, live, dead_bytes=dead, has_red_zone=False)
    found = optimizer.optimize(region, division_work)
    if not all(fits_code_model(context.routine.addresses, x) for x in set(found) - set(body)):
        return body
    if found == body or not any(each.effects.shared for each in kept):
        return found
    ordered = replace(region, frame=_frame_registers(kept[0].effects)).spec()
    verdict = check(ordered, context.isa.codec.encode(found), context.clock.share(_PROOF_WORK))
    return found if isinstance(verdict, Proved) else body


def _frame_registers(cpu: FoldingCpu) -> frozenset[Location]:
    """Return the registers that point into a private frame before an instruction."""
    assert cpu.isa.flow
    pointers = cpu.isa.stack_pointer, cpu.isa.flow().frame_pointer
    values = ((at, cpu.state.value(at) or at.initial) for at in pointers)
    return frozenset(at for at, value in values if cpu.context.is_private(cell_at(value)))
