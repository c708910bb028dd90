"""Finding which operations turn wanted values into wanted values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress, permutations, product
from math import prod
from typing import NamedTuple

import numpy as np

from ...machine import Isa
from ...term import Term, Vector, broadcast, const, leaves, subterms
from ...term.operators import AND, ASHR, CONCAT, DIVISIONS, LSHR, MUL, NOT, OR, SHL, UNDEFINED, Op
from .catalog import OperationGroup
from .near import find_near
from .templates import Operation
from .values import Values
from .wanted import Pool, Slot, Wanted

# Up to this much arithmetic, all choices of inputs are tried; past it, those near a wanted term.
_ALL_CHOICES = 12_000
_NEAR_INPUTS = {1: 12, 2: 10, 3: 6}
_NEAR_TESTED = 5
_SLOT_BITS = 16
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)
_FEW_SURVIVORS = 200
_SPREAD = 4099
_MOST_INPUTS = 5
_KIN = tuple(map(frozenset, (DIVISIONS, (MUL,), (SHL, LSHR, ASHR, CONCAT))))


# The slots of an operation, whether to try all choices, and if not its kind of operator.
_Key = tuple[tuple[Slot, ...], bool, frozenset[Op]]


class ValueStep(NamedTuple):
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
        self._sieve = cache(self._marked_slots)
        self._choices = cache(self._choose)
        self._first_lanes = cache(
            lambda *key: [values.table()[:2, at] for at in self._choices(*key)]
        )
        self._spread = cache(lambda *key: np.broadcast_arrays(*self._choices(*key)))
        self._comparable = cache(self._near_flags)
        self._guarded = cache(self._near_joined)
        self._tested = tested
        self._inputs = cache(self._find_inputs)
        self.tried = 0

    def find(self, family: OperationGroup) -> list[ValueStep]:
        """Steps whose result is wanted, and is neither a constant nor one of their inputs."""
        operation, slots = family.operation, family.slots
        if len(slots) > _MOST_INPUTS or not all(self._wanted.pool(*slot) for slot in slots):
            return []
        if not slots:
            return self.steps(operation, [()])
        if family.is_guarded_comparison:
            return self.steps(operation, self._guarded(slots))
        if not operation.results:
            return self.steps(operation, self._comparable(slots))
        if not all(len(self._targets(result.width)) > 1 for result in operation.main):
            return []
        return self.steps(operation, self._inputs(operation.inputs, operation.main, slots))

    def _find_inputs(
        self, inputs: tuple[Term, ...], results: tuple[Term, ...], slots: tuple[Slot, ...]
    ) -> list[tuple[int, ...]]:
        """Operations that differ only in their side effects share this work."""
        count = prod(len(self._wanted.pool(*slot)) for slot in slots)
        effort, kin = _character(results)
        key = slots, count * effort <= _ALL_CHOICES, kin
        if any(pool in (Pool.POSITIONS, Pool.FIELDS, Pool.COUNTS) for _, pool in slots):
            key = slots, False, frozenset()
        elif key[1]:
            key = slots, True, frozenset()
        if not self._choices(*key)[0].size:
            return []
        hits = self._screened(inputs, results, key)
        self.tried += hits.size
        if not hits.any():
            return []
        choices = [choice[hits] for choice in self._spread(*key)]
        if len(choices[0]) > _FEW_SURVIVORS:  # neighbourhoods overlap, so many are the same
            keys = sum(choice * _SPREAD**place for place, choice in enumerate(choices))
            firsts = np.sort(np.unique(keys, return_index=True)[1])
            choices = [choice[firsts] for choice in choices]
        hits = self._confirmed(dict(zip(inputs, choices, strict=True)), results)
        choices = [choice[hits] for choice in choices]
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

    def _near_joined(self, slots: tuple[Slot, ...]) -> list[tuple[int, ...]]:
        """For conditions joined by AND or OR: one as the guard, and the other's operands.

        The last immediate gives the flags if the guard fails. One set flag, or none, is enough.
        """
        values, choices = self._values, list[tuple[int, ...]]()
        last = max(at for at, (_, pool) in enumerate(slots) if pool is Pool.CONSTANTS)
        settings = (0, *(1 << index for index in range(len(self._isa.status_flags))))
        joined = (term.args[0] if term.op is NOT else term for term in self._tested)
        for term in dict.fromkeys(term for term in joined if term.op in (AND, OR)):
            for guard, second in permutations(term.args):
                near = find_near(second, self._wanted, values)
                pools = [near.pool(*slot, 4)[:6] for slot in slots]
                pools[last] = [values.of(const(each, slots[last][0])) for each in settings]
                truths = [values.of(guard), values.of(~guard)]
                choices += product(
                    *(truths if slot[0] == 1 else x for slot, x in zip(slots, pools, strict=True))
                )
        return choices

    def _screened(self, inputs: tuple[Term, ...], results: tuple[Term, ...], key: _Key) -> Vector:
        """Which choices may give a wanted value, to judge by the first two tests."""
        given = dict(zip(inputs, self._first_lanes(*key), strict=True))
        for leaf in _ambient(self._isa, results):
            given[leaf] = self._values.samples[leaf][:2].reshape(2, 1, *[1] * len(inputs))
        hits = np.zeros(self._spread(*key)[0].shape, bool)
        for term, lanes in zip(results, broadcast(results, given), strict=True):
            hits |= self._sieve(term.width)[_slot(lanes)]
        return hits

    def _confirmed(self, choices: dict[Term, Vector], results: tuple[Term, ...]) -> Vector:
        """Which choices give a wanted value that is none of their inputs, on all tests."""
        table, mixer = self._values.table(), self._values.mixer
        given = {term: table[:, choice] for term, choice in choices.items()}
        old = [(term.width, mixer @ lanes) for term, lanes in given.items()]
        given |= {at: self._values.samples[at][:, None] for at in _ambient(self._isa, results)}
        hits = np.zeros(len(old[0][1]), bool)
        for term, lanes in zip(results, broadcast(results, given), strict=True):
            targets, prints = self._targets(term.width), (mixer[:, None] * lanes).sum(0)
            hit = targets[targets.searchsorted(prints)] == prints
            for width, input_prints in old:
                hit = hit & (input_prints != prints) if width == term.width else hit
            hits |= hit
        return hits

    def _target_lanes(self, width: int) -> Vector:
        values, built = self._wanted.by_width.get(width, ()), self._wanted.built_constants
        chosen = [at for at in values if not self._values.is_constant(at) or at in built]
        return self._values.table()[:, np.array(chosen, np.intp)]

    def _fingerprints(self, width: int) -> Vector:
        prints = np.sort(self._values.mixer @ self._target_lanes(width))
        return np.append(prints, np.uint64(2**64 - 1))

    def _marked_slots(self, width: int) -> Vector:
        sieve = np.zeros(1 << _SLOT_BITS, bool)
        sieve[_slot(self._target_lanes(width)[:2])] = True
        return sieve

    def steps(self, operation: Operation, choices: Iterable[tuple[int, ...]]) -> list[ValueStep]:
        """The operation on each choice of inputs, unless it faults."""
        chosen = list(dict.fromkeys(choices))
        if not chosen:
            return []
        values, flags = self._values, self._isa.flags
        untouched = values.unit * sum(1 << index for index in range(len(flags)))
        if operation.only_moves:
            order = [operation.inputs.index(result) for result in operation.results]
            return [
                ValueStep(operation, i, tuple(i[at] for at in order), 0, untouched) for i in chosen
            ]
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
        packed[1] = sum(1 << index for index, flag in enumerate(flags) if flag not in after)
        for flag, lanes in after.items():
            packed |= lanes << flags.index(flag)
        blank = np.zeros(shape, np.uint64)
        *results, faults = ((vector + blank)[0] for vector in vectors[: count + 1])
        sound = ~faults.any(1)
        made = [
            [values.number(lanes, term.width) for lanes in values.pack_rows(result[sound])]
            for term, result in zip(operation.results, results, strict=True)
        ]
        cleared, filled = (values.pack_rows(side[sound]) for side in packed)
        rows = zip(compress(chosen, sound), cleared, filled, *made, strict=True)
        return [
            ValueStep(operation, given, tuple(new), low, high) for given, low, high, *new in rows
        ]


def _slot(lanes: Vector) -> Vector:
    """A hash of the values on two tests."""
    mixed: Vector = lanes[0] * _MIXERS[:1] + lanes[-1] * _MIXERS[1:] >> 64 - _SLOT_BITS
    return mixed.view(np.int64)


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
