"""Terms as polynomials modulo their width.

A factor is a bitwise AND of terms. Every bitwise function is a unique sum of these, as in
`x | y = x + y - (x & y)`, so equal linear mixed Boolean-arithmetic gets equal polynomials.
"""

from collections.abc import Callable, Hashable
from functools import reduce
from itertools import combinations

from ..term import Term, binary, const, extract, zext
from ..term.operators import (
    ADD,
    AND,
    CONST,
    EXTRACT,
    MUL,
    NOT,
    OR,
    SDIV,
    SHL,
    SREM,
    SUB,
    UDIV,
    UREM,
    XOR,
)
from .polynomial import Polynomial, combine, constant, modulo, multiply, times
from .wires import BitRange, Wiring

# What is larger counts as a single factor, which keeps the work linear in the size of a term.
_MOST_MONOMIALS = 40
_HIGHEST_DEGREE = 8
_MOST_RUNS = 8
_MOST_TABLE_INPUTS = 4
_DEEPEST_TRUNCATION = 4

# A bitwise function as a sum of ANDs; the empty AND has all bits set.
_Conjunction = frozenset[Term]
_Bitwise = dict[_Conjunction, int]
_ALL_ONES: _Bitwise = {frozenset(): 1}

# The weights of `a + b` and of `a & b` in each operator.
_BITWISE_WEIGHTS = {AND: (0, 1), OR: (1, -1), XOR: (1, -2)}


