"""Each operator as a circuit of two-way choices."""

from collections.abc import Callable
from functools import reduce

from ..term import Term
from ..term import operators as ops

# The lowest bit first. 0 and 1 are constants, and flipping bit 0 of any wire negates it.
Word = list[int]


class Circuits:
    def __init__(self, choose: Callable[[int, int, int], int]) -> None:
        self._choose = choose

    def apply(self, term: Term, args: list[Word]) -> Word:
        """The bits of `term`, given those of its arguments."""
        if term.op is ops.CONST:
            return [term.value >> index & 1 for index in range(term.width)]
        choose, a, b = self._choose, args[0], args[-1]
        match term.op:
            case ops.EXTRACT:
                return a[term.value : term.value + term.width]
            case ops.CONCAT:
                return b + a
            case ops.SEXT:
                return a + a[-1:] * (term.width - len(a))
            case ops.NOT:
                return _inverted(a)
            case ops.AND:
                return [choose(x, y, 0) for x, y in zip(a, b, strict=True)]
            case ops.OR:
                return [choose(x, 1, y) for x, y in zip(a, b, strict=True)]
            case ops.XOR:
                return self._xor(a, b)
            case ops.ITE:
                return self._select(a[0], args[1], b)
            case ops.ADD:
                return self._add(a, b, 0)
            case ops.SUB:
                return self._add(a, _inverted(b), 1)
            case ops.MUL:
                return self._multiply(a, b)
            case ops.EQ:
                return [reduce(lambda same, bit: choose(bit, 0, same), self._xor(a, b), 1)]
            case ops.ULT:
                return [self._below(a, b)]
            case ops.SLT:
                return [self._below(a[:-1] + b[-1:], b[:-1] + a[-1:])]
            case ops.SHL:
                return self._shift_right(a[::-1], b, 0)[::-1]
            case ops.LSHR | ops.ASHR:
                return self._shift_right(a, b, a[-1] if term.op is ops.ASHR else 0)
            case ops.UDIV | ops.UREM:
                return self._divide(a, b)[term.op is ops.UREM]
        assert term.op in (ops.SDIV, ops.SREM)
        quotient, remainder = self._divide(self._negate_if(a[-1], a), self._negate_if(b[-1], b))
        if term.op is ops.SREM:
            return self._negate_if(a[-1], remainder)
        return self._negate_if(choose(a[-1], b[-1] ^ 1, b[-1]), quotient)

    def _xor(self, a: Word, b: Word) -> Word:
        return [self._choose(x, y ^ 1, y) for x, y in zip(a, b, strict=True)]

    def _select(self, condition: int, a: Word, b: Word) -> Word:
        return [self._choose(condition, x, y) for x, y in zip(a, b, strict=True)]

    def _add(self, a: Word, b: Word, carry: int) -> Word:
        total = []
        for x, differs in zip(a, self._xor(a, b), strict=True):
            total.append(self._choose(differs, carry ^ 1, carry))
            carry = self._choose(differs, carry, x)
        return total

    def _below(self, a: Word, b: Word) -> int:
        below = 0
        for y, differs in zip(b, self._xor(a, b), strict=True):
            below = self._choose(differs, y, below)
        return below

    def _negate_if(self, condition: int, a: Word) -> Word:
        return self._add(self._xor(a, [condition] * len(a)), [0] * len(a), condition)

    def _multiply(self, a: Word, b: Word) -> Word:
        if max(b) <= 1 and b.count(1) > b.count(0) + 1:  # a * b = -(a * ~b) - a
            return self._add(
                _inverted(self._add(self._multiply(a, _inverted(b)), a, 0)), [0] * len(a), 1
            )
        total = [0] * len(a)
        for index, bit in enumerate(b):
            if bit:
                addend = [self._choose(bit, x, 0) for x in a[: len(a) - index]]
                total[index:] = self._add(total[index:], addend, 0)
        return total

    def _shift_right(self, a: Word, count: Word, fill: int) -> Word:
        for index, bit in enumerate(count):
            if bit:
                step = min(1 << index, len(a))
                a = self._select(bit, a[step:] + [fill] * step, a)
        return a

    def _divide(self, a: Word, b: Word) -> tuple[Word, Word]:
        quotient, remainder = [], [0] * len(a)
        for bit in reversed(a):
            remainder = [bit, *remainder[:-1]]  # it is at most the bits of `a` taken so far
            fits = self._below(remainder, b) ^ 1
            subtracted = [self._choose(fits, y, 0) ^ 1 for y in b]
            remainder = self._add(remainder, subtracted, 1)
            quotient.append(fits)
        return quotient[::-1], remainder


def _inverted(a: Word) -> Word:
    return [bit ^ 1 for bit in a]
