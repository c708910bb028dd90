"""Terms of any width, said in operations on machine words."""

from collections.abc import Container, Sequence
from functools import reduce

from .build import ashr, concat, eq, extract, ite, load, slt, ult, zext
from .node import Term, binary, const, subterms
from .operators import (
    ADD,
    AND,
    ASHR,
    COMPARISONS,
    CONCAT,
    CONST,
    EQ,
    EXTRACT,
    ITE,
    LOAD,
    LSHR,
    MUL,
    NOT,
    OR,
    SDIV,
    SEXT,
    SHL,
    SLT,
    SREM,
    SUB,
    UDIV,
    UREM,
    XOR,
    Op,
)

# Word-wide pieces of a value, the least significant first.
Limbs = Sequence[Term]


def multiply_high(a: Term, b: Term) -> Term:
    """The upper half of the unsigned product."""
    return extract(zext(a, 2 * a.width) * zext(b, 2 * a.width), a.width, a.width)


def quotient_fits(term: Term, word: int) -> Term | None:
    """Return the condition under which an unsigned division of two words by one gives one word."""
    if term.op not in (UDIV, UREM) or term.width != 2 * word:
        return None
    dividend, divisor = term.args
    low = extract(divisor, 0, word)
    return ult(extract(dividend, word, word), low) if divisor is zext(low, term.width) else None


