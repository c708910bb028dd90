"""What one function's own instructions do with registers and the stack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..ir import Contract, Function, Liveness, entry_value, known_values, live_sets
from ..ir.values import is_vector_arithmetic
from ..machine import Convention, Instruction, Isa, Location
from ..machine.cpu import BlockCpu, Cpu
from ..machine.dataflow import dataflow
from ..machine.liveness import is_dead
from ..term import Term, TermsWhere, offset, subterms
from ..term.operators import LOAD


@dataclass(frozen=True)
class StackUse:
    """`argument_bytes` is how far above its return address it accesses; None if not known."""

    argument_bytes: int | None
    uses_red_zone: bool


def stack_use(function: Function, contract: Contract) -> StackUse:
    """Any pointer into the stack may reach the arguments, so it leaves their extent unknown."""
    isa, base = function.isa, contract.convention.return_bytes(function.isa.word)
    top, is_known, uses_red_zone = base, True, False
    for label, state in known_values(function, contract).items():
        block = function.blocks.get(label)
        for instruction in block.instructions if block else ():
            if is_vector_arithmetic(isa, instruction):
                state = state.after(instruction)
                continue
            cpu, level = state.cpu(), state.stack_level
            cpu.run([instruction])
            is_known &= level is not None and not _leaks_stack(cpu, instruction)
            for access in cpu.accesses:
                if (start := state.frame_offset(access.address)) is not None:
                    top = max(top, start + access.size)
                    uses_red_zone |= (offset(access.address, access.level) or 0) < 0
                is_known &= start is not None or not _holds_stack(isa, access.address)
            state = state.after(instruction)
        is_known &= not (block and block.is_tail_call) or state.stack_level == 0
    return StackUse(top - base if is_known else None, uses_red_zone)


def _leaks_stack(cpu: BlockCpu, instruction: Instruction) -> bool:
    """Whether an instruction puts a stack address anywhere but in the stack and frame pointers."""
    isa, alone = cpu.isa, BlockCpu(cpu.isa).run([instruction])
    stack, frame = isa.stack_pointer, isa.flow().frame_pointer if isa.flow else None
    level = offset(alone.written[frame], stack.initial) if frame in alone.written else None
    sets_frame = level == 0 or (level is not None and isa.convention().link_register)
    values = [cpu.peek(at) for at in alone.written if at is not stack and at.width > 1]
    handed = [*(() if sets_frame else values), *cpu.stored_values]
    if instruction.form.opaque:  # it hides what it does with the registers that it is given
        given = (each for each in instruction.operands if isinstance(each, Location))
        handed += map(cpu.peek, given)
    return any(_holds_stack(isa, each) for each in handed)


def _holds_stack(isa: Isa, value: Term) -> bool:
    """Whether a value is computed from the stack pointer, other than by loading through it."""
    loads = TermsWhere(lambda term: term.op is LOAD)
    return entry_value(isa.stack_pointer) in subterms([value], known=loads)


def saved_registers(function: Function) -> set[Location]:
    """Return the registers that the function both pushes in its first block and pops."""
    isa, entry = function.isa, function.blocks[function.entry]

    convention, stack = isa.convention(), isa.stack_pointer

    def stack_steps(instructions: Iterator[Instruction]) -> Iterator[Cpu]:
        """With a link register, a frame is made at one go, and its saves do not move it."""
        for cpu in (BlockCpu(isa).run([each]) for each in instructions):
            is_in_frame = any(offset(x.address, stack.initial) is not None for x in cpu.accesses)
            if cpu.accesses and (
                stack in cpu.written or (convention.link_register and is_in_frame)
            ):
                yield cpu

    pushed = {value for cpu in stack_steps(iter(entry.body)) for value in cpu.stored_values}
    exits = (each for block in function.blocks.values() if block.is_exit for each in block.body)
    popped = {at for cpu in stack_steps(exits) for at in cpu.written}
    spilled = (*convention.arguments, convention.link_register) if convention.link_register else ()
    return {at for at in popped if at.initial in pushed and at not in (stack, *spilled)}


def unsaved_registers(function: Function, convention: Convention) -> set[Location]:
    """Return the preserved registers that a function which returns uses and never saves."""
    isa, used, saved = function.isa, set[Term](), set[Location]()
    frame = {at.initial for at in (isa.stack_pointer, isa.flow().frame_pointer)} if isa.flow else ()
    for instruction in {each for block in function.blocks.values() for each in block.instructions}:
        flow = dataflow(isa, instruction)
        used.update(flow.inputs, flow.outputs)
        if any(base in frame for store in flow.stores for base in store.registers):
            saved.update(at for at in instruction.operands if isinstance(at, Location))
    returns = any(block.is_exit for block in function.blocks.values())
    return {at for at in convention.preserved if returns and at.initial in used} - saved


def newly_dead(function: Function, more: Liveness, less: Liveness, loads: bool = False) -> int:
    """Return what is written by instructions that are dead under `less` but not under `more`.

    Compilers leave hardly any dead code, so this is evidence that `less` misses a reader.
    With `loads`, an instruction counts even if it accesses memory.
    """
    sets, found = live_sets(function.isa), 0
    for label, block in function.blocks.items():
        pairs = zip(more.throughout(label)[1:], less.throughout(label)[1:], strict=True)
        for instruction, (wide, narrow) in zip(block.body, pairs, strict=False):
            written = sets.transfer(instruction).written
            is_unread = written & wide and not written & narrow
            if is_unread and (loads or is_dead(function.isa, instruction, {})):
                found |= written & wide
    return found
