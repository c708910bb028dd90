"""Deciding a formula by building its binary decision diagram.

With the bits of all inputs interleaved, sums, comparisons, flags and bit counts have small
diagrams, and take less time than it takes to call a solver. Products do not, and run out of steps.
"""

from collections.abc import Callable

from ..budget import Budget
from ..term import Term, subterms
from ..term.solver import Model, Unknown, Unsatisfiable
from .circuits import Circuits
from .ordering import input_order

_SECONDS_A_STEP = 1.5e-6
_SECONDS_A_BIT = 3e-7
_MOST_STEPS = 2_000_000  # for the memory that they take
_MOST_INPUT_BITS = 640  # for the depth of recursion


class _TooLarge(Exception):
    pass


def decide_by_diagram(formula: Term, budget: Budget) -> Model | Unsatisfiable | Unknown:
    terms = subterms([formula])
    order = input_order(terms)
    if len(order) > _MOST_INPUT_BITS:
        return Unknown("too many inputs for a decision diagram")
    seconds = min(budget.work_left, budget.seconds_left / 2, _MOST_STEPS * _SECONDS_A_STEP)
    diagrams = _Diagrams(int(seconds / _SECONDS_A_STEP))
    wires = {bit: diagrams.input(level) for level, bit in enumerate(order)}
    circuits = Circuits(diagrams.choose)
    bits: dict[Term, list[int]] = {}
    try:
        for term in terms:
            budget.spend(term.width * _SECONDS_A_BIT)
            if term.name:
                bits[term] = [wires[term, index] for index in range(term.width)]
            else:
                bits[term] = circuits.apply(term, [bits[arg] for arg in term.args])
    except (_TooLarge, RecursionError):
        return Unknown("the decision diagram grew too large")
    finally:
        budget.spend(diagrams.steps() * _SECONDS_A_STEP)
    [root] = bits[formula]
    if root == 0:
        return Unsatisfiable()
    model = {leaf: 0 for leaf, _ in order}
    for leaf, index in (order[level] for level in diagrams.set_inputs(root)):
        model[leaf] |= 1 << index
    return model


class _Diagrams:
    """A store of BDDs. A diagram is twice its top node's number, plus 1 if it is negated."""

    def __init__(self, most_steps: int) -> None:
        self._nodes = nodes = [(_MOST_INPUT_BITS, 0, 0)]  # level, diagram if set, diagram if clear
        numbers: dict[tuple[int, int, int], int] = {}
        results: dict[tuple[int, int, int], int] = {}
        self.steps = results.__len__

        def make(level: int, high: int, low: int) -> int:
            if high == low:
                return low
            negated = low & 1
            node = level, high ^ negated, low ^ negated
            diagram = numbers.setdefault(node, 2 * len(nodes))
            if diagram == 2 * len(nodes):
                nodes.append(node)
            return diagram ^ negated

        def choose(f: int, g: int, h: int) -> int:
            if f <= 1:
                return g if f else h
            if g | 1 == f | 1:
                g ^= f ^ 1
            if h | 1 == f | 1:
                h ^= f
            if g == h:
                return g
            if g <= 1 and h <= 1:
                return f ^ h
            if f & 1:
                f, g, h = f ^ 1, h, g
            negated = h & 1
            g, h = g ^ negated, h ^ negated
            result = results.get((f, g, h))
            if result is None:
                if len(results) > most_steps:
                    raise _TooLarge
                f_level, f1, f0 = nodes[f >> 1]
                g_level, g1, g0 = nodes[g >> 1]
                h_level, h1, h0 = nodes[h >> 1]
                level = min(f_level, g_level, h_level)
                if f_level != level:
                    f1 = f0 = f
                if h_level != level:
                    h1 = h0 = h
                g1, g0 = (g1 ^ g & 1, g0 ^ g & 1) if g_level == level else (g, g)
                result = results[f, g, h] = make(level, choose(f1, g1, h1), choose(f0, g0, h0))
            return result ^ negated

        self._make = make
        self._tables = numbers, results
        self.choose: Callable[[int, int, int], int] = choose

    def __del__(self) -> None:
        # `choose` refers to itself, so these would otherwise wait for the cycle collector.
        for table in (self._nodes, *self._tables):
            table.clear()

    def input(self, level: int) -> int:
        return self._make(level, 1, 0)

    def set_inputs(self, diagram: int) -> list[int]:
        """Return the levels of the inputs that are 1 in an assignment that satisfies `diagram`."""
        levels = []
        while diagram > 1:
            level, high, low = self._nodes[diagram >> 1]
            high, low = high ^ diagram & 1, low ^ diagram & 1
            levels += [] if low else [level]
            diagram = low or high
        return levels
