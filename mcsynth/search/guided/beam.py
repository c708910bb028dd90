"""Beam search over a problem's states, one instruction a round."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...budget import Budget
from ...machine import Instruction, Program
from .actions import Action
from .estimate import Estimator, RelaxedAction, RelaxedPlan, reach, relax
from .problem import Problem, State
from .successors import Successors

# A register that gets its final value while temporaries are still needed may have to get it again.
# Often it does not, so wide runs fear that less.
_TOO_EARLY = {False: 0.6, True: 0.25}

# For each try at a store: how many stores to go back, how much wider, whether to leave the plan.
_RETRIES = ((0, 1, False), (1, 4, False), (3, 12, False), (0, 1, True), (8, 32, False))
_PATIENCE = 6  # rounds

_OUTLIER = 6
_MOST_REMEMBERED = 200_000  # states, and plans

# Nominal seconds, for the budget.
_PER_SUCCESSOR = 14e-6
_PER_RELAXED_ACTION = 0.16e-6


class Weights(NamedTuple):
    """What an instruction adds to the cost, a guess at that for an action, and for a copy."""

    instruction: Callable[[Instruction], float] = lambda _: 1
    action: Callable[[Action], float] = lambda _: 1
    move: float = 1


class BeamNode(NamedTuple):
    rank: tuple[float, ...]
    spent: float
    state: State
    have: int
    plan: RelaxedPlan
    program: Program


class Beam:
    def __init__(self, problem: Problem, weights: Weights, footprint: bool, horizon: int) -> None:
        self._problem, self._weights = problem, weights
        self._successors = Successors(problem, footprint)
        actions = relax(problem.actions, problem.facts.flag_care, weights.action)
        actions = _without_outliers(problem, actions)
        required = problem.cells.required
        self._estimator = Estimator(actions, problem.relevant, required, problem.flag_fact, horizon)
        self._plans: dict[tuple[int, int], RelaxedPlan | None] = {}
        self._index = {register: index for index, register in enumerate(problem.isa.registers)}
        stack = self._index[problem.isa.stack_pointer]
        self._changing = problem.offer(problem.start)[2] & ~(1 << stack)
        self._too_early = _TOO_EARLY[False]
        self._frontier: list[BeamNode] = []
        self.candidates = 0
        self.complete = False  # whether the last run dropped no state for want of room

    def run(self, width: int, wide: bool, bound: float, budget: Budget) -> Iterator[list[Program]]:
        """Programs that pass the tests and weigh less than `bound`, by length."""
        self.complete, self._too_early = True, _TOO_EARLY[wide]
        start = self._node(self._problem.start, 0, ())
        if not start:
            return
        if not start.rank[1]:
            yield [()]
            return
        yield from self._advance([start], width, wide, bound, budget)

    def run_in_stages(self, width: int, budget: Budget) -> Iterator[list[Program]]:
        """Go from store to store. Where a beam gets stuck, a wider one starts a few stores back."""
        self.complete, self._too_early = False, _TOO_EARLY[False]
        start = self._node(self._problem.start, 0, ())
        stages, furthest, failures = [[start] if start else []], 0, 0
        while stages[0] and failures < len(_RETRIES) and not budget.exhausted:
            back, factor, wide = _RETRIES[failures]
            del stages[max(1, len(stages) - back) :]
            made, failures = _stores_made(stages[-1]), failures + 1
            for programs in self._advance(
                stages[-1], width * factor, wide, math.inf, budget, _PATIENCE
            ):
                yield programs
                if programs:
                    return
                if (now := _stores_made(self._frontier)) > made:
                    stages.append(self._frontier)
                    made = now
                if now > furthest:
                    furthest, failures = now, 0
                    break

    def _advance(
        self,
        frontier: list[BeamNode],
        width: int,
        wide: bool,
        bound: float,
        budget: Budget,
        patience: float = math.inf,
    ) -> Iterator[list[Program]]:
        """Add one instruction a round, until so many rounds have come no nearer to the goal."""
        seen, plan = {node.state: node.spent for node in frontier}, frontier[0].plan
        slack, nearest, idle = 2 * self._weights.move, math.inf, 0
        for _ in range(3 * plan.steps + 3 * len(plan.demands) + 8):
            children: dict[State, BeamNode] = {}
            finished: list[tuple[float, Program]] = []
            for node in frontier:
                if budget.exhausted:
                    self.complete = False
                    break
                before = self.candidates
                for step, state in self._successors.of(node.state, node.have, node.plan, wide):
                    self.candidates += 1
                    spent = node.spent + self._weights.instruction(step)
                    if spent >= seen.get(state, bound):
                        continue
                    seen[state] = spent
                    child = self._node(state, spent, (*node.program, step))
                    if child and not child.rank[1]:
                        finished.append((spent, child.program))
                        del seen[state]
                    elif child and child.rank[0] < bound + slack:
                        children[state] = child
                budget.spend(
                    (self.candidates - before + 4) * _PER_SUCCESSOR
                    + self._estimator.work * _PER_RELAXED_ACTION
                )
                self._estimator.work = 0
            if finished:
                finished.sort(key=lambda pair: pair[0])
                bound = finished[0][0]
            for memo in (seen, self._plans):
                if len(memo) > _MOST_REMEMBERED:
                    memo.clear()
            self.complete &= len(children) <= width
            frontier = sorted(children.values(), key=lambda node: node.rank)[:width]
            self._frontier = frontier = [node for node in frontier if node.spent < bound]
            yield [program for _, program in finished]
            left = min((node.rank[0] - node.spent for node in frontier), default=math.inf)
            nearest, idle = min(nearest, left), 0 if left < nearest else idle + 1
            if not frontier or idle > patience:
                return

    def _node(self, state: State, spent: float, program: Program) -> BeamNode | None:
        problem = self._problem
        offers, have, wrong = problem.offer(state)
        if (key := (have, wrong)) not in self._plans:
            goals = zip(problem.goal_facts, problem.isa.registers, strict=True)
            registers = [goal for index, goal in enumerate(goals) if wrong >> index & 1]
            self._plans[key] = self._estimator.plan(have, registers)
        plan = self._plans[key]
        if not plan:
            return None
        spoilable = doubled = held = early = 0
        for index, (facts, goal) in enumerate(zip(offers, problem.goal_facts, strict=True)):
            doubled |= facts & held
            held |= facts
            if wrong >> index & 1 or not goal:
                spoilable |= facts
            elif self._changing >> index & 1 and plan.temporaries and not goal & plan.needs:
                early += 1
        moves = plan.moves
        for facts, register in plan.demands:
            moves += not facts & (offers[self._index[register]] if register else spoilable)
        for facts in plan.twice:
            moves += not facts & doubled & spoilable
        if wrong and not plan.steps:
            moves = max(moves, 1)
        left = plan.weight + (moves + self._too_early * early) * self._weights.move
        # Registers filled too early are lost as temporaries, so stores go first.
        rank = (spent + left, bool(left), -state[2].bit_count(), plan.wait, -wrong.bit_count())
        return BeamNode(rank, spent, state, have, plan, program)


def _stores_made(frontier: list[BeamNode]) -> int:
    return frontier[0].state[2].bit_count() if frontier else 0


def _without_outliers(problem: Problem, actions: list[RelaxedAction]) -> list[RelaxedAction]:
    """Plans take the fewest steps, so hide one as slow as a division if there is a way around."""
    typical = sorted(action.weight for action in actions)[len(actions) // 2] if actions else 0
    light = [action for action in actions if action.weight < _OUTLIER * typical]
    if len(light) == len(actions):
        return actions
    start = problem.offer(problem.start)[1]
    return actions if problem.goal & ~reach(start, light, problem.goal)[-1] else light
