"""Formulas restated over the integers, where products and quotients are easy.

Every value is a polynomial over the inputs and over floors of such polynomials: a slice, a carry
and a comparison are all floors. Floors are kept in a canonical form, so that a wide product and
its sum of limbs come out alike. What remains goes to Z3 as linear arithmetic, with each product
of unknowns as a new unknown. That forgets facts, so a model may be spurious; a proof is sound.
"""

from collections.abc import Hashable
from math import gcd, prod

from ..budget import Budget
from ..term import Term, binary, subterms
from ..term import operators as ops
from ..term.solver import Model, Unknown, Unsatisfiable
from ..term.solver_client import Z3_INTEGERS, ask
from .polynomial import Monomial, Polynomial, combine, constant, modulo, multiply
from .wires import BitRange, Wiring

_MOST_MONOMIALS = 32
_MOST_RUNS = 6
_MOST_BITS = 512  # the bounds on wider products have more digits than Python will print
_SECONDS_A_TERM = 1e-4


def decide_over_integers(
    formula: Term, budget: Budget, use_solver: bool = True
) -> Model | Unsatisfiable | Unknown:
    terms = subterms([formula])
    if any(term.width > _MOST_BITS for term in terms):
        return Unknown("the numbers are too wide to restate over the integers")
    if len(terms) * _SECONDS_A_TERM > min(budget.work_left, budget.seconds_left):
        return Unknown("the formula is too large to restate over the integers")
    budget.spend(len(terms) * _SECONDS_A_TERM)
    numbers = _Numbers()
    encoding = _Encoding(numbers)
    try:
        for term in terms:
            encoding.congruent(term)
        holds = encoding.value(formula)
    except RecursionError:
        return Unknown("the floors are nested too deeply")
    if not holds:
        return Unsatisfiable()
    if not use_solver:
        return Unknown("algebra alone does not decide it")
    inputs = {leaf: numbers.text(encoding.value(leaf)) for leaf in terms if leaf.name}
    numbers.require("(= {} 1)", holds)
    values = ask(Z3_INTEGERS, "\n".join(numbers.script), budget)
    if not isinstance(values, dict):
        return values
    return {leaf: values.get(name, 0) for leaf, name in inputs.items()}


