"""Conditions on the flags, and the instructions that test one."""

from collections.abc import Callable

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import Term, ite, zext

from ..registers import CF, OF, PF, SF, ZF
from ..table import NO_BYTES, instruction

# The spellings of a condition, those of its opposite, and when it holds. The first is canonical.
_CONDITIONS: tuple[tuple[str, str, Callable[[Cpu], Term]], ...] = (
    ("e z", "ne nz", lambda cpu: cpu[ZF]),
    ("b c nae", "ae nc nb", lambda cpu: cpu[CF]),
    ("l nge", "ge nl", lambda cpu: cpu[SF] ^ cpu[OF]),
    ("be na", "a nbe", lambda cpu: cpu[CF] | cpu[ZF]),
    ("le ng", "g nle", lambda cpu: cpu[ZF] | (cpu[SF] ^ cpu[OF])),
    ("s", "ns", lambda cpu: cpu[SF]),
    ("o", "no", lambda cpu: cpu[OF]),
    ("p pe", "np po", lambda cpu: cpu[PF]),
)

CANONICAL_MNEMONICS: dict[str, str] = {}
CONDITIONS: dict[str, tuple[list[str], Callable[[Cpu], Term]]] = {}  # by canonical spelling


def _declare(spellings: list[str], holds: Callable[[Cpu], Term], negated: bool) -> None:
    def condition(cpu: Cpu) -> Term:
        return ~holds(cpu) if negated else holds(cpu)

    @instruction("r, rm", widths=NO_BYTES, name=f"cmov{spellings[0]}")
    def cmovcc(cpu: Cpu, dst: Location, src: Operand) -> None:
        cpu[dst] = ite(condition(cpu), cpu[src], cpu[dst])

    @instruction("rm", widths=[8], name=f"set{spellings[0]}")
    def setcc(cpu: Cpu, dst: Operand) -> None:
        cpu[dst] = zext(condition(cpu), 8)

    CONDITIONS[spellings[0]] = spellings, condition
    for stem in ("cmov", "set"):
        CANONICAL_MNEMONICS.update({stem + other: stem + spellings[0] for other in spellings[1:]})


for _names, _opposites, _holds in _CONDITIONS:
    _declare(_names.split(), _holds, negated=False)
    _declare(_opposites.split(), _holds, negated=True)
