"""Comparing two terms while forgetting how the parts that they share were computed."""

import math
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from ..budget import Budget
from ..term import Samples, Term, Valuation, all_of, eq, leaves, memory, substitute, subterms, var
from ..term.operators import CONCAT, CONST, EXTRACT, NOT, SEXT
from ..term.solver import Unknown, Unsatisfiable
from .portfolio import Outcome, decide
from .states import probing_states

_DEPTHS = (0, 1, 2, 4, 8)
_SAMPLES = 64
_MOST_TERMS = 1500
_LARGEST_FACT = 12
_SECONDS_A_TERM = 3e-5
_BOTH_SIDES = 3

# Cutting at one of these would hide how it is related to its argument's other uses.
_TRANSPARENT = (CONCAT, CONST, EXTRACT, NOT, SEXT)


class Cuts:
    """Proofs may use `facts`. Answers are kept: a step that recurs is proved only once."""

    def __init__(self, facts: Iterable[Term]) -> None:
        self._facts = [fact for fact in facts if len(subterms([fact])) <= _LARGEST_FACT]
        self._heights: dict[Term, int] = {}
        self._outcomes: dict[Term, tuple[Outcome, float]] = {}

    def decide(self, formula: Term, effort: float, budget: Budget) -> Outcome:
        outcome, tried = self._outcomes.get(formula, (Unknown("no time was left"), 0))
        if isinstance(outcome, Unknown) and tried < effort:
            outcome = decide(formula, effort, budget)
            self._outcomes[formula] = outcome, tried if budget.exhausted else effort
        return outcome

    def equal(self, a: Term, b: Term, effort: float, budget: Budget) -> bool:
        """Whether `a` and `b` were shown to be equal, with what lies deep in them left open."""
        if a is b:
            return True
        for formula in self._differences(*sorted((a, b), key=lambda term: term.rank), budget):
            if formula not in self._outcomes:
                samples = Samples(probing_states([formula], _SAMPLES, seed=1))
                if (holds := samples[formula]).any():
                    self._outcomes[formula] = samples.states[int(holds.argmax())], math.inf
            outcome = self.decide(formula, effort, budget)
            if not isinstance(outcome, Valuation):
                return isinstance(outcome, Unsatisfiable)
        return False

    def _differences(self, a: Term, b: Term, budget: Budget) -> Iterator[Term]:
        """Ever more exact formulas, which can hold if `a` can differ from `b`."""
        for term in subterms([a, b], known=self._heights):
            self._heights[term] = max((self._heights[arg] + 1 for arg in term.args), default=0)
        for depth in _DEPTHS:
            frontier = self._frontier(a, b, depth)
            terms = subterms([a, b], known=frontier)
            budget.spend(len(terms) * _SECONDS_A_TERM)
            used = [a, b, *(arg for term in terms for arg in term.args)]
            cut = dict.fromkeys(term for term in used if term in frontier)
            names = {term: _stand_in(term, f"cut {index}") for index, term in enumerate(cut)}
            new_a, new_b, *facts = substitute([a, b, *self._facts], names)
            stand_ins = set(names.values())
            relevant = (fact for fact in facts if stand_ins.issuperset(leaves([fact])))
            yield all_of(relevant) & ~eq(new_a, new_b)
            if budget.exhausted or not any(term.args for term in cut):
                return

    def _frontier(self, a: Term, b: Term, depth: int) -> set[Term]:
        """Where to cut: `depth` steps below where the two sides meet, or can no longer meet."""
        sides, steps_left = {a: 1, b: 2}, {a: depth, b: depth}
        waiting = sorted((-self._heights[term], side, term) for term, side in sides.items())
        open_sides = [0, 1, 1, 0]  # how many waiting terms each set of sides reaches
        frontier = set()
        while waiting:
            term = heappop(waiting)[-1]
            side, left = sides[term], steps_left[term]
            open_sides[side] -= 1
            may_meet = side != _BOTH_SIDES and (open_sides[_BOTH_SIDES ^ side] or open_sides[-1])
            if term.op not in _TRANSPARENT:
                left -= not (may_meet or (term in (a, b) and side != _BOTH_SIDES))
                if left < 0 or not term.args or len(sides) > _MOST_TERMS:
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


def _stand_in(term: Term, name: str) -> Term:
    return var(name, term.width) if term.width else memory(name, term.byte_order)
