"""Shifts and rotations. With a count of 0 they write their destination but keep every flag."""

from mcsynth.machine import Cpu, Location, Operand
from mcsynth.term import FALSE, Term, ashr, binary, bit, const, eq, ite, msb, resize, ult, zext
from mcsynth.term.operators import UREM

from ..registers import AF, CF, OF, STATUS_FLAGS
from ..table import NO_BYTES, instruction
from .flags import set_result_flags

_SINGLE = ("rm, count", "rm, cl")
_DOUBLE = ("rm, r, count", "rm, r, cl")


def shift_count(cpu: Cpu, count: Operand, width: int) -> Term:
    return resize(cpu[count], width) & max(width, 32) - 1


def bit_at(value: Term, index: Term) -> Term:
    if index.is_const and index.value < value.width:
        return bit(value, index.value)
    return bit(value >> index, 0)


def rotated_right(value: Term, count: Term) -> Term:
    """The count is below the width."""
    return value >> count | value << (value.width - count)


def _exceeds(count: Term, limit: int) -> Term:
    return ult(const(limit, count.width), count)


def _set_overflow(cpu: Cpu, before: Term, result: Term, count: Term) -> None:
    """OF says whether the sign changed, but only after a move by one place."""
    if (once := eq(count, 1)) is not FALSE:
        cpu.write(OF, msb(before) ^ msb(result), when=once)
    if (further := _exceeds(count, 1)) is not FALSE:
        cpu.undefine(OF, when=further)


def _shifted(cpu: Cpu, before: Term, result: Term, count: Term, carry: Term) -> Term:
    if (moves := ~eq(count, 0)) is not FALSE:
        set_result_flags(cpu, result, when=moves)
        cpu.write(CF, carry, when=moves)
        cpu.undefine(AF, when=moves)
        _set_overflow(cpu, before, result, count)
    return result


def _rotated(cpu: Cpu, before: Term, result: Term, count: Term, carry: Term) -> Term:
    if (moves := ~eq(count, 0)) is not FALSE:
        cpu.write(CF, carry, when=moves)
        _set_overflow(cpu, before, result, count)
    return result


def _lose_carry_past_width(cpu: Cpu, count: Term) -> None:
    if count.width < 32 and (emptied := ~ult(count, count.width)) is not FALSE:
        cpu.undefine(CF, when=emptied)


def _lose_all_past_width(cpu: Cpu, dst: Operand, result: Term, count: Term) -> None:
    assert not isinstance(dst, Term)
    too_far = _exceeds(count, count.width) if count.width < 32 else FALSE
    if too_far is FALSE:
        cpu[dst] = result
        return
    cpu.undefine(*STATUS_FLAGS, when=too_far)
    if isinstance(dst, Location):
        cpu[dst] = result
        cpu.undefine(dst, when=too_far)
    else:
        cpu[dst] = ite(too_far, cpu.arbitrary(dst), result)


def _within_width(count: Term) -> Term:
    return count & count.width - 1


def _within_width_and_carry(count: Term) -> Term:
    return binary(UREM, count, count.width + 1) if count.width < 32 else count


@instruction(*_SINGLE)
def shl(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    cpu[dst] = _shifted(cpu, a, a << n, n, carry=bit_at(a, a.width - n))
    _lose_carry_past_width(cpu, n)


@instruction(*_SINGLE)
def shr(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    cpu[dst] = _shifted(cpu, a, a >> n, n, carry=bit_at(a, n - 1))
    _lose_carry_past_width(cpu, n)


@instruction(*_SINGLE)
def sar(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    carry = bit_at(a, n - 1)
    if a.width < 32:
        carry = ite(_exceeds(n, a.width), msb(a), carry)
    cpu[dst] = _shifted(cpu, a, ashr(a, n), n, carry)


@instruction(*_SINGLE)
def rol(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    turn = _within_width(n)
    result = a << turn | a >> (a.width - turn)
    cpu[dst] = _rotated(cpu, a, result, n, carry=bit(result, 0))


@instruction(*_SINGLE)
def ror(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    result = rotated_right(a, _within_width(n))
    cpu[dst] = _rotated(cpu, a, result, n, carry=msb(result))


@instruction(*_SINGLE)
def rcl(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n, carry = cpu[dst], shift_count(cpu, count, dst.width), cpu[CF]
    turn = _within_width_and_carry(n)
    result = a << turn | zext(carry, a.width) << (turn - 1) | a >> (a.width + 1 - turn)
    cpu[dst] = _rotated(cpu, a, result, n, ite(eq(turn, 0), carry, bit_at(a, a.width - turn)))


@instruction(*_SINGLE)
def rcr(cpu: Cpu, dst: Operand, count: Operand) -> None:
    a, n, carry = cpu[dst], shift_count(cpu, count, dst.width), cpu[CF]
    turn = _within_width_and_carry(n)
    result = a >> turn | zext(carry, a.width) << (a.width - turn) | a << (a.width + 1 - turn)
    cpu[dst] = _rotated(cpu, a, result, n, ite(eq(turn, 0), carry, bit_at(a, turn - 1)))


@instruction(*_DOUBLE, widths=NO_BYTES)
def shld(cpu: Cpu, dst: Operand, src: Location, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    result = _shifted(cpu, a, a << n | cpu[src] >> (a.width - n), n, bit_at(a, a.width - n))
    _lose_all_past_width(cpu, dst, result, n)


@instruction(*_DOUBLE, widths=NO_BYTES)
def shrd(cpu: Cpu, dst: Operand, src: Location, count: Operand) -> None:
    a, n = cpu[dst], shift_count(cpu, count, dst.width)
    result = _shifted(cpu, a, a >> n | cpu[src] << (a.width - n), n, bit_at(a, n - 1))
    _lose_all_past_width(cpu, dst, result, n)
