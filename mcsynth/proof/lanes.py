"""Proving a claim about vectors lane by lane. A lane that recurs is proved once.

Each lane's inputs are replaced with variables. That only makes its claim stronger, and makes like
lanes one term.
"""

from collections.abc import Sequence
from itertools import compress

from ..budget import Budget
from ..term import (
    TRUE,
    Samples,
    Term,
    Valuation,
    all_of,
    evaluate,
)
from ..term.operators import EXTRACT, LOAD
from ..term.shapes import InputField, LaneShape, input_fields, shape_of
from ..term.solver import Unsatisfiable, satisfy
from ..term.states import probing_states
from .prover import conjuncts, is_about_paths, prove
from .seams import lanes_of
from .states import relevant_part
from .verdict import Proved, Refuted, Undecided, Verdict

_STATES = 8
_STATES_UNDER_A_CONDITION = 200
_WORK_AT_FIRST = 0.3  # for each lane, so that a hard one does not hide a wrong one
_WORK_FOR_MASKS = 0.1
_SECONDS_A_LANE = 2e-4


def prove_by_lanes(
    claim: Term, budget: Budget, given: Term, reference: Sequence[Term], word: int
) -> Verdict:
    """Do as `prove` does, for a claim that holds vectors."""
    if claim is TRUE:
        return Proved()
    prover = _LaneProver(claim, given, word, budget)
    goals = conjuncts([claim], conjuncts([given]))
    if refuted := prover.refuted_by_sampling():
        return refuted
    if is_about_paths(given & ~claim):  # each lane would have to sort out the same paths
        verdict = prove(claim, budget.share(_WORK_AT_FIRST), given, reference, word)
        if not isinstance(verdict, Undecided):
            return verdict
    for work in _WORK_AT_FIRST, None:
        left = []
        for goal in goals:
            verdict = prover.goal(goal, work)
            if isinstance(verdict, Refuted):
                return verdict
            if isinstance(verdict, Undecided):
                left.append(goal)
        goals = left
    return prove(all_of(goals), budget, given, reference, word)


class _LaneProver:
    def __init__(self, claim: Term, given: Term, word: int, budget: Budget) -> None:
        self._claim, self._given, self._word, self._budget = claim, given, word, budget
        facts = (lane for fact in conjuncts([given]) for lane in lanes_of(fact, memories=False))
        self._facts = {fact: [*input_fields([fact]).values()] for fact in facts}
        self._settled: dict[tuple[Term, ...], Verdict] = {}
        states = probing_states(
            [claim, given], _STATES if given is TRUE else _STATES_UNDER_A_CONDITION
        )
        self._states = list(compress(states, Samples(states)[given]))[:_STATES]

    def refuted_by_sampling(self) -> Refuted | None:
        holds = Samples(self._states)[self._claim] if self._states else ()
        wrong = (state for state, held in zip(self._states, holds, strict=True) if not held)
        return next(map(self._refutation, wrong), None)

    def goal(self, goal: Term, work: float | None) -> Verdict:
        """Prove each lane of one conjunct. Only a state in which the whole claim fails refutes."""
        parts = lanes_of(goal, memories=True)
        if parts == [goal]:
            budget = self._budget if work is None else self._budget.share(work)
            if work and _holds_of_any_inputs(goal, budget.share(_WORK_FOR_MASKS)):
                return Proved()
            return prove(goal, budget, self._given, word=self._word)
        verdict: Verdict = Proved()
        tried: dict[tuple[Term, ...], Verdict] = {}
        for part in parts:
            outcome = self._lane(part, work, tried)
            if isinstance(outcome, Refuted):
                return self._refutation(outcome.state) or Undecided("a lane differs")
            verdict = outcome if isinstance(outcome, Undecided) else verdict
        return verdict

    def _lane(
        self, lane: Term, work: float | None, tried: dict[tuple[Term, ...], Verdict]
    ) -> Verdict:
        self._budget.spend(_SECONDS_A_LANE)
        budget = self._budget if work is None else self._budget.share(work)
        fields = input_fields([lane]).values()
        near = (
            fact
            for fact, used in self._facts.items()
            if any(a.overlaps(b) for a in used for b in fields)
        )
        shape = shape_of([lane, all_of(near)])
        if not (verdict := self._settled.get(shape.roots) or tried.get(shape.roots)):
            verdict = prove(shape.roots[0], budget, shape.roots[1], word=self._word)
            (tried if isinstance(verdict, Undecided) else self._settled)[shape.roots] = verdict
        if not isinstance(verdict, Refuted):
            return verdict
        for state in self._starts():
            placed = _placed(shape, verdict.state, state)
            if evaluate(self._given & ~lane, placed):
                return Refuted(placed, verdict.reason)
        # The inputs are related in a way that the variables forgot.
        return prove(lane, budget, self._given, word=self._word)

    def _starts(self) -> list[Valuation]:
        """Return some states in which the precondition holds."""
        if not self._states:
            found = satisfy(self._given, self._budget.share(_WORK_AT_FIRST))
            self._states = [found] if isinstance(found, Valuation) else []
        return self._states[:2]

    def _refutation(self, state: Valuation) -> Refuted | None:
        if not evaluate(self._given & ~self._claim, state):
            return None
        return Refuted(relevant_part(state, [self._claim, self._given]), "the claim does not hold")


def _holds_of_any_inputs(goal: Term, budget: Budget) -> bool:
    """Ask a solver outright: where lanes are gathered into a mask, sweeping finds no twins."""
    return isinstance(satisfy(~shape_of([goal]).roots[0], budget), Unsatisfiable)


def _placed(shape: LaneShape, lane: Valuation, start: Valuation) -> Valuation:
    """Return `start` with the values of a lane's variables put where they stand for."""
    state = Valuation(dict(start.values), dict(start.memory), start.seed)
    values: list[tuple[InputField, int]] = [
        (field, lane.value(variable))
        for variable, field in zip(shape.variables, shape.inputs, strict=True)
    ]
    for field, value in sorted(values, key=lambda pair: pair[0].whole.op is LOAD):
        term = field.term
        whole, low = (term.args[0], term.value) if term.op is EXTRACT else (term, 0)
        if whole.op is LOAD:
            address = evaluate(whole.args[1] + low // 8, state)
            data = value.to_bytes(term.width // 8, whole.args[0].byte_order)
            state.memory |= {address + at & whole.args[1].ones: x for at, x in enumerate(data)}
        elif whole.name:
            state.values[whole] = state.value(whole) & ~(term.ones << low) | value << low
    return state
