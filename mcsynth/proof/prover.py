"""Proving a claim about terms."""

from ..budget import Budget
from ..term import TRUE, Samples, Term
from ..term.solver import Unknown, Unsatisfiable, satisfy
from .states import probing_states, relevant_part
from .verdict import Proved, Refuted, Undecided, Verdict


def prove(claim: Term, budget: Budget, given: Term = TRUE) -> Verdict:
    """Whether `claim` holds in every state in which `given` does. Both have width 1."""
    if claim is TRUE:
        return Proved()
    wrong = given & ~claim
    samples = Samples(probing_states([wrong], 16))
    found = samples[wrong]
    state = samples.states[found.argmax()] if found.any() else satisfy(wrong, budget)
    if isinstance(state, Unsatisfiable):
        return Proved()
    if isinstance(state, Unknown):
        return Undecided(state.reason)
    return Refuted(relevant_part(state, [claim, given]), "the claim does not hold")