class Sums:
    def __init__(self, wiring: Wiring, normalise: Callable[[Term], Term]) -> None:
        self._wiring, self._normalise = wiring, normalise
        self._polynomials: dict[Term, Polynomial] = {}
        self._functions: dict[Term, _Bitwise] = {}
        self._operands: dict[Hashable, Term] = {}  # of bitwise functions, by polynomial
        self._numbers: dict[_Conjunction, int] = {}
        self._factors: list[tuple[Term, ...]] = []
        self._truncating = 0

    def __getitem__(self, term: Term) -> Polynomial:
        """Return a term's polynomial. Ask for its arguments first, to limit recursion."""
        found = self._polynomials.get(term)
        if found is None:
            found = self._expand(term)
            if found is not None:
                found = modulo(found, 1 << term.width)
            if found is None or _too_large(found):
                found = self._factor(frozenset([term]))
            self._polynomials[term] = found
        return found

    def key(self, width: int, *weighted: tuple[int, Polynomial]) -> Hashable:
        """Return a key that is equal for equal sums of that width."""
        return width, frozenset(modulo(combine(*weighted), 1 << width).items())

    def plain_form(self, term: Term) -> Term | None:
        """The constant or single term that `term` comes to, if it does."""
        polynomial = self[term]
        if polynomial.keys() <= {()}:
            return const(polynomial.get((), 0), term.width)
        (monomial, coefficient), *others = polynomial.items()
        if not others and coefficient == len(monomial) == len(self._factors[monomial[0]]) == 1:
            return self._factors[monomial[0]][0]
        return None

    def _expand(self, term: Term) -> Polynomial | None:
        op, args = term.op, term.args
        if op is CONST:
            return constant(term.value)
        if op in (ADD, SUB):
            return combine((1, self[args[0]]), (1 if op is ADD else -1, self[args[1]]))
        if op is NOT:
            return combine((-1, self[args[0]]), (1, constant(-1)))
        if op is MUL:
            return multiply(self[args[0]], self[args[1]], times)
        if op is SHL and args[1].op is CONST:
            return combine((1 << min(args[1].value, term.width), self[args[0]]))
        if op in (UREM, SREM):
            quotient = self._normalise(binary(UDIV if op is UREM else SDIV, *args))
            return combine((1, self[args[0]]), (-1, multiply(self[quotient], self[args[1]], times)))
        if self._wiring.only_moves_bits(term):
            return self._of_wires(term)
        if op in _BITWISE_WEIGHTS:
            function = self._function(term)
            if frozenset([term]) not in function:
                return combine(*[(c, self._conjunction(inputs)) for inputs, c in function.items()])
        return None

    def _factor(self, inputs: _Conjunction) -> Polynomial:
        if inputs not in self._numbers:
            self._numbers[inputs] = len(self._factors)
            self._factors.append(tuple(sorted(inputs, key=lambda term: term.rank)))
        return {(self._numbers[inputs],): 1}

    def _conjunction(self, inputs: _Conjunction) -> Polynomial:
        if len(inputs) > 1:
            return self._factor(inputs)
        return self[next(iter(inputs))] if inputs else constant(-1)

    def _of_wires(self, term: Term) -> Polynomial | None:
        runs = list(self._wiring.runs(self._wiring[term]))
        if len(runs) > _MOST_RUNS:
            return None
        return combine(*[(1 << run.position, self._of_run(run, term.width)) for run in runs])

    def _of_run(self, run: BitRange, width: int) -> Polynomial:
        if run.source.op is CONST:
            return constant(run.source.value)
        taken = 1 if run.repeats else run.width
        if not run.repeats and run.position + run.width == width:
            taken = min(run.source.width - run.low, width)  # the extra bits are shifted out
        part = extract(run.source, run.low, taken)
        if part is run.source and taken == width:
            whole = self[part]
        elif taken == width:
            whole = self._truncated(part) or self._factor(frozenset([part]))
        else:
            part = self._normalise(part) if run.low == 0 else part
            whole = self._factor(frozenset([zext(part, width)]))
        if run.negated:
            whole = combine((1, constant((1 << taken) - 1)), (-1, whole))
        return combine(((1 << run.width) - 1 if run.repeats else 1, whole))

    def _truncated(self, part: Term) -> Polynomial | None:
        """Truncate a polynomial, by taking the low bits of each of its factors."""
        source = part.args[0]
        if part.op is not EXTRACT or part.value or self._truncating >= _DEEPEST_TRUNCATION:
            return None
        if self.plain_form(source) is source:
            return None
        self._truncating += 1
        total: Polynomial = {}
        for monomial, coefficient in modulo(self[source], 1 << part.width).items():
            product = constant(1)
            for number in monomial:
                inputs = (extract(term, 0, part.width) for term in self._factors[number])
                low_bits = self[self._normalise(reduce(Term.__and__, inputs))]
                if len(product) * len(low_bits) > _MOST_MONOMIALS:
                    self._truncating -= 1
                    return None
                product = multiply(product, low_bits, times)
            total = combine((1, total), (coefficient, product))
        self._truncating -= 1
        return total

    def _function(self, term: Term) -> _Bitwise:
        if term not in self._functions:
            function = None
            if term.op is NOT:
                function = combine((1, _ALL_ONES), (-1, self._function(term.args[0])))
            elif term.op in _BITWISE_WEIGHTS and not self._wiring.only_moves_bits(term):
                a, b = map(self._function, term.args)
                each, both = _BITWISE_WEIGHTS[term.op]
                if len(a) * len(b) <= 4 * _MOST_MONOMIALS:
                    function = combine(
                        (each, a), (each, b), (both, multiply(a, b, frozenset.union))
                    )
                    function = modulo(function, 1 << term.width)
            else:
                function = self._read_as_function(term) or self._as_operand(term)
            if function is None or sum(map(len, function)) > 2 * _MOST_MONOMIALS:
                function = {frozenset([term]): 1}
            self._functions[term] = function
        return self._functions[term]

    def _read_as_function(self, term: Term) -> _Bitwise | None:
        """Read a sum such as `x + y - (x & y)` as a bitwise function, if it is one."""
        if any(len(monomial) > 1 for monomial in self[term]):
            return None
        function: _Bitwise = {
            frozenset(self._factors[monomial[0]] if monomial else ()): c if monomial else -c
            for monomial, c in self[term].items()
        }
        inputs = frozenset().union(*function)
        if len(inputs) > _MOST_TABLE_INPUTS:
            return None
        rows = (set(row) for size in range(len(inputs) + 1) for row in combinations(inputs, size))
        table = (sum(c for needed, c in function.items() if needed <= row) for row in rows)
        return function if all(value & term.ones <= 1 for value in table) else None

    def _as_operand(self, term: Term) -> _Bitwise:
        """Make a sum an input of a bitwise function. `-x` and `x - 1` share one input."""
        complement = self._operands.get(self.key(term.width, (-1, self[term]), (1, constant(-1))))
        if complement:
            return _ALL_ONES | {frozenset([complement]): -1}
        first = self._operands.setdefault(self.key(term.width, (1, self[term])), term)
        return {frozenset([first]): 1}


def _too_large(polynomial: Polynomial) -> bool:
    degree = max(map(len, polynomial), default=0)
    return len(polynomial) > _MOST_MONOMIALS or degree > _HIGHEST_DEGREE
