"""Solving the assertions for the primed names that they give explicitly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..machine import Isa, Location
from ..term import (
    FALSE,
    TRUE,
    Term,
    all_of,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    substitute,
    subterms,
)
from ..term.operators import ADD, AND, CONCAT, EQ, EXTRACT, ITE, LOAD, NOT, OR, STORE, SUB, XOR, Op
from .conditions import either, is_plainly_true
from .trampoline import Call, run


@dataclass(frozen=True, slots=True)
class Assignment:
    """From bit `low` up, a register or flag ends as `value` in the bits that `care` sets."""

    location: Location
    low: int
    value: Term
    care: Term

    @property
    def extent(self) -> int:
        return self.value.ones << self.low

    @property
    def certain(self) -> int:
        """Return the mask of the bits that the assignment fixes in every state."""
        return self.care.value << self.low if self.care.is_const else 0


@dataclass(frozen=True, slots=True)
class _Solved:
    """A formula as `rest`, and for some primed targets a guard and the value that it implies."""

    cases: dict[Term, tuple[Term, Term]]
    rest: Term = TRUE


class Equations:
    """Where `pre` holds, the formula says just what `assignments`, `memory` and `relation` do."""

    def __init__(self, isa: Isa, formula: Term, pre: Term) -> None:
        self.assignments: list[Assignment] = []
        self.memory: Term | None = None  # outside `free_bytes`
        self.free_bytes: list[tuple[Term, int]] = []
        self.relation = formula
        self.given_bytes: set[tuple[Term, int]] = set()  # fixed by equations in `relation`
        self._isa, self._pre = isa, pre
        self._locations = {location.final: location for location in isa.locations + isa.vectors}
        self._primed: dict[Term, bool] = dict.fromkeys([*self._locations, isa.final_memory], True)
        self._solved: dict[Term, _Solved] = {}
        self._known: dict[Term, Term] = {}
        while self._take_explicit():
            self.relation = self.restated(self.relation)
        if not self.is_primed(self.relation) and is_plainly_true(self.relation):
            self.relation = TRUE

    def is_primed(self, term: Term) -> bool:
        primed = self._primed
        if term not in primed:
            for inner in subterms([term], known=primed):
                primed[inner] = any(map(primed.__getitem__, inner.args))
        return primed[term]

    def restated(self, term: Term) -> Term:
        """Return `term` with the known final values in place of primed names."""
        return substitute([term], self._known)[0] if self.is_primed(term) else term

    def _take_explicit(self) -> bool:
        """Move what can be moved out of `relation`, and say whether there was anything."""
        solved = run(self._solve(self.relation))
        # Of overlapping targets, the one that says most is taken.
        cases = sorted(solved.cases.items(), key=lambda c: (c[1][0] is not TRUE, -c[0].width))
        left = [
            ~guard | eq(target, value)
            for target, (guard, value) in cases
            if not self._take(target, guard, value)
        ]
        if len(left) == len(cases):
            return False
        self.relation = solved.rest & all_of(left)
        return True

    def _take(self, target: Term, guard: Term, value: Term) -> bool:
        if guard is self._pre or (guard.op is OR and is_plainly_true(guard)):
            guard = TRUE
        if target is self._isa.final_memory:
            return guard is TRUE and self._take_memory(value)
        if target.op is LOAD:
            if guard is TRUE:
                self.given_bytes.add((target.args[1], target.width // 8))
            return False
        care = const(-1, target.width)
        if target.op is AND:
            target, care = target.args if self.is_primed(target.args[0]) else target.args[::-1]
            if value.op is AND and care in value.args:
                value = value.args[value.args[0] is care]
        location = self._locations[target.args[0] if target.op is EXTRACT else target]
        new = Assignment(location, target.value, value, ite(guard, care, const(0, care.width)))
        same = [each for each in self.assignments if each.location is location]
        if any(each.extent & new.extent for each in same):
            return False
        self.assignments.append(new)
        fixed = [(each.low, each.value) for each in (*same, new) if each.certain == each.extent]
        self._known[location.final] = overlaid(location.final, fixed)
        return True

    def _take_memory(self, value: Term) -> bool:
        stores, free_bytes = self._without_free_bytes(value)
        if self.memory or self.is_primed(stores):
            return False
        self.memory, self.free_bytes = stores, free_bytes
        if not free_bytes:
            self._known[self._isa.final_memory] = stores
        return True

    def _without_free_bytes(self, memory: Term) -> tuple[Term, list[tuple[Term, int]]]:
        """Peel off the outermost stores that put back whatever the final memory holds."""
        free_bytes = []
        while memory.op is STORE:
            earlier, address, value = memory.args
            if value is not load(self._isa.final_memory, address, value.width):
                break
            memory = earlier
            free_bytes.append((address, value.width // 8))
        return memory, free_bytes[::-1]

    def _solve(self, formula: Term) -> Call[_Solved]:
        if formula not in self._solved:
            solved = (yield self._take_apart(formula)) if self.is_primed(formula) else _Solved({})
            self._solved[formula] = solved if solved.cases else _Solved({}, formula)
        return self._solved[formula]

    def _take_apart(self, formula: Term) -> Call[_Solved]:
        op, args = _connective(formula)
        if op is AND:
            parts = []
            for conjunct in _conjuncts(formula):
                parts.append((yield self._solve(conjunct)))
            return _together(parts)
        if op is OR:
            condition, otherwise = args[::-1] if self.is_primed(args[0]) else args
            op, args = ITE, (condition, TRUE, otherwise)
        if op is ITE and not self.is_primed(args[0]):
            return _choice(args[0], (yield self._solve(args[1])), (yield self._solve(args[2])))
        side, value = args if op is EQ else (formula, TRUE)
        if side is not self._isa.final_memory and (
            value is self._isa.final_memory or not self.is_primed(side)
        ):
            side, value = value, side
        if side is self._isa.final_memory:
            explicit = not self.is_primed(self._without_free_bytes(value)[0])
            return _Solved({side: (TRUE, value)} if explicit else {})
        if self.is_primed(value):
            return _Solved({})
        side, value = self._isolated(side, value)
        if side.op is CONCAT:
            high, low = side.args
            upper, lower = extract(value, low.width, high.width), extract(value, 0, low.width)
            return (yield self._solve(eq(high, upper) & eq(low, lower)))
        is_final_load = side.op is LOAD and side.args[0] is self._isa.final_memory
        if is_final_load or self._is_bits_of_a_location(side):
            return _Solved({side: (TRUE, value)})
        for bits, mask in (side.args, side.args[::-1]) if side.op is AND else ():
            if self._is_bits_of_a_location(bits) and not self.is_primed(mask):
                masked = value.op is AND and mask in value.args
                return _Solved({side: (TRUE, value)}, TRUE if masked else eq(value & ~mask, 0))
        return _Solved({})

    def _isolated(self, side: Term, value: Term) -> tuple[Term, Term]:
        """Return an equivalent equation, with invertible operations moved off the primed side."""
        while side.op in (NOT, ADD, SUB, XOR) or (side.op is EQ and side.args[0].width == 1):
            if side.op is NOT:
                side, value = side.args[0], ~value
                continue
            a, b = side.args
            inner, other = (a, b) if self.is_primed(a) else (b, a)
            if self.is_primed(other):
                break
            if side.op is SUB:
                value = value + b if inner is a else a - value
            elif side.op is ADD:
                value -= other
            else:
                value = value ^ other if side.op is XOR else eq(value, other)
            side = inner
        return side, value

    def _is_bits_of_a_location(self, term: Term) -> bool:
        return (term.args[0] if term.op is EXTRACT else term) in self._locations


def _connective(formula: Term) -> tuple[Op, tuple[Term, ...]]:
    """Return a formula's operator and arguments, with a negation pushed into `and` and `or`."""
    if formula.op is NOT and (inner := formula.args[0]).op in (AND, OR):
        return OR if inner.op is AND else AND, tuple(~arg for arg in inner.args)
    return formula.op, formula.args


