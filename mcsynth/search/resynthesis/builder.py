"""Making the nodes of a word graph, with bounds on their values and a first order for them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...ir.graph import postorder
from ...machine import Location
from ...machine.wordgraph import NO_VALUE, WordNode, WordOp
from ...proof.floors import Floors, Integer, integer, weighted_sum


class Chain(NamedTuple):
    """Additions in adjacent columns that pass a carry along, such as of a row's low words."""

    row: Hashable
    is_upper: bool = False


@dataclass(frozen=True)
class ValueInfo:
    number: Integer
    time: float  # the latest row that it depends on
    chain: Chain | None = None


class GraphBuilder:
    def __init__(self, word: int) -> None:
        self.word, self.ones = word, (1 << word) - 1
        self.nodes: list[WordNode] = []
        self.info: dict[int, ValueInfo] = {}
        self.bits: set[int] = set()  # the values that are carries
        self.late: set[int] = set()  # the words that are added last, since they are ready last
        self._floors = Floors()
        self._known: dict[WordNode, int] = {}

    def constant(self, number: int) -> int:
        return self._add(WordNode(WordOp.CONSTANT, number=number), integer(number))

    def plain(self, node: WordNode, high: int) -> int:
        """Add a node of whose result only a bound is known."""
        return self._add(node, self._floors.unknown(node, high=high))

    def multiply(self, a: int, b: int, row: Hashable, time: float, chains: int = 2) -> int:
        """Return the low word of a product. The high word is the next value."""
        first, second = self.info[a].number, self.info[b].number
        product = self._floors.unknown((a, b), high=first.high * second.high)
        lower = self._floors.remainder(product, self.word)
        low = self._add(WordNode(WordOp.MULTIPLY, a, b), lower, time, Chain(row))
        upper = self._floors.floor(product, self.word)
        self.info[low + 1] = ValueInfo(upper, self.info[low].time, Chain(row, chains > 1))
        return low

    def shift(self, a: int, count: int, row: Hashable, time: float) -> tuple[int, int]:
        """Return the low and the high word of a product by a power of two."""
        product = weighted_sum((1 << count, self.info[a].number))
        left = WordNode(WordOp.SHIFT_LEFT, a, self.constant(count))
        right = WordNode(WordOp.SHIFT_RIGHT, a, self.constant(self.word - count))
        return (
            self._add(left, self._floors.remainder(product, self.word), time, Chain(row)),
            self._add(right, self._floors.floor(product, self.word), time, Chain(row, True)),
        )

    def add(self, sign: int, a: int, b: int, bit: int, chain: Chain | None) -> int:
        """Return `a + sign * (b + bit)`. The carry or borrow is the next value."""
        others = (self.info[each].number for each in (b, bit) if each != NO_VALUE)
        total = weighted_sum((1, self.info[a].number), *((sign, each) for each in others))
        op = WordOp.ADD if sign > 0 else WordOp.SUBTRACT
        node = WordNode(op, a, b, bit, chain=int(bool(chain and chain.is_upper)))
        carry = weighted_sum((sign, self._floors.floor(total, self.word)))
        node = node._replace(may_carry=carry != integer(0))
        word = self._add(node, self._floors.remainder(total, self.word))
        self.info[word + 1] = ValueInfo(carry, self.info[word].time, chain)
        self.bits.add(word + 1)
        return word

    def _add(
        self, node: WordNode, number: Integer, time: float = -1e9, chain: Chain | None = None
    ) -> int:
        if node not in self._known:
            self._known[node] = value = 2 * len(self.nodes)
            self.nodes.append(node)
            time = max([time, *(self.info[each].time for each in _inputs(node))])
            self.info[value] = ValueInfo(number, time, chain)
        return self._known[node]

    def ordered(
        self, stores: list[int], results: Mapping[Location, int], interleaves: bool
    ) -> tuple[tuple[WordNode, ...], dict[Location, int]]:
        """Return the nodes that are needed, row by row, and the results in their new numbers.

        Unless it `interleaves` them, a row's two chains of carries come one after the other.
        """

        def priority(index: int) -> tuple[float, int, int]:
            node = self.nodes[index]
            return self.info[2 * index].time, 0 if interleaves else -node.chain, index

        def needs(index: int) -> Iterable[int]:
            node = self.nodes[index]
            earlier = [stores[node.stores.start - 1] // 2] if node.stores.start else []
            return [*earlier, *(each // 2 for each in _inputs(node))]

        live = postorder((each // 2 for each in (*stores, *results.values())), needs)
        chained = (WordOp.ADD, WordOp.SUBTRACT, WordOp.STORE)
        leaders = sorted((at for at in live if self.nodes[at].op in chained), key=priority)
        place = {old: new for new, old in enumerate(postorder([*leaders, *live], needs))}

        def moved(value: int) -> int:
            return value if value == NO_VALUE else 2 * place[value // 2] + value % 2

        nodes = (self.nodes[index] for index in place)
        renamed = tuple(x._replace(a=moved(x.a), b=moved(x.b), bit=moved(x.bit)) for x in nodes)
        return renamed, {at: moved(value) for at, value in results.items()}


def _inputs(node: WordNode) -> list[int]:
    return [each for each in (node.bit, node.a, node.b) if each != NO_VALUE]
