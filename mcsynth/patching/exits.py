"""Where a patch leaves to. Each of its paths ends in a jump to `ORIGIN` plus an address, to the
code that follows the site, or to the caller."""

from __future__ import annotations

from collections.abc import Collection

from ..ir import KnownValues, function_of, known_values
from ..machine import ORIGIN, Cpu, Instruction, Isa, Program
from ..machine.jumps import destination, jump, target_of
from ..term import Term, const, ite, symbol
from ..term.operators import ITE

NEXT, CALLER = "next", "the caller"


def leaving(isa: Isa, target: Term | str | int) -> Instruction:
    assert isa.branching
    return jump(isa.branching.always, place(isa, target))


def place(isa: Isa, target: Term | str | int) -> Term:
    if isinstance(target, int):
        return symbol(ORIGIN, isa.word) + target
    return symbol(target, isa.word) if isinstance(target, str) else target


def exit_of(instruction: Instruction) -> Term | None:
    target = target_of(instruction)
    return target if target and not target.is_const else None


def exits_of(program: Program) -> list[Term]:
    return [*dict.fromkeys(filter(None, map(exit_of, program)))]


def next_pc_of(cpu: Cpu) -> Term:
    """Return the term that chooses between all the exits of executed code."""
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
    """Redirect the jumps to `targets` to the program's own end."""
    while program and program[-1] in (leaving(isa, target) for target in targets):
        last = len(program) - 1
        if any(destination(each, index) == last + 1 for index, each in enumerate(program)):
            break
        program = program[:last]
    return tuple(
        jump(each.form, len(program) - index - 1) if exit_of(each) in targets else each
        for index, each in enumerate(program)
    )


def states_before(isa: Isa, program: Program) -> list[KnownValues | None]:
    """Return what is known before each instruction of a patch, or None where it is not reached."""
    function, states = function_of(isa, program), list[KnownValues | None]()
    at_leaders, state = known_values(function), None
    for index, instruction in enumerate(program):
        states.append(state := at_leaders.get(index) if index in function.blocks else state)
        state = state and state.after(instruction)
    return states


def stack_levels(isa: Isa, program: Program) -> list[int | None]:
    """Return the stack pointer before each instruction less its first value, where constant."""
    return [state.stack_level if state else None for state in states_before(isa, program)]
