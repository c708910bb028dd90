"""A callee may pop its arguments. A return would show that, but not every path has one."""

from ...machine import Address
from ...machine.dataflow import dataflow
from ...term import Term
from .graph import Graph, Node, Step, reached


def require_known_frame(graph: Graph) -> None:
    """Refuse code that uses its frame by the stack pointer after such a call, with no return."""
    world = graph.world
    if not (world.may_drift and world.private):
        return
    ends = graph.predecessors[None]
    returns = (end for end in ends if not (end.steps and end.steps[-1].is_last))
    checked = set(reached(returns, graph.predecessors.__getitem__))
    doubted = (node for node in graph.nodes if node not in checked and _may_pop(node))
    later = reached(successor for node in doubted for successor in node.successors)
    if step := next(
        (step for node in later for step in node.steps if _finds_the_frame(step)), None
    ):
        cause = "a callee may have popped arguments; compile it with -fno-omit-frame-pointer"
        raise world.routine.refusal(step.address, cause)


def _may_pop(node: Node) -> bool:
    """A call is a node by itself."""
    step = node.steps[0] if node.is_carried else None
    if not step or not step.instruction.form.transfers:
        return False
    target = step.instruction.operands[0] if step.instruction.operands else None
    callee = target if isinstance(target, Term) else None
    return step.cpu.world.routine.may_pop(callee, step.address)


def _finds_the_frame(step: Step) -> bool:
    """Pushes, calls and steps of the stack pointer work wherever it is."""
    isa, instruction = step.cpu.isa, step.instruction
    stack, operands = isa.stack_pointer, instruction.operands
    if stack in operands[1:] or any(
        isinstance(at, Address) and at.base is stack for at in operands
    ):
        return True
    is_plain = not step.is_carried and not instruction.form.transfers
    loads = dataflow(isa, instruction).loads if is_plain else ()
    return any(stack.initial in load.registers for load in loads)
