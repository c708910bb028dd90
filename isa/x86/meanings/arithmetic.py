"""Addition and subtraction."""

from functools import partial

from mcsynth.machine import Address, Cpu, Location, Operand
from mcsynth.term import FALSE, Term, bit, const, eq, msb, ult, zext

from ..registers import AF, CF, OF
from ..table import WORDS, instruction
from .flags import set_result_flags

BINARY = ("r, r", "r, imm", "r, m", "m, r", "m, imm")


def _sum(cpu: Cpu, a: Term, b: Term, carry: Term = FALSE, sets_carry: bool = True) -> Term:
    total = a + b + zext(carry, a.width)
    set_result_flags(cpu, total)
    cpu[OF] = msb((a ^ total) & (b ^ total))
    cpu[AF] = bit(a ^ b ^ total, 4)
    if sets_carry:
        cpu[CF] = ult(total, a) | carry & eq(total, a)
    return total


def _difference(cpu: Cpu, a: Term, b: Term, borrow: Term = FALSE, sets_carry: bool = True) -> Term:
    difference = a - b - zext(borrow, a.width)
    set_result_flags(cpu, difference)
    cpu[OF] = msb((a ^ b) & (a ^ difference))
    cpu[AF] = bit(a ^ b ^ difference, 4)
    if sets_carry:
        cpu[CF] = ult(a, b) | borrow & eq(a, b)
    return difference


@instruction(*BINARY)
def add(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _sum(cpu, cpu[dst], cpu[src])


@instruction(*BINARY)
def sub(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _difference(cpu, cpu[dst], cpu[src])


@instruction(*BINARY)
def cmp(cpu: Cpu, left: Operand, right: Operand) -> None:
    _difference(cpu, cpu[left], cpu[right])


@instruction("rm")
def inc(cpu: Cpu, dst: Operand) -> None:
    cpu[dst] = _sum(cpu, cpu[dst], const(1, dst.width), sets_carry=False)


@instruction("rm")
def dec(cpu: Cpu, dst: Operand) -> None:
    cpu[dst] = _difference(cpu, cpu[dst], const(1, dst.width), sets_carry=False)


@instruction("rm")
def neg(cpu: Cpu, dst: Operand) -> None:
    cpu[dst] = _difference(cpu, const(0, dst.width), cpu[dst])


@instruction(*BINARY)
def adc(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _sum(cpu, cpu[dst], cpu[src], cpu[CF])


@instruction(*BINARY)
def sbb(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _difference(cpu, cpu[dst], cpu[src], cpu[CF])


@instruction("rm, r")
def xadd(cpu: Cpu, dst: Operand, src: Location) -> None:
    before = cpu[dst]
    total = _sum(cpu, before, cpu[src])
    if isinstance(dst, Address):  # its address may hold the source register
        cpu[dst], cpu[src] = total, before
    else:
        cpu[src], cpu[dst] = before, total


def _add_through(flag: Location, cpu: Cpu, dst: Location, src: Operand) -> None:
    """Add with one flag as the carry, and leave the other flags alone."""
    a, carry = cpu[dst], cpu[flag]
    cpu[dst] = total = a + cpu[src] + zext(carry, a.width)
    cpu[flag] = ult(total, a) | carry & eq(total, a)


for _name, _flag in ("adcx", CF), ("adox", OF):
    instruction("r, rm", widths=WORDS, name=_name, feature="adx")(partial(_add_through, _flag))
