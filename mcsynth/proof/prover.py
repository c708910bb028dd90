"""Proving a claim: by algebra if possible, then by rounds of growing effort."""

from collections.abc import Iterable, Sequence
from itertools import compress, islice

from ..budget import Budget
from ..term import (
    TRUE,
    Samples,
    Term,
    Valuation,
    all_of,
    const,
    eq,
    evaluate,
    ite,
    substitute,
    subterms,
    trailing_zeros,
)
from ..term.operators import AND, CONST, EQ, ITE, NOT, OR, SYMBOL, UDIV, UREM, VAR
from ..term.solver import Unknown, Unsatisfiable, satisfy
from ..term.states import probing_states
from .congruence import has_open_remainder, without_divisions
from .cuts import GROWTH, LEAST_EFFORT, Cuts
from .limbs import has_long_sums, unproved
from .normal import Normaliser
from .portfolio import Outcome, decide
from .states import relevant_part
from .sweep import SatSweeper
from .verdict import Proved, Refuted, Undecided, Verdict

_SAMPLES = 24
_NOISE_SAMPLES = 40
_MOST_DRAWS = 10
_MOST_CONDITIONS = 8
_EFFORT_FOR_REMAINDERS = 0.2
_EFFORT_FOR_PATHS, _FEWEST_JOINS, _SHARE_OF_JOINS = 0.25, 12, 0.15
_SECONDS_A_TERM = 3e-5


def prove(
    claim: Term,
    budget: Budget,
    given: Term = TRUE,
    reference: Sequence[Term] = (),
    word: int | None = None,
) -> Verdict:
    """Whether `claim` holds in every state in which `given` does. Both have width 1.

    It is faster if told the `reference` terms that the claim compares something with, and the
    `word` size of that something.
    """
    if claim is TRUE:
        return Proved()
    known, roots = _known_values(given), [claim, given, *reference]
    restated, pre, *reference = substitute(roots, known) if known else roots
    outcome = _counterexample(restated, pre, reference, word, budget)
    if isinstance(outcome, Unsatisfiable):
        return Proved()
    if isinstance(outcome, Unknown):
        return Undecided(outcome.reason)
    outcome.values |= {leaf: value.value for leaf, value in known.items()}
    if not evaluate(given & ~claim, outcome):
        return Undecided("a counterexample did not stand up to evaluation")
    return Refuted(relevant_part(outcome, [claim, given]), "the claim does not hold")


def _counterexample(
    claim: Term, given: Term, reference: Sequence[Term], word: int | None, budget: Budget
) -> Outcome:
    normalise, facts = Normaliser(), conjuncts([given])
    goals = conjuncts([claim], facts)
    if word and has_long_sums(goals, word):
        samples = _samples(claim, given)
        if (wrong := samples[given & ~claim]).any():
            return samples.states[int(wrong.argmax())]
        goals = unproved(goals, reference, word, budget)
    goals = [goal for goal in goals if normalise(goal) is not TRUE]
    budget.spend(len(normalise) * _SECONDS_A_TERM)
    if not goals:
        return Unsatisfiable()
    holds = all_of(goals)
    samples = _samples(holds, given)
    if (wrong := samples[given & ~holds]).any():
        return samples.states[int(wrong.argmax())]
    weaker = has_open_remainder(holds) and without_divisions(given & ~holds)
    if weaker and isinstance(decide(weaker, _EFFORT_FOR_REMAINDERS, budget), Unsatisfiable):
        return Unsatisfiable()
    if is_about_paths(formula := given & ~holds):
        outcome = satisfy(formula, budget.share(_EFFORT_FOR_PATHS))
        if not isinstance(outcome, Unknown):
            return outcome

    normalise = Normaliser(word)
    reference, given = [normalise(term) for term in reference], normalise(given)
    samples = Samples([*samples.states, *_noise(given)])
    facts, goals = conjuncts([given]), [normalise(goal) for goal in goals]
    cuts, effort = Cuts(facts), LEAST_EFFORT
    while goals and not budget.exhausted:
        local = max(GROWTH * LEAST_EFFORT, effort / GROWTH)  # for what is only a guess
        simpler = _shifts_for_divisions(goals, samples, cuts, local, budget)
        if effort > LEAST_EFFORT:
            simpler |= _constant_conditions(goals, samples, cuts, local / GROWTH, budget)
        if simpler:
            reference = [normalise(term) for term in substitute(reference, simpler)]
            goals = [normalise(goal) for goal in substitute(goals, simpler)]
        swept = SatSweeper(reference, samples, cuts, normalise, local, budget).merge(goals)
        goals = []
        for goal in conjuncts(swept, facts):
            left, right = _sides(goal)
            if not cuts.twin(left, [right], min(local, effort), budget):
                outcome = cuts.decide(given & ~goal, effort, budget)
                if isinstance(outcome, Valuation):
                    return outcome
                if isinstance(outcome, Unknown):
                    goals.append(goal)
        effort *= GROWTH
    if goals:
        return Unknown("neither a proof nor a counterexample was found in the time")
    return Unsatisfiable()


