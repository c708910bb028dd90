"""Values, known by what they are on each test, and numbered."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...machine import Location
from ...term import Samples, Term, Valuation, Vector, const, to_signed
from ...term.operators import LOAD, STORE
from .linked import is_link_time

_LANE = 64


class _Unaliased(Samples):
    """In its first `havoc` states, a store that may alias a load does change what it reads.

    This keeps such a load apart from the same load made earlier, with no aliasing states.
    """

    def __init__(self, states: Sequence[Valuation], havoc: int) -> None:
        super().__init__(states)
        self._havoc = havoc

    def _compute(self, term: Term, args: list[Vector]) -> Vector:
        if term.op is not LOAD or term.args[0].op is not STORE:
            return super()._compute(term, args)
        vector = super()._compute(term, args)
        others = Samples([Valuation(seed=term.args[0].rank & 0xFFFFFF)] * self._havoc)
        addresses = args[1][: self._havoc]
        vector[: self._havoc] = others._compute(term, [np.full(self._havoc, {}), addresses])
        return vector


class Values:
    """A value is one big integer with a lane for each test, so Python combines them at once."""

    def __init__(self, tests: Sequence[Valuation], pre: Term) -> None:
        self.samples: Samples = _Unaliased(tests, havoc=2)
        if not self.samples[pre].all():
            self.samples = Samples(tests)
        self.unit = self.pack(np.ones(len(tests), np.uint64))
        self.mixer = np.cumprod(np.full(len(tests), 0x9E3779B97F4A7C15, np.uint64))  # for hashes
        self.lanes: list[int] = []
        self.widths: list[int] = []
        self.terms: dict[int, Term] = {}
        self._table = np.zeros((len(tests), 0), np.uint64)
        self._numbers: dict[tuple[int, int], int] = {}
        self._by_term: dict[Term, int] = {}
        self._classes: dict[int, int] = {}

    @staticmethod
    def pack(vector: Vector) -> int:
        return int.from_bytes(vector.tobytes(), "little")

    @staticmethod
    def pack_rows(table: Vector) -> list[int]:
        data, size = table.tobytes(), table.shape[1] * _LANE // 8
        return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]

    def vector(self, value: int) -> Vector:
        data = self.lanes[value].to_bytes(len(self.samples) * _LANE // 8, "little")
        return np.frombuffer(data, np.uint64)

    def table(self) -> Vector:
        """A row for each test and a column for each value so far."""
        if (known := self._table.shape[1]) < len(self.lanes):
            size = len(self.samples) * _LANE // 8
            data = b"".join(lanes.to_bytes(size, "little") for lanes in self.lanes[known:])
            new = np.frombuffer(data, np.uint64).reshape(-1, len(self.samples))
            self._table = np.concatenate([self._table, new.T], 1)
        return self._table

    def number(self, lanes: int, width: int) -> int:
        value = self._numbers.setdefault((lanes, width), len(self.lanes))
        if value == len(self.lanes):
            self.lanes.append(lanes)
            self.widths.append(width)
        return value

    def of(self, term: Term) -> int:
        value = self._by_term.get(term)
        if value is None:
            lanes = term.value * self.unit if term.is_const else self.pack(self.samples[term])
            value = self._by_term[term] = self.number(lanes, term.width)
            self.terms.setdefault(value, term)
        return value

    def first(self, value: int) -> int:
        """What the value is on the first test."""
        return self.lanes[value] & ((1 << _LANE) - 1)

    def is_constant(self, value: int) -> bool:
        return self.lanes[value] == self.first(value) * self.unit

    def immediate(self, value: int) -> Term | None:
        """The value as a constant, or as what a linker supplies."""
        if self.is_constant(value):
            return const(self.first(value), self.widths[value])
        term = self.terms.get(value)
        return term if term and is_link_time(term) else None

    def part(self, value: int, low: int, width: int) -> int:
        if width == self.widths[value]:
            return value
        return self.number(self.lanes[value] >> low & ((1 << width) - 1) * self.unit, width)

    def extended(self, value: int, width: int, signed: bool) -> int:
        lanes, own = self.lanes[value], self.widths[value]
        signs = lanes >> own - 1 & self.unit if signed else 0
        return self.number(lanes | signs * ((1 << width) - (1 << own)), width)

    def written(self, whole: int, location: Location, value: int) -> int:
        """What a register that held `whole` holds once `location` in it is set."""
        if location.parent is None:
            return value
        kept = 0 if location.clears_parent else self.lanes[whole] & ~(location.mask * self.unit)
        return self.number(kept | self.lanes[value] << location.low, location.whole.width)

    def plus(self, value: int, constant: int) -> int:
        width = self.widths[value]
        total = self.vector(value) + np.uint64(constant % (1 << _LANE))
        return self.number(self.pack(total & np.uint64((1 << width) - 1)), width)

    def minus(self, value: int, other: int, factor: int = 1) -> int:
        total = self.vector(value) - self.vector(other) * np.uint64(factor)
        return self.number(
            self.pack(total & np.uint64((1 << self.widths[value]) - 1)), self.widths[value]
        )

    def family(self, value: int) -> int:
        """The same for values that differ by a constant: the one that is 0 on the first test."""
        if value not in self._classes:
            self._classes[value] = self.plus(value, -self.first(value))
        return self._classes[value]

    def distance(self, a: int, b: int) -> int | None:
        """`a - b`, signed, if it is the same on every test."""
        if self.family(a) != self.family(b):
            return None
        width = self.widths[a]
        return to_signed((self.first(a) - self.first(b)) % (1 << width), width)
