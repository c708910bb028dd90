"""Call frame information for a rebuilt function, so that exceptions pass through it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...ir import END, Contract, KnownValues, Signature, entry_value, function_of, known_values
from ...machine import Isa, Location, Program
from .state import FoldingContext
from .unfolding import TraceStep

_FRAME = -1  # the column of the rule that finds the frame

Directives = Mapping[int, tuple[str, ...]]  # by the index of the instruction that follows them


def call_frames(
    context: FoldingContext, program: Program, calls: Mapping[int, TraceStep]
) -> Directives | None:
    """`calls` has the steps of the calls, by index. None if no exception may pass any of them."""
    if not any(step.unwinds for step in calls.values()):
        return None
    isa, directives, column = context.isa, {}, _return_column(context.isa)
    before = _rules(context, KnownValues.at_entry(isa)) or {}
    for index, values in sorted(_values(isa, program, calls).items()):
        rules, call = _rules(context, values), calls.get(index)
        # An exception that leaves `main` ends the program, as one does that cannot be unwound.
        if rules is None and call and call.unwinds and context.routine.label != "main":
            cause = "the result's frame could not be unwound if this call threw an exception"
            raise context.routine.refusal(call.address, cause)
        if rules is None or (call and not call.unwinds):
            rules = before | {column: f".cfi_undefined {column}"}
        directives[index] = tuple(rule for at, rule in rules.items() if before[at] != rule)
        before = rules
    return directives


def _values(isa: Isa, program: Program, calls: Mapping[int, TraceStep]) -> dict[int, KnownValues]:
    """Return what is known before each instruction that can be reached."""
    function = function_of(isa, program, leaders=range(len(program)))
    stopping = (index for index, step in calls.items() if step.never_returns)
    function = function.with_blocks(
        {x: replace(function.blocks[x], successors=()) for x in stopping}
    )
    callee = replace(Signature.unknown(isa.convention()), pops=0)
    values = known_values(function, Contract(isa.convention(), {}, default_signature=callee))
    return {len(program) if label == END else label: each for label, each in values.items()}


def _return_column(isa: Isa) -> int:
    assert isa.flow
    return len(isa.flow().numbered)


def _rules(context: FoldingContext, values: KnownValues) -> dict[int, str] | None:
    """Return a rule for each DWARF column, or None if the frame or a caller's register is lost."""
    isa = context.isa
    assert isa.flow
    flow, word, number = isa.flow(), isa.word // 8, isa.flow().numbered.index
    preserved = [at for at in isa.convention().preserved if at in isa.registers]

    def frame_rules() -> Iterator[str]:
        # After a callee that pops, only the frame pointer is where it seems to be.
        for base in (flow.frame_pointer, isa.stack_pointer)[:: 1 if context.callee_may_pop else -1]:
            if (level := values.frame_offset(values.registers.get(base))) is not None:
                yield f".cfi_def_cfa {number(base)}, {word - level}"

    def register_rules(register: Location) -> Iterator[str]:
        saved = entry_value(register)
        if values.registers.get(register) is saved:
            yield f".cfi_restore {number(register)}"
        if slots := [at for at, value in values.slots.items() if value is saved]:
            yield f".cfi_offset {number(register)}, {max(slots) - word}"
        for other in (at for at in preserved if values.registers.get(at) is saved):
            yield f".cfi_register {number(register)}, {number(other)}"

    rules = {number(at): next(register_rules(at), "") for at in preserved}
    rules[_FRAME] = next(frame_rules(), "")
    rules[_return_column(isa)] = f".cfi_restore {_return_column(isa)}"
    return rules if all(rules.values()) else None
