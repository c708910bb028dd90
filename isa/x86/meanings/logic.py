"""Bitwise logic."""

from mcsynth.machine import Cpu, Operand
from mcsynth.term import Term

from ..registers import AF, CF, OF
from ..table import instruction
from .arithmetic import BINARY
from .flags import set_result_flags


def _with_flags(cpu: Cpu, result: Term) -> Term:
    set_result_flags(cpu, result)
    cpu[CF] = cpu[OF] = 0
    cpu.undefine(AF)
    return result


@instruction(*BINARY)
def and_(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _with_flags(cpu, cpu[dst] & cpu[src])


@instruction(*BINARY)
def or_(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _with_flags(cpu, cpu[dst] | cpu[src])


@instruction(*BINARY)
def xor(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = _with_flags(cpu, cpu[dst] ^ cpu[src])


@instruction("rm, r", "rm, imm")
def test(cpu: Cpu, left: Operand, right: Operand) -> None:
    _with_flags(cpu, cpu[left] & cpu[right])


@instruction("rm")
def not_(cpu: Cpu, dst: Operand) -> None:
    cpu[dst] = ~cpu[dst]
