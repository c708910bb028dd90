"""Testing, finding and counting bits."""

from collections.abc import Callable

from mcsynth.machine import Address, Cpu, Location, Operand
from mcsynth.term import (
    Term,
    ashr,
    const,
    eq,
    extract,
    leading_zeros,
    popcount,
    resize,
    sext,
    trailing_zeros,
    zext,
)

from ..registers import AF, CF, OF, PF, SF, ZF
from ..table import NO_BYTES, instruction
from .shifts import bit_at

_BIT_TEST = ("rm, bit", "rm, r")

_CASTAGNOLI = 0x82F63B78  # with its bits reversed


def _test_bit(cpu: Cpu, base: Operand, offset: Operand) -> tuple[Operand, Term, Term]:
    """Copy the bit to CF. Gives the operand that holds it, that operand's value, and its mask."""
    width = base.width
    if isinstance(base, Address) and isinstance(offset, Location):
        # A register counts from the address, either way, through a string of bits.
        words = ashr(sext(cpu[offset], cpu.isa.word), width.bit_length() - 1)
        base = Address(width, cpu.address(base) + words * (width // 8))
    value, index = cpu[base], resize(cpu[offset], width) & width - 1
    cpu[CF] = bit_at(value, index)
    cpu.undefine(OF, SF, AF, PF)
    return base, value, const(1, width) << index


@instruction(*_BIT_TEST, widths=NO_BYTES)
def bt(cpu: Cpu, base: Operand, offset: Operand) -> None:
    _test_bit(cpu, base, offset)


@instruction(*_BIT_TEST, widths=NO_BYTES)
def bts(cpu: Cpu, base: Operand, offset: Operand) -> None:
    place, value, mask = _test_bit(cpu, base, offset)
    cpu[place] = value | mask


@instruction(*_BIT_TEST, widths=NO_BYTES)
def btr(cpu: Cpu, base: Operand, offset: Operand) -> None:
    place, value, mask = _test_bit(cpu, base, offset)
    cpu[place] = value & ~mask


@instruction(*_BIT_TEST, widths=NO_BYTES)
def btc(cpu: Cpu, base: Operand, offset: Operand) -> None:
    place, value, mask = _test_bit(cpu, base, offset)
    cpu[place] = value ^ mask


def _scan(cpu: Cpu, dst: Location, value: Term, index: Callable[[Term], Term]) -> None:
    cpu[ZF] = empty = eq(value, 0)
    cpu.write(dst, index(value), when=~empty)
    if dst.clears_parent:  # some processors clear the upper half even then, and others keep it
        upper = Location(f"upper half of {dst.whole.name}", 32, dst.whole, low=32)
        cpu.undefine(upper, when=empty & ~eq(cpu.peek(upper), 0))
    cpu.undefine(CF, OF, SF, AF, PF)


@instruction("r, rm", widths=NO_BYTES)
def bsf(cpu: Cpu, dst: Location, src: Operand) -> None:
    _scan(cpu, dst, cpu[src], trailing_zeros)


@instruction("r, rm", widths=NO_BYTES)
def bsr(cpu: Cpu, dst: Location, src: Operand) -> None:
    _scan(cpu, dst, cpu[src], lambda value: leading_zeros(value) ^ value.width - 1)


def _count_zeros(cpu: Cpu, dst: Location, value: Term, zeros: Callable[[Term], Term]) -> None:
    cpu[dst] = count = zeros(value)
    cpu[CF], cpu[ZF] = eq(value, 0), eq(count, 0)
    cpu.undefine(OF, SF, AF, PF)


@instruction("r, rm", widths=NO_BYTES, feature="bmi1")
def tzcnt(cpu: Cpu, dst: Location, src: Operand) -> None:
    _count_zeros(cpu, dst, cpu[src], trailing_zeros)


@instruction("r, rm", widths=NO_BYTES, feature="lzcnt")
def lzcnt(cpu: Cpu, dst: Location, src: Operand) -> None:
    _count_zeros(cpu, dst, cpu[src], leading_zeros)


@instruction("r, rm", widths=NO_BYTES, feature="popcnt")
def popcnt(cpu: Cpu, dst: Location, src: Operand) -> None:
    value = cpu[src]
    cpu[dst], cpu[ZF] = popcount(value), eq(value, 0)
    cpu[CF] = cpu[OF] = cpu[SF] = cpu[AF] = cpu[PF] = 0


@instruction("r, rm8", "r, rm16", "r, rm", widths=[32], feature="sse4.2")
@instruction("r, rm8", "r, rm", widths=[64], feature="sse4.2")
def crc32(cpu: Cpu, dst: Location, src: Operand) -> None:
    """Divide by Castagnoli's polynomial, bit by bit, the lowest first."""
    data = cpu[src]
    width = max(data.width, 32)
    rest = zext(extract(cpu[dst], 0, 32), width) ^ zext(data, width)
    for _ in range(data.width):
        rest = rest >> 1 ^ -(rest & 1) & _CASTAGNOLI
    cpu[dst] = zext(extract(rest, 0, 32), dst.width)
