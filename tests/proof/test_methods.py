"""The normaliser and each way to decide a formula, against evaluation and against Z3."""

from itertools import product

import pytest
from proof.random_terms import memory_terms, register_terms

from mcsynth.budget import Budget
from mcsynth.proof import Proved, Refuted, prove
from mcsynth.proof.bdd import decide_by_diagram
from mcsynth.proof.congruence import without_divisions
from mcsynth.proof.exhaustive import decide_by_trying_all
from mcsynth.proof.integers import decide_over_integers
from mcsynth.proof.normal import Normaliser
from mcsynth.term import (
    TRUE,
    Samples,
    Valuation,
    binary,
    concat,
    eq,
    evaluate,
    sext,
    ult,
    var,
    zext,
)
from mcsynth.term.operators import DIVISIONS, UDIV
from mcsynth.term.solver import Unsatisfiable, satisfy, solve_bits

X, Y = var("x", 4), var("y", 4)
EVERY_STATE = [Valuation({X: x, Y: y}, seed=16 * x + y) for x, y in product(range(16), repeat=2)]


def test_normalising_keeps_every_value():
    merged = 0
    for seed in range(100):
        samples, normalise = Samples(EVERY_STATE), Normaliser(word=4 if seed % 2 else None)
        for term in register_terms(seed, 60):
            assert (samples[normalise(term)] == samples[term]).all(), (seed, term)
            merged += normalise(term) is not term
    assert merged > 1000


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_normalising_keeps_what_memory_holds(byte_order):
    for seed in range(25):
        samples, normalise = Samples(EVERY_STATE[::3]), Normaliser()
        for term in memory_terms(seed, 20, byte_order):
            assert (samples[normalise(term)] == samples[term]).all(), (seed, term)


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_a_flattened_formula_admits_each_value_that_memory_can_give(byte_order):
    for seed in range(3):
        for term, state in zip(memory_terms(seed, 12, byte_order), EVERY_STATE[::17], strict=False):
            inputs = eq(X, state.values[X]) & eq(Y, state.values[Y])
            assert isinstance(
                satisfy(inputs & eq(term, evaluate(term, state)), Budget()), Valuation
            )


@pytest.mark.parametrize(
    ("method", "seeds", "exact"),
    [
        (decide_by_diagram, 25, True),
        (decide_by_trying_all, 10, True),
        (solve_bits, 2, True),
        (decide_over_integers, 4, False),
    ],
)
def test_a_method_agrees_with_evaluation(method, seeds, exact):
    proofs = 0
    for seed in range(seeds):
        samples = Samples(EVERY_STATE)
        for term in register_terms(seed, 20)[2:]:
            # Taken at one state, so that any wrong fact about the term rules the formula out.
            value = int(samples[term][seed * 37 % 256])
            state = EVERY_STATE[seed * 37 % 256].values
            for formula in eq(term, value) & eq(X, state[X]) & eq(Y, state[Y]), eq(term, value ^ 1):
                outcome = method(formula, Budget(0.05))
                if isinstance(outcome, Unsatisfiable):
                    assert not samples[formula].any(), (seed, formula)
                    proofs += 1
                elif exact:
                    assert evaluate(formula, Valuation(outcome)), (seed, formula)
    assert proofs


def test_terms_that_mostly_agree_get_the_right_verdict():
    verdicts = set()
    for seed in range(40):
        samples, alike = Samples(EVERY_STATE), {}
        for term in register_terms(seed, 50):
            other = alike.setdefault((term.width, *samples[term][5::41]), term)
            given = (TRUE, ult(X, Y), eq(X, 3))[seed % 3]
            verdict = prove(eq(term, other), Budget(5), given, [other][: seed % 2], word=4)
            holds = samples[~given | eq(term, other)].all()
            assert isinstance(verdict, Proved if holds else Refuted), (seed, term)
            verdicts.add(type(verdict))
    assert verdicts == {Proved, Refuted}


@pytest.mark.parametrize(("first", "second"), list(product(DIVISIONS, repeat=2)))
def test_forgetting_how_to_divide_rules_out_no_real_state(first, second):
    product_back = binary(first, X, Y) * Y
    results = concat(binary(first, X, Y), binary(second, zext(X, 6), sext(Y, 6)), product_back)
    for x, y in (0, 0), (9, 0), (8, 15), (7, 3), (13, 2), (5, 12), (11, 14):
        value = evaluate(results, Valuation({X: x, Y: y}))
        weaker = without_divisions(eq(X, x) & eq(Y, y) & eq(results, value))
        assert isinstance(satisfy(weaker, Budget()), Valuation), (x, y)


def test_a_guarded_divisor_is_proved_without_dividing():
    a, b = var("a", 32), var("b", 32)
    guarded = binary(UDIV, a, b | zext(eq(b, 0), 32)) | sext(eq(b, 0), 32)
    weaker = without_divisions(~eq(guarded, binary(UDIV, a, b)))
    assert isinstance(satisfy(weaker, Budget(5)), Unsatisfiable)