class Words:
    """Any term as limbs padded with zeros, each subterm lowered once.

    Limbs hold only word-wide arithmetic, logic, shifts and divisions, `multiply_high`,
    comparisons of words under `zext` or `ite`, and `zext` of leaves and of loads. A load's
    address stays as it was written. So does a division whose `quotient_fits` is among `given`.
    """

    def __init__(self, word: int, given: Container[Term | None] = ()) -> None:
        self.word, self._given = word, given
        self._zero = const(0, word)
        self._limbs: dict[Term, tuple[Term, ...]] = {}

    def __getitem__(self, term: Term) -> tuple[Term, ...]:
        for inner in subterms([term], known=self):
            self._limbs[inner] = self._cut(self._lower(inner), inner.width)
        if term not in self._limbs:
            self._limbs[term] = tuple(self._pieces(term))
        return self._limbs[term]

    def __contains__(self, term: object) -> bool:
        """Whether the limbs can be had without looking at the term's arguments."""
        return term in self._limbs or (
            isinstance(term, Term) and (term.op is LOAD or not term.args)
        )

    def _pieces(self, term: Term) -> Limbs:
        spans = [(low, min(self.word, term.width - low)) for low in range(0, term.width, self.word)]
        if term.op is not LOAD or len(spans) == 1:
            return [zext(extract(term, *span), self.word) for span in spans]
        memory, address = term.args
        little = memory.byte_order == "little"
        parts = (
            load(memory, address + (low if little else term.width - low - width) // 8, width)
            for low, width in spans
        )
        return [limb for part in parts for limb in self[part]]

    def _lower(self, term: Term) -> Limbs:
        """The limbs, with anything in the padding."""
        if quotient_fits(term, self.word) in self._given:
            dividend, (divisor, _) = (self[arg] for arg in term.args)
            wide = binary(term.op, concat(*reversed(dividend)), zext(divisor, term.width))
            return [extract(wide, 0, self.word), self._zero]
        op, width = term.op, term.args[-1].width
        a: Limbs = self[term.args[0]]
        b: Limbs = self[term.args[-1]]
        if op is NOT:
            return [x ^ y for x, y in zip(a, self[const(-1, width)], strict=True)]
        if op in (AND, OR, XOR):
            return [binary(op, x, y) for x, y in zip(a, b, strict=True)]
        if op in (ADD, SUB):
            return self._add(op, a, b)
        if op is MUL:
            return self._multiply(a, b)
        if op is ITE:
            return self._choose(a[0], self[term.args[1]], b)
        if op is EXTRACT:
            return self._window(a, term.value, self._count(term.width), self._zero)
        if op is CONCAT:
            count = self._count(term.width)
            high = self._window(a, -width, count, self._zero)
            return [x | y for x, y in zip(high, self._window(b, 0, count, self._zero), strict=True)]
        if op is SEXT:
            a = self._signed(a, width)
            return self._window(a, 0, self._count(term.width), self._sign(a))
        if op in (SLT, SDIV, SREM):
            a, b = self._signed(a, width), self._signed(b, width)
        if op in COMPARISONS:
            return [self._compare(op, a, b)]
        if op in (SHL, LSHR, ASHR):
            return self._shift(op, self._signed(a, width) if op is ASHR else a, b)
        return self._divide(op, a, b)

    def _count(self, width: int) -> int:
        return -(-width // self.word)

    def _cut(self, limbs: Limbs, width: int) -> tuple[Term, ...]:
        top, mask = limbs[-1], (1 << (width - 1) % self.word + 1) - 1
        return (*limbs[:-1], top & mask if _possible_bits(top) & ~mask else top)

    def _signed(self, limbs: Limbs, width: int) -> Limbs:
        """Return the limbs with copies of the sign in their padding."""
        padding = -width % self.word
        return [*limbs[:-1], ashr(limbs[-1] << padding, padding)]

    def _sign(self, limbs: Limbs) -> Term:
        return ashr(limbs[-1], self.word - 1)

    def _truth(self, comparison: Term) -> Term:
        return zext(comparison, self.word)

    def _choose(self, truth: Term, a: Limbs, b: Limbs) -> Limbs:
        if truth.op is CONCAT and truth.args[1].op in COMPARISONS:
            condition = truth.args[1]
        else:
            condition = ~eq(truth, 0)
        return [ite(condition, x, y) for x, y in zip(a, b, strict=True)]

    def _compare(self, op: Op, a: Limbs, b: Limbs) -> Term:
        if len(a) == 1:
            return self._truth(binary(op, a[0], b[0]))
        if op is EQ:
            differences = (x ^ y for x, y in zip(a, b, strict=True))
            return self._truth(eq(reduce(Term.__or__, differences), 0))
        less = self._zero
        for index, (x, y) in enumerate(zip(a, b, strict=True), 1):
            below = self._truth(slt(x, y) if op is SLT and index == len(a) else ult(x, y))
            less = below | self._truth(eq(x, y)) & less
        return less

    def _add(self, op: Op, a: Limbs, b: Limbs) -> Limbs:
        limbs, carry = [], self._zero
        for x, y in zip(a, b, strict=True):
            partial = binary(op, x, y)
            limbs.append(total := binary(op, partial, carry))
            if op is SUB:
                carry = self._truth(ult(x, y)) | self._truth(ult(partial, carry))
            else:
                first = self._zero if x is self._zero else self._truth(ult(partial, y))
                carry = first | self._truth(ult(total, carry))
        return limbs

    def _multiply(self, a: Limbs, b: Limbs) -> Limbs:
        total: Limbs = [self._zero] * len(a)
        for place, factor in enumerate(b):
            low = [self._zero] * place + [limb * factor for limb in a]
            high = [self._zero] * (place + 1) + [
                self._zero if self._zero in (limb, factor) else multiply_high(limb, factor)
                for limb in a
            ]
            total = self._add(ADD, self._add(ADD, total, low[: len(a)]), high[: len(a)])
        return total

    def _window(self, limbs: Limbs, low: int, count: int, fill: Term) -> Limbs:
        """`count` limbs from bit `low` up; zeros lie below the value and `fill` above it."""

        def limb(index: int) -> Term:
            return self._zero if index < 0 else limbs[index] if index < len(limbs) else fill

        first, bits = divmod(low, self.word)
        return [
            limb(index) >> bits | limb(index + 1) << (self.word - bits)
            for index in range(first, first + count)
        ]

    def _shift(self, op: Op, a: Limbs, count: Limbs) -> Limbs:
        if len(a) == 1:
            return [binary(op, a[0], count[0])]
        fill = self._sign(a) if op is ASHR else self._zero
        direction = -1 if op is SHL else 1
        stages = (len(a) * self.word - 1).bit_length()
        for stage in range(stages):
            moved = self._window(a, direction << stage, len(a), fill)
            a = self._choose(count[0] & 1 << stage, moved, a)
        too_far = reduce(Term.__or__, count[1:], count[0] >> stages)
        return self._choose(too_far, [fill] * len(a), a)

    def _divide(self, op: Op, a: Limbs, b: Limbs) -> Limbs:
        if len(a) == 1:
            return [binary(op, a[0], b[0])]
        if op in (SDIV, SREM):
            a_sign, b_sign = self._sign(a), self._sign(b)
            a, b = self._negate_if(a_sign, a), self._negate_if(b_sign, b)
            if op is SREM:
                return self._negate_if(a_sign, self._divide(UREM, a, b))
            return self._negate_if(a_sign ^ b_sign, self._divide(UDIV, a, b))
        if a[-1] is b[-1] is self._zero:
            top = -self._compare(EQ, b, [self._zero] * len(b)) if op is UDIV else self._zero
            return [*self._divide(op, a[:-1], b[:-1]), top]
        count = len(a)
        remainder: Limbs = [self._zero] * count
        for _ in range(count * self.word):
            doubled = self._window([*a, *remainder], -1, 2 * count, self._zero)
            a, remainder = doubled[:count], doubled[count:]
            *reduced, borrow = self._add(SUB, [*remainder, self._zero], [*b, self._zero])
            remainder = self._choose(borrow, remainder, reduced)
            a = [a[0] | borrow + 1, *a[1:]]
        return a if op is UDIV else remainder

    def _negate_if(self, sign: Term, a: Limbs) -> Limbs:
        return self._add(SUB, [limb ^ sign for limb in a], [sign] * len(a))


def _possible_bits(limb: Term, depth: int = 4) -> int:
    """A mask of the bits that may be set, which saves clearing padding twice."""
    if limb.op is CONST:
        return limb.value
    if depth == 0 or limb.op not in (AND, OR, XOR, ITE, SHL, LSHR, CONCAT):
        return limb.ones
    left, right = limb.args[-2:]
    a, b = _possible_bits(left, depth - 1), _possible_bits(right, depth - 1)
    if limb.op is CONCAT:
        return a << right.width | b
    if limb.op is LSHR:
        return a >> right.value if right.is_const else (1 << a.bit_length()) - 1
    if limb.op is SHL:
        return a << right.value & limb.ones if right.is_const else limb.ones
    return a & b if limb.op is AND else a | b
