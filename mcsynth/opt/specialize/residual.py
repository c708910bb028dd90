"""Residual code: what is left of one instruction, given its abstract state and what is live."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from ...machine import (
    Address,
    Instruction,
    Location,
    Operand,
    Program,
)
from ...machine.dataflow import dataflow
from ...machine.idioms import move, with_operands
from ...machine.operands import is_encodable
from ...term import Term, const, extract, insert, offset
from .code_model import fits_code_model
from .folding import FoldingCpu, whole_and_parts
from .residual_graph import LiveState
from .routine import cell_at, is_linked
from .state import STACK
from .unfolding import TraceStep


def residual_code(step: TraceStep, after: LiveState) -> Program:
    """Return code for the live effects of a step, other than its jump."""
    registers, stores = after.registers_of(step.cpu), after.needs_accesses(step.cpu)
    if not registers and not stores and not step.never_returns:
        return ()
    live = {at: after.bits[at] for at in registers}
    if (key := (*live.items(), stores)) not in step.residuals:
        found = (
            (_with_known_address(step),) if step.is_opaque else _residual_code(step, live, stores)
        )
        step.residuals[key] = found
    code = step.residuals[key]
    return (
        next(_with_known_divisor(step, after), code)
        if step.cpu.context.folds and step.divides
        else code
    )


def _with_known_divisor(step: TraceStep, after: LiveState) -> Iterator[Program]:
    """Yield a division right after a move of its known divisor, so that the search sees that.

    A division takes no immediate, and its divisor is often set far away, outside its loop.
    """
    isa, divisor = step.cpu.isa, step.instruction.operands[-1]
    before = FoldingCpu(step.cpu.context, step.cpu.state)
    if not (value := before[divisor]).is_const:
        return
    inputs = dataflow(isa, step.instruction).inputs
    free = (x for x in isa.convention().clobbered if x in isa.registers and x.initial not in inputs)
    for whole in [divisor.whole] if isinstance(divisor, Location) else free:
        holder = next((at for at in whole_and_parts(isa, whole) if at.width == value.width), None)
        if holder and whole not in step.cpu.assigned and (setting := move(isa, holder, value)):
            live = after.bits.get(whole, 0)
            if not live or _agree(before, step.effects(setting), whole, live):
                yield from ((setting, x) for x in with_operands(isa, step.instruction, (holder,)))


def _with_known_address(step: TraceStep) -> Instruction:
    """Return an opaque instruction, with its address operand folded where that is known."""
    instruction = step.instruction
    addresses = [each for each in instruction.operands if isinstance(each, Address)]
    variants = (
        replace(instruction, operands=tuple(new if x is old else x for x in instruction.operands))
        for old in addresses
        for new in _restated(step, old)
    )
    return next((each for each in variants if _can_write(step, (each,))), instruction)


def _can_write(step: TraceStep, program: Program) -> bool:
    addresses = step.cpu.context.routine.addresses
    fits = all(fits_code_model(addresses, each) for each in program)
    return fits and is_encodable(addresses.isa, program)


def _residual_code(step: TraceStep, live: Mapping[Location, int], stores: bool) -> Program:
    cpu, instruction, stack = step.cpu, step.instruction, step.cpu.isa.stack_pointer
    if cpu.is_pinned:
        return (instruction,)
    drops = (cpu.stored_values and not stores) or instruction.form.transfers
    drops = drops or any(at.width > 1 and at not in live for at in cpu.assigned)
    results = [cpu.peek(at) for at in live if at is not stack] + cpu.stored_values * stores
    is_address = any(is_linked(value) and not value.is_const for value in results)
    if drops or is_address or (cpu.context.folds and any(map(_is_partly_known, results))):
        parts = [_setting(step, at, live[at]) for at in sorted(live, key=lambda at: at is stack)]
        parts = [_storing(step), *parts] if stores and cpu.stored_values else parts
        program = tuple(filter(None, parts))
        if None not in parts and _does(program, step, live, stores):
            return program
    if instruction.form.transfers:
        raise cpu.context.routine.refusal(step.address, "what this jump changes cannot be kept")
    variants = (each for each in _with_known_operands(step) if _does((each,), step, live, stores))
    return (next(variants, instruction),)


def _is_partly_known(value: Term) -> bool:
    return bool(cell_at(value)) or (value.width > 8 and extract(value, 0, 8).is_const)


def _does(program: Program, step: TraceStep, live: Mapping[Location, int], stores: bool) -> bool:
    wanted, got = step.cpu, FoldingCpu(step.cpu.context, step.cpu.state)
    if not _can_write(step, program):
        return False
    got.run(program)
    return (
        all(_agree(wanted, got, at, bits) for at, bits in live.items())
        and set(got.assigned) <= set(wanted.assigned)
        and (not stores or (got.memory, got.stored) == (wanted.memory, wanted.stored))
        and (not stores or got.shared == wanted.shared)
    )


def _agree(a: FoldingCpu, b: FoldingCpu, whole: Location, bits: int) -> bool:
    holders = (at for at in whole_and_parts(a.isa, whole) if not bits & ~at.mask)
    return any(a.peek(at) is b.peek(at) for at in holders)


def _setting(step: TraceStep, whole: Location, bits: int) -> Instruction | None:
    """Return a move that gives a register its value, if that is known or a register plus one."""
    cpu, value = step.cpu, step.cpu.peek(whole)
    if value.is_const and whole.width > 1:
        return move(cpu.isa, whole, value)
    inputs = dataflow(cpu.isa, step.instruction).inputs
    is_loaded = cpu.cells_read and whole is not cpu.isa.stack_pointer
    sources = [at for at in cpu.isa.registers if at.initial in inputs and not is_loaded]
    if whole.width > 1 and (address := _address(step, value, 0, sources)):
        return move(cpu.isa, whole, address)
    for at in whole_and_parts(cpu.isa, whole)[1:]:
        part = cpu.peek(at)
        if part.is_const and (not bits & ~at.mask or insert(whole.initial, part, at.low) is value):
            return move(cpu.isa, at, part)
    return None


def _storing(step: TraceStep) -> Instruction | None:
    cpu = step.cpu
    [value], [write] = cpu.stored_values, [each for each in cpu.accesses if each.writes]
    written = [each for each in step.instruction.operands if isinstance(each, Address)]
    if not is_linked(value) or not written or cpu.isa.stack_pointer in cpu.assigned:
        return None
    address = _address(step, write.address, value.width, []) or written[0]
    return move(cpu.isa, address, value)


def _address(step: TraceStep, value: Term, width: int, sources: list[Location]) -> Address | None:
    """Return a memory operand for a value that is known, or is a register plus a number.

    If a callee may have popped, the register must be one of the value's own `sources`.
    """
    isa = step.cpu.isa
    if is_linked(value):
        return Address(width, value)
    for base in sources if step.cpu.context.callee_may_pop else (isa.stack_pointer, *isa.registers):
        distance = offset(value, step.cpu.state.value(base) or base.initial)
        if distance is not None:
            return Address(width, const(distance, isa.word), base)
    return None


def _with_known_operands(step: TraceStep) -> Iterator[Instruction]:
    """Yield the step's operation with immediates for known operands, the most of them first."""
    operands = step.instruction.operands
    choices = [[*_restated(step, operand), operand] for operand in operands]
    shapes: list[tuple[Operand, ...]] = list(product(*choices))
    if len(operands) == 2:  # some take a number only as a third operand
        pairs = [*product(*choices), *product(*choices[::-1])]
        shapes += [(operands[0], a, b) for a, b in pairs if isinstance(b, Term)]
    shapes.sort(key=lambda shape: -sum(isinstance(each, Term) for each in shape))
    for shape in shapes:
        yield from with_operands(step.cpu.isa, step.instruction, shape)


def _restated(step: TraceStep, operand: Operand) -> Iterator[Operand]:
    if isinstance(operand, Term):
        return
    context, state = step.cpu.context, step.cpu.state
    before = FoldingCpu(context, state)
    if (isinstance(operand, Location) or operand.width) and is_linked(value := before[operand]):
        yield value
    if isinstance(operand, Location):
        return
    total = before.address(operand)
    is_in_frame = (cell := cell_at(total)) and cell.base == STACK
    if (is_linked(total) or (context.folds and is_in_frame)) and (
        whole := _address(step, total, operand.width, [])
    ):
        yield whole
    if operand.index and (index := state.value(operand.index)) and index.is_const:
        moved = operand.displacement + index * operand.scale
        yield Address(operand.width, moved, operand.base)
    if operand.base and (base := state.value(operand.base)) and is_linked(base):
        start = before.address(replace(operand, index=None))
        yield replace(operand, base=None, displacement=start)
