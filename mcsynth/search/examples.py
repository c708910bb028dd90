"""Test states for a spec: they satisfy `pre`, and sit on the edges of its comparisons."""

from __future__ import annotations

import random

from ..budget import Budget
from ..spec import Spec
from ..term import Samples, Term, Valuation, Vector, all_of, bit, eq, leaves, subterms
from ..term.operators import (
    ADD,
    AND,
    ASHR,
    COMPARISONS,
    CONCAT,
    EQ,
    EXTRACT,
    ITE,
    LOAD,
    LSHR,
    NOT,
    OR,
    SEXT,
    SHL,
    SLT,
    STORE,
    SUB,
    XOR,
)
from ..term.solver import satisfy
from ..term.states import Flavour, StateDrawer, constants_of

_PLAIN = 6  # uniformly random states come first: they tell most values apart
_MOST_AIMED = 30
_MOST_STORES = 300  # past this, each test is costly, and only windows are searched
_REPAIRS = 6


def examples(spec: Spec, budget: Budget) -> list[Valuation]:
    rng = random.Random(0)
    goals = [goal for goal in spec.goals.values() if not goal.is_free]
    roots = [term for goal in goals for term in (goal.value, goal.care)]
    terms = subterms([*roots, spec.memory, spec.pre, spec.relation])
    is_huge = sum(term.op is STORE for term in terms) > _MOST_STORES
    count = _PLAIN + 18 * (not is_huge)
    samples = _Drawn(count, terms)
    for term in terms:
        samples[term]
    states = list(samples.states)
    comparisons = [term for term in terms if term.op in COMPARISONS and term.args[0].width]
    comparisons.sort(key=lambda term: len(set(samples[term].tolist())))
    edges = [(term, step) for step in (0, -1, 1) for term in comparisons]
    for comparison, step in edges[: _MOST_AIMED * (not is_huge)]:
        # A tie may be the only test of its case, so no other values may coincide in it.
        steering = _Steering(samples, rng.randrange(count if step else _PLAIN), rng)
        steering.sides(comparison, step)
        states.append(steering.state)
    return states if spec.pre.is_const else _satisfying(spec.pre, states, rng, budget)


def deciding_examples(spec: Spec, budget: Budget) -> list[Valuation]:
    """States in which all parts of a joined condition hold, and in which each alone fails."""
    terms = subterms([spec.memory, *spec.goal_values])
    joined = [term for term in terms if term.width == 1 and term.op in (AND, OR)]
    inner = {arg for term in joined for arg in term.args if arg.op is term.op}
    rng, samples, states = random.Random(0), _Drawn(_PLAIN, terms), list[Valuation]()
    for term in (each for each in joined if each not in inner):
        parts = _conjuncts(term if term.op is AND else ~term)
        for failing in (None, *parts)[: _MOST_AIMED - len(states)]:
            steering = _Steering(samples, rng.randrange(_PLAIN), rng)
            for part in sorted(parts, key=lambda each: each is not failing):
                steering.force(part, part is not failing)
            states.append(steering.state)
    return states if spec.pre.is_const or not states else _satisfying(spec.pre, states, rng, budget)


def _conjuncts(term: Term) -> list[Term]:
    is_nor = term.op is NOT and term.args[0].op is OR
    parts = [~arg for arg in term.args[0].args] if is_nor else term.args * (term.op is AND)
    return [each for part in parts for each in _conjuncts(part)] or [term]


class _Drawn(Samples):
    """Gives the later states mixed values for their variables and loads, as each is first read."""

    def __init__(self, count: int, terms: list[Term]) -> None:
        super().__init__([Valuation(seed=seed) for seed in range(count)])
        inputs = [term for term in terms if term.op is LOAD or (term.name and term.width > 1)]
        drawer, widths = StateDrawer(constants_of(terms)), [term.width for term in inputs]
        rows = [drawer.values(widths, Flavour.MIXED) for _ in range(_PLAIN, count)]
        self._columns = dict(zip(inputs, zip(*rows, strict=True), strict=False))

    def _compute(self, term: Term, args: list[Vector]) -> Vector:
        for index, value in enumerate(self._columns.get(term, ()), _PLAIN):
            state = self.states[index]
            if term.name:
                state.values[term] = value
            else:
                state.memory = _bytes(term, int(args[1][index]), value) | state.memory
        return super()._compute(term, args)


