"""The bit manipulation extensions, BMI1 and BMI2."""

from functools import partial

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import FALSE, Term, ashr, const, eq, msb, ult
from mcsynth.term.words import multiply_high

from ..registers import AF, CF, OF, PF, SF, ZF, extension
from ..table import WORDS, instruction
from .shifts import rotated_right, shift_count

bmi1 = partial(instruction, widths=WORDS, feature="bmi1")
bmi2 = partial(instruction, widths=WORDS, feature="bmi2")


def _with_flags(cpu: Cpu, result: Term, carry: Term = FALSE) -> Term:
    cpu[ZF], cpu[SF], cpu[CF], cpu[OF] = eq(result, 0), msb(result), carry, 0
    cpu.undefine(AF, PF)
    return result


def _low_bits(value: Term, count: Term) -> Term:
    return value & ~(const(-1, value.width) << count)


@bmi1("r, r, rm")
def andn(cpu: Cpu, dst: Location, inverted: Location, src: Operand) -> None:
    cpu[dst] = _with_flags(cpu, ~cpu[inverted] & cpu[src])


@bmi1("r, rm")
def blsr(cpu: Cpu, dst: Location, src: Operand) -> None:
    a = cpu[src]
    cpu[dst] = _with_flags(cpu, a & (a - 1), carry=eq(a, 0))


@bmi1("r, rm")
def blsi(cpu: Cpu, dst: Location, src: Operand) -> None:
    a = cpu[src]
    cpu[dst] = _with_flags(cpu, a & -a, carry=~eq(a, 0))


@bmi1("r, rm")
def blsmsk(cpu: Cpu, dst: Location, src: Operand) -> None:
    a = cpu[src]
    cpu[dst] = _with_flags(cpu, a ^ (a - 1), carry=eq(a, 0))


@bmi1("r, rm, r")
def bextr(cpu: Cpu, dst: Location, src: Operand, control: Location) -> None:
    start, length = cpu[control] & 0xFF, cpu[control] >> 8 & 0xFF
    cpu[dst] = _with_flags(cpu, _low_bits(cpu[src] >> start, length))
    cpu.undefine(SF)


@bmi2("r, rm, r")
def shlx(cpu: Cpu, dst: Location, src: Operand, count: Location) -> None:
    cpu[dst] = cpu[src] << shift_count(cpu, count, dst.width)


@bmi2("r, rm, r")
def shrx(cpu: Cpu, dst: Location, src: Operand, count: Location) -> None:
    cpu[dst] = cpu[src] >> shift_count(cpu, count, dst.width)


@bmi2("r, rm, r")
def sarx(cpu: Cpu, dst: Location, src: Operand, count: Location) -> None:
    cpu[dst] = ashr(cpu[src], shift_count(cpu, count, dst.width))


@bmi2("r, rm, count")
def rorx(cpu: Cpu, dst: Location, src: Operand, count: Term) -> None:
    cpu[dst] = rotated_right(cpu[src], shift_count(cpu, count, dst.width))


@bmi2("r, rm, r")
def bzhi(cpu: Cpu, dst: Location, src: Operand, index: Location) -> None:
    kept = cpu[index] & 0xFF
    cpu[dst] = _with_flags(cpu, _low_bits(cpu[src], kept), carry=~ult(kept, dst.width))


@bmi2("r, r, rm")
def mulx(cpu: Cpu, high: Location, low: Location, src: Operand) -> None:
    a, b = cpu[extension(cpu, src.width)], cpu[src]
    cpu[low], cpu[high] = a * b, multiply_high(a, b)


def _packing_moves(mask: Term) -> list[tuple[int, Term]]:
    """Distances 1, 2, 4…, each with the bits that move so far right to close the mask's gaps.

    A bit must move by the number of gaps below it; each round finds one digit of that number.
    """
    distances = [1 << power for power in range(mask.width.bit_length() - 1)]
    gaps, moves = ~mask << 1, []
    for distance in distances:
        odd = gaps
        for span in distances:
            odd ^= odd << span
        moving = odd & mask
        moves.append((distance, moving))
        mask, gaps = mask ^ moving | moving >> distance, gaps & ~odd
    return moves


@bmi2("r, r, rm")
def pext(cpu: Cpu, dst: Location, src: Location, selector: Operand) -> None:
    mask = cpu[selector]
    value = cpu[src] & mask
    for distance, moving in _packing_moves(mask):
        value = value & ~moving | (value & moving) >> distance
    cpu[dst] = value


@bmi2("r, r, rm")
def pdep(cpu: Cpu, dst: Location, src: Location, selector: Operand) -> None:
    value, mask = cpu[src], cpu[selector]
    for distance, moving in reversed(_packing_moves(mask)):
        value = value & ~moving | value << distance & moving
    cpu[dst] = value & mask
