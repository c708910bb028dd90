"""Which inputs the time of some code may depend on. Cryptographers rely on there being no more."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache

from ..ir import with_forward_jumps
from ..machine import Cpu, Instruction, Isa, Program
from ..machine.liveness import values_written
from ..proof.spills import SpillingCpu
from ..spec import Spec
from ..term import Term, subterms
from ..term.operators import DIVISIONS, LOAD, SYMBOL


def exposed_inputs(spec: Spec, program: Program) -> set[Hashable]:
    """Return the registers and cells that reach an address, a division or a branch's condition."""
    cpu = SpillingCpu(spec.isa, *spec.temporaries) if spec.temporaries else Cpu(spec.isa)
    guards = [cpu.run([instruction]).guard for instruction in with_forward_jumps(spec.isa, program)]
    computed = subterms([*cpu.written.values(), cpu.memory])
    roots = [*guards, cpu.faults, *(each.address for each in cpu.accesses)]
    roots += (term for term in computed if term.op in DIVISIONS)
    terms = subterms(roots, known=_Loads())
    loads = (x for x in (*roots, *(arg for term in terms for arg in term.args)) if x.op is LOAD)
    registers = {term for term in terms if term.name and term.op is not SYMBOL}
    return {*((LOAD, each.args[1]) for each in loads), *registers} - {
        spec.isa.stack_pointer.initial
    }


def exposes_by_division(spec: Spec, old: Program, new: Program) -> bool:
    """Whether code whose addresses are known to stay the same divides further inputs."""
    has_division = any(divides(spec.isa, each) for each in new)
    return has_division and not exposed_inputs(spec, new) <= exposed_inputs(spec, old)


@lru_cache(maxsize=1 << 14)
def divides(isa: Isa, instruction: Instruction) -> bool:
    computed = subterms(values_written(isa, instruction).values())
    return any(term.op in DIVISIONS for term in computed)


class _Loads:
    def __contains__(self, term: object) -> bool:
        return isinstance(term, Term) and term.op is LOAD