class _Steering:
    """A copy of one state, changed in the hope that some term takes a chosen value."""

    def __init__(self, samples: Samples, index: int, rng: random.Random) -> None:
        source = samples.states[index]
        self.state = Valuation(dict(source.values), dict(source.memory), source.seed)
        self._samples, self._index, self._rng = samples, index, rng

    def sides(self, comparison: Term, step: int) -> None:
        """Make the left side exceed the right by `step`."""
        a, b = comparison.args
        if a.is_const or (not b.is_const and self._rng.getrandbits(1)):
            a, b, step = b, a, -step
        self.force(a, self._now(b) + step)

    def force(self, term: Term, value: int) -> None:
        work = [(term, value)]
        for _ in range(200):
            if not work:
                break
            term, value = work.pop()
            if self._now(term) != value & term.ones:
                work += self._through(term, value & term.ones)

    def _now(self, term: Term) -> int:
        return int(self._samples[term][self._index])

    def _through(self, term: Term, value: int) -> list[tuple[Term, int]]:
        """What the arguments should be; a leaf is set at once."""
        op, args = term.op, term.args
        if term.name:
            self.state.values[term] = value
        elif op is LOAD:
            self.state.memory |= _bytes(term, self._now(args[1]), value)
        elif op in (NOT, SEXT):
            return [(args[0], ~value if op is NOT else value)]
        elif op is EXTRACT:
            return [(args[0], self._now(args[0]) ^ (self._now(term) ^ value) << term.value)]
        elif op is CONCAT:
            return [(args[0], value >> args[1].width), (args[1], value)]
        elif op is ITE:
            return [(args[1] if self._now(args[0]) else args[2], value)]
        elif len(args) == 2 and args[0].width:
            return self._through_binary(term, value)
        return []

    def _through_binary(self, term: Term, value: int) -> list[tuple[Term, int]]:
        op, (a, b) = term.op, term.args
        left = b.is_const or (not a.is_const and self._rng.getrandbits(1))
        free, other = (a, self._now(b)) if left else (b, self._now(a))
        if op in (AND, OR):
            keep = ~other if op is AND else other
            whole = [(b if left else a, value)] if term.width == 1 and value == (op is AND) else []
            return [(free, value if whole else value & ~keep | self._now(free) & keep), *whole]
        if op is EQ:
            return [(free, other if value else other ^ self._rng.randint(1, a.ones))]
        if op in COMPARISONS:
            bias = 1 << a.width - 1 if op is SLT else 0
            edge = other ^ bias
            low, high = (0, edge - value) if bool(value) == bool(left) else (edge + value, a.ones)
            return [(free, self._rng.randint(low, high) ^ bias)] if low <= high else []
        if op in (SHL, LSHR, ASHR):
            count = min(self._now(b), term.width)
            return [(a, value >> count if op is SHL else value << count)]
        inverses = {ADD: value - other, XOR: value ^ other}
        inverses[SUB] = value + other if left else other - value
        return [(free, inverses.get(op, value))]


def _bytes(read: Term, address: int, value: int) -> dict[int, int]:
    data = value.to_bytes(read.width // 8, read.args[0].byte_order)
    return {(address + index) & read.args[1].ones: byte for index, byte in enumerate(data)}


def _satisfying(
    pre: Term, states: list[Valuation], rng: random.Random, budget: Budget
) -> list[Valuation]:
    for repairs_left in reversed(range(_REPAIRS)):
        samples = Samples(states)
        failing = [index for index, holds in enumerate(samples[pre]) if not holds]
        if not failing or not repairs_left:
            break
        for index in failing:
            steering = _Steering(samples, index, rng)
            steering.force(pre, 1)
            states[index] = steering.state
    states = [state for index, state in enumerate(states) if index not in failing]
    return states + _solved(pre, _PLAIN - len(states), rng, budget)


def _solved(pre: Term, count: int, rng: random.Random, budget: Budget) -> list[Valuation]:
    """States from the solver, spread out by pinning a few bits at random."""
    inputs = [term for term in subterms([pre]) if term.op is LOAD]
    inputs += [leaf for leaf in leaves([pre]) if leaf.width]
    states: list[Valuation] = []
    for attempt in range(4 * count):
        chosen = rng.choices(inputs, k=(4 - attempt % 4) ** 2 - 1)
        pins = (eq(bit(term, rng.randrange(term.width)), rng.getrandbits(1)) for term in chosen)
        found = satisfy(pre & all_of(pins), budget)
        if isinstance(found, Valuation):
            states.append(Valuation(found.values, found.memory, seed=1000 + attempt))
        if len(states) == count:
            break
    return states
