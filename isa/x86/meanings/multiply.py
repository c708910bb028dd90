"""Multiplication and division."""

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import Term, ashr, binary, concat, const, eq, extract, sext, ult, zext
from mcsynth.term.operators import SDIV, SREM, UDIV, UREM, Op
from mcsynth.term.words import multiply_high

from ..registers import AF, CF, OF, PF, SF, STATUS_FLAGS, ZF, accumulator, extension
from ..table import NO_BYTES, instruction


def _sign(value: Term) -> Term:
    return ashr(value, value.width - 1)


def _set_flags(cpu: Cpu, fits: Term) -> None:
    cpu[CF] = cpu[OF] = ~fits
    cpu.undefine(SF, ZF, AF, PF)


def _signed_product(cpu: Cpu, a: Term, b: Term) -> tuple[Term, Term]:
    high = extract(sext(a, 2 * a.width) * sext(b, 2 * a.width), a.width, a.width)
    _set_flags(cpu, fits=eq(high, _sign(a * b)))
    return a * b, high


@instruction("r, rm", "r, rm, imm", "rm", widths=NO_BYTES)
@instruction("rm", widths=[8])
def imul(cpu: Cpu, *operands: Operand) -> None:
    if len(operands) == 1:
        low, high = accumulator(cpu, operands[0].width), extension(cpu, operands[0].width)
        cpu[low], cpu[high] = _signed_product(cpu, cpu[low], cpu[operands[0]])
    else:
        cpu[operands[0]], _ = _signed_product(cpu, cpu[operands[-2]], cpu[operands[-1]])


@instruction("rm")
def mul(cpu: Cpu, src: Operand) -> None:
    low, high = accumulator(cpu, src.width), extension(cpu, src.width)
    a, b = cpu[low], cpu[src]
    cpu[low], cpu[high] = a * b, multiply_high(a, b)
    _set_flags(cpu, fits=eq(cpu[high], 0))


def _dividend(cpu: Cpu, width: int) -> tuple[Location, Location]:
    return accumulator(cpu, width), extension(cpu, width)


def _divide(cpu: Cpu, ops: tuple[Op, Op], dividend: Term, divisor: Term, width: int) -> None:
    for place, op in zip(_dividend(cpu, width), ops, strict=True):
        cpu[place] = extract(binary(op, dividend, divisor), 0, width)
    cpu.undefine(*STATUS_FLAGS)


@instruction("rm")
def div(cpu: Cpu, src: Operand) -> None:
    low, high = (cpu[half] for half in _dividend(cpu, src.width))
    divisor = cpu[src]
    cpu.fault_if(~ult(high, divisor))
    dividend = low if high is const(0, src.width) else concat(high, low)
    _divide(cpu, (UDIV, UREM), dividend, zext(divisor, dividend.width), src.width)


@instruction("rm")
def idiv(cpu: Cpu, src: Operand) -> None:
    low, high = (cpu[half] for half in _dividend(cpu, src.width))
    divisor = cpu[src]
    cpu.fault_if(eq(divisor, 0))
    if high is _sign(low):
        dividend = low
        cpu.fault_if(eq(low, 1 << src.width - 1) & eq(divisor, -1))
    else:
        dividend, divisor = concat(high, low), sext(divisor, 2 * src.width)
        quotient = binary(SDIV, dividend, divisor)
        cpu.fault_if(~eq(quotient, sext(extract(quotient, 0, src.width), quotient.width)))
    _divide(cpu, (SDIV, SREM), dividend, divisor, src.width)
