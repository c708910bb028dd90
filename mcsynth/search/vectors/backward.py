"""Last steps, taken backwards: what one argument must be for an operation to give a pattern."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from .bank import Bank
from .encodings import File
from .nodes import Node, Pattern, applied, constant
from .operations import BITWISE, ZERO, Operation, unpacked
from .rows import Rows, as_lanes

_MOST_BLENDED = 10


class LastStep(NamedTuple):
    """An operation whose arguments are known but for one, which must match `hole`."""

    operation: Operation
    args: tuple[Node | None, ...]
    hole: Pattern
    uses: int = 0  # of the known arguments, as the bank counts it

    def on(self, node: Node) -> Node:
        return applied(self.operation, *(each or node for each in self.args))


def selecting(operations: Sequence[Operation], goal: Pattern, bank: Bank) -> Iterator[LastStep]:
    """Yield the steps that only move, repeat or flip bits of the unknown argument."""
    care = unpacked(goal.care)
    for operation in operations:
        is_merge = operation.inputs == (File.GENERAL, File.FLAGS)
        if not _gives(operation, goal) or (len(operation.inputs) > 1 and not is_merge):
            continue
        if not (selection := operation.bit_selection):
            continue
        sources, bits = selection.sources, care.shape[-1]
        ones = unpacked(goal.value ^ selection.flipped) & care
        own = np.flatnonzero(sources >= bits * is_merge)
        if ones[:, sources == ZERO if not is_merge else sources < bits].any():
            continue
        if not (
            hole := _gathered(
                operation.inputs[-1], sources[own] % bits, ones[:, own], care[:, own], bits
            )
        ):
            continue
        if not is_merge:
            yield LastStep(operation, (None,), hole)
        elif care[:, sources < bits].any():
            yield LastStep(operation, (constant(File.GENERAL, goal.value[0] & 0), None), hole)
        else:
            registers = (x for x in bank.leaves if x.file is File.GENERAL and not x.length)
            yield from (LastStep(operation, (x, None), hole) for x in registers if not x.is_fetched)


def _gives(operation: Operation, goal: Pattern) -> bool:
    size = operation.family.summary.output.size
    return operation.output is goal.file and goal.stored in (0, size)


def _gathered(file: File, sources: Rows, ones: Rows, care: Rows, bits: int) -> Pattern | None:
    """Return the pattern that has each wanted bit at its source, unless two disagree there."""
    order = np.argsort(sources, kind="stable")
    places, starts = np.unique(sources[order], return_index=True)
    if not len(places):
        return None
    is_set, is_clear = (np.maximum.reduceat(x[:, order], starts, 1) for x in (ones, care ^ ones))
    if (is_set & is_clear).any():
        return None
    both = np.zeros((2, len(ones), bits), np.uint8)
    both[:, :, places] = is_set, is_set | is_clear
    value, mask = np.packbits(both, -1, "little")
    return Pattern(file, value, mask)


def masking(operations: Sequence[Operation], goal: Pattern) -> Iterator[LastStep]:
    """Yield the steps by which a constant mask sets or clears the bits that never vary."""
    ones, zeros = (np.bitwise_or.reduce(x & goal.care) for x in (goal.value, ~goal.value))
    for operation in operations:
        if (
            operation.inputs == (goal.file,) * 2
            and _is_bitwise(operation)
            and _gives(operation, goal)
        ):
            for mask in (ones, ~zeros) if operation.witnesses else ():
                for hole in range(2 - operation.commutes):
                    found = _through_bits(
                        operation, hole, _tidy(mask, ones | zeros, goal)[None], goal
                    )
                    if found and (found.care != goal.care).any():
                        fixed = constant(goal.file, _tidy(mask, ones | zeros, goal))
                        yield LastStep(operation, _around(fixed, hole), found)


def _tidy(mask: Rows, matters: Rows, goal: Pattern) -> Rows:
    """Return a mask that is zero past the word if it is a scalar's."""
    return (
        mask
        if goal.file is File.VECTOR
        else mask & matters & (np.arange(len(mask)) < 8) * np.uint8(255)
    )


def with_known(
    operations: Sequence[Operation], goal: Pattern, bank: Bank, known: Sequence[int]
) -> Iterator[LastStep]:
    """Yield the steps whose other arguments are among the `known` values of the bank."""
    for operation in operations:
        if operation.inputs != (goal.file,) * 2 or not _gives(operation, goal):
            continue
        for hole in range(2 - operation.commutes):
            for index in known:
                other, found = bank.rows[index], None
                if hole in operation.inverses:
                    value = operation.inverses[hole](goal.value, other)
                    found = goal._replace(value=value, care=_carried(operation, goal.care))
                elif _is_bitwise(operation):
                    found = _through_bits(operation, hole, other, goal)
                if found and found.care.any() and found.key != goal.key:
                    args = _around(bank.node(index), hole)
                    yield LastStep(operation, args, found, int(bank.uses[index]))


def _carried(operation: Operation, care: Rows) -> Rows:
    """A sum's bits are matched as if all below them mattered too."""
    if _is_bitwise(operation):
        return care
    lanes = as_lanes(care, min(operation.lane, 64)).copy()
    for step in range((8 * lanes.itemsize).bit_length() - 1):
        lanes |= lanes >> (1 << step)
    return lanes.view(np.uint8)


def _is_bitwise(operation: Operation) -> bool:
    return operation.lane == BITWISE


def _around(known: Node, hole: int) -> tuple[Node | None, ...]:
    return (known, None) if hole else (None, known)


def _through_bits(operation: Operation, hole: int, other: Rows, goal: Pattern) -> Pattern | None:
    extremes = np.zeros((2, *other.shape), np.uint8)
    extremes[1] = 0xFF
    if_clear, if_set = operation(*((other, extremes) if hole else (extremes, other)))
    matters = if_clear ^ if_set
    if ((goal.value ^ if_set) & goal.care & ~matters).any():
        return None
    return goal._replace(value=goal.value ^ if_clear, care=goal.care & matters)


def blending(
    operations: Sequence[Operation], goal: Pattern, bank: Bank, known: Sequence[int]
) -> Iterator[LastStep]:
    """Yield the steps in which the top bit of each unknown lane chooses between known values."""
    blends = [x for x in operations if x.inputs == (goal.file,) * 3 and x.output is goal.file]
    if not blends:
        return
    differs = (bank.rows[known] ^ goal.value) & goal.care
    likeness = (differs != 0).reshape(len(differs), -1).sum(axis=1)
    for i, j in permutations(np.argsort(likeness, kind="stable")[:_MOST_BLENDED].tolist(), 2):
        if np.logical_and(differs[i], differs[j]).any() or not (likeness[i] and likeness[j]):
            continue
        for operation in blends:
            width = operation.lane
            not_first, not_second = (as_lanes(differs[n], width) != 0 for n in (i, j))
            if not (not_first & not_second).any():
                top = as_lanes(goal.care, width).dtype.type(1 << width - 1)
                value, care = (
                    (x * top).view(np.uint8) for x in (not_first, not_first | not_second)
                )
                args = bank.node(known[i]), bank.node(known[j]), None
                uses = int(bank.uses[known[i]] | bank.uses[known[j]])
                yield LastStep(operation, args, goal._replace(value=value, care=care), uses)
