"""Call frame information for a rebuilt function, so that exceptions pass through it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ...errors import InputError
from ...machine import Instruction, Isa, Location, Program
from ...machine.jumps import destination
from ...term import offset
from .facts import World
from .graph import Step
from .saves import Saves, saves_before

_FRAME = -1  # the column of the rule that finds the frame

Directives = Mapping[int, tuple[str, ...]]  # by the index of the instruction that follows them


def call_frames(world: World, program: Program, calls: Mapping[int, Step]) -> Directives | None:
    """`calls` has the steps of the calls, by index. None if no exception may pass any of them."""
    if not any(step.unwinds for step in calls.values()):
        return None
    isa, directives = world.isa, {}
    saves = _saves(isa, program, {index for index, step in calls.items() if step.is_last})
    before = _rules(world, saves[0]) or {}
    for index in sorted(saves):
        rules, call = _rules(world, saves[index]), calls.get(index)
        # An exception that leaves `main` ends the program, as one does that cannot be unwound.
        if rules is None and call and call.unwinds and world.routine.label != "main":
            cause = "the result's frame could not be unwound if this call threw an exception"
            raise InputError(f"at {world.routine.place(call.address)}: {cause}", world.routine.name)
        if rules is None or (call and not call.unwinds):
            rules = before | {_return_column(isa): f".cfi_undefined {_return_column(isa)}"}
        directives[index] = tuple(rule for at, rule in rules.items() if before[at] != rule)
        before = rules
    return directives


def _saves(isa: Isa, program: Program, last: Collection[int]) -> dict[int, Saves]:
    assert isa.branching
    always, kept = isa.branching.always, (*isa.convention().preserved, isa.stack_pointer)

    def code(index: int) -> tuple[list[Instruction], list[int]]:
        if index == len(program):
            return [], []
        instruction = program[index]
        onward = [] if index in last or instruction.form is always else [index + 1]
        target = destination(instruction, index)
        return [instruction], onward if target is None else [*onward, target]

    return saves_before(isa, 0, code, [at for at in isa.registers if at not in kept])


def _return_column(isa: Isa) -> int:
    assert isa.flow
    return len(isa.flow().numbered)


def _rules(world: World, saves: Saves) -> dict[int, str] | None:
    """By DWARF's number of the register. None if the frame or a caller's register is lost."""
    isa, stack = world.isa, world.isa.stack_pointer
    assert isa.flow
    flow, word = isa.flow(), isa.word // 8
    number = flow.numbered.index
    preserved = [at for at in isa.convention().preserved if at in isa.registers]

    def frame_rules() -> Iterator[str]:
        # After a callee that pops, only the frame pointer is where it seems to be.
        for base in (flow.frame_pointer, stack)[:: 1 if world.may_drift else -1]:
            if base in saves and (depth := offset(stack.initial, saves[base])) is not None:
                yield f".cfi_def_cfa {number(base)}, {depth + word}"

    def register_rules(register: Location) -> Iterator[str]:
        homes = [at for at, value in saves.items() if value is register.initial]
        if register in homes:
            yield f".cfi_restore {number(register)}"
        if slots := [at for at in homes if isinstance(at, int)]:
            yield f".cfi_offset {number(register)}, {max(slots) - word}"
        for other in (at for at in preserved if at in homes):
            yield f".cfi_register {number(register)}, {number(other)}"

    rules = {number(at): next(register_rules(at), "") for at in preserved}
    rules[_FRAME] = next(frame_rules(), "")
    rules[_return_column(isa)] = f".cfi_restore {_return_column(isa)}"
    return rules if all(rules.values()) else None
