"""One instruction of a routine: what it does with what is known, and where it may lead."""

from dataclasses import replace

from ...errors import InputError
from ...machine import ORIGIN, Control, Instruction
from ...machine.jumps import jump, popped_bytes
from ...term import TRUE, Term, symbol
from .facts import STACK, Facts, World
from .forms import stack_step
from .graph import Step
from .knowing import KnowingCpu
from .source import cell_at, is_linked

_DEEPEST_CALLS = 24

# Steps, and the addresses that may come next: None for the routine's end.
Advance = tuple[list[Step], list[int] | None]


class Reconsider(Exception):
    """The routine breaks what its world takes for granted. The argument is a world that fits."""


def advance(world: World, address: int, facts: Facts) -> Advance:
    routine = world.routine
    following, instruction = routine.fetch(address)
    operands, is_call = instruction.operands, instruction.form.control is Control.CALL
    if instruction.form.control is Control.RETURN and not facts.returns:
        _note_return(world, instruction, facts)
        return [], None
    if is_call:
        target = KnowingCpu(world, facts)[operands[0]]
        if callee := routine.callee(target, is_call=True):
            return _call(world, address, facts, callee, following)
        assert world.isa.branching
        back = symbol(ORIGIN, world.isa.word) + following
        instruction = world.isa.branching.step_into(instruction, back)
    if world.is_ordered and instruction.form.mnemonic == "xchg" and len(set(operands)) == 1:
        raise InputError("an exchange that does nothing is a request to an emulator, like Valgrind")
    cpu = _after(world, facts, instruction)
    if len(cpu.returns) > _DEEPEST_CALLS:
        raise InputError(f"calls nest more than {_DEEPEST_CALLS} deep; is it recursive?")
    if instruction.form.control is Control.TRAP:
        return ([Step(address, instruction, cpu, is_last=True)], None) if world.folds else ([], [])
    if not cpu.exits:
        return [Step(address, instruction, cpu)], [following]
    [(when, target)] = cpu.exits
    if when.is_const and when is not TRUE:
        return [Step(address, instruction, cpu, False)], [following]
    is_jump = instruction.form.control not in (Control.CALL, Control.RETURN)
    if is_jump and (callee := routine.callee(target, is_call=False)):
        if when is not TRUE:
            raise InputError("a conditional jump to another function is out of reach")
        return _tail_call(world, address, facts, callee)
    destination = routine.destination(target, following)
    if when is TRUE:
        return [Step(address, instruction, cpu, True)], [destination]
    return [Step(address, instruction, cpu)], [following, destination]


def _after(world: World, facts: Facts, instruction: Instruction) -> KnowingCpu:
    cpu = KnowingCpu(world, facts)
    cpu.run([instruction])
    if cpu.exposed:
        raise Reconsider(replace(world, guarded=world.guarded - cpu.exposed))
    return cpu


def _note_return(world: World, instruction: Instruction, facts: Facts) -> None:
    isa, stack = world.isa, world.isa.stack_pointer
    top = facts.value(stack)
    if top is not symbol(STACK, isa.word) and (top or (world.may_drift and world.private)):
        hint = ", or a callee pops arguments; then compile it with -fno-omit-frame-pointer"
        raise InputError("it returns, but not to the caller" + hint * world.may_drift)
    pops = popped_bytes(instruction)
    if world.routine.pops not in (None, pops):
        raise InputError("its returns pop different numbers of bytes")
    world.routine.pops = pops


def _call(world: World, address: int, facts: Facts, callee: Term, back: int) -> Advance:
    """A slice is for runs that return, so it has no use for a call that does not."""
    branching, routine = world.isa.branching, world.routine
    assert branching
    callers = (routine.destination(each, 0) for _, each in facts.returns)
    unwinds = routine.lets_exceptions_pass(each - 1 for each in (*callers, back))
    returns = routine.comes_back(callee, back)
    if not returns and not world.folds:
        return [], []
    if returns and world.isa.convention().callee_may_pop and not world.may_drift:
        raise Reconsider(replace(world, may_drift=True))
    instruction = jump(branching.call, callee) if is_linked(callee) else routine.fetch(address)[1]
    cpu = _after(world, facts, instruction)
    if unwinds and not returns:
        cpu.unwind()
    step = Step(address, instruction, cpu, is_last=not returns, unwinds=unwinds)
    return [step], [back] if returns else None


def _tail_call(world: World, address: int, facts: Facts, callee: Term) -> Advance:
    """In a function that is inlined, it becomes a call in the place of the one that led there."""
    isa, top = world.isa, facts.value(world.isa.stack_pointer)
    assert isa.branching
    if not facts.returns and top is symbol(STACK, isa.word):
        instruction = jump(isa.branching.call, callee)
        return [Step(address, instruction, _after(world, facts, instruction), is_tail=True)], None
    if not facts.returns or not top or cell_at(top) != facts.returns[-1][0]:
        raise InputError("it leaves for another function, and its frame is still there")
    release = stack_step(isa, isa.word // 8)
    cpu, back = _after(world, facts, release), world.routine.destination(facts.returns[-1][1], 0)
    steps, onward = _call(world, address, cpu.learnt(), callee, back)
    return [Step(address, release, cpu), *steps], onward
