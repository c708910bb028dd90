"""Cut points: inner terms that agree on samples are proved equal and merged, from the bottom up.

Each proof then sees only the few steps above what is already shared, so code that follows its
spec step by step takes time in proportion to its length.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from ..budget import Budget
from ..term import Samples, Term, const, extract, rebuild, resize, subterms
from ..term.operators import CONCAT, CONST, EXTRACT, NOT, SEXT
from .cuts import Cuts
from .normal import Normaliser

_LIMBS = (32, 64)
_MOST_TWINS = 2
_NEIGHBOURHOOD = 300
_SECONDS_A_TERM = 6e-5
# Failed attempts may cost this many times the effort of one, and a part of what succeeded.
_FAILURES = 4


class Sweep:
    """Terms under `reference` are taken as they are, and others are matched with them."""

    def __init__(
        self, reference: Sequence[Term], samples: Samples, cuts: Cuts, normalise: Normaliser
    ) -> None:
        self._samples, self._cuts, self._normalise = samples, cuts, normalise
        self._merged: dict[Term, Term] = {}
        self._settled: dict[Term, Term] = {}
        self._users: dict[Term, list[Term]] = defaultdict(list)
        # For each list of sampled values: terms, and the part of each that has those values.
        self._alike: dict[Hashable, dict[Term, Term]] = defaultdict(dict)
        self._wasted = 0.0
        for term in subterms(reference):
            self._merged[term] = new = normalise(term)
            if new not in self._settled:
                self._settle(new, self._values(term))

    def merge(self, roots: Sequence[Term], effort: float, budget: Budget) -> list[Term]:
        """Terms equal to `roots`, in which what was proved equal is shared."""
        merged, start, goals = self._merged, budget.spent, set(roots)
        for term in subterms(roots, known=merged):
            if budget.exhausted:
                return list(roots)
            budget.spend(_SECONDS_A_TERM)
            new = self._normalise(rebuild(term, [merged[arg] for arg in term.args]))
            if new not in self._settled:
                values = self._values(term)
                hopeful = self._wasted < _FAILURES * effort + (budget.spent - start) * 0.75
                worth_trying = hopeful and term not in goals
                if worth_trying and (twin := self._proved_twin(new, values, effort, budget)):
                    self._settled[new] = twin
                else:
                    self._settle(new, values)
            merged[term] = self._settled[new]
        return [merged[root] for root in roots]

    def _values(self, term: Term) -> tuple[int, ...]:
        return tuple(self._samples[term].tolist()) if term.width else ()

    def _settle(self, term: Term, values: tuple[int, ...]) -> None:
        self._settled[term] = term
        for inner in subterms([term], known=self._users):
            self._users[inner] = []
            for arg in inner.args:
                self._users[arg].append(inner)
        if term.op is CONST or not term.width:
            return
        self._alike[values][term] = term
        if term.width == 1:
            self._alike[tuple(value ^ 1 for value in values)][term] = ~term
        for limb in _LIMBS:
            for low in range(0, term.width, limb) if term.width > limb else ():
                part = extract(term, low, min(limb, term.width - low))
                self._alike[tuple(value >> low & part.ones for value in values)][term] = part

    def _proved_twin(
        self, term: Term, values: tuple[int, ...], effort: float, budget: Budget
    ) -> Term | None:
        if not term.width or not term.args:
            return None
        for part in self._twins(term, values):
            twin, before = self._normalise(resize(part, term.width)), budget.spent
            if twin is not term and self._cuts.equal(twin, term, effort, budget):
                return twin
            self._wasted += budget.spent - before
        return None

    def _twins(self, term: Term, values: tuple[int, ...]) -> Iterator[Term]:
        """What `term` may be equal to. Rarely true conditions all look alike: take near ones."""
        alike = self._alike.get(values, {})
        near = alike if len(alike) == 1 else islice(self._neighbours(term), _NEIGHBOURHOOD)
        if alike:
            yield from islice((alike[other] for other in near if other in alike), _MOST_TWINS)
        if len(set(values)) == 1 and term.op not in (CONCAT, EXTRACT, NOT, SEXT):
            yield const(values[0], term.width)

    def _neighbours(self, term: Term) -> Iterator[Term]:
        seen, queue = {term}, [term]
        for current in queue:
            for other in (*self._users.get(current, [])[-_NEIGHBOURHOOD // 8 :], *current.args):
                if other not in seen and other.op is not CONST:
                    seen.add(other)
                    queue.append(other)
                    yield other
