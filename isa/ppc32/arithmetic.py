"""Addition with and without carry, multiplication, division and comparison."""

from collections.abc import Callable

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import FALSE, Term, binary, const, eq, extract, sext, slt, ult, zext
from mcsynth.term.operators import SDIV, UDIV
from mcsynth.term.words import multiply_high

from .registers import CA, CR, FIELDS
from .table import BASE, FIELD, FIELD_MASK, SIGNED, UNSIGNED, R, instruction, ordering

_ZERO, _MINUS_ONE = const(0, 32), const(-1, 32)


@instruction(R, R, name="mr", record=True)
@instruction(R, SIGNED)
def li(cpu: Cpu, dst: Location, src: Operand) -> None:
    cpu[dst] = cpu[src]


@instruction(R, SIGNED)
def lis(cpu: Cpu, dst: Location, upper: Term) -> None:
    cpu[dst] = upper << 16


@instruction(R, R, R, record=True)
@instruction(R, BASE, SIGNED, name="addi")
def add(cpu: Cpu, dst: Location, a: Location, b: Operand) -> None:
    cpu[dst] = cpu[a] + cpu[b]


@instruction(R, BASE, SIGNED)
def addis(cpu: Cpu, dst: Location, a: Location, upper: Term) -> None:
    cpu[dst] = cpu[a] + (upper << 16)


@instruction(R, R, R, record=True)
def subf(cpu: Cpu, dst: Location, a: Location, b: Location) -> None:
    cpu[dst] = cpu[b] - cpu[a]


@instruction(R, R, record=True)
def neg(cpu: Cpu, dst: Location, a: Location) -> None:
    cpu[dst] = -cpu[a]


def _sum(cpu: Cpu, a: Term, b: Term, carry: Term = FALSE) -> Term:
    total = a + b + zext(carry, 32)
    cpu[CA] = ult(total, a) | carry & eq(total, a)
    return total


def _difference(cpu: Cpu, a: Term, b: Term, borrow: Term = FALSE) -> Term:
    """CA says that nothing was borrowed."""
    cpu[CA] = ~(ult(a, b) | borrow & eq(a, b))
    return a - b - zext(borrow, 32)


@instruction(R, R, SIGNED, name="addic", record=True)
@instruction(R, R, R, record=True)
def addc(cpu: Cpu, dst: Location, a: Location, b: Operand) -> None:
    cpu[dst] = _sum(cpu, cpu[a], cpu[b])


@instruction(R, R, SIGNED, name="subfic")
@instruction(R, R, R, record=True)
def subfc(cpu: Cpu, dst: Location, a: Location, b: Operand) -> None:
    cpu[dst] = _difference(cpu, cpu[b], cpu[a])


@instruction(R, R, name="addze", record=True)
@instruction(R, R, R, record=True)
def adde(cpu: Cpu, dst: Location, a: Location, b: Operand = _ZERO) -> None:
    cpu[dst] = _sum(cpu, cpu[a], cpu[b], cpu[CA])


@instruction(R, R, name="subfze", record=True)
@instruction(R, R, R, record=True)
def subfe(cpu: Cpu, dst: Location, a: Location, b: Operand = _ZERO) -> None:
    cpu[dst] = _difference(cpu, cpu[b], cpu[a], ~cpu[CA])


@instruction(R, R, record=True)
def addme(cpu: Cpu, dst: Location, a: Location) -> None:
    adde(cpu, dst, a, _MINUS_ONE)


@instruction(R, R, record=True)
def subfme(cpu: Cpu, dst: Location, a: Location) -> None:
    subfe(cpu, dst, a, _MINUS_ONE)


@instruction(R, R, SIGNED, name="mulli")
@instruction(R, R, R, record=True)
def mullw(cpu: Cpu, dst: Location, a: Location, b: Operand) -> None:
    cpu[dst] = cpu[a] * cpu[b]


@instruction(R, R, R, record=True)
def mulhwu(cpu: Cpu, dst: Location, a: Location, b: Location) -> None:
    cpu[dst] = multiply_high(cpu[a], cpu[b])


@instruction(R, R, R, record=True)
def mulhw(cpu: Cpu, dst: Location, a: Location, b: Location) -> None:
    cpu[dst] = extract(sext(cpu[a], 64) * sext(cpu[b], 64), 32, 32)


def _declare_division(name: str, divide: Callable[[Term, Term], tuple[Term, Term]]) -> None:
    """Where x86 would fault, the quotient is undefined, and so is its comparison with zero."""

    @instruction(R, R, R, name=name)
    def plain(cpu: Cpu, dst: Location, a: Location, b: Location) -> None:
        cpu[dst], impossible = divide(cpu[a], cpu[b])
        cpu.undefine(dst, when=impossible)

    @instruction(R, R, R, name=f"{name}.")
    def recording(cpu: Cpu, dst: Location, a: Location, b: Location) -> None:
        quotient, impossible = divide(cpu[a], cpu[b])
        cpu[dst], cpu[FIELDS[0]] = quotient, ordering(cpu, quotient, _ZERO, slt)
        cpu.undefine(dst, _ORDER_OF_RESULT, when=impossible)


_ORDER_OF_RESULT = Location("CR0.ORDER", 3, CR, low=29)

_declare_division("divwu", lambda a, b: (binary(UDIV, a, b), eq(b, 0)))
_declare_division("divw", lambda a, b: (binary(SDIV, a, b), eq(b, 0) | eq(a, 1 << 31) & eq(b, -1)))


@instruction(FIELD, R, R)
@instruction(FIELD, R, SIGNED, name="cmpwi")
def cmpw(cpu: Cpu, field: Location, a: Location, b: Operand) -> None:
    cpu[field] = ordering(cpu, cpu[a], cpu[b], slt)


@instruction(FIELD, R, R)
@instruction(FIELD, R, UNSIGNED, name="cmplwi")
def cmplw(cpu: Cpu, field: Location, a: Location, b: Operand) -> None:
    cpu[field] = ordering(cpu, cpu[a], cpu[b], ult)


instruction(FIELD, FIELD, name="mcrf")(li)


@instruction(R)
def mfcr(cpu: Cpu, dst: Location) -> None:
    cpu[dst] = cpu[CR]


@instruction(FIELD_MASK, R)
def mtcrf(cpu: Cpu, chosen: Term, src: Location) -> None:
    if chosen is const(0xFF, 32):
        cpu[CR] = cpu[src]
        return
    for field in FIELDS:
        cpu.write(field, field.part_of(cpu[src]), when=extract(chosen, field.low // 4, 1))
