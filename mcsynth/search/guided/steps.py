"""Finding which operations turn wanted values into wanted values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from ...machine import Isa
from ...term import Term, Vector, broadcast, leaves, subterms
from ...term.operators import ASHR, CONCAT, DIVISIONS, LSHR, MUL, SHL, UNDEFINED, Op
from .catalog import Family
from .near import find_near
from .templates import Operation
from .values import Values
from .wanted import Pool, Slot, Wanted

# Up to this much arithmetic, all choices of inputs are tried; past it, those near a wanted term.
_ALL_CHOICES = 12_000
_NEAR_INPUTS = {1: 12, 2: 10, 3: 6}
_NEAR_TESTED = 5
_SCREENING_TESTS = 2
_FEW_SURVIVORS = 200
_SPREAD = 4099
_MOST_INPUTS = 5
_KIN = tuple(map(frozenset, (DIVISIONS, (MUL,), (SHL, LSHR, ASHR, CONCAT))))


class Step(NamedTuple):
    """`cleared` and `filled` are the flags afterwards, had all been clear, or all set."""

    operation: Operation
    inputs: tuple[int, ...]
    results: tuple[int, ...]
    cleared: int
    filled: int


class StepFinder:
    def __init__(
        self, isa: Isa, values: Values, wanted: Wanted, tested: list[Term], lenient: bool
    ) -> None:
        """`tested` are the truth values that the flags are to show at some point.

        If `lenient`, the spec leaves some result free in some states, so a step may as well.
        """
        self._lenient = lenient
        self._isa, self._values, self._wanted = isa, values, wanted
        self._near_tested = [find_near(term, wanted, values) for term in tested]
        self._near_all = cache(
            lambda: [find_near(term, wanted, values) for term in wanted.computed]
        )
        self._targets = cache(self._fingerprints)
        self._choices = cache(self._choose)
        self._comparable = cache(self._near_flags)
        self._inputs = cache(self._find_inputs)
        self.tried = 0

    def find(self, family: Family) -> list[Step]:
        """Steps whose result is wanted, and is neither a constant nor one of their inputs."""
        operation, slots = family.operation, family.slots
        if len(slots) > _MOST_INPUTS or not all(self._wanted.pool(*slot) for slot in slots):
            return []
        if not slots:
            return self.steps(operation, [()])
        if not operation.results:
            return self.steps(operation, self._comparable(slots))
        if not all(len(self._targets(result.width, None)) > 1 for result in operation.main):
            return []
        return self.steps(operation, self._inputs(operation.inputs, operation.main, slots))

    def _find_inputs(
        self, inputs: tuple[Term, ...], results: tuple[Term, ...], slots: tuple[Slot, ...]
    ) -> list[tuple[int, ...]]:
        """Operations that differ only in their side effects share this work."""
        count = prod(len(self._wanted.pool(*slot)) for slot in slots)
        effort, kin = _character(results)
        if any(pool is Pool.POSITIONS for _, pool in slots):
            choices = self._choices(slots, False, frozenset())
        else:
            choices = self._choices(slots, count * effort <= _ALL_CHOICES, kin)
        for tests in (_SCREENING_TESTS, None):
            hits = self._hits(dict(zip(inputs, choices, strict=True)), results, tests)
            self.tried += hits.size
            if not hits.any():
                return []
            choices = [np.broadcast_to(choice, hits.shape)[hits] for choice in choices]
            if len(choices[0]) > _FEW_SURVIVORS:  # neighbourhoods overlap, so many are the same
                keys = sum(choice * _SPREAD**place for place, choice in enumerate(choices))
                firsts = np.sort(np.unique(keys, return_index=True)[1])
                choices = [choice[firsts] for choice in choices]
        return list(zip(*(choice.tolist() for choice in choices), strict=True))

    def _choose(
        self, slots: tuple[Slot, ...], everything: bool, kin: frozenset[Op]
    ) -> list[Vector]:
        """For each input an array of values; they broadcast together into all the choices."""
        groups = [[self._wanted.pool(*slot) for slot in slots]]
        if not everything:
            most = _NEAR_INPUTS.get(len(slots), 3)
            likely = (near for near in self._near_all() if not kin or not kin.isdisjoint(near.ops))
            groups = [[near.pool(*slot, most) for slot in slots] for near in likely]
            groups = [group for group in groups if all(group)]
        choices = []
        for position in range(len(slots)):
            size = max((len(group[position]) for group in groups), default=0)
            rows = [(group[position] * size)[:size] for group in groups]
            shape = [size if axis == position else 1 for axis in range(len(slots))]
            choices.append(np.array(rows, np.intp).reshape(len(groups), *shape))
        return choices

    def _near_flags(self, slots: tuple[Slot, ...]) -> list[tuple[int, ...]]:
        pools = ([near.pool(*slot, _NEAR_TESTED) for slot in slots] for near in self._near_tested)
        return [inputs for pool in pools for inputs in product(*pool)]

    def _hits(
        self, choices: dict[Term, Vector], results: tuple[Term, ...], tests: int | None
    ) -> Vector:
        inputs = {term: self._values.table()[:tests, choice] for term, choice in choices.items()}
        shape = np.broadcast_shapes(*(choice.shape for choice in choices.values()))
        fixed = {
            leaf: self._values.samples[leaf][:tests].reshape(-1, *[1] * len(shape))
            for leaf in _ambient(self._isa, results)
        }
        hits = np.zeros(shape, bool)
        for term, result in zip(results, broadcast(results, inputs | fixed), strict=True):
            targets, prints = self._targets(term.width, tests), self._print(result)
            hit = targets[targets.searchsorted(prints)] == prints
            if tests is None:
                for source, given in inputs.items():
                    if source.width == term.width:
                        hit = hit & (self._print(given) != prints)
            hits |= hit
        return hits

    def _print(self, lanes: Vector) -> Vector:
        mixer = self._values.mixer[: len(lanes)].reshape(-1, *[1] * (lanes.ndim - 1))
        summed: Vector = (lanes * mixer).sum(0)
        return summed

    def _fingerprints(self, width: int, tests: int | None) -> Vector:
        values = self._wanted.by_width.get(width, ())
        built = self._wanted.built_constants
        chosen = [
            value for value in values if not self._values.is_constant(value) or value in built
        ]
        prints = np.sort(self._print(self._values.table()[:tests, np.array(chosen, np.intp)]))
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
        inputs = {t: values.table().T[c] for t, c in zip(operation.inputs, columns, strict=True)}
        old = np.arange(2, dtype=np.uint64).reshape(2, 1, 1)
        inputs |= {flag.initial: old for flag in flags}
        written = dict(operation.flags)
        fails = operation.faults if self._lenient else operation.faults | operation.undefined
        roots = (*operation.results, fails, *written.values())
        inputs |= {leaf: values.samples[leaf] for leaf in _ambient(self._isa, roots)}
        shape = (2, len(chosen), len(values.samples))
        vectors = broadcast(roots, inputs)
        count = len(operation.results)
        after = dict(zip(written, vectors[count + 1 :], strict=True))
        packed = np.zeros(shape, np.uint64)
        for index, flag in enumerate(flags):
            packed |= after.get(flag, old) << index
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
def _character(results: tuple[Term, ...]) -> tuple[int, frozenset[Op]]:
    """Its effort in additions, and operators of which a term like its result would show one."""
    terms = [term for term in subterms(results) if term.args]
    # NumPy has no lanes of more than 64 bits, so Python computes those.
    effort = sum(300 if term.width > 64 else 20 if term.op in _KIN[0] else 1 for term in terms)
    kin = (ops for ops in _KIN if any(term.op in ops for term in terms))
    return effort, next(kin, frozenset()) if len(terms) > 2 else frozenset()


@cache
def _ambient(isa: Isa, roots: tuple[Term, ...]) -> Sequence[Term]:
    """What no step chooses: undefined values, and the flags that are a mode of the processor."""
    modes = [flag.initial for flag in isa.flags if flag not in isa.status_flags]
    return [leaf for leaf in leaves(roots) if leaf.op is UNDEFINED or leaf in modes]
