"""Counterexamples as they are shown to the user."""

from collections.abc import Sequence

from ..term import Samples, Term, Valuation, subterms
from ..term.operators import LOAD, STORE


def relevant_part(state: Valuation, roots: Sequence[Term]) -> Valuation:
    """The same state, listing the leaves of `roots` and the bytes at their accesses."""
    samples = Samples([state])
    values, memory = dict(state.values), dict(state.memory)
    for term in subterms(roots):
        if term.name and term.width:
            values[term] = state.value(term)
        elif term.op in (LOAD, STORE):
            pointer, width = term.args[1], term.width or term.args[2].width
            for index in range(width // 8):
                address = (int(samples[pointer][0]) + index) & pointer.ones
                memory[address] = state.byte(address)
    return Valuation(values, dict(sorted(memory.items())), state.seed)
