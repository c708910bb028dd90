"""Running one instruction of a routine on an abstract state, to find where it may lead."""

from dataclasses import replace

from ...errors import InputError
from ...machine import ORIGIN, Control, Instruction
from ...machine.idioms import stack_step
from ...machine.jumps import jump, popped_bytes
from ...term import TRUE, Term, symbol
from .folding import FoldingCpu
from .routine import cell_at, is_linked
from .state import STACK, AbstractState, FoldingContext
from .unfolding import TraceStep

_DEEPEST_CALLS = 24

# Steps, and the addresses that may come next: None if the routine returns.
Advance = tuple[list[TraceStep], list[int] | None]


class AssumptionBroken(Exception):
    """The routine breaks an assumption of its context. The argument is a context without it."""


def advance(context: FoldingContext, address: int, state: AbstractState) -> Advance:
    routine = context.routine
    following, instruction = routine.fetch(address)
    operands, is_call = instruction.operands, instruction.form.control is Control.CALL
    if instruction.form.control is Control.RETURN and not state.returns:
        _note_return(context, instruction, state)
        return [], None
    if is_call:
        target = FoldingCpu(context, state)[operands[0]]
        if callee := routine.callee(target, is_call=True):
            return _call(context, address, state, callee, following)
        assert context.isa.branching
        back = symbol(ORIGIN, context.isa.word) + following
        instruction = context.isa.branching.step_into(instruction, back)
    if context.is_ordered and instruction.form.mnemonic == "xchg" and len(set(operands)) == 1:
        raise InputError("an exchange that does nothing is a request to an emulator, like Valgrind")
    cpu = _after(context, state, instruction)
    if len(cpu.returns) > _DEEPEST_CALLS:
        raise InputError(f"calls nest more than {_DEEPEST_CALLS} deep; is it recursive?")
    if instruction.form.control is Control.TRAP:
        return [
            TraceStep(address, instruction, cpu, never_returns=True)
        ] if context.folds else [], []
    if not cpu.exits:
        return [TraceStep(address, instruction, cpu)], [following]
    [(when, target)] = cpu.exits
    if when.is_const and when is not TRUE:
        return [TraceStep(address, instruction, cpu, False)], [following]
    is_jump = instruction.form.control not in (Control.CALL, Control.RETURN)
    if is_jump and (callee := routine.callee(target, is_call=False)):
        if when is not TRUE:
            raise InputError("a conditional jump to another function is out of reach")
        return _tail_call(context, address, state, callee)
    destination = routine.destination(target, following)
    if when is TRUE:
        return [TraceStep(address, instruction, cpu, True)], [destination]
    return [TraceStep(address, instruction, cpu)], [following, destination]


def _after(context: FoldingContext, state: AbstractState, instruction: Instruction) -> FoldingCpu:
    cpu = FoldingCpu(context, state)
    cpu.run([instruction])
    if cpu.aliased:
        raise AssumptionBroken(replace(context, unaliased=context.unaliased - cpu.aliased))
    return cpu


def _note_return(context: FoldingContext, instruction: Instruction, state: AbstractState) -> None:
    isa, stack = context.isa, context.isa.stack_pointer
    top = state.value(stack)
    if top is not symbol(STACK, isa.word) and (top or (context.callee_may_pop and context.private)):
        hint = ", or a callee pops arguments; then compile it with -fno-omit-frame-pointer"
        raise InputError("it returns, but not to the caller" + hint * context.callee_may_pop)
    pops = popped_bytes(instruction)
    if context.routine.pops not in (None, pops):
        raise InputError("its returns pop different numbers of bytes")
    context.routine.pops = pops


def _call(
    context: FoldingContext, address: int, state: AbstractState, callee: Term, back: int
) -> Advance:
    """Keep a call. A slice is for runs that return, so it drops a call that does not."""
    branching, routine = context.isa.branching, context.routine
    assert branching
    callers = (routine.destination(each, 0) for _, each in state.returns)
    unwinds = routine.lets_exceptions_pass(each - 1 for each in (*callers, back))
    returns = routine.comes_back(callee, back)
    if not returns and not context.folds:
        return [], []
    if returns and context.isa.convention().callee_may_pop and not context.callee_may_pop:
        raise AssumptionBroken(replace(context, callee_may_pop=True))
    instruction = jump(branching.call, callee) if is_linked(callee) else routine.fetch(address)[1]
    cpu = _after(context, state, instruction)
    if unwinds and not returns:
        cpu.unwind()
    step = TraceStep(address, instruction, cpu, never_returns=not returns, unwinds=unwinds)
    return [step], [back] if returns else []


def _tail_call(
    context: FoldingContext, address: int, state: AbstractState, callee: Term
) -> Advance:
    """Keep a tail call. That of an inlined function becomes a call that returns to its caller."""
    isa, top = context.isa, state.value(context.isa.stack_pointer)
    assert isa.branching
    if not state.returns and top is symbol(STACK, isa.word):
        instruction = jump(isa.branching.call, callee)
        return [
            TraceStep(address, instruction, _after(context, state, instruction), is_tail=True)
        ], None
    if not state.returns or not top or cell_at(top) != state.returns[-1][0]:
        raise InputError("it leaves for another function, and its frame is still there")
    release = stack_step(isa, isa.word // 8)
    cpu, back = (
        _after(context, state, release),
        context.routine.destination(state.returns[-1][1], 0),
    )
    steps, onward = _call(context, address, cpu.final_state(), callee, back)
    return [TraceStep(address, release, cpu, onward=(address,)), *steps], onward
