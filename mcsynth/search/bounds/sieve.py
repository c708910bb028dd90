"""Feeding candidates and tests to the compiled kernel, which refutes nearly all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np

from ...budget import Budget
from ...term import FALSE, TRUE, Samples, Term, leaves
from ...term.operators import SYMBOL
from ..task import Task
from . import kernel
from .candidates import Candidates
from .holes import Filling, NoFit
from .nodes import Array, NodeTable
from .relation import Relation
from .requirements import Observation, observe, plain_states, spec_terms
from .shapes import ShapeCatalog

_MOST_CELLS = 256
_SECONDS_A_STEP = 8e-9
_SECONDS_A_SCAN = 2e-5
_SECONDS_A_GROUP = 1e-4
_SECONDS_A_SHAPE = 1e-4
_SECONDS_A_TEST = 5e-5


@cache
def _node_table_of(catalog: ShapeCatalog) -> NodeTable:
    return NodeTable(catalog)


class Sieve:
    """`seen` has the tests that it refutes with: the task's and a few more, all symbols zero.

    A hole then covers every symbol plus a number too.
    """

    def __init__(self, task: Task, candidates: Candidates) -> None:
        self._spec, self._found, self._counts = task.spec, task.tests, task.counts
        self._candidates = candidates
        self._relation = Relation(task.spec)
        self.seen: list[Observation] = []
        self._taken = 0

    def survivors(self, budget: Budget) -> Iterator[tuple[int, ...] | None]:
        """The candidates that the kernel cannot refute, and `None` now and then."""
        yield from self._prepare(budget)
        for rest, firsts in self._candidates:
            havoc_verdicts = np.full(len(self._tables.writes), kernel.UNTRIED, np.int8)
            at = 0
            while at < len(firsts):
                start, at = at, self._scan(firsts, at, rest, havoc_verdicts, budget)
                stands = self._space.counters[kernel.VERDICT] != kernel.REFUTED
                at += bool(stands)
                self._counts["sketches"] += at - start
                yield (int(firsts[at - 1]), *rest) if stands else None
            budget.spend(_SECONDS_A_GROUP)
            yield None

    def fit(self, rows: Sequence[int], budget: Budget) -> Filling | NoFit | None:
        """Constants that may pass the tests, or `None` if the kernel cannot tell."""
        self._load_tests(budget)
        space, nodes = self._space, self._tables.nodes
        standing = np.full(len(self._tables.writes), kernel.FITS, np.int8)
        self._scan(np.array(rows[:1]), 0, rows[1:], standing, budget)
        if space.counters[kernel.VERDICT] != kernel.FITS:
            return NoFit() if space.counters[kernel.VERDICT] == kernel.REFUTED else None
        holes = space.holes[: space.counters[kernel.HOLES]].tolist()
        return {
            (row // len(nodes), int(nodes[row % len(nodes), 5])): int(space.bits[row, 0])
            for row in holes
        }

    def _scan(
        self, firsts: Array, at: int, rest: Sequence[int], havoc_verdicts: Array, budget: Budget
    ) -> int:
        self._space.program[1:] = rest
        at = kernel.scan(self._tables, self._tests, self._space, firsts, at, havoc_verdicts)
        budget.spend(_SECONDS_A_SCAN + int(self._space.counters[kernel.WORK]) * _SECONDS_A_STEP)
        return at

    def _prepare(self, budget: Budget) -> Iterator[None]:
        candidates, catalog = self._candidates, self._candidates.catalog
        table = _node_table_of(catalog)

        def numbered(results: dict[int, Term]) -> list[int]:
            return [number for slot, term in results.items() for number in (slot, table[term])]

        havocs, havoc_numbers = candidates.havocs()
        writes, roots = list(map(numbered, havocs)), [[-1]] * len(havocs)
        for shape in candidates.shapes:
            writes.append(numbered(shape.writes))
            fault = -1 if shape.faults is FALSE else table[shape.faults]
            roots.append([fault, *(table.access(at, size) for at, size, _ in shape.accesses)])
            budget.spend(_SECONDS_A_SHAPE)
            yield None
        self._broken = -1
        if self._spec.relation is not TRUE:
            finals = {at.final: slot for slot, at in enumerate(catalog.isa.locations)}
            table = table.extended(finals, list(self._relation.given))
            self._broken = table[~self._relation.term]
        nodes, bits = table.arrays()
        shapes = candidates.table[:, 0] + len(havocs)
        self._tables = kernel.SketchTables(
            nodes,
            _padded(writes).reshape(len(writes), -1, 2),
            _padded(roots),
            np.column_stack([shapes, candidates.table[:, 1:]]),
            havoc_numbers,
            catalog.first_stand_in,
            catalog.memory,
        )
        positions = candidates.length + 1
        rows = positions * len(nodes)
        self._space = kernel.SieveBuffers(
            program=np.zeros(candidates.length, np.int64),
            bits=np.tile(bits, (positions, 1)),
            linked=np.zeros(rows, np.int64),
            latest=np.tile(np.arange(catalog.memory + 1), (positions, 1)),
            tape=np.zeros((2 * rows, 7), np.int32),
            stack=np.zeros(3 * rows, np.int64),
            holes=np.zeros(rows, np.int64),
            splits=np.zeros((64 * positions * len(catalog.holes), 2), np.int64),
            counters=np.zeros(kernel.VERDICT + 1, np.int64),
        )
        self._load_tests(budget)

    def _load_tests(self, budget: Budget) -> None:
        if self._taken == len(self._found) > 0:
            return
        spec, isa = self._spec, self._spec.isa
        states = self._found[self._taken :] + (
            [] if self._taken else plain_states(spec, self._found)
        )
        self._taken = len(self._found)
        zeros = {leaf: 0 for leaf in leaves(spec_terms(spec)) if leaf.op is SYMBOL}
        states = [replace(state, values=state.values | zeros) for state in states]
        self.seen += filter(_is_small, observe(spec, states))
        budget.spend(len(self.seen) * _SECONDS_A_TEST)
        cells = [_cells(each) for each in self.seen]
        counts = np.array([len(each) for each in cells], np.int64)
        table = np.zeros((len(cells), counts.max(initial=0), 5), np.uint64)
        for row, each in enumerate(cells):
            table[row, : len(each)] = np.array(each, np.uint64).reshape(-1, 5)
        goals = [(at, spec.goals[at]) for at in isa.locations]
        checked = [0 if goal.is_free else 1 + (goal.value is not at.initial) for at, goal in goals]
        checked.append(1 + (spec.memory is not isa.initial_memory))
        stack_pointer = isa.stack_pointer
        moves = {*spec.stack_values, spec.goals[stack_pointer].value} - {stack_pointer.initial}
        self._tests = kernel.SieveTests(
            self._columns(self.seen),
            table,
            counts,
            order=np.arange(len(self.seen)),
            checked=np.array(checked),
            steady=-1 if moves else isa.locations.index(stack_pointer),
            broken=self._broken,
            address_bits=isa.word,
            big_endian=isa.byte_order == "big",
        )

    def _columns(self, observed: list[Observation]) -> Array:
        random, samples = Random(0), Samples([each.state for each in observed])
        given = [samples[term].tolist() for term in self._relation.given.values()]
        columns = [
            [
                *zip(each.initial, each.wanted, each.care, strict=True),
                *((0, 0, 0), (random.getrandbits(64), 0, 0), (0, 0, 1)),  # memory, noise, zero
                *((values[row], 0, 0) for values in given),
            ]
            for row, each in enumerate(observed)
        ]
        return np.array(columns, np.uint64).reshape(len(observed), -1 if observed else 0, 3)


def _padded(lists: list[list[int]]) -> Array:
    longest = max(map(len, lists))
    return np.array([each + [-1] * (longest - len(each)) for each in lists], np.int32)


def _is_small(observation: Observation) -> bool:
    return sum(size for _, size in observation.readable) <= _MOST_CELLS


def _cells(seen: Observation) -> list[tuple[int, ...]]:
    """A row for each byte that may be accessed, as the kernel numbers its fields."""
    return [
        (seen.state.byte(at), wanted or 0, 0 if wanted is None else 0xFF, at, writable)
        for at in seen.addresses
        for wanted, writable in [(seen.wanted_byte(at), seen.within(at, seen.writable))]
    ]
