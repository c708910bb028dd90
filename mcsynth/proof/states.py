"""Counterexamples as they are shown to the user."""

from collections.abc import Sequence

from ..machine.liveness import demanded_bits
from ..term import Samples, Term, Valuation, subterms
from ..term.functions import UnknownFunction
from ..term.lanewise import WIDEST_LANE, lane_width
from ..term.operators import LOAD, STORE
from .obligations import Obligation
from .seams import lanes_of
from .verdict import Refuted, Undecided


def refutation(failed: Obligation, samples: Samples, pre: Term) -> Refuted | Undecided:
    """Return the verdict on an obligation that fails in the only state of `samples`."""
    operators = {term.op for term in subterms([failed.claim, pre])}
    if any(isinstance(op, UnknownFunction) and not op.exact for op in operators):
        return Undecided("the results may differ, in an operation on which processors differ too")
    state = relevant_part(samples.states[0], [*failed.terms, pre])
    return refuted_in_lanes(state, failed.explain(samples), failed.claim)


def refuted_in_lanes(state: Valuation, reason: str, claim: Term) -> Refuted:
    """Return the refutation of a claim, which says how to show the vectors that it reads."""
    if not any(leaf.width > WIDEST_LANE for leaf in state.values):
        return Refuted(state, reason)
    samples = Samples([state])
    wrong = (lane for lane in lanes_of(claim, memories=True) if not samples[lane][0])
    demanded = demanded_bits([(next(wrong, claim), 1)])
    read = {x: bits for x, bits in demanded.items() if x.name and x.width > WIDEST_LANE}
    return Refuted(state, reason, lane_width([claim]), read)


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
