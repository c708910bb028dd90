"""Terms as integers in the canonical form of `floors`, one machine word at a time.

A product of two words is an unknown with a range, and so is all else that is not linear. This
proves multi-word arithmetic equal when its sums are regrouped, with no solver.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from ..budget import Budget
from ..ir.graph import postorder
from ..term import TRUE, Term, const, load, subterms
from ..term import operators as ops
from .floors import ONE, Floors, Integer, alignment, as_bit, integer, weighted_sum, within

ZERO = integer(0)
_WIDEST = 1 << 13  # bits
_FEW_CARRIES = 6
_MOST_PASSES = 4
_SECONDS_A_COEFFICIENT, _SECONDS_A_TERM = 1e-6, 2e-5


def has_long_sums(roots: Iterable[Term], word: int) -> bool:
    """Whether the terms hold enough carries to be multi-word arithmetic."""
    terms = subterms(roots)
    carries = sum(term.op is ops.ULT and term.args[0].op in (ops.ADD, ops.SUB) for term in terms)
    return (
        carries + sum(term.width // word - 1 for term in terms if term.width > word) > _FEW_CARRIES
    )


def unproved(
    goals: Sequence[Term], reference: Sequence[Term], word: int, budget: Budget
) -> list[Term]:
    """Return the goals whose form is not plainly true."""
    limbs = Limbs(word)
    if not limbs.settle([*reference, *goals], budget):
        return list(goals)
    return [goal for goal in goals if limbs.value(goal) != integer(1)]


class Limbs:
    """Gives each term an `Integer` that is congruent to it modulo its width."""

    def __init__(self, word: int) -> None:
        self.word, self.ones, self.floors = word, (1 << word) - 1, Floors()
        self._congruent: dict[Term, Integer] = {}
        self._values: dict[Term, Integer] = {}
        # For each memory: what lies below its last stores through one base, the base, and those.
        self._layers: dict[Term, tuple[Integer, Integer, dict[int, Integer]]] = {}

    def settle(self, roots: Sequence[Term], budget: Budget) -> bool:
        """Translate terms, and again while that simplifies earlier ones. False if out of time."""
        order, floors = _needed(roots), self.floors
        if any(term.width > _WIDEST and not term.is_const for term in order):
            return False
        for _ in range(_MOST_PASSES):
            self._congruent, self._values, floors.is_stale = {}, {}, False
            for term in order:
                self._congruent[term] = number = self._translate(term)
                if term.width == self.word and number.low >= 0 and number.high <= self.ones:
                    self.value(term)  # which notes that its sum has no carry, for later floors
                budget.spend(_SECONDS_A_TERM + floors.work * _SECONDS_A_COEFFICIENT)
                floors.work = 0
                if budget.exhausted:
                    return False
            if not floors.is_stale:
                break
        return True

    def value(self, term: Term) -> Integer:
        """Return the unsigned value of a term that has been translated."""
        if term not in self._values:
            congruent = self._congruent[term]
            self._values[term] = self.truncated(congruent, term.width) if term.width else congruent
        return self._values[term]

    def factor(self, word: Integer) -> Integer:
        """Return a word as it enters a product with a constant."""
        return word

    def added(self, a: Integer, sign: int, b: Integer, bits: int | None = None) -> Integer:
        """Return `a + sign * b`, or a number that is congruent to it modulo `2^bits`."""
        return weighted_sum((1, a), (sign, b))

    def truncated(self, number: Integer, bits: int) -> Integer:
        if bits <= self.word:
            return self.floors.remainder(number, bits)
        upper = self.truncated(self.floors.floor(number, self.word), bits - self.word)
        return weighted_sum((1, self.floors.remainder(number, self.word)), (1 << self.word, upper))

    def shifted_right(self, word: Integer, bits: int) -> Integer:
        return self.floors.floor(word, bits)

    def _translate(self, term: Term) -> Integer:
        op, args, width, congruent = term.op, term.args, term.width, self._congruent
        if op is ops.CONST:
            return integer(term.signed if width > 1 else term.value)
        if comparison := _comparison(term):
            a, b, carry = map(self.value, comparison)
            return self._is_below(a, b, carry, comparison[0].width)
        if pieces := self._pieces(term):
            return self._joined(map(self._translate_piece, pieces))
        is_shift = op in (ops.SHL, ops.LSHR, ops.ASHR) and self.value(args[1]).is_constant
        count = min(self.value(args[1]).low, width) if is_shift else 0
        match op:
            case ops.ADD | ops.SUB:
                sign = 1 if op is ops.ADD else -1
                total = self.added(congruent[args[0]], sign, congruent[args[1]], width)
                return self.floors.tightened(total)
            case ops.NOT:
                return weighted_sum((-1, congruent[args[0]]), plus=1 if width == 1 else -1)
            case ops.MUL:
                return self._product(self.value(args[0]), self.value(args[1]), width)
            case ops.SHL if is_shift:
                return self._product(self.value(args[0]), integer(1 << count), width)
            case ops.LSHR if is_shift:
                return self._upper(self.value(args[0]), count)
            case ops.ASHR if is_shift:
                count = min(count, width - 1)
                return self._signed(self._upper(self.value(args[0]), count), width - count)
            case ops.SEXT:
                return self._signed(self.value(args[0]), args[0].width)
            case ops.EXTRACT:
                is_aligned = term.value % self.word == 0
                return self._upper(
                    congruent[args[0]] if is_aligned else self.value(args[0]), term.value
                )
            case ops.CONCAT:
                upper = self._product(self.value(args[0]), integer(1 << args[1].width), width)
                return weighted_sum((1, upper), (1, self.value(args[1])))
            case ops.SLT:
                a, b = (self._signed(self.value(each), each.width) for each in args)
                return self._is_below(a, b, ZERO, bits=args[0].width)
            case ops.EQ:
                return self._is_equal(self.value(args[0]), self.value(args[1]), args[0].width)
            case ops.AND | ops.OR | ops.XOR:
                pairs = self._limb_pairs(*args)
                return self._joined(
                    self._bitwise(op, a, b, min(width, self.word)) for a, b in pairs
                )
            case ops.ITE if width:
                bit = self.value(args[0])
                return self._joined(
                    self._select(bit, *pair) for pair in self._limb_pairs(*args[1:])
                )
            case ops.STORE if args[2].width == self.word:
                return self._stored(term)
        name = (op, width, term.value) if args else term
        return self.floors.unknown(name, *map(self.value, args), high=term.ones if width else 1)

    def _pieces(self, term: Term) -> list[Term]:
        """Split a wide load into words, the least significant first."""
        if term.op is not ops.LOAD or term.width <= self.word or term.width % self.word:
            return []
        memory, address = term.args
        words = [
            load(memory, address + at // 8, self.word) for at in range(0, term.width, self.word)
        ]
        return words if memory.byte_order == "little" else words[::-1]

    def _translate_piece(self, piece: Term) -> Integer:
        for term in _needed([piece]):
            if term not in self._congruent:
                self._congruent[term] = self._translate(term)
        return self.value(piece)

    def _limbs(self, number: Integer) -> list[Integer]:
        """Split a number that is not negative into words."""
        limbs = []
        while number.high > self.ones:
            limbs.append(self.floors.remainder(number, self.word))
            number = self.floors.floor(number, self.word)
        return [*limbs, number]

    def _limb_pairs(self, a: Term, b: Term) -> Iterable[tuple[Integer, Integer]]:
        return zip_longest(self._limbs(self.value(a)), self._limbs(self.value(b)), fillvalue=ZERO)

    def _joined(self, limbs: Iterable[Integer]) -> Integer:
        return weighted_sum(*((1 << place * self.word, each) for place, each in enumerate(limbs)))

    def _upper(self, number: Integer, count: int) -> Integer:
        """Shift right. Unless `count` is whole words, the number must not be negative."""
        for _ in range(count // self.word):
            number = self.floors.floor(number, self.word)
        if not (bits := count % self.word):
            return number
        limbs, scale = self._limbs(number), integer(1 << self.word - bits)
        if len(limbs) == 1:
            return self.shifted_right(number, bits)
        lower = (self.shifted_right(each, bits) for each in limbs)
        upper = (self.truncated(self._times(each, scale), self.word) for each in limbs[1:])
        pairs = zip_longest(lower, upper, fillvalue=ZERO)
        return self._joined(self.factor(weighted_sum((1, a), (1, b))) for a, b in pairs)

    def _signed(self, value: Integer, bits: int) -> Integer:
        sign = self._upper(value, bits - 1)
        return weighted_sum((1, value), (-1, self._product(sign, integer(1 << bits), bits + 1)))

    def _product(self, a: Integer, b: Integer, bits: int) -> Integer:
        """Multiply unsigned numbers, leaving out the partial products above `bits`."""
        return weighted_sum(
            *(
                (1 << (i + j) * self.word, self._times(x, y))
                for i, x in enumerate(self._limbs(a))
                for j, y in enumerate(self._limbs(b))
                if (i + j) * self.word < bits
            )
        )

    def _times(self, a: Integer, b: Integer) -> Integer:
        for x, y in (a, b), (b, a):
            if x.is_constant:
                return weighted_sum((x.low, self.factor(y) if x.low > 2 else y))
        a, b = sorted((a, b), key=_order)
        return self.floors.unknown(ops.MUL, a, b, high=a.high * b.high)

    def _is_below(self, a: Integer, b: Integer, carry: Integer, bits: int) -> Integer:
        """Return the bit `a < b + carry`, for numbers that differ by less than `2^bits`."""
        difference = weighted_sum((1, self.added(a, -1, b)), (-1, carry))
        sign = self._upper(difference, -(-bits // self.word) * self.word)
        return within(weighted_sum((-1, sign)), 0, 1)

    def _is_equal(self, a: Integer, b: Integer, bits: int) -> Integer:
        if a.terms == b.terms:
            return integer(1)
        if not bits:
            return self.floors.unknown(ops.EQ, a, b, high=1)
        a, b = sorted((a, b), key=_order, reverse=True)
        at_most, below = (self._is_below(a, b, integer(carry), bits) for carry in (1, 0))
        return within(weighted_sum((1, at_most), (-1, below)), 0, 1)

    def _select(self, bit: Integer, a: Integer, b: Integer) -> Integer:
        """Return the word `a` if `bit` is 1, and else `b`."""
        if bit.is_constant or a.terms == b.terms:
            return a if bit.low else b
        if a.is_constant and b.is_constant:
            is_mask = abs(a.low - b.low) in (1, self.ones)
            return weighted_sum((a.low - b.low, bit if is_mask else self.factor(bit)), plus=b.low)
        if bit.terms[max(bit.terms)] < 0:
            bit, a, b = weighted_sum((-1, bit), plus=1), b, a
        return self.floors.unknown(ops.ITE, bit, a, b, high=max(a.high, b.high))

    def _bitwise(self, op: ops.Op, a: Integer, b: Integer, bits: int) -> Integer:
        a, b = self.floors.tightened(a), self.floors.tightened(b)
        a, b = sorted((a, b), key=_order)
        if a.is_constant and (b.is_constant or as_bit(b)):
            assert op.compute
            bit, *values = as_bit(b) or (ZERO, b.low, b.low)
            results = (integer(op.compute(self.ones, bits, a.low, each)) for each in values[::-1])
            return self._select(bit, *results)
        if op is ops.AND and min(a.high, b.high) == 1 and as_bit(a) and as_bit(b):
            a, b, bits = self.truncated(a, 1), self.truncated(b, 1), 1
        if op is ops.AND:
            return self._and(a, b, bits)
        total = self.floors.tightened(weighted_sum((1, a), (1, b)))
        if total.high <= 1 or (a.is_constant and not a.low) or (b.is_constant and not b.low):
            return total
        if a.high < alignment(b) or b.high < alignment(a):
            return self.factor(within(total, 0, (1 << bits) - 1))
        if merged := self._merged_selects(a, b) or (op is ops.XOR and self._exchanged(a, b)):
            return merged
        if max(a.high, b.high) == 1:
            both = self._and(a, b, 1)
            return within(weighted_sum((1, total), (-1 if op is ops.OR else -2, both)), 0, 1)
        most = (1 << max(a.high, b.high).bit_length()) - 1
        return self.floors.unknown(op, a, b, high=most)

    def _and(self, a: Integer, b: Integer, bits: int) -> Integer:
        if a.is_constant and not a.low & a.low + 1:
            return self.truncated(b, a.low.bit_length()) if a.low else ZERO
        for mask, other in (b, a), (a, b):
            if (split := as_bit(mask)) and split[1:] == (0, (1 << bits) - 1):
                return self._select(split[0], other, ZERO)
        return self.floors.unknown(ops.AND, a, b, high=min(a.high, b.high))

    def _arguments(self, number: Integer, op: ops.Op) -> tuple[Integer, ...]:
        """Return the arguments of a number that is the result of `op`, and else none."""
        atom = self.floors.atoms[max(number.terms, default=ONE)]
        return atom.arguments if atom.operation is op and [*number.terms.values()] == [1] else ()

    def _merged_selects(self, a: Integer, b: Integer) -> Integer | None:
        """Return `a | b` if one bit selects 0 for one of them, and its negation for the other."""
        for x, y in (a, b), (b, a):
            match self._arguments(x, ops.ITE), self._arguments(y, ops.ITE):
                case (bit, first, zero), (same, nothing, second) if bit.terms == same.terms:
                    if zero == nothing == ZERO:
                        return self._select(bit, first, second)
        return None

    def _exchanged(self, a: Integer, b: Integer) -> Integer | None:
        """Return `a ^ b` if it has the form `x ^ (mask & (x ^ y))`, which selects `x` or `y`."""
        for x, masked in (a, b), (b, a):
            if choice := self._arguments(masked, ops.ITE):
                arms = [self._without(each, x) for each in choice[1:]]
                if arms[0] and arms[1]:
                    return self._select(choice[0], arms[0], arms[1])
        return None

    def _without(self, number: Integer, part: Integer) -> Integer | None:
        """Return `number ^ part` if that takes no operation."""
        pair = self._arguments(number, ops.XOR)
        others = (pair[1 - at] for at, each in enumerate(pair) if each.terms == part.terms)
        return part if number == ZERO else next(others, None)

    def _stored(self, term: Term) -> Integer:
        """Return a memory whose form ignores the order of its last aligned words through a base."""
        memory, address, stored = term.args
        place, size = self._congruent[address], self.word // 8
        offset = place.terms.get(ONE, 0)
        base = weighted_sum((1, place), plus=offset % size - offset)
        below, old_base, words = self._layers.get(memory, (ZERO, ZERO, {}))
        if not words or old_base.terms != base.terms:
            below, words = self.value(memory), {}
        words = words | {offset - offset % size & address.ones: self.value(stored)}
        self._layers[term] = below, base, words
        offsets = tuple(sorted(words))
        values = (words[at] for at in offsets)
        return self.floors.unknown((ops.STORE, offsets), below, base, *values, high=1)


def _order(number: Integer) -> list[tuple[int, int]]:
    """Return a key that sorts constants first, and the youngest sums last."""
    return sorted(number.terms.items(), reverse=True)


def _comparison(term: Term) -> tuple[Term, Term, Term] | None:
    """Return `a`, `b` and the bit `c` if the term says `a < b + c`, as carries do."""
    if term.op is ops.ULT:
        return term.args[0], term.args[1], const(0, 1)
    if term.width != 1 or term.op not in (ops.OR, ops.AND):
        return None
    for first, second in term.args, term.args[::-1]:
        if term.op is ops.AND:
            if first.op is ops.EQ and first.args[1].is_const and not first.args[1].value:
                return first.args[0], first.args[1], second
        elif first.op is ops.ULT:
            conjuncts = second.args if second.op is ops.AND else (second, TRUE)
            for equal, carry in conjuncts, conjuncts[::-1]:
                if equal.op is ops.EQ and {*equal.args} == {*first.args}:
                    return first.args[0], first.args[1], carry
    return None


def _needed(roots: Iterable[Term]) -> list[Term]:
    """Like `subterms`, but without the inner terms of comparisons."""
    return postorder(roots, lambda term: _comparison(term) or term.args)
