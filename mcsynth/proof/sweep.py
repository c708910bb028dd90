"""Cut points: inner terms that agree on samples are proved equal and merged, from the bottom up.

Each proof then sees only the few steps above what is already shared, so code that follows its
spec step by step takes time in proportion to its length.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from ..budget import Budget
from ..term import Samples, Term, concat, const, rebuild, resize, subterms
from ..term.operators import CONCAT, CONST, EXTRACT, NOT, SEXT
from .cuts import GROWTH, LEAST_EFFORT, Cuts
from .normal import Normaliser

_MOST_TWINS = 3
_NEIGHBOURHOOD = 300
_SECONDS_A_TERM = 6e-5
# Attempts that fail may cost this many times the effort of one, and a little more for each term
# and each success. Beyond that, attempts get the least effort.
_FAILURES = 6
_PATIENCE_A_TERM = 2e-3

_Values = tuple[int, ...]


class SatSweeper:
    """SAT sweeping: merges terms with equal ones under `reference`, or else with each other."""

    def __init__(
        self,
        reference: Sequence[Term],
        samples: Samples,
        cuts: Cuts,
        normalise: Normaliser,
        effort: float,
        budget: Budget,
    ) -> None:
        self._samples, self._cuts, self._normalise = samples, cuts, normalise
        self._merged: dict[Term, Term] = {}
        self._settled: dict[Term, Term] = {}
        self._users: dict[Term, list[Term]] = defaultdict(list)
        # For each list of sampled values: terms, and the part of each that has those values.
        self._alike: dict[_Values, dict[Term, Term]] = defaultdict(dict)
        self._effort, self._budget = effort, budget
        self._patience = _FAILURES * effort  # how much more may be spent in vain
        self._admits_twins = True
        for term in subterms(reference):
            self._merged[term] = term
            self._settle(term, self._values(term))
        self._admits_twins = not reference

    def merge(self, goals: Sequence[Term]) -> list[Term]:
        """Return terms equal to `goals`, in which subterms that were proved equal are shared."""
        merged, roots = self._merged, set(goals)
        for term in subterms(goals, known=merged):
            if self._budget.exhausted:
                return list(goals)
            self._budget.spend(_SECONDS_A_TERM)
            self._patience += _PATIENCE_A_TERM
            new = self._normalise(rebuild(term, [merged[arg] for arg in term.args]))
            merged[term] = new if term in roots else self._match(new, self._values(term))
        return [merged[goal] for goal in goals]

    def _match(self, term: Term, values: _Values) -> Term:
        """Return an earlier term equal to `term`, whole or limb by limb, or else `term`."""
        if term not in self._settled:
            twin = self._proved_twin(term, values)
            if not twin and (limbs := self._limbs(term, values)):
                twin = concat(*reversed([self._match(*limb) for limb in limbs]))
            if twin and twin is not term:
                self._settled[term] = self._normalise(twin)
            else:
                self._settle(term, values)
        return self._settled[term]

    def _values(self, term: Term) -> _Values:
        return tuple(self._samples[term].tolist()) if term.width else ()

    def _limbs(self, term: Term, values: _Values) -> list[tuple[Term, _Values]]:
        limbs = self._normalise.limbs(term).items()
        return [(limb, tuple(value >> low & limb.ones for value in values)) for low, limb in limbs]

    def _settle(self, term: Term, values: _Values) -> None:
        self._settled[term] = term
        for inner in subterms([term], known=self._users):
            self._users[inner] = []
            for arg in inner.args:
                self._users[arg].append(inner)
        if self._admits_twins and term.width and term.op is not CONST:
            self._alike[values][term] = term
            if term.width == 1:
                self._alike[tuple(value ^ 1 for value in values)][term] = ~term
        for limb, limb_values in self._limbs(term, values):
            if limb not in self._settled:
                self._settle(limb, limb_values)

    def _proved_twin(self, term: Term, values: _Values) -> Term | None:
        is_padded = term.op is CONCAT and term.args[0].op is CONST
        if not term.width or not term.args or term.op is NOT or is_padded:
            return None
        twins = (self._normalise(resize(part, term.width)) for part in self._twins(term, values))
        # Little is known of a term that is the same in all samples, so it is more likely a miss.
        if len(set(values)) == 1:
            return self._cuts.twin(term, twins, self._effort / GROWTH, self._budget)
        effort = self._effort if self._patience > 0 else LEAST_EFFORT
        before = self._budget.spent
        twin = self._cuts.twin(term, twins, effort, self._budget)
        self._patience += effort if twin else before - self._budget.spent
        return twin

    def _twins(self, term: Term, values: _Values) -> Iterator[Term]:
        """Return the terms that samples do not tell from `term`; of rare conditions, near ones."""
        constant = len(set(values)) == 1
        if constant and term.op not in (CONCAT, EXTRACT, SEXT):
            yield const(values[0], term.width)
        alike = self._alike.get(values, {})
        near = alike if len(alike) == 1 else islice(self._neighbours(term), _NEIGHBOURHOOD)
        found = (other for other in near if other in alike)
        fitting = (other for other in found if other.width == term.width or not constant)
        yield from (alike[other] for other in islice(fitting, min(len(alike), _MOST_TWINS)))

    def _neighbours(self, term: Term) -> Iterator[Term]:
        seen, queue = {term}, [term]
        for current in queue:
            for other in (*self._users.get(current, [])[-_NEIGHBOURHOOD // 8 :], *current.args):
                if other not in seen and other.op is not CONST:
                    seen.add(other)
                    queue.append(other)
                    yield other
