"""Finding which operations turn wanted values into wanted values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ...machine import Isa
from ...term import Term, Vector, broadcast, leaves
from ...term.operators import UNDEFINED
from .templates import Operation
from .values import Values
from .wanted import Wanted

# Up to this many choices of inputs, all are tried; past it, only those near some wanted term.
_ALL_CHOICES = 6000
_NEAR_INPUTS = {1: 16, 2: 12, 3: 7}
_SCREENING_TESTS = 2


class Step(NamedTuple):
    """`cleared` and `filled` are the flags afterwards, had all been clear, or all set."""

    operation: Operation
    inputs: tuple[int, ...]
    results: tuple[int, ...]
    cleared: int
    filled: int


class StepFinder:
    def __init__(self, isa: Isa, values: Values, wanted: Wanted, tested: list[Term]) -> None:
        """`tested` are the truth values that the flags are to show at some point."""
        self._isa, self._values, self._wanted = isa, values, wanted
        self._table = np.stack([values.vector(value) for value in range(len(values.lanes))], 1)
        self._mixer = np.cumprod(np.full(len(values.samples), 0x9E3779B97F4A7C15, np.uint64))
        self._near_tested = [wanted.near(term) for term in tested]
        if constants := [term for term in wanted.terms if term.is_const]:
            self._near_tested.append(wanted.grouped(map(values.of, constants[:8])))
        self._near_all = cache(lambda: [wanted.near(term) for term in wanted.terms if term.args])
        self._targets = cache(self._fingerprints)
        self._choices = cache(self._choose)
        self._comparable = cache(self._near_flags)
        self.tried = 0

    def find(self, operation: Operation, trivial: bool) -> list[Step]:
        """`trivial` admits steps whose result is a constant or one of their inputs."""
        widths = tuple(term.width for term in operation.inputs)
        if not all(width in self._wanted.by_width for width in widths):
            return []
        if not widths:
            return self.steps(operation, [()])
        if not operation.results:
            return self.steps(operation, self._comparable(widths))
        if not any(len(self._targets(r.width, trivial, None)) > 1 for r in operation.results):
            return []
        choices = self._choices(widths)
        for tests in (_SCREENING_TESTS, None):
            hits = self._hits(operation, choices, trivial, tests)
            self.tried += hits.size
            if not hits.any():
                return []
            choices = [np.broadcast_to(choice, hits.shape)[hits] for choice in choices]
        return self.steps(operation, zip(*(choice.tolist() for choice in choices), strict=True))

    def _choose(self, widths: tuple[int, ...]) -> list[Vector]:
        """For each input an array of values; they broadcast together into all the choices."""
        groups = [{width: list(self._wanted.by_width[width]) for width in widths}]
        sizes = [len(groups[0][width]) for width in widths]
        if prod(sizes) > _ALL_CHOICES:
            sizes = [min(size, _NEAR_INPUTS.get(len(widths), 4)) for size in sizes]
            groups = [near for near in self._near_all() if all(w in near for w in widths)]
        choices = []
        for position, (width, size) in enumerate(zip(widths, sizes, strict=True)):
            rows = [(group[width] + group[width][:1] * size)[:size] for group in groups]
            shape = [size if axis == position else 1 for axis in range(len(widths))]
            choices.append(np.array(rows, np.intp).reshape(len(groups), *shape))
        return choices

    def _near_flags(self, widths: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [
            inputs
            for near in self._near_tested
            for inputs in product(*(near.get(width, [])[:7] for width in widths))
        ]

    def _hits(
        self, operation: Operation, choices: list[Vector], trivial: bool, tests: int | None
    ) -> Vector:
        inputs = [self._table[:tests, choice] for choice in choices]
        named = dict(zip(operation.inputs, inputs, strict=True))
        named |= {leaf: self._table[0, :1] & leaf.ones for leaf in _undefined(operation)}
        results = broadcast(operation.results, named)
        hits = np.zeros(np.broadcast_shapes(*(choice.shape for choice in choices)), bool)
        for term, result in zip(operation.results, results, strict=True):
            targets, prints = self._targets(term.width, trivial, tests), self._print(result)
            hit = targets[targets.searchsorted(prints)] == prints
            if not trivial and tests is None:
                for given, source in zip(inputs, operation.inputs, strict=True):
                    if source.width == term.width:
                        hit &= self._print(given) != prints
            hits |= hit
        return hits

    def _print(self, lanes: Vector) -> Vector:
        mixer = self._mixer[: len(lanes)].reshape(-1, *[1] * (lanes.ndim - 1))
        summed: Vector = (lanes * mixer).sum(0)
        return summed

    def _fingerprints(self, width: int, trivial: bool, tests: int | None) -> Vector:
        values = self._wanted.by_width.get(width, ())
        chosen = [value for value in values if trivial or not self._values.is_constant(value)]
        prints = np.sort(self._print(self._table[:tests, np.array(chosen, np.intp)]))
        return np.append(prints, np.uint64(2**64 - 1))

    def steps(self, operation: Operation, choices: Iterable[tuple[int, ...]]) -> list[Step]:
        """The operation on each choice of inputs, unless it faults."""
        chosen = list(dict.fromkeys(choices))
        if not chosen:
            return []
        values, flags = self._values, self._isa.flags
        untouched = values.unit * sum(1 << index for index in range(len(flags)))
        if operation.only_moves:
            order = [operation.inputs.index(result) for result in operation.results]
            return [Step(operation, i, tuple(i[at] for at in order), 0, untouched) for i in chosen]
        columns = np.array(chosen, np.intp).reshape(len(chosen), -1).T
        inputs = {t: self._table.T[c] for t, c in zip(operation.inputs, columns, strict=True)}
        old = np.arange(2, dtype=np.uint64).reshape(2, 1, 1)
        inputs |= {flag.initial: old for flag in flags}
        inputs |= {leaf: values.samples[leaf] for leaf in _undefined(operation)}
        written = dict(operation.flags)
        roots = [*operation.results, operation.faults, *(written.get(f, f.initial) for f in flags)]
        shape = (2, len(chosen), len(values.samples))
        vectors = broadcast(roots, inputs)
        count = len(operation.results)
        packed = np.zeros(shape, np.uint64)
        for index, flag in enumerate(vectors[count + 1 :]):
            packed |= flag << index
        *results, faults = (np.broadcast_to(vector, shape)[0] for vector in vectors[: count + 1])
        return [
            Step(
                operation,
                chosen[row],
                tuple(
                    values.number(values.pack(result[row]), term.width)
                    for term, result in zip(operation.results, results, strict=True)
                ),
                values.pack(packed[0, row]),
                values.pack(packed[1, row]),
            )
            for row in np.flatnonzero(~faults.any(1)).tolist()
        ]


@cache
def _undefined(operation: Operation) -> Sequence[Term]:
    roots = [*operation.results, *(term for _, term in operation.flags)]
    return [leaf for leaf in leaves(roots) if leaf.op is UNDEFINED]
