"""The values of terms in concrete states, many states at a time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .node import Term, subterms
from .operators import CONST, EQ, EXTRACT, ITE, LOAD, MEMORY, STORE, Bits, Op

# Unsigned 64-bit lanes; Python ints for wider terms, and for a memory the bytes stored to it.
Vector = NDArray[Any]

_Bytes = dict[int, int] | ChainMap[int, int]

_MOST_BYTES_COPIED = 128
_WORD = (1 << 64) - 1


def _noise(seed: int, key: int) -> int:
    mixed = (key + seed * 0x9E3779B97F4A7C15 + 1) * 0xBF58476D1CE4E5B9 & _WORD
    mixed = (mixed ^ mixed >> 29) * 0x94D049BB133111EB & _WORD
    return mixed ^ mixed >> 32


@dataclass
class Valuation:
    """One initial state. What it does not list is noise that depends on `seed` alone."""

    values: dict[Term, int] = field(default_factory=dict)
    memory: dict[int, int] = field(default_factory=dict)
    seed: int = 0

    def value(self, leaf: Term) -> int:
        given = self.values.get(leaf)
        return _noise(self.seed, leaf.rank) & leaf.ones if given is None else given

    def byte(self, address: int) -> int:
        given = self.memory.get(address)
        return _noise(self.seed, address) & 0xFF if given is None else given


class Samples:
    """The value of any term in each of some states, computed once."""

    def __init__(self, states: Sequence[Valuation]) -> None:
        self.states = tuple(states)
        self._vectors: dict[Term, Vector] = {}

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, term: Term) -> Vector:
        vectors = self._vectors
        if term not in vectors:
            for inner in subterms([term], known=vectors):
                vectors[inner] = self._compute(inner, [vectors[arg] for arg in inner.args])
        return vectors[term]

    def _compute(self, term: Term, args: list[Vector]) -> Vector:
        if term.op is CONST:
            return np.full(len(self), term.value, _lane(term.width))
        if term.op is MEMORY:
            return np.full(len(self), {}, object)
        if term.op is ITE:
            return np.where(*args)
        rows: Iterable[Any]
        if term.name:
            rows = (state.value(term) for state in self.states)
        elif term.width and (not term.args or term.args[0].width):
            return compute(term, args)
        else:
            access = _ON_MEMORY[term.op]
            columns = zip(self.states, *(arg.tolist() for arg in args), strict=True)
            rows = (access(term, *column) for column in columns)
        return np.fromiter(rows, _lane(term.width), len(self))


def evaluate(term: Term, state: Valuation) -> int:
    return int(Samples([state])[term][0])


def broadcast(roots: Sequence[Term], inputs: Mapping[Term, Vector]) -> list[Vector]:
    """The values of memory-free terms over arrays of inputs, which broadcast together."""
    vectors = dict(inputs)
    for term in subterms(roots, known=inputs):
        if term.op is CONST:
            vectors[term] = np.array([term.value], _lane(term.width))
        else:
            vectors[term] = compute(term, [vectors[arg] for arg in term.args])
    return [vectors[root] for root in roots]


def compute(term: Term, args: Sequence[Vector]) -> Vector:
    """`term`'s operator on arrays of its arguments' values."""
    width = term.args[-1].width
    if width <= 64 and term.width <= 64:
        result: Vector = _apply(term, _ONES[width], *args) & _ONES[term.width]
        return result
    ones = term.args[-1].ones
    each = np.frompyfunc(lambda *ints: _apply(term, ones, *ints) & term.ones, len(args), 1)
    return np.asarray(each(*args), _lane(term.width))


def _apply(term: Term, ones: Bits, *args: Bits) -> Bits:
    if term.op is EXTRACT:
        return args[0] >> term.value
    assert term.op.compute
    return term.op.compute(ones, term.args[-1].width, *args)


_ONES = [np.uint64((1 << width) - 1) for width in range(65)]


def _lane(width: int) -> type:
    return np.uint64 if 0 < width <= 64 else object


def _addresses(access: Term, start: int, width: int) -> list[int]:
    ones = access.args[1].ones
    return [(start + index) & ones for index in range(width // 8)]


def _load(term: Term, state: Valuation, stored: _Bytes, start: int) -> int:
    addresses = _addresses(term, start, term.width)
    data = [stored[address] if address in stored else state.byte(address) for address in addresses]
    return int.from_bytes(data, term.args[0].byte_order)


def _store(term: Term, _: Valuation, stored: _Bytes, start: int, value: int) -> _Bytes:
    """Each memory is kept, so in a long chain of stores they share their older bytes."""
    width = term.args[2].width
    data = value.to_bytes(width // 8, term.byte_order)
    new = dict(zip(_addresses(term, start, width), data, strict=True))
    if not isinstance(stored, ChainMap):
        return stored | new if len(stored) < _MOST_BYTES_COPIED else ChainMap(new, stored)
    recent, older = stored.maps
    if len(recent) < _MOST_BYTES_COPIED:
        return ChainMap({**recent, **new}, older)
    return ChainMap(new, {**older, **recent})


def _same_memory(_: Term, state: Valuation, a: _Bytes, b: _Bytes) -> bool:
    return all(a.get(at, state.byte(at)) == b.get(at, state.byte(at)) for at in {*a, *b})


_ON_MEMORY: dict[Op, Callable[..., Any]] = {LOAD: _load, STORE: _store, EQ: _same_memory}
