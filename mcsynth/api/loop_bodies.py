"""Code that is given as a snippet, but is plainly the body of a loop."""

from __future__ import annotations

from ..ir.loops import induction_steps
from ..machine import Cost, Program
from ..machine.jumps import has_jumps
from ..spec import Spec
from ..term import leaves

_LEAST_GAIN = 1.02  # the simulator's figures are no finer than that


def is_loop_body(spec: Spec, program: Program) -> bool:
    """Whether code steps a register through memory, and leaves a test of it in the flags."""
    isa, addresses = spec.isa, {*leaves(each.address for each in spec.allowed)}
    flags = (spec.goals[at] for at in isa.status_flags)
    tested = {*leaves(goal.value for goal in flags if not goal.is_free)}
    if has_jumps(program) or not (addresses & tested) - {isa.stack_pointer.initial}:
        return False
    steps = (at for at in induction_steps(isa, program) if at is not isa.stack_pointer)
    return any(at.initial in addresses & tested and spec.goals[at].is_exact for at in steps)


def gains_in_a_loop(old: Program, new: Program, cost: Cost) -> bool:
    return cost.per_iteration(new) * _LEAST_GAIN < cost.per_iteration(old)
