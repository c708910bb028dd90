"""What a term does, as a table of sample inputs and results that formulas are fitted to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ...term import Term, Vector, broadcast, resize, subterms
from .toolkit import Toolkit

_ROUNDS, _CHILDREN = 8, 640
_FEW = 64
_LISTED = 1 << 16  # a single input that stays below this takes every value
_SMALL = 300
_SECONDS_A_TERM, _SECONDS_A_VALUE = 8e-6, 3e-9  # nominal


class SampledFunction:
    """`goal` and `domain` are over `inputs`, which are variables of the toolkit's width.

    `points` has a row for each input, and a column for each sample in the domain. `seeds` are
    the first of those, from which others are bred.
    """

    def __init__(
        self, tools: Toolkit, inputs: Sequence[Term], goal: Term, domain: Term, seeds: Vector
    ) -> None:
        self.tools, self.inputs, self.goal, self.domain = tools, tuple(inputs), goal, domain
        self.x, self.width, self.ones = inputs[0], inputs[0].width, inputs[0].ones
        self.constants = [term.value for term in subterms([goal, domain]) if term.is_const]
        self.points = self._bred(seeds)
        self.results = self.values(goal)

    def values(self, term: Term, points: Vector | None = None) -> Vector:
        """The value of a term at each of some points; by default, at all samples."""
        points = self.points if points is None else points
        size = len(subterms([term]))
        self.tools.budget.spend(size * (_SECONDS_A_TERM + points[0].size * _SECONDS_A_VALUE))
        [vector] = broadcast([term], dict(zip(self.inputs, points, strict=True)))
        return np.broadcast_to(vector, points.shape[1:]).astype(np.uint64)

    def allowed(self, points: Vector) -> Vector:
        return self.values(self.domain, points).astype(bool)

    def matches(self, formula: Term) -> bool:
        """Whether a formula gives the goal at every sample."""
        formula = resize(formula, self.goal.width)
        if (self.values(formula, self.points[:, self.few]) != self.results[self.few]).any():
            return False
        return bool((self.values(formula) == self.results).all())

    @cached_property
    def few(self) -> Vector:
        """The indexes of some samples at random, with rare results as likely as common ones."""
        _, kinds, counts = np.unique(self.results, return_inverse=True, return_counts=True)
        waits = np.random.default_rng(0).exponential(counts[kinds])
        return np.argsort(waits)[:_FEW]

    @cached_property
    def flips(self) -> tuple[Vector, Vector, Vector]:
        """For each bit of the first input and a few samples: the results without it and with it.

        The third array says where both points are in the domain.
        """
        bits = np.uint64(1) << np.arange(self.width, dtype=np.uint64)[:, None]
        cleared, raised = (np.repeat(self.points[:, None, self.few], self.width, 1) for _ in "01")
        cleared[0] &= ~bits
        raised[0] |= bits
        valid = self.allowed(cleared) & self.allowed(raised)
        return self.values(self.goal, cleared), self.values(self.goal, raised), valid

    @cached_property
    def ignored(self) -> int:
        """The bits of the first input that vary, and were never seen to change the result."""
        without, with_it, valid = self.flips
        idle = valid.any(1) & ~(valid & (without != with_it)).any(1)
        return sum(1 << int(bit) for bit in np.flatnonzero(idle))

    def _bred(self, seeds: Vector) -> Vector:
        """Mutating points of the domain finds more of them, even where chance would find none."""
        random, rows = np.random.default_rng(0), len(self.inputs)
        special = self._special()
        shuffled = [special, *(random.permutation(special) for _ in range(rows - 1))]
        points = np.concatenate([seeds, np.array(shuffled)], axis=1)
        points = points[:, self.allowed(points)]
        for _ in range(_ROUNDS if points.size else 0):
            parents = points[:, random.integers(points.shape[1], size=_CHILDREN)]
            children = self._mutated(parents, random)
            points = np.concatenate([points, children[:, self.allowed(children)]], axis=1)
            points = np.unique(points)[None] if rows == 1 else points
        if rows == 1 and points.size and points.max() < _LISTED:
            points = np.arange(min(2 * int(points.max()), self.ones) + 1, dtype=np.uint64)[None]
            points = points[:, self.allowed(points)]
        return points

    def _special(self) -> Vector:
        """Small numbers, and those at or beside a power of two or a constant of the goal."""
        centres = [*(1 << bit for bit in range(self.width)), *self.constants]
        near = [
            sign * centre + step for centre in centres for step in (-1, 0, 1) for sign in (1, -1)
        ]
        return np.array([value & self.ones for value in (*range(_SMALL), *near)], np.uint64)

    def _mutated(self, points: Vector, random: np.random.Generator) -> Vector:
        shape, one = points.shape, np.uint64(1)
        noise = random.integers(0, self.ones, shape, np.uint64, endpoint=True)
        shift = random.integers(0, self.width, shape, np.uint64)
        constants = np.array(
            [value & self.ones for value in (0, -1, 0x80, *self.constants)], np.uint64
        )
        constant, other = random.choice(constants, (2, *shape))
        near = constant + noise % np.uint64(3) - one

        def with_lane(size: int, value: Vector) -> Vector:
            low = shift - shift % np.uint64(size)
            return np.asarray(
                points ^ ((points >> low ^ value) & np.uint64((1 << size) - 1)) << low
            )

        multiple = noise - noise % np.maximum(constant, one)
        mutants = [
            *(noise, noise >> shift, noise << shift, points ^ one << shift),
            *(with_lane(4, noise), with_lane(8, noise), with_lane(8, near), with_lane(8, constant)),
            with_lane(8, near + np.uint64(0x80)),
            (near & np.uint64(0xFF)) * np.uint64(self.ones // 0xFF),
            *(multiple, multiple + other, -multiple, points + noise % np.uint64(17) - np.uint64(8)),
            points ^ (points ^ random.permuted(points, axis=1)) & noise,
        ]
        chosen: Vector = np.choose(random.integers(len(mutants), size=shape), mutants)
        return chosen & np.uint64(self.ones)


# The formulas that fit a function, the cheapest first.
Solver = Callable[[SampledFunction], list[Term]]
