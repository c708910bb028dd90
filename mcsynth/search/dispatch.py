"""Code may test for a vector extension and branch around its use, and new code must do so too."""

from __future__ import annotations

from collections.abc import Mapping

from ..ir import with_forward_jumps
from ..machine import Cpu, Isa, Program
from ..machine.jumps import has_jumps
from ..machine.vectors import features_of_code
from ..spec.conditions import is_impossible
from ..term import FALSE, TRUE, Term


def guarded_extensions(isa: Isa, program: Program) -> dict[str, Term]:
    """Return the extensions that a program needs only on some paths, each with when it does."""
    needed = _needed(isa, program) if has_jumps(program) else {}
    return {feature: when for feature, when in needed.items() if when is not TRUE}


def bypasses_guard(isa: Isa, program: Program, guarded: Mapping[str, Term]) -> bool:
    """Whether a program may need one of the `guarded` extensions outside its condition."""
    needed = _needed(isa, program) if guarded else {}
    return not all(is_impossible(needed[x] & ~guarded[x]) for x in needed.keys() & guarded.keys())


def _needed(isa: Isa, program: Program) -> dict[str, Term]:
    cpu, needed = Cpu(isa), dict[str, Term]()
    for instruction in with_forward_jumps(isa, program) if features_of_code(program) else ():
        for feature in isa.implied(features_of_code((instruction,))):
            needed[feature] = needed.get(feature, FALSE) | cpu.guard
        cpu.run([instruction])
    return needed
