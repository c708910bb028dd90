"""Comparing two terms while forgetting how the parts that they share were computed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from ..budget import Budget
from ..term import Samples, Term, Valuation, all_of, eq, leaves, memory, substitute, subterms, var
from ..term.operators import CONST, LOAD, STORE
from ..term.solver import Unknown, Unsatisfiable
from ..term.states import probing_states
from .portfolio import NONLINEAR, Outcome, decide
from .wires import only_shifts

LEAST_EFFORT = 0.0125
GROWTH = 4

_DEPTHS = (1, 2, 4, 8)
_SAMPLES = 32
_SECONDS_TO_SAMPLE = 5e-4
_SECONDS_AN_ACCESS = 1e-4
_MOST_TERMS = 100  # at depth 0, and in proportion beyond
_LARGEST_FACT = 12
_SECONDS_A_TERM = 3e-5
_FEW_STEPS = 8
_STEPS_A_PRODUCT = 3
_BOTH_SIDES = 3


class Cuts:
    """Proves inner terms equal, given some `facts`. A step that recurs is proved only once."""

    def __init__(self, facts: Iterable[Term]) -> None:
        self._facts = [fact for fact in facts if len(subterms([fact])) <= _LARGEST_FACT]
        self._heights: dict[Term, int] = {}
        self._outcomes: dict[Term, tuple[Outcome, float]] = {}

    def decide(self, formula: Term, effort: float, budget: Budget) -> Outcome:
        """Decide a formula with efforts that grow up to `effort`, skipping those that failed."""
        outcome, upcoming = self._outcomes.get(formula, (Unknown("not tried"), LEAST_EFFORT))
        while isinstance(outcome, Unknown) and upcoming <= effort and not budget.exhausted:
            outcome, upcoming = decide(formula, upcoming, budget), upcoming * GROWTH
            self._outcomes[formula] = outcome, upcoming
        return outcome

    def twin(
        self, term: Term, candidates: Iterable[Term], effort: float, budget: Budget
    ) -> Term | None:
        """Return a candidate that is proved equal to `term`, abstracting what both share."""
        pending = {
            other: self._differences(term, other, budget)
            for other in candidates
            if other is not term
        }
        for _ in range(2 + 2 * round(math.log(effort / LEAST_EFFORT, GROWTH))):
            for other, formulas in list(pending.items()):
                formula = next(formulas, None)
                outcome = formula and self._decide_difference(formula, effort, budget)
                if isinstance(outcome, Unsatisfiable):
                    return other
                if not isinstance(outcome, Valuation):
                    del pending[other]
        return None

    def _decide_difference(self, formula: Term, effort: float, budget: Budget) -> Outcome:
        if formula not in self._outcomes:
            samples = Samples(probing_states([formula], _SAMPLES, seed=1))
            accesses = sum(term.op in (LOAD, STORE) for term in subterms([formula]))
            budget.spend(_SECONDS_TO_SAMPLE + accesses * _SECONDS_AN_ACCESS)
            if (holds := samples[formula]).any():
                self._outcomes[formula] = samples.states[int(holds.argmax())], math.inf
        return self.decide(formula, effort, budget)

    def _differences(self, a: Term, b: Term, budget: Budget) -> Iterator[Term]:
        """Yield ever more exact formulas, each satisfiable if `a` can differ from `b`."""
        a, b = sorted((a, b), key=lambda term: term.rank)
        for term in subterms([a, b], known=self._heights):
            self._heights[term] = max((self._heights[arg] + 1 for arg in term.args), default=0)
        for frontier in self._frontiers(a, b):
            terms = subterms([a, b], known=frontier)
            budget.spend(len(terms) * _SECONDS_A_TERM)
            used = [a, b, *(arg for term in terms for arg in term.args)]
            cut = dict.fromkeys(term for term in used if term in frontier or term.name)
            names = {term: _stand_in(term, f"|cut {index}") for index, term in enumerate(cut)}
            new_a, new_b, *facts = substitute([a, b, *self._facts], names)
            stand_ins = set(names.values())
            relevant = (fact for fact in facts if stand_ins.issuperset(leaves([fact])))
            yield all_of(relevant) & ~eq(new_a, new_b)
            if budget.exhausted or not any(term.args for term in cut):
                return

    def _frontiers(self, a: Term, b: Term) -> Iterator[set[Term]]:
        yield (frontier := self._frontier(a, b, 0))
        yield frontier - {term for term in frontier if _follows_from(term, frontier)}
        yield from (self._frontier(a, b, depth) for depth in _DEPTHS)

    def _frontier(self, a: Term, b: Term, depth: int) -> set[Term]:
        """Return the terms to abstract: those `depth` steps below where the two sides meet."""
        sides, steps_left = {a: 1, b: 2}, {a: depth, b: depth}
        waiting = sorted(
            (-self._heights[t], side, t) for t, side in sides.items() if t.op is not CONST
        )
        open_sides = Counter(side for _, side, _ in waiting)  # of the waiting terms
        frontier = set()
        while waiting:
            term = heappop(waiting)[-1]
            side, left = sides[term], steps_left[term]
            open_sides[side] -= 1
            may_meet = side != _BOTH_SIDES and (
                open_sides[_BOTH_SIDES ^ side] or open_sides[_BOTH_SIDES]
            )
            if not only_shifts(term):  # a cut there would hide where its bits come from
                if side == _BOTH_SIDES or not (may_meet or term in (a, b)):
                    left -= _STEPS_A_PRODUCT if term.op in NONLINEAR else 1
                if left < 0 or not term.args or len(sides) > _MOST_TERMS * (1 + depth):
                    frontier.add(term)
                    continue
            for arg in term.args:
                if arg.op is CONST:
                    continue
                if arg in sides:
                    open_sides[sides[arg]] -= 1
                else:
                    heappush(waiting, (-self._heights[arg], len(sides) + 1, arg))
                sides[arg] = sides.get(arg, 0) | side
                steps_left[arg] = max(steps_left.get(arg, 0), left)
                open_sides[sides[arg]] += 1
        return frontier


def _follows_from(term: Term, others: set[Term]) -> bool:
    """Whether a few cheap steps compute `term` from `others` and leaves: a cut gains nothing."""
    if term.name:
        return False
    waiting = [term]
    for current in waiting:
        if current.op in (*NONLINEAR, LOAD, STORE) or len(waiting) > _FEW_STEPS:
            return False
        waiting += (arg for arg in current.args if arg not in others and arg.op is not CONST)
    return True


def _stand_in(term: Term, name: str) -> Term:
    return var(name, term.width) if term.width else memory(name, term.byte_order)
