"""Where a patch leaves to. Each of its paths ends in a jump to `ORIGIN` plus an address, to the
code that follows the site, or to the caller."""

from __future__ import annotations

from collections.abc import Collection

from ..machine import ORIGIN, Cpu, Instruction, Isa, Program
from ..machine.cpu import BlockCpu
from ..machine.jumps import destination, jump
from ..term import Term, const, ite, offset, symbol
from ..term.operators import ITE

NEXT, CALLER = "next", "the caller"


def leaving(isa: Isa, target: Term | str | int) -> Instruction:
    assert isa.branching
    return jump(isa.branching.always, place(isa, target))


def place(isa: Isa, target: Term | str | int) -> Term:
    if isinstance(target, int):
        return symbol(ORIGIN, isa.word) + target
    return symbol(target, isa.word) if isinstance(target, str) else target


def address_of(target: Term) -> int | None:
    return offset(target, symbol(ORIGIN, target.width))


def exit_of(instruction: Instruction) -> Term | None:
    target = instruction.operands[0] if instruction.form.jumps else None
    return target if isinstance(target, Term) and not target.is_const else None


def exits_of(program: Program) -> list[Term]:
    return [*dict.fromkeys(filter(None, map(exit_of, program)))]


def whereto(cpu: Cpu) -> Term:
    """One choice between all the targets."""
    *others, (_, chosen) = cpu.exits
    for taken, target in reversed(others):
        chosen = ite(taken, target, chosen)
    return chosen


def choices(chosen: Term) -> list[Term]:
    if chosen.op is not ITE:
        return [chosen]
    return [*dict.fromkeys(choices(chosen.args[1]) + choices(chosen.args[2]))]


def when(chosen: Term, target: Term) -> Term:
    if chosen.op is not ITE:
        return const(chosen is target, 1)
    return ite(chosen.args[0], when(chosen.args[1], target), when(chosen.args[2], target))


def decisions(chosen: Term) -> list[Term]:
    if chosen.op is not ITE:
        return []
    return [chosen.args[0], *decisions(chosen.args[1]), *decisions(chosen.args[2])]


def closed(isa: Isa, program: Program, targets: Collection[Term]) -> Program:
    """With the jumps to `targets` leading to its own end instead."""
    while program and program[-1] in (leaving(isa, target) for target in targets):
        last = len(program) - 1
        if any(destination(each, index) == last + 1 for index, each in enumerate(program)):
            break
        program = program[:last]
    return tuple(
        jump(each.form, len(program) - index - 1) if exit_of(each) in targets else each
        for index, each in enumerate(program)
    )


def stack_heights(isa: Isa, program: Program) -> list[int | None]:
    """Before each instruction, the stack pointer less its first value, where that is constant."""
    heights: dict[int, int | None] = {0: 0}
    for index, instruction in enumerate(program):
        before, stack = heights.get(index), isa.stack_pointer
        step = offset(BlockCpu(isa).run([instruction]).peek(stack), stack.initial)
        after = None if before is None or step is None else before + step
        goes_on = not (isa.branching and instruction.form is isa.branching.always)
        for onward in destination(instruction, index), index + 1 if goes_on else None:
            if onward is not None:
                heights[onward] = after if heights.get(onward, after) == after else None
    return [heights.get(index) for index in range(len(program))]
