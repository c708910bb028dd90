"""The values of terms in concrete states, many states at a time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .functions import UnknownFunction
from .node import Term, subterms
from .operators import AND, CONCAT, CONST, EQ, ITE, LOAD, MEMORY, OR, STORE, XOR, Bits, Op

# Unsigned 64-bit lanes; Python ints for wider terms, and for a memory the bytes stored to it.
Vector = NDArray[Any]

_Item = TypeVar("_Item")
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
        if (given := self.values.get(leaf)) is not None:
            return given
        noise = _noise(self.seed, leaf.rank)
        for low in range(64, leaf.width, 64):
            noise |= _noise(self.seed, leaf.rank + low) << low
        return noise & leaf.ones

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
            return _function(term)(*_operands(args))
        else:
            access = _ON_MEMORY[term.op]
            columns = zip(self.states, *(arg.tolist() for arg in args), strict=True)
            rows = (access(term, *column) for column in columns)
        return np.fromiter(rows, _lane(term.width), len(self))


def evaluate(term: Term, state: Valuation) -> int:
    return int(Samples([state])[term][0])


def broadcast(roots: Sequence[Term], inputs: Mapping[Term, Vector]) -> list[Vector]:
    """The values of memory-free terms over arrays of inputs, which broadcast together."""
    constants, steps, results = _schedule(tuple(roots), tuple(inputs))
    vectors = [*inputs.values(), *constants]
    for function, first, second, *third in steps:
        vectors.append(function(vectors[first], vectors[second], *[vectors[at] for at in third]))
    return [vectors[at] for at in results]


@lru_cache(maxsize=1 << 12)
def _schedule(
    roots: tuple[Term, ...], inputs: tuple[Term, ...]
) -> tuple[list[Vector], list[tuple[Any, ...]], list[int]]:
    """Values are numbered: the inputs, the constants, and then the result of each step."""
    terms = subterms(roots, known=inputs)
    constants = [term for term in terms if term.op is CONST]
    computed = [term for term in terms if term.op is not CONST]
    place = {term: index for index, term in enumerate((*inputs, *constants, *computed))}
    return (
        [np.array([term.value], _lane(term.width)) for term in constants],
        [(_function(term), *(place[arg] for arg in _operands(term.args))) for term in computed],
        [place[root] for root in roots],
    )


def _operands(args: Sequence[_Item]) -> Sequence[_Item]:
    return args if len(args) > 1 else (args[0], args[0])


def _function(term: Term) -> Callable[..., Vector]:
    """`term`'s operator on arrays of its arguments' values. A single one is given twice."""
    return _vectorised(term.op, len(term.args), term.args[-1].width, term.width, term.value)


@cache
def _vectorised(op: Op, count: int, given: int, width: int, low: int) -> Callable[..., Vector]:
    compute: Callable[..., Bits] = op.compute or (lambda _, __, whole: whole >> low)
    ones: Bits = (1 << given) - 1
    mask: Bits = (1 << width) - 1
    if isinstance(op, UnknownFunction) or max(given, width) > 64:
        known = op.value if isinstance(op, UnknownFunction) else partial(compute, ones, given)
        each = np.frompyfunc(lambda *ints: known(*ints) & mask, count, 1)
        if isinstance(op, UnknownFunction):  # NumPy would report the host's floating-point flags
            each = np.errstate(all="ignore")(each)
        return lambda *args: np.asarray(each(*args[:count]), _lane(width))
    ones, mask = np.array(ones, np.uint64), np.array(mask, np.uint64)
    if count == 1:
        return lambda a, _: compute(ones, given, a) & mask
    if op in (AND, OR, XOR, CONCAT, ITE):
        return partial(compute, ones, given)
    return lambda a, b: compute(ones, given, a, b) & mask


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
