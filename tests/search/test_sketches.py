"""Each family of sketches finds the constants of functions that are drawn at random."""

from random import Random

import numpy as np
import pytest

from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.search.examples import examples
from mcsynth.search.sketches import bidirectional, fit_sketches
from mcsynth.search.sketches.behaviour import SampledFunction
from mcsynth.search.sketches.fitting import solve
from mcsynth.search.sketches.toolkit import Toolkit
from mcsynth.search.task import Task
from mcsynth.spec import read_spec
from mcsynth.term import TRUE, any_of, binary, concat, const, eq, extract, ite, ult, var, zext
from mcsynth.term.operators import UDIV, UREM

ISA = find_isa("ia32")
X, Y = var("x", 32), var("y", 32)


def behaviour(goal, domain=TRUE, inputs=(X,)):
    tools = Toolkit(ISA, ISA.forms_with(()), 32, Budget())
    return SampledFunction(tools, inputs, goal, domain, np.zeros((len(inputs), 1), np.uint64))


def cases(results, conditions):
    goal = const(results[-1], 32)
    for condition, result in reversed(list(zip(conditions, results, strict=False))):
        goal = ite(condition, const(result, 32), goal)
    return goal


def gathered(random):
    low = random.randrange(8)
    return zext(concat(*(extract(X, low + 8 * n, 1) for n in reversed(range(4)))), 32), TRUE, 4


def table(random):
    results = [random.randrange(16) for _ in range(8)]
    return cases(results, (eq(X, n) for n in range(7))), ult(X, 8), 3


def steps_of_the_highest_bit(random):
    size = random.randrange(3, 12)
    limits = [1 << bits for bits in range(size, 32, size)]
    return cases(range(1, len(limits) + 2), (ult(X, limit) for limit in limits)), TRUE, 4


def remainder_test(random):
    divisor = random.randrange(3, 5000)
    return zext(eq(binary(UREM, X, divisor), random.randrange(divisor)), 32), TRUE, 6


def short_quotient(random):
    return binary(UDIV, X, random.randrange(3, 200)), ult(X, random.randrange(500, 9000)), 3


def some_byte_below(random):
    limit = random.randrange(2, 128)
    return zext(any_of(ult(extract(X, 8 * n, 8), limit) for n in range(4)), 32), TRUE, 6.5


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "draw",
    [gathered, table, steps_of_the_highest_bit, remainder_test, short_quotient, some_byte_below],
)
def test_a_short_formula_fits_on_inputs_that_it_was_not_fitted_to(draw, seed):
    goal, domain, most = draw(Random(seed))
    subject = behaviour(goal, domain)
    formula = solve(subject)[0]
    assert subject.tools.steps(formula) <= most
    random = np.random.default_rng(seed + 1)
    points = random.integers(0, 1 << 32, (1, 50_000), np.uint64) >> random.integers(
        0, 32, 50_000, np.uint64
    )
    points = points[:, subject.allowed(points)]
    assert points.size and (subject.values(formula, points) == subject.values(goal, points)).all()


def test_the_bidirectional_search_adds_bytes_in_six_operations():
    lanes = (extract(X, low, 8) + extract(Y, low, 8) for low in (24, 16, 8, 0))
    subject = behaviour(concat(*lanes), inputs=(X, Y))
    assert any(
        found and subject.tools.steps(found) <= 6 for found in bidirectional.formulas(subject)
    )


def test_a_formula_that_only_the_samples_bear_out_is_not_an_answer():
    gather = "((_ zero_extend 30) (concat ((_ extract 8 8) EAX) ((_ extract 0 0) EAX)))"
    rare = "(= (bvmul EAX #x9e3779b1) #x12345679)"
    spec = read_spec(
        f"(assert (= EAX' (ite {rare} #x00000007 {gather})))", scratch="ecx edx flags"
    ).spec
    task = Task(spec, ISA.forms_with(()), Cost(ISA), examples(spec, Budget())[:6])
    for _ in fit_sketches(task, Budget(0.5), spec):
        pass
    assert task.counts["proofs"] and task.bound > 3


def moved_fields(random):
    """Fields at regular places, each with a weight that may overflow or be negative."""
    size, gap = random.randint(1, 8), random.randint(0, 4)
    spread, scale = random.randint(0, 12), random.choice((1, 1, 3, 10, -1))
    lows = range(random.randrange(4), 33 - size, size + gap)[: random.randint(2, 8)]
    lows = lows[:: random.choice((1, -1))]
    parts = (
        zext(extract(X, low, size), 32) * (scale**n << n * spread) for n, low in enumerate(lows)
    )
    return extract(sum(parts, const(0, 32)), 0, random.choice((32, 32, 16, 8)))


@pytest.mark.parametrize("seed", range(30))
def test_any_sum_of_fields_gives_only_formulas_that_fit(seed):
    subject = behaviour(moved_fields(Random(seed)))
    assert all(map(subject.matches, solve(subject)))


def test_fields_whose_merged_weights_outgrow_the_word():
    goal = concat(*(zext(extract(X, low, 6), 8) for low in (18, 12, 6, 0)))
    assert solve(behaviour(goal))
