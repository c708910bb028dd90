"""From recovered sums to a graph of word operations, under one choice of how to group them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...machine.wordgraph import NO_VALUE, WordGraph, WordNode, WordOp
from ...proof.floors import ONE, Coefficients, Integer, divided
from ...proof.polynomial import combine
from ...term import Term, linear_form, may_overlap, to_signed
from ...term import operators as ops
from .adders import CONSTANT, ValueSum, add_up, known_or
from .builder import Chain, GraphBuilder
from .recovery import COPY, RecoveredSums, Unsupported

_BINARY = {
    ops.AND: WordOp.AND,
    ops.OR: WordOp.OR,
    ops.XOR: WordOp.XOR,
}
_EARLY = -1e6  # the time of rows whose sum is doubled, which come before all others
_DOUBLING = Chain("doubling", is_upper=True)


@dataclass(frozen=True)
class Grouping:
    by_rows: bool  # the products with one factor in common are added together, or else each alone
    interleaves: bool = True  # the carries of a row's low and high words are in two flags at once
    by_last_factor: bool = False  # the common factor is the later input, and not the earlier
    shifts: bool = True  # a product by a power of two is two shifts
    unsigned: bool = False  # a constant word of all ones is a factor like any other, and not -1


class _Column(NamedTuple):
    addends: ValueSum  # equal to `word + 2^width * carry`
    word: int
    carry: ValueSum
    total_carry: ValueSum  # with what was taken out of the column before it was added up


def lower(sums: RecoveredSums, grouping: Grouping) -> WordGraph:
    return _Lowering(sums, grouping).graph()


class _Lowering:
    def __init__(self, sums: RecoveredSums, grouping: Grouping) -> None:
        self._flow, self._grouping, self._atoms = sums, grouping, sums.floors.atoms
        self._word = sums.isa.word
        self._builder = GraphBuilder(self._word)
        self._columns: dict[Hashable, _Column] = {}
        self._expansions: dict[int, ValueSum] = {ONE: {CONSTANT: 1}}
        self._ranks: dict[int, tuple[int, int]] = {}
        self._factors: set[int] = set()  # the words that constants multiply
        self._row_times: dict[Hashable, float] = {}
        self._versions = {memory: n for n, (memory, _) in enumerate(sums.stores, 1)}

    def graph(self) -> WordGraph:
        flow, builder = self._flow, self._builder
        roots = [*(value for _, value in flow.stores), *flow.results.values()]
        for key in sorted(self._needed_columns(roots), key=self._rank):
            self._columns[frozenset(key.items())] = self._column(key)
        stores = []
        for count, (memory, value) in enumerate(flow.stores):
            base, distance = self._place(memory.args[1])
            node = WordNode(WordOp.STORE, self._value(value), base, number=distance)
            stores.append(builder.plain(node._replace(stores=range(count, count + 1)), 0))
        results = {at: self._value(value) for at, value in flow.results.items()}
        nodes, results = builder.ordered(stores, results, self._grouping.interleaves)
        return WordGraph(nodes, results, flow.frame, flow.red_zone)

    def _needed_columns(self, roots: list[Integer]) -> Iterator[Coefficients]:
        waiting, seen, atoms = [self._key(each) for each in roots], set(), {ONE}
        while waiting:
            key = waiting.pop()
            if frozenset(key.items()) not in seen:
                seen.add(frozenset(key.items()))
                yield key
                for atom in key.keys() - atoms:
                    atoms.add(atom)
                    if self._atoms[atom].depth:
                        waiting.append(self._dividend(atom))
                    else:
                        waiting += map(self._key, self._atoms[atom].arguments)

    def _rank(self, key: Coefficients) -> tuple[int, int]:
        """Return a column's youngest word and its size, both with the columns that carry into it.

        In this order a column comes after those that it needs, and after those that it extends.
        """
        for atom in sorted(key.keys() - self._ranks.keys()):
            is_floor = self._atoms[atom].depth
            self._ranks[atom] = self._rank(self._dividend(atom)) if is_floor else (atom, 1)
        ranks = [self._ranks[atom] for atom in key]
        return max((age for age, _ in ranks), default=0), 1 + sum(size for _, size in ranks)

    def _key(self, word: Integer) -> Coefficients:
        return divided(word.terms, self._word)[0]

    def _dividend(self, floor: int) -> Coefficients:
        """Return the column whose carry a floor is."""
        bits, (dividend,) = self._atoms[floor][:2]
        assert isinstance(bits, int)
        return combine((1 << self._word - bits, dividend.terms))

    def _value(self, word: Integer) -> int:
        return self._columns[frozenset(self._key(word).items())].word

    def _column(self, key: Coefficients) -> _Column:
        whole = combine(*((c, self._expanded(atom, abs(c) == 2)) for atom, c in key.items()))
        addends, carry = self._split(whole)
        for earlier in self._columns.values():
            for sign in (1, -1) if len(earlier.addends) > 1 else ():
                rest = combine((1, addends), (-sign, earlier.addends), (sign, {earlier.word: 1}))
                if _size(rest) < _size(addends):
                    addends, carry = rest, combine((1, carry), (sign, earlier.carry))
        word, own = self._sum(addends)
        return _Column(addends, word, own, combine((1, carry), (1, own)))

    def _split(self, whole: ValueSum) -> tuple[ValueSum, ValueSum]:
        """Split a sum into its column and the next. No coefficient stays below -2."""
        unsigned = self._factors if self._grouping.unsigned else ()
        upper = {x: c + 2 * (x not in unsigned) >> self._word for x, c in whole.items()}
        return combine((1, whole), (-1 << self._word, upper)), combine((1, upper))

    def _sum(self, addends: ValueSum) -> tuple[int, ValueSum]:
        builder = self._builder
        addends, carry = self._split(addends)
        doubled = {x: c // 2 for x, c in addends.items() if abs(c) == 2 and x != CONSTANT}
        plain = {x: c for x, c in addends.items() if abs(c) == 1 or x == CONSTANT}
        for value, c in addends.items():
            if value not in doubled and value not in plain:
                low, high = self._scaled(add_up(builder, {value: 1})[0], c)
                plain = combine((1, plain), (1, {low: 1}))
                carry = combine((1, carry), (1, known_or(builder, high)))
        if doubled:
            half, half_carry = add_up(builder, doubled)
            bits = (x for x, c in plain.items() if x in builder.bits and c == 1)
            bit = next((x for x in bits if builder.info[x].chain == _DOUBLING), NO_VALUE)
            twice = builder.add(1, half, half, bit, _DOUBLING)
            plain = combine((1, plain), (1, {twice: 1}), (-(bit != NO_VALUE), {bit: 1}))
            carry = combine((1, carry), (2, half_carry), (1, known_or(builder, twice + 1)))
        if any(abs(c) > 1 for value, c in plain.items() if value != CONSTANT):
            raise Unsupported
        word, last = add_up(builder, plain)
        return word, combine((1, carry), (1, last))

    def _scaled(self, value: int, factor: int) -> tuple[int, int]:
        row = value if self._grouping.by_rows else (value, factor)
        if factor.bit_count() == 1 and self._grouping.shifts:
            return self._builder.shift(value, factor.bit_length() - 1, row, self._time(row))
        low = self._builder.multiply(value, self._builder.constant(factor), row, self._time(row))
        return low, low + 1

    def _time(self, row: Hashable, start: float = 0) -> float:
        return self._row_times.setdefault(row, start + len(self._row_times))

    def _expanded(self, atom: int, is_doubled: bool) -> ValueSum:
        """Return an atom as an exact sum of the graph's values."""
        if atom not in self._expansions:
            self._expansions[atom] = self._expand(atom, is_doubled)
        return self._expansions[atom]

    def _expand(self, number: int, is_doubled: bool) -> ValueSum:
        atom, builder = self._atoms[number], self._builder
        if atom.depth:
            return self._columns[frozenset(self._dividend(number).items())].total_carry
        if isinstance(atom.operation, Term):
            return {self._leaf(atom.operation): 1}
        values = [*map(self._value, atom.arguments)]
        if atom.operation == COPY:
            self._factors.add(values[0])
            if any(self._is_shift(each) for each in atom.arguments[0].terms):
                builder.late.add(values[0])
            return {values[0]: 1}
        if atom.operation is ops.MUL:
            low = self._product(values[0], values[1], is_doubled)
            return combine((1, {low: 1}), (1 << self._word, known_or(builder, low + 1)))
        if atom.operation is ops.ITE:
            bit, is_negated = self._condition(atom.arguments[0])
            first, second = values[:0:-1] if is_negated else values[1:]
            return {builder.plain(WordNode(WordOp.SELECT, first, second, bit), atom.high): 1}
        if not isinstance(atom.operation, ops.Op) or atom.operation not in _BINARY:
            raise Unsupported
        return {
            builder.plain(WordNode(_BINARY[atom.operation], values[0], values[1]), atom.high): 1
        }

    def _is_shift(self, atom: int) -> bool:
        return bool(self._atoms[atom].depth) and self._atoms[atom].operation != self._word

    def _product(self, a: int, b: int, is_doubled: bool) -> int:
        """The row of a product is its computed factor, or else the one that the grouping names."""

        def rank(value: int) -> tuple[float, int, int]:
            node, sign = self._builder.nodes[value // 2], 1 if self._grouping.by_last_factor else -1
            pointer = self._builder.nodes[node.a // 2].number if node.op is WordOp.LOAD else -1
            return self._builder.info[value].time, sign * pointer, sign * node.number

        b, a = sorted((a, b), key=rank)
        if not self._grouping.by_rows:
            return self._builder.multiply(a, b, (a, b), self._time((a, b), _EARLY * is_doubled))
        if a == b:
            return self._builder.multiply(a, a, "squares", self._time("squares"), chains=1)
        row = (a, "doubled") if is_doubled else a
        return self._builder.multiply(a, b, row, self._time(row, _EARLY * is_doubled))

    def _condition(self, bit: Integer) -> tuple[int, bool]:
        """Return a carry that is equal to a bit, or else to its negation."""
        builder, column = self._builder, self._columns[frozenset(self._key(bit).items())]
        for value in column.addends.keys() & builder.bits:
            if column.addends in ({value: 1}, {value: -1, CONSTANT: 1}):
                return value, CONSTANT in column.addends
        return builder.add(
            1, column.word, builder.constant(builder.ones), NO_VALUE, None
        ) + 1, False

    def _leaf(self, term: Term) -> int:
        registers = [at.initial for at in self._flow.isa.registers]
        if term in registers:
            return self._builder.plain(
                WordNode(WordOp.INPUT, number=registers.index(term)), term.ones
            )
        if term.op is not ops.LOAD:
            raise Unsupported
        (memory, address), size = term.args, self._word // 8
        first, (base, distance) = self._versions.get(memory, 0), self._place(address)
        later = enumerate(self._flow.stores[first:], first)
        killers = (n for n, (each, _) in later if may_overlap(each.args[1], size, address, size))
        stores = range(first, next(killers, len(self._flow.stores)) + 1)
        node = WordNode(WordOp.LOAD, base, number=distance, stores=stores)
        return self._builder.plain(node, term.ones)

    def _place(self, address: Term) -> tuple[int, int]:
        """Split an address into an input and a constant."""
        addends, distance = linear_form(address)
        distance = to_signed(distance, self._word)
        if [*addends.values()] != [1] or abs(distance) >= 1 << 30 or next(iter(addends)).args:
            raise Unsupported
        return self._leaf(*addends), distance


def _size(addends: ValueSum) -> int:
    return sum(min(abs(c), 3) for value, c in addends.items() if value != CONSTANT)
