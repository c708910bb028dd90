"""A callee may pop its arguments. A return would show that, but not every path has one."""

from ...machine import Address
from ...machine.dataflow import dataflow
from ...term import Term
from .graph import Graph, Node, Step


def require_known_frame(graph: Graph) -> None:
    """Refuse code that uses its frame by the stack pointer after such a call, with no return."""
    world = graph.world
    if not (world.may_drift and world.private):
        return
    returning = [
        end for end in graph.predecessors[None] if not (end.steps and end.steps[-1].is_last)
    ]
    checked = set(returning)
    for node in returning:
        returning += (each for each in graph.predecessors[node] if each not in checked)
        checked.update(graph.predecessors[node])
    doubted = [node for node in graph.nodes if node not in checked and _may_pop(node)]
    seen = set[Node | None]([None])
    for node in doubted:
        for later in filter(None, set(node.successors) - seen):
            seen.add(later)
            doubted.append(later)
            if step := next(filter(_finds_the_frame, later.steps), None):
                cause = (
                    "a callee may have popped arguments; compile it with -fno-omit-frame-pointer"
                )
                raise world.routine.refusal(step.address, cause)


def _may_pop(node: Node) -> bool:
    """A call is a node by itself."""
    step = node.steps[0] if node.is_carried else None
    if not step or not step.instruction.form.jumps:
        return False
    target = step.instruction.operands[0] if step.instruction.operands else None
    return not isinstance(target, Term) or step.cpu.world.routine.may_pass_anything(target)


def _finds_the_frame(step: Step) -> bool:
    """Pushes, calls and steps of the stack pointer work wherever it is."""
    isa, instruction = step.cpu.isa, step.instruction
    stack, operands = isa.stack_pointer, instruction.operands
    if stack in operands[1:] or any(
        isinstance(at, Address) and at.base is stack for at in operands
    ):
        return True
    is_plain = not step.is_carried and not instruction.form.jumps
    loads = dataflow(isa, instruction).loads if is_plain else ()
    return any(stack.initial in load.registers for load in loads)
