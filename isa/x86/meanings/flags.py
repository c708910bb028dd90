"""The flags that describe a result, and the instructions that act on flags alone."""

from mcsynth.machine import Cpu, Location
from mcsynth.term import FALSE, TRUE, Term, bit, concat, eq, extract, msb, parity

from ..registers import AF, CF, DF, PF, SF, ZF, extension
from ..table import instruction

# The low byte of EFLAGS, from bit 0 up.
_LOW_FLAGS = (CF, TRUE, PF, FALSE, AF, FALSE, ZF, SF)


def set_result_flags(cpu: Cpu, result: Term, when: Term = TRUE) -> None:
    cpu.write(ZF, eq(result, 0), when)
    cpu.write(SF, msb(result), when)
    cpu.write(PF, ~parity(extract(result, 0, 8)), when)


@instruction()
def stc(cpu: Cpu) -> None:
    cpu[CF] = 1


@instruction()
def clc(cpu: Cpu) -> None:
    cpu[CF] = 0


@instruction()
def cmc(cpu: Cpu) -> None:
    cpu[CF] = ~cpu[CF]


@instruction()
def cld(cpu: Cpu) -> None:
    cpu[DF] = 0


@instruction()
def std(cpu: Cpu) -> None:
    cpu[DF] = 1


@instruction()
def lahf(cpu: Cpu) -> None:
    cpu[extension(cpu, 8)] = concat(*(cpu[flag] for flag in reversed(_LOW_FLAGS)))


@instruction()
def sahf(cpu: Cpu) -> None:
    packed = cpu[extension(cpu, 8)]
    for index, flag in enumerate(_LOW_FLAGS):
        if isinstance(flag, Location):
            cpu[flag] = bit(packed, index)