class _Numbers:
    """Integer unknowns with their ranges, and the script that defines them."""

    def __init__(self) -> None:
        self.script: list[str] = []
        self._highest: list[int] = []  # every unknown is at least 0
        self._floors: dict[Hashable, Polynomial] = {}
        self._floor_of: dict[Monomial, tuple[Polynomial, int]] = {}
        self._ranges: dict[Hashable, tuple[int, int]] = {}
        self._names: dict[Monomial, str] = {}

    def unknown(self, highest: int) -> Polynomial:
        monomial = (len(self._highest),)
        self._highest.append(highest)
        self._declare(monomial, f"v{monomial[0]}")
        return {monomial: 1}

    def require(self, template: str, *polynomials: Polynomial) -> None:
        self.script.append(f"(assert {template.format(*map(self.text, polynomials))})")

    def text(self, polynomial: Polynomial) -> str:
        addends = [
            self._name(monomial) if c == 1 else f"(* {_numeral(c)} {self._name(monomial)})"
            for monomial, c in polynomial.items()
        ]
        return addends[0] if len(addends) == 1 else f"(+ 0 0 {' '.join(addends)})"

    def range(self, polynomial: Polynomial) -> tuple[int, int]:
        start = polynomial.get((), 0)
        ends = [c * self._most(monomial) for monomial, c in polynomial.items() if monomial]
        low, high = start + sum(e for e in ends if e < 0), start + sum(e for e in ends if e > 0)
        known_low, known_high = self._ranges.get(frozenset(polynomial.items()), (low, high))
        return max(low, known_low), min(high, known_high)

    def note_range(self, polynomial: Polynomial, low: int, high: int) -> None:
        old_low, old_high = self.range(polynomial)
        if low > old_low or high < old_high:
            self._ranges[frozenset(polynomial.items())] = max(low, old_low), min(high, old_high)
            self.require("(<= {} {} {})", constant(low), polynomial, constant(high))

    def product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if len(a) * len(b) > 4 * _MOST_MONOMIALS:
            a, b = self.named(a), self.named(b)
        result = multiply(a, b, self._join)
        corners = [x * y for x in self.range(a) for y in self.range(b)]
        self.note_range(result, min(corners), max(corners))
        return result

    def named(self, polynomial: Polynomial) -> Polynomial:
        low, high = self.range(polynomial)
        name = combine((1, self.unknown(high - low)), (low, constant(1)))
        self.require("(= {} {})", name, polynomial)
        return name

    def floor(self, dividend: Polynomial, divisor: int) -> Polynomial:
        low, high = (end // divisor for end in self.range(dividend))
        if low == high:
            return constant(low)
        rest = modulo(dividend, divisor)
        if rest != dividend:
            multiples = {m: c // divisor for m, c in combine((1, dividend), (-1, rest)).items()}
            return combine((1, multiples), (1, self.floor(rest, divisor)))
        common = gcd(divisor, *(c for monomial, c in dividend.items() if monomial))
        if common > 1:
            smaller = {m: c // common for m, c in dividend.items() if c // common}
            return self.floor(smaller, divisor // common)
        inner = [m for m, c in dividend.items() if c == 1 and m in self._floor_of]
        if inner:  # floor((floor(p / j) + t) / k) = floor((p + j * t) / (j * k))
            part, scale = self._floor_of[max(inner)]
            others = combine((1, dividend), (-1, {max(inner): 1}))
            return self.floor(combine((1, part), (scale, others)), scale * divisor)
        key = frozenset(dividend.items()), divisor
        if key not in self._floors:
            quotient, shifted = (
                self.unknown(high - low),
                combine((1, dividend), (-low, constant(divisor))),
            )
            self._floor_of[next(iter(quotient))] = shifted, divisor
            self._floors[key] = combine((1, quotient), (low, constant(1)))
            remainder = combine((1, shifted), (-divisor, quotient))
            self.require(f"(<= 0 {{}} {divisor - 1})", remainder)
        return self._floors[key]

    def remainder(self, dividend: Polynomial, divisor: int) -> Polynomial:
        result = combine((1, dividend), (-divisor, self.floor(dividend, divisor)))
        self.note_range(result, 0, divisor - 1)
        return result

    def _join(self, a: Monomial, b: Monomial) -> Monomial:
        return tuple(sorted(a + tuple(n for n in b if self._highest[n] > 1 or n not in a)))

    def _most(self, monomial: Monomial) -> int:
        return prod(self._highest[number] for number in monomial)

    def _declare(self, monomial: Monomial, name: str) -> None:
        self._names[monomial] = name
        self.script.append(
            f"(declare-const {name} Int)(assert (<= 0 {name} {self._most(monomial)}))"
        )

    def _name(self, monomial: Monomial) -> str:
        if monomial and monomial not in self._names:
            self._declare(monomial, f"p{len(self._names)}")
            for index, number in enumerate(monomial):
                if self._highest[number] == 1:
                    rest = monomial[:index] + monomial[index + 1 :]
                    self.require(f"(= {{}} (ite (= v{number} 1) {{}} 0))", {monomial: 1}, {rest: 1})
                    break
        return self._names.get(monomial, "1")


class _Encoding:
    """Encodes bit-vector terms over the integers. Ask for a term's arguments first."""

    def __init__(self, numbers: _Numbers) -> None:
        self._numbers = numbers
        self._wiring = Wiring()
        self._congruent: dict[Term, Polynomial] = {}

    def value(self, term: Term) -> Polynomial:
        return self._numbers.remainder(self.congruent(term), 1 << term.width)

    def signed(self, term: Term) -> Polynomial:
        return combine((1, self.value(term)), (-1 << term.width, self._sign(term)))

    def congruent(self, term: Term) -> Polynomial:
        """A polynomial that is equal to the term modulo its width."""
        if term not in self._congruent:
            moves = self._wiring.only_moves_bits(term)
            found = modulo(self._of_wires(term) if moves else self._of(term), 1 << term.width)
            if len(found) > _MOST_MONOMIALS or max(map(len, found), default=0) > 4:
                found = self._numbers.named(self._numbers.remainder(found, 1 << term.width))
            self._congruent[term] = found
        return self._congruent[term]

    def _sign(self, term: Term) -> Polynomial:
        return self._slice(term, term.width - 1, 1)

    def _slice(self, term: Term, low: int, width: int) -> Polynomial:
        numbers = self._numbers
        return numbers.remainder(numbers.floor(self.congruent(term), 1 << low), 1 << width)

    def _of_wires(self, term: Term) -> Polynomial:
        runs = list(self._wiring.runs(self._wiring[term]))
        if len(runs) > _MOST_RUNS:
            return self._numbers.unknown(term.ones)
        return combine(*[(1 << run.position, self._of_run(run)) for run in runs])

    def _of_run(self, run: BitRange) -> Polynomial:
        if run.source.op is ops.CONST:
            return constant(run.source.value)
        ones = (1 << run.width) - 1
        part = self._slice(run.source, run.low, 1 if run.repeats else run.width)
        part = combine((ones if run.repeats else 1, part))
        return combine((1, constant(ones)), (-1, part)) if run.negated else part

    def _of(self, term: Term) -> Polynomial:
        numbers, op = self._numbers, term.op
        if len(term.args) < 2:
            return numbers.unknown(term.ones)
        a, b = term.args[-2:]
        first, second = self.congruent(a), self.congruent(b)
        match op:
            case ops.ADD | ops.SUB:
                return combine((1, first), (1 if op is ops.ADD else -1, second))
            case ops.MUL:
                return numbers.product(first, second)
            case ops.XOR if term.width == 1:
                return combine((1, first), (1, second))
            case ops.AND:
                return self._and(a, b)
            case ops.OR | ops.XOR:
                return combine(
                    (1, first), (1, second), (-1 if op is ops.OR else -2, self._and(a, b))
                )
            case ops.ITE:
                change = combine((1, first), (-1, second))
                return combine((1, second), (1, numbers.product(self.value(term.args[0]), change)))
            case ops.ULT | ops.SLT:
                reading = self.value if op is ops.ULT else self.signed
                difference = combine((1, reading(a)), (-1, reading(b)))
                return combine((-1, numbers.floor(difference, 1 << a.width)))
            case ops.EQ:
                return self._is_multiple(combine((1, first), (-1, second)), 1 << a.width)
            case ops.UREM | ops.SREM:
                quotient = self.congruent(binary(ops.UDIV if op is ops.UREM else ops.SDIV, a, b))
                return combine((1, first), (-1, numbers.product(quotient, second)))
            case ops.UDIV if b.is_const and b.value:
                return numbers.floor(self.value(a), b.value)
            case ops.UDIV:
                return self._quotient(self.value(a), self.value(b), term.ones)
            case ops.SDIV if b.is_const and b.value:
                rounded = combine((1, self.signed(a)), (abs(b.signed) - 1, self._sign(a)))
                return combine((1 if b.signed > 0 else -1, numbers.floor(rounded, abs(b.signed))))
        return numbers.unknown(term.ones)

    def _is_multiple(self, polynomial: Polynomial, modulus: int) -> Polynomial:
        less = combine((1, polynomial), (-1, constant(1)))
        floors = self._numbers.floor(polynomial, modulus), self._numbers.floor(less, modulus)
        return combine((1, floors[0]), (-1, floors[1]))

    def _quotient(self, a: Polynomial, b: Polynomial, ones: int) -> Polynomial:
        quotient = self._numbers.unknown(ones)
        rest = combine((1, a), (-1, self._numbers.product(quotient, b)))
        template = (
            f"(ite (= {{0}} 0) (= {{1}} {ones}) (and (<= {{1}} {{2}}) (< (- 1) {{3}} {{0}})))"
        )
        self._numbers.require(template, b, quotient, a, rest)
        return quotient

    def _and(self, a: Term, b: Term) -> Polynomial:
        for mask, other in (a, b), (b, a):
            if len(set(self._wiring[mask])) == 1:
                return self._numbers.product(self._sign(mask), self.value(other))
        both = a & b
        if both not in self._congruent:
            self._congruent[both] = result = self._numbers.unknown(a.ones)
            template = (
                f"(and (<= {{0}} {{1}}) (<= {{0}} {{2}}) (<= (+ {{1}} {{2}}) (+ {{0}} {a.ones})))"
            )
            self._numbers.require(template, result, self.value(a), self.value(b))
        return self._congruent[both]


def _numeral(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"
