"""Bitwise logic, extension, shifts, and rotation under a mask."""

from collections.abc import Callable

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import Term, ashr, const, eq, extract, ite, leading_zeros, msb, sext, ult

from .registers import CA
from .table import BIT, UNSIGNED, R, instruction

_ONES = const(-1, 32)


def _declare(name: str, operation: Callable[[Term, Term], Term], immediate: bool = False) -> None:
    @instruction(R, R, R, name=name, record=True)
    def meaning(cpu: Cpu, dst: Location, a: Location, b: Operand) -> None:
        cpu[dst] = operation(cpu[a], cpu[b])

    def shifted(cpu: Cpu, dst: Location, a: Location, upper: Term) -> None:
        meaning(cpu, dst, a, upper << 16)

    for suffix, each in (("i", meaning), ("is", shifted)) if immediate else ():
        records = name == "and"  # there is no other way to say it
        instruction(R, R, UNSIGNED, name=name + suffix, plain=not records, record=records)(each)


_declare("or", lambda a, b: a | b, immediate=True)
_declare("and", lambda a, b: a & b, immediate=True)
_declare("xor", lambda a, b: a ^ b, immediate=True)
_declare("andc", lambda a, b: a & ~b)
_declare("orc", lambda a, b: a | ~b)
_declare("nor", lambda a, b: ~(a | b))
_declare("nand", lambda a, b: ~(a & b))
_declare("eqv", lambda a, b: ~(a ^ b))
_declare("slw", lambda a, count: a << (count & 63))
_declare("srw", lambda a, count: a >> (count & 63))


@instruction(R, R, record=True)
def not_(cpu: Cpu, dst: Location, src: Location) -> None:
    cpu[dst] = ~cpu[src]


@instruction(R, R, record=True)
def extsb(cpu: Cpu, dst: Location, src: Location) -> None:
    cpu[dst] = sext(extract(cpu[src], 0, 8), 32)


@instruction(R, R, record=True)
def extsh(cpu: Cpu, dst: Location, src: Location) -> None:
    cpu[dst] = sext(extract(cpu[src], 0, 16), 32)


@instruction(R, R, record=True)
def cntlzw(cpu: Cpu, dst: Location, src: Location) -> None:
    cpu[dst] = leading_zeros(cpu[src])


@instruction(R, R, R, record=True)
@instruction(R, R, BIT, name="srawi", record=True)
def sraw(cpu: Cpu, dst: Location, src: Location, count: Operand) -> None:
    a, n = cpu[src], cpu[count] & 63
    cpu[dst], cpu[CA] = ashr(a, n), msb(a) & ~eq(a & ~(_ONES << n), 0)


# The commonest uses of rlwinm are forms of their own: one constant is easier to find than three.


@instruction(R, R, BIT, record=True)
def slwi(cpu: Cpu, dst: Location, src: Location, count: Term) -> None:
    cpu[dst] = cpu[src] << count


@instruction(R, R, BIT, record=True)
def srwi(cpu: Cpu, dst: Location, src: Location, count: Term) -> None:
    cpu[dst] = cpu[src] >> count


@instruction(R, R, BIT, record=True)
def clrlwi(cpu: Cpu, dst: Location, src: Location, count: Term) -> None:
    cpu[dst] = cpu[src] & _ONES >> count


@instruction(R, R, BIT, record=True)
def clrrwi(cpu: Cpu, dst: Location, src: Location, count: Term) -> None:
    cpu[dst] = cpu[src] & _ONES << count


@instruction(R, R, BIT, record=True)
def rotlwi(cpu: Cpu, dst: Location, src: Location, count: Term) -> None:
    cpu[dst] = _rotated_under(_ONES, cpu[src], count)


def _mask(first: Term, last: Term) -> Term:
    """Bits count from the most significant, and the run of ones may wrap around."""
    from_first, to_last = _ONES >> first, _ONES << (31 - last)
    return ite(ult(last, first), from_first | to_last, from_first & to_last)


def _rotated_under(mask: Term, value: Term, count: Term) -> Term:
    up, down = value << count, value >> (32 - count)
    if (wanted := mask & _ONES << count) is mask:
        return up & mask
    return (down if wanted is const(0, 32) else up | down) & mask


@instruction(R, R, R, BIT, BIT, name="rlwnm", record=True)
@instruction(R, R, BIT, BIT, BIT, record=True)
def rlwinm(cpu: Cpu, dst: Location, src: Location, count: Operand, first: Term, last: Term) -> None:
    cpu[dst] = _rotated_under(_mask(first, last), cpu[src], cpu[count] & 31)


@instruction(R, R, BIT, BIT, BIT, record=True)
def rlwimi(cpu: Cpu, dst: Location, src: Location, count: Term, first: Term, last: Term) -> None:
    mask = _mask(first, last)
    cpu[dst] = _rotated_under(mask, cpu[src], count) | cpu[dst] & ~mask


@instruction()
def nop(cpu: Cpu) -> None:
    pass
