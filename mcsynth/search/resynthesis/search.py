"""Annealing a graph for each grouping of the sums, with ever more work for the best ones."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from ...budget import Budget
from ...machine import Cost, Program
from ...machine.wordgraph import Annealer, WordGraph, WordOp
from ...spec import Spec
from .lowering import Grouping, lower
from .recovery import Unsupported, recover

_GROUPINGS = (
    Grouping(by_rows=True),
    Grouping(by_rows=False),
    Grouping(by_rows=True, unsigned=True),
    Grouping(by_rows=True, interleaves=False),
    Grouping(by_rows=True, by_last_factor=True),
    Grouping(by_rows=True, shifts=False),
    Grouping(by_rows=True, shifts=False, unsigned=True),
)
_SECONDS_A_NODE, _SECONDS_TO_LOWER_A_NODE = 5e-8, 1e-4  # the first is for one move
_SECONDS_A_STEP = 0.02
_FIRST_STEPS, _MOST_STEPS = 2, 256  # of one cooling
_HOT, _COLD = 0.15, 0.03  # cycles


@dataclass
class _Candidate:
    annealer: Annealer
    size: int  # nodes


def is_supported(spec: Spec) -> bool:
    try:
        lower(recover(spec, Budget()), _GROUPINGS[0])
    except Unsupported:
        return False
    return True


class Resynthesizer:
    """It proposes programs, and proves none."""

    def __init__(self, spec: Spec, features: Collection[str], cost: Cost, jobs: int = 1) -> None:
        self._spec, self._features, self._cost, self._jobs = spec, features, cost, jobs
        self._candidates: list[_Candidate] = []
        self._seeds = count(1)
        self.rounds = 0  # that are complete
        self.is_waiting = False  # for its compiled code

    def finalists(self) -> list[Program]:
        """Return the best program of each grouping that has one, the most promising first."""
        ranked = sorted((each.annealer for each in self._candidates), key=lambda each: each.cycles)
        return [*filter(None, (each.program() for each in ranked if each.cycles < math.inf))]

    def steps(self, budget: Budget) -> Iterator[None]:
        """Each round cools for twice as long as the last, and leaves out the worst groupings."""
        if not self._spec.isa.backend:
            return
        backend = self._spec.isa.backend()
        with ThreadPoolExecutor(self._jobs) as pool:
            for graph in self._graphs(backend.most_nodes, budget):
                self.is_waiting = True
                yield from backend.kernel.wait(budget)
                self.is_waiting = False
                annealer = backend.annealer(graph, self._features, self._cost.core)
                self._candidates.append(_Candidate(annealer, len(graph.nodes)))
                yield from self._cool(self._candidates[-1:] * self._jobs, pool, budget)
            while self._candidates:
                self._candidates.sort(key=lambda each: each.annealer.cycles)
                self.rounds += 1
                yield
                running = self._candidates[: max(1, len(self._candidates) >> self.rounds)]
                running *= -(-self._jobs // len(running))
                for first in range(0, len(running), self._jobs):
                    yield from self._cool(running[first : first + self._jobs], pool, budget)

    def _graphs(self, most_nodes: int, budget: Budget) -> Iterator[WordGraph]:
        seen = set()
        with suppress(Unsupported):
            sums = recover(self._spec, budget)
            for grouping in _GROUPINGS:
                graph = lower(sums, grouping)
                budget.spend(len(graph.nodes) * _SECONDS_TO_LOWER_A_NODE)
                has_work = any(node.op > WordOp.LOAD for node in graph.nodes)
                if has_work and len(graph.nodes) <= most_nodes and graph.nodes not in seen:
                    seen.add(graph.nodes)
                    yield graph

    def _cool(
        self, candidates: list[_Candidate], pool: ThreadPoolExecutor, budget: Budget
    ) -> Iterator[None]:
        steps = min(_FIRST_STEPS << self.rounds, _MOST_STEPS)
        forks = [each.annealer.fork(next(self._seeds)) for each in candidates]
        for step in range(steps):
            temperature = _HOT * (_COLD / _HOT) ** (step / (steps - 1))
            runs = [
                pool.submit(
                    fork.run, int(_SECONDS_A_STEP / _SECONDS_A_NODE / each.size), temperature
                )
                for each, fork in zip(candidates, forks, strict=True)
            ]
            for each, fork, run in zip(candidates, forks, runs, strict=True):
                run.result()
                if fork.cycles < each.annealer.cycles:
                    each.annealer = fork.fork(0)
            budget.spend(_SECONDS_A_STEP)
            yield
