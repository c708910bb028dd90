"""Landmarks for a value that combines all lanes of a vector: each step folds one half away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .encodings import File
from .landmarks import Landmark, Landmarks
from .moves import move_table
from .nodes import Node, Pattern, applied
from .operations import VectorOp
from .rows import as_lanes

_TESTS = 4


def reductions(
    landmarks: Landmarks, goal: Pattern, sources: Sequence[Node], operations: Sequence[VectorOp]
) -> Iterator[Landmark]:
    """Yield each landmark whose first lane is the goal's, and is all lanes of a source in one."""
    problem = landmarks.problem
    for operation in operations:
        if operation.inputs != (File.VECTOR,) * 2 or not operation.commutes:
            continue
        needed = np.flatnonzero((goal.value & goal.care).any(axis=0))
        last = max(operation.lane // 8, 1 << int(needed.max(initial=0)).bit_length())
        for source in sources if last <= 8 else ():
            rows, size = problem[source][:_TESTS], problem.size
            while size > last and not rows[:, size // 2 : size].any():
                size //= 2
            halves = [size >> n for n in range(1, (size // last).bit_length())]
            for half in halves:
                rows = operation(rows, np.roll(rows, -half, axis=1))
            wrong = (rows ^ goal.value[:_TESTS]) & goal.care[:_TESTS]
            if halves and not as_lanes(wrong, 8 * last)[:, 0].any():
                yield from _folded(landmarks, operation, source, halves)


def _folded(
    landmarks: Landmarks, operation: VectorOp, node: Node, halves: Sequence[int]
) -> Iterator[Landmark]:
    problem, whole = landmarks.problem, landmarks.of_node(node)
    moves = move_table(problem.catalog).moves
    for half in halves:
        upper, care = np.arange(half, 2 * half), (np.arange(problem.size) < half) * np.uint8(0xFF)
        unary = (x for x in moves if (*x.inputs, x.output) == (File.VECTOR,) * 2 and not x.narrows)
        if not (move := next((x for x in unary if (x.sources[:half] == upper).all()), None)):
            return
        moved = landmarks.of_node(move.build(node), [whole], care)
        node = applied(operation, node, move.build(node))
        whole = landmarks.of_node(node, [whole, moved], care)
    yield whole
