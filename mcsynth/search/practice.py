"""A task that any target can be given, for running a kernel in order to compile it."""

from dataclasses import replace

from ..budget import Budget
from ..machine import Cost, Isa
from ..spec import Goal, lift
from .examples import examples
from .task import Task


def practice_task(isa: Isa) -> Task:
    """A task that no short program solves, though no count of operands shows that."""
    result, spare = [r for r in isa.registers if r is not isa.stack_pointer][:2]
    spec, value = lift(isa, ()).with_scratch([spare, *isa.status_flags]), result.initial
    for shift in (3, 5, 7):
        value = value * value + (value >> shift)
    spec = replace(spec, goals={**spec.goals, result: Goal.exactly(value)})
    return Task(spec, isa.forms_with(()), Cost(isa), examples(spec, Budget()))
