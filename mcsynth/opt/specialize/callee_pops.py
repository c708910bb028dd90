"""A callee may pop its arguments. A return would show that, but not every path has one."""

from ...ir import END, reachable
from ...machine import Address
from ...machine.dataflow import dataflow
from .unfolding import TraceStep, Unfolding


def require_known_frame(graph: Unfolding) -> None:
    """Refuse code that uses its frame by the stack pointer after such a call, with no return."""
    context, function = graph.context, graph.function
    if not (context.callee_may_pop and context.private):
        return
    checked = set(reachable([END], lambda label: function.predecessors.get(label, ())))
    unchecked = (trace for label, trace in graph.traces.items() if label not in checked)
    after_calls = (at for x in unchecked if any(map(_may_pop, x.steps)) for at in x.successors)
    for label in reachable(after_calls, function.edges.__getitem__):
        for step in filter(_uses_frame, graph.traces[label].steps):
            cause = "a callee may have popped arguments; compile it with -fno-omit-frame-pointer"
            raise context.routine.refusal(step.address, cause)


def _may_pop(step: TraceStep) -> bool:
    routine = step.cpu.context.routine
    return step.cpu.calls and routine.may_pop(step.instruction.operands[0], step.address)


def _uses_frame(step: TraceStep) -> bool:
    """Pushes, calls and stack adjustments do not count, since they work at any stack level."""
    isa, instruction = step.cpu.isa, step.instruction
    stack, operands = isa.stack_pointer, instruction.operands
    if stack in operands[1:] or any(
        isinstance(at, Address) and at.base is stack for at in operands
    ):
        return True
    is_plain = not step.is_opaque and not instruction.form.transfers
    loads = dataflow(isa, instruction).loads if is_plain else ()
    return any(stack.initial in load.registers for load in loads)
