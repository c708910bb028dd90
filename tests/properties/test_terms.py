"""Random terms at the widths of real registers, through the normaliser and the prover."""

import pytest
from proof.random_terms import memory_terms, register_terms
from properties.oracles import accessors, satisfiable

from mcsynth.budget import Budget
from mcsynth.proof import Proved, Refuted, prove
from mcsynth.proof.normal import Normaliser
from mcsynth.term import TRUE, Samples, eq, leaves, ult
from mcsynth.term.smtlib import Printer
from mcsynth.term.states import probing_states


def drawn_terms(random):
    if random.random() < 0.25:
        return memory_terms(random.getrandbits(32), 30, random.choice(("little", "big")))
    return register_terms(random.getrandbits(32), 50, random.choice((3, 6, 8, 16, 32, 64)))


def can_hold(formula):
    """Z3's opinion, with memory as an array."""
    printer, inputs = Printer([formula], 4, {}), leaves([formula])
    script = [accessors(4, leaf.byte_order) for leaf in inputs if not leaf.width]
    script += [f"(declare-const {leaf.name} {printer.sort(leaf)})" for leaf in inputs]
    return satisfiable("\n".join([*script, *printer.definitions, f"(assert {printer[formula]})"]))


@pytest.mark.cases(30, "changed")
def test_normal_forms_have_the_values_of_their_terms(random, tally):
    terms = drawn_terms(random)
    normalise = Normaliser(random.choice((None, terms[0].width)))
    samples = Samples(probing_states(terms, 32, random.getrandbits(16)))
    for term in terms:
        assert (samples[normalise(term)] == samples[term]).all(), term
        tally["changed" if normalise(term) is not term else "kept"] += 1


@pytest.mark.cases(4, "Proved", "Refuted")
def test_the_prover_agrees_with_z3_on_terms_that_look_alike(random, tally):
    terms = drawn_terms(random)
    samples, alike = Samples(probing_states(terms, 6)), {}
    bounds = [ult(term, 3) for term in terms if term.width > 2]
    for term in terms:
        other = alike.setdefault((term.width, *samples[term]), term)
        if other is not term:
            claim, given = eq(term, other), random.choice((TRUE, random.choice(bounds)))
            verdict = prove(claim, Budget(0.1), given, [other], word=terms[0].width)
            if isinstance(verdict, Proved | Refuted):
                fails = can_hold(given & ~claim)
                assert fails in (None, isinstance(verdict, Refuted)), (claim, given)
                tally[type(verdict).__name__] += fails is not None
