"""Copying, extending and exchanging values, and the stack."""

from collections.abc import Callable

from mcsynth.machine import Address, Cpu, Location, Operand
from mcsynth.term import ashr, resize, sext, swap_bytes, zext

from ..registers import accumulator, extension, frame_pointer
from ..table import NO_BYTES, STACK_WIDTH, WORDS, instruction


@instruction("r, rm", "m, r", "r, full", "m, imm")
def mov(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = cpu[src]


@instruction("r, address", widths=NO_BYTES)
def lea(cpu: Cpu, dst: Location, src: Address) -> None:
    cpu[dst] = resize(cpu.address(src), dst.width)


@instruction("r, rm16", widths=WORDS)
@instruction("r, rm8", widths=NO_BYTES)
def movzx(cpu: Cpu, dst: Location, src: Operand) -> None:
    cpu[dst] = zext(cpu[src], dst.width)


@instruction("r, rm32", widths=[64], name="movsxd")
@instruction("r, rm16", widths=WORDS)
@instruction("r, rm8", widths=NO_BYTES)
def movsx(cpu: Cpu, dst: Location, src: Operand) -> None:
    cpu[dst] = sext(cpu[src], dst.width)


@instruction("imm", widths=[STACK_WIDTH])
@instruction("rm", widths=[STACK_WIDTH, 16])
def push(cpu: Cpu, src: Operand) -> None:
    value = cpu[src]
    cpu[cpu.isa.stack_pointer] = top = cpu[cpu.isa.stack_pointer] - src.width // 8
    cpu.store(top, value)


@instruction("rm", widths=[STACK_WIDTH, 16])
def pop(cpu: Cpu, dst: Operand) -> None:
    top = cpu[cpu.isa.stack_pointer]
    cpu[cpu.isa.stack_pointer] = top + dst.width // 8
    cpu[dst] = cpu.load(top, dst.width)


@instruction()
def leave(cpu: Cpu) -> None:
    cpu[cpu.isa.stack_pointer] = cpu[frame_pointer(cpu)]
    pop(cpu, frame_pointer(cpu))


@instruction("rm, r")
def xchg(cpu: Cpu, dst: Operand, src: Location) -> None:
    cpu[dst], cpu[src] = cpu[src], cpu[dst]


@instruction("r", widths=WORDS)
def bswap(cpu: Cpu, dst: Location) -> None:
    cpu[dst] = swap_bytes(cpu[dst])


@instruction("r, m", "m, r", widths=NO_BYTES, feature="movbe")
def movbe(cpu: Cpu, dst: Operand, src: Operand) -> None:
    cpu[dst] = swap_bytes(cpu[src])


@instruction()
def nop(cpu: Cpu) -> None:
    pass


def _widen_accumulator(width: int) -> Callable[[Cpu], None]:
    def meaning(cpu: Cpu) -> None:
        movsx(cpu, accumulator(cpu, width), accumulator(cpu, width // 2))

    return meaning


def _spread_sign(width: int) -> Callable[[Cpu], None]:
    def meaning(cpu: Cpu) -> None:
        cpu[extension(cpu, width)] = ashr(cpu[accumulator(cpu, width)], width - 1)

    return meaning


for _width, _widen, _spread in (32, "cwde", "cdq"), (64, "cdqe", "cqo"), (16, "cbw", "cwd"):
    instruction(name=_spread, widths=[_width])(_spread_sign(_width))
    instruction(name=_widen, widths=[_width])(_widen_accumulator(_width))
