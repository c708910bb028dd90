"""Ever wider beams, with each counterexample folded back into the values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from ...budget import Budget
from ...machine import Address, Cost, Instruction, MemoryKind, Operand, RegisterKind
from ...machine.effects import Medium
from ...spec import Spec
from ...term import Samples, Term, const
from .. import restate
from ..task import Task, without_dead_code
from .actions import Action
from .beam import Beam, Weights
from .problem import Problem
from .wanted import Shortcuts

# Nominal seconds, for the budget.
_PER_PROBLEM = 2e-3
_PER_ACTION = 30e-6
_PER_TRIED_STEP = 10e-9

_SHORTEST_WANDERING = 10
_MOST_PRICED = 12  # of the programs of one length


class Pass(NamedTuple):
    width: int
    wide: bool = False  # take steps that the relaxed plan does not ask for
    generous: bool = False  # use the hints, and actions that look like detours
    footprint: bool = True
    ties: bool = False  # under the length cost, look for a smaller program of the same length
    horizon: int = 0  # make every store, in order, and work only towards so many at a time


QUICK = (Pass(2), Pass(8, True), Pass(4, generous=True), Pass(32, True))
_GROWING = (Pass(64), Pass(128, True), Pass(64, True, True, False), Pass(16, True, ties=True))
THOROUGH = (
    *QUICK,
    Pass(4, True, ties=True),
    Pass(16, True, True, False),
    *(kind._replace(width=kind.width * 4**power) for power in range(3) for kind in _GROWING),
)


def guided(
    task: Task,
    budget: Budget,
    spec: Spec | None = None,
    hints: Callable[[], Sequence[Term]] | None = None,
    passes: Sequence[Pass] = THOROUGH,
    shortcuts: Shortcuts | None = None,
) -> Iterator[None]:
    """Search for `task`'s programs along `spec`, an explicit spec that implies the task's.

    `hints` gives more terms worth computing; by default, other ways to say those of the spec.
    """
    spec = spec or task.spec
    hints = hints or cache(partial(restate.hints, spec))
    problems: dict[tuple[bool, bool], Problem] = {}
    beams: dict[tuple[bool, bool, bool, int], Beam] = {}
    exhausted: set[Pass] = set()
    tests = len(task.tests)
    queue = list(passes)
    while queue and not budget.exhausted:
        current = queue.pop(0)
        width, wide, generous, footprint, ties, horizon = current
        if current._replace(width=0) in exhausted:
            continue
        if (kind := (generous, horizon > 0)) not in problems:
            extra = hints() if generous else ()
            problem = Problem(
                spec, task.forms, task.tests, extra, generous, shortcuts or {}, horizon > 0
            )
            problems[kind] = problem
            budget.spend(_PER_PROBLEM + problem.grounded * _PER_ACTION)
            budget.spend(problem.tried * _PER_TRIED_STEP)
        # Counting instructions is quicker than pricing them, so the first answer is found that way.
        priced = task.best is not None and (ties or task.cost.name != "length")
        if (key := (generous, footprint, priced, horizon)) not in beams:
            weights = _weights(task.cost, problems[kind]) if priced else Weights()
            beams[key] = Beam(problems[kind], weights, footprint, horizon)
        beam, refuted = beams[key], False
        best = task.best.program if task.best else None
        bound = (
            math.inf if best is None else task.cost.weight_to_beat(best) if priced else len(best)
        )
        rounds = (
            beam.run_in_stages(width, budget) if horizon else beam.run(width, wide, bound, budget)
        )
        for programs in rounds:
            known = len(task.tests)
            task.counts["candidates"] += beam.candidates
            beam.candidates = 0
            if programs:
                cheapest = min(programs[:_MOST_PRICED], key=task.price)
                if len(cheapest) >= _SHORTEST_WANDERING:  # it may make values that it later drops
                    cheapest = without_dead_code(task.spec, cheapest)
                task.offer(cheapest, budget)
            refuted = len(task.tests) > known
            yield
            if refuted:
                break
        if refuted and not _agrees(spec, task):
            return
        if refuted:
            problems.clear()
            beams.clear()
            if len(task.tests) < tests + 40:
                queue.insert(0, current)
        elif beam.complete and (best is not None or not task.best):
            exhausted.add(current._replace(width=0))


def _agrees(spec: Spec, task: Task) -> bool:
    """Whether a spec, which may be a wrong guess, gives the task's goals on its tests."""
    samples = Samples(task.tests)
    gaps = ((goal.value ^ spec.goals[at].value) & goal.care for at, goal in task.spec.goals.items())
    return not any(samples[gap].any() for gap in gaps if not gap.is_const or gap.value)


def _weights(cost: Cost, problem: Problem) -> Weights:
    weigh = cache(cost.weight)
    registers = problem.isa.registers[:2]
    copies = (template.form for template in problem.shuffles() if len(template.inputs) == 1)
    copy = next((form for form in copies if form.kinds[0].width == problem.isa.word), None)
    move = weigh(Instruction(copy, registers)) if copy else 1

    def guess(action: Action) -> float:
        """Other operands may be encodable where the typical ones are not."""
        weight = weigh(_typical(action, problem))
        return weight if weight < math.inf else move

    return Weights(weigh, guess, move)


def _typical(action: Action, problem: Problem) -> Instruction:
    """The action with any registers and a short displacement, to guess its cost."""
    template, operands = action.template, dict[int, Operand](action.template.preset)
    for position, kind in enumerate(template.form.kinds):
        if isinstance(kind, RegisterKind):
            operands[position] = kind.choices[1 % len(kind.choices)]
        elif isinstance(kind, MemoryKind):
            assert action.mode
            base = next(filter(None, kind.bases), None)
            plain = action.mode.index is None and None in kind.indexes
            index = None if plain else next(filter(None, kind.indexes))
            near = const(4 * kind.displacement.fits(4), kind.displacement.width)
            operands[position] = Address(
                kind.width, near, base, index, action.mode.scale, None, kind.signed_index
            )
    for port, value in zip(template.inputs, action.step.inputs, strict=True):
        if port.medium is Medium.IMMEDIATE:
            operands[port.operands[0]] = problem.values.immediate(value) or const(0, port.width)
    positions = range(len(template.form.kinds))
    kinds = template.form.kinds
    return Instruction(
        template.form, tuple(operands.get(at) or const(0, kinds[at].width) for at in positions)
    )
