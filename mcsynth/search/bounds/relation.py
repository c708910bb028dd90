"""What a relation asks of the final registers and flags, in a given initial state."""

from __future__ import annotations

from collections.abc import Sequence

from ...budget import Budget
from ...spec import Spec
from ...term import Samples, Term, Valuation, all_of, const, eq, leaves, substitute, subterms, var
from ...term.solver import Unsatisfiable, satisfy
from ..restate import dependents
from .requirements import plain_states


class Relation:
    """`term` is over final locations, over `given`, and over unknowns for the final memory.

    `given` maps its variables to what they stand for: terms over the initial state.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        isa, terms = spec.isa, subterms([spec.relation])
        final = dependents(terms, [isa.final_memory, *(at.final for at in isa.locations)])
        names = {
            term: var(f"part {number}", term.width)
            for number, term in enumerate(terms)
            if term.width
            and not term.is_const
            and (
                any(not arg.width for arg in term.args) or (term not in final and term.width <= 64)
            )
        }
        [self.term] = substitute([spec.relation], names)
        self.leaves = set(leaves([self.term]))
        self.given = {
            name: term
            for term, name in names.items()
            if name in self.leaves and term not in final and term.width <= 64
        }

    def is_unsolvable(self, tests: Sequence[Valuation], budget: Budget) -> bool:
        """Whether one of the tests is shown to have no final state at all."""
        samples, parts = Samples([*plain_states(self._spec, tests), *tests]), []
        goals = [
            (at.final, goal) for at, goal in self._spec.goals.items() if at.final in self.leaves
        ]
        for row in samples[self._spec.pre].nonzero()[0].tolist():

            def known(term: Term, row: int = row) -> Term:
                return const(int(samples[term][row]), term.width)

            kept = all_of(eq((final ^ known(g.value)) & known(g.care), 0) for final, g in goals)
            own = {leaf: var(f"{leaf.name} in {row}", leaf.width) for leaf in self.leaves}
            own |= {name: known(term) for name, term in self.given.items()}
            parts += substitute([self.term & kept], own)
        return isinstance(satisfy(all_of(parts), budget), Unsatisfiable)
