"""Divide and conquer: any explicit spec, split into parts so small that each is found at once.

`order` decides what is computed when, so that no store destroys what is still to be read;
`allocate` flattens that through the free registers; `parts` synthesizes each piece.
"""

from collections.abc import Iterator
from itertools import product

from ...budget import Budget
from ...machine import Program
from ...spec import Spec
from ..task import Task
from .allocate import Allocator, OutOfRegisters
from .order import Order, Unplannable
from .parts import PartSolver

# What to try as registers run out: how large a shared term to compute again, and whether to spill.
_ECONOMIES = ((0, False), (2, False), (0, True), (8, False), (40, False), (1000, False))


def planned(task: Task, budget: Budget, spec: Spec) -> Iterator[None]:
    """Offer one program for `spec`, an explicit spec that implies the task's."""
    solver = PartSolver(task, budget)
    try:
        order = Order(spec, solver.general)
        for (size, spills), eager in product(_ECONOMIES, (True, False)):
            try:
                parts = Allocator(order, solver.general, spills).run(order.operations(size, eager))
            except OutOfRegisters:
                continue
            program: list[Program] = []
            for part in parts:
                if (code := solver.solve(part)) is None:
                    break
                if budget.exhausted:
                    return
                program.append(code)
                yield
            else:
                task.offer(tuple(each for code in program for each in code), budget)
                return
    except Unplannable:
        return