def is_about_paths(formula: Term) -> bool:
    """Whether much of a formula joins conditions. Most are rarely true, which misleads a sweep."""
    terms = subterms([formula])
    joins = sum(term.width == 1 and term.op in (AND, OR) for term in terms)
    return joins >= max(_FEWEST_JOINS, len(terms) * _SHARE_OF_JOINS)


def _shifts_for_divisions(
    goals: list[Term], samples: Samples, cuts: Cuts, effort: float, budget: Budget
) -> dict[Term, Term]:
    """Replace each division by a proved power of two with a shift, which solvers can handle."""
    shifts = {}
    for term in subterms(goals):
        if term.op in (UDIV, UREM) and term.width.bit_count() == 1:
            a, b = term.args
            other_bits, zero = b & b - 1, const(0, term.width)
            if not samples[other_bits].any() and cuts.twin(other_bits, [zero], effort, budget):
                quotient = ite(eq(b, 0), ~zero, a >> trailing_zeros(b))
                shifts[term] = quotient if term.op is UDIV else a & b - 1
    return shifts


def _constant_conditions(
    goals: list[Term], samples: Samples, cuts: Cuts, effort: float, budget: Budget
) -> dict[Term, Term]:
    """Find the choices that always go one way, as opaque predicates do."""
    conditions = {term.args[0]: None for term in subterms(goals) if term.op is ITE}
    steady = islice((x for x in conditions if len({*samples[x]}) == 1), _MOST_CONDITIONS)
    guesses = {x: const(int(samples[x][0]), 1) for x in steady}
    outcomes = {x: cuts.decide(x ^ value, effort, budget) for x, value in guesses.items()}
    return {x: guesses[x] for x in guesses if isinstance(outcomes[x], Unsatisfiable)}


def _noise(given: Term) -> list[Valuation]:
    """Return random states, which tell inner terms apart better than edge values do."""
    samples = Samples([Valuation(seed=~index) for index in range(_NOISE_SAMPLES)])
    return list(compress(samples.states, samples[given]))


def _samples(claim: Term, given: Term) -> Samples:
    """States in which `given` holds, if chance finds enough of them."""
    for count in _SAMPLES, _SAMPLES * _MOST_DRAWS:
        samples = Samples(probing_states([claim, given], count))
        fit = list(compress(samples.states, samples[given]))
        if len(fit) == _SAMPLES == count:
            return samples
        if len(fit) >= _SAMPLES // 2:
            return Samples(fit[:_SAMPLES])
    return Samples([*fit, *samples.states[:_SAMPLES]])


def conjuncts(terms: Iterable[Term], known: Iterable[Term] = ()) -> list[Term]:
    """Split `terms` into their conjuncts, and leave out the `known` ones."""
    found, seen, waiting = [], {TRUE, *known}, list(terms)[::-1]
    while waiting:
        term = waiting.pop()
        if term in seen:
            continue
        seen.add(term)
        if term.op is AND:
            waiting += reversed(term.args)
        elif term.op is NOT and term.args[0].op is OR:
            waiting += (~arg for arg in term.args[0].args)
        else:
            found.append(term)
    return found


def _sides(goal: Term) -> tuple[Term, Term]:
    return (goal.args[0], goal.args[1]) if goal.op is EQ else (goal, TRUE)


def _known_values(given: Term) -> dict[Term, Term]:
    """The variables that `given` plainly fixes."""
    pairs = (
        (fact.args[0], const(0, 1)) if fact.op is NOT else _sides(fact)
        for fact in conjuncts([given])
    )
    return {leaf: value for leaf, value in pairs if leaf.op in (VAR, SYMBOL) and value.op is CONST}
