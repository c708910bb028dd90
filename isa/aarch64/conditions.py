"""The conditions on the flags."""

from collections.abc import Callable

from mcsynth.machine import Cpu
from mcsynth.term import TRUE, Term

from .registers import CF, NF, VF, ZF

# In the order of their codes. Each odd one negates the one before it, except the last.
CONDITIONS = tuple("eq ne hs lo mi pl vs vc hi ls ge lt gt le al nv".split())  # noqa: SIM905
ALWAYS = CONDITIONS.index("al")
SYNONYMS = {"cs": "hs", "cc": "lo"}

_HOLDS: tuple[Callable[[Cpu], Term], ...] = (
    lambda cpu: cpu[ZF],
    lambda cpu: cpu[CF],
    lambda cpu: cpu[NF],
    lambda cpu: cpu[VF],
    lambda cpu: ~(~cpu[CF] | cpu[ZF]),
    lambda cpu: ~(cpu[NF] ^ cpu[VF]),
    lambda cpu: ~(cpu[ZF] | (cpu[NF] ^ cpu[VF])),
)


def holds(cpu: Cpu, code: int) -> Term:
    if code >= ALWAYS:
        return TRUE
    condition = _HOLDS[code >> 1](cpu)
    return ~condition if code & 1 else condition