def _conjuncts(formula: Term) -> Iterator[Term]:
    waiting, seen = [formula], set()
    while waiting:
        if (term := waiting.pop()) not in seen:
            seen.add(term)
            op, args = _connective(term)
            if op is AND:
                waiting += reversed(args)
            else:
                yield term


def _together(parts: list[_Solved]) -> _Solved:
    """Return the conjunction of solved formulas. Two values for one target must agree."""
    cases: dict[Term, tuple[Term, Term]] = {}
    rest = all_of(part.rest for part in parts)
    for target, (guard, value) in (case for part in parts for case in part.cases.items()):
        if target in cases:
            first_guard, first = cases[target]
            if guard is not ~first_guard:
                rest &= ~(first_guard & guard) | eq(first, value)
            value = value if guard is TRUE is not first_guard else ite(first_guard, first, value)
            guard = either(first_guard, guard)
        cases[target] = guard, value
    return _Solved(cases, rest)


def _choice(condition: Term, a: _Solved, b: _Solved) -> _Solved:
    cases = {}
    for target, (_, value) in (a.cases | b.cases).items():
        arms = (arm.cases.get(target, (FALSE, value)) for arm in (a, b))
        guard, value = (ite(condition, *pair) for pair in zip(*arms, strict=True))
        cases[target] = guard, value
    return _Solved(cases, ite(condition, a.rest, b.rest))


def overlaid(whole: Term, parts: Iterable[tuple[int, Term]]) -> Term:
    """Return `whole` with disjoint parts inserted. Each part comes with its lowest bit."""
    pieces: list[Term] = []
    filled = 0
    for low, part in sorted(parts, key=lambda placed: placed[0]):
        pieces += [extract(whole, filled, low - filled), part] if low > filled else [part]
        filled = low + part.width
    if filled < whole.width:
        pieces.append(extract(whole, filled, whole.width - filled))
    return concat(*reversed(pieces))
