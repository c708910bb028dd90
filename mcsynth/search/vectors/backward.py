"""Last steps, taken backwards: what one argument must be for an operation to give a pattern."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .bank import Bank
from .encodings import File
from .nodes import Node, Pattern, applied, constant
from .operations import BITWISE, VectorOp, unpacked
from .rows import Array, Rows, as_lanes

_MOST_BLENDED = 12  # pairs of values


class LastStep(NamedTuple):
    """An operation whose arguments are known but for one, which must match `hole`."""

    operation: VectorOp
    args: tuple[Node | None, ...]
    hole: Pattern
    uses: int = 0  # of the known arguments, as the bank counts it

    def on(self, node: Node) -> Node:
        return applied(self.operation, *(each or node for each in self.args))


def selecting(operations: Sequence[VectorOp], goal: Pattern, bank: Bank) -> Iterator[LastStep]:
    """Yield the steps that only move, repeat or flip bits of the unknown argument."""
    care = unpacked(goal.care)
    for operation in operations:
        is_merge = operation.inputs == (File.GENERAL, File.FLAGS)
        if not _gives(operation, goal) or (len(operation.inputs) > 1 and not is_merge):
            continue
        if not (plan := _reversed(operation)):
            continue
        value = (goal.value ^ plan.flipped) & goal.care
        if (value & plan.others).any() or not (hole := plan.hole(unpacked(value), care)):
            continue
        if not is_merge:
            yield LastStep(operation, (None,), hole)
        elif (goal.care & plan.others)[:, 1:].any():
            yield LastStep(operation, (constant(File.GENERAL, goal.value[0] & 0), None), hole)
        else:
            registers = (x for x in bank.leaves if x.file is File.GENERAL and not x.length)
            yield from (LastStep(operation, (x, None), hole) for x in registers if not x.is_fetched)


def _gives(operation: VectorOp, goal: Pattern) -> bool:
    size = operation.family.summary.output.size
    return operation.output is goal.file and goal.stored in (0, size)


class _Reversed(NamedTuple):
    """A selection of bits from an operation's last input, sorted by where they come from."""

    file: File
    flipped: Rows
    others: Rows  # the bits of the result that it does not supply
    order: Array
    places: Array
    starts: Array

    def hole(self, ones: Rows, care: Rows) -> Pattern | None:
        """Return the pattern that has each wanted bit at its source, unless two disagree there."""
        both = np.stack([ones, care ^ ones]).take(self.order, -1)
        if len(self.starts) < len(self.order):
            both = np.maximum.reduceat(both, self.starts, -1)
            if (both[0] & both[1]).any():
                return None
        spread = np.zeros((2, *ones.shape), np.uint8)
        spread[:, :, self.places] = both
        is_set, is_clear = np.packbits(spread, -1, "little")
        return Pattern(self.file, is_set, is_set | is_clear)


@lru_cache(maxsize=1 << 12)
def _reversed(operation: VectorOp) -> _Reversed | None:
    if not (selection := operation.bit_selection):
        return None
    sources = selection.sources - 8 * operation.size * (len(operation.inputs) - 1)
    order = np.argsort(sources, kind="stable")[(sources < 0).sum() :]
    places, starts = np.unique(sources[order], return_index=True)
    others = np.packbits(sources < 0, bitorder="little")
    return _Reversed(operation.inputs[-1], selection.flipped, others, order, places, starts)


def masking(operations: Sequence[VectorOp], goal: Pattern) -> Iterator[LastStep]:
    """Yield the steps by which a constant mask sets or clears the bits that never vary."""
    usable = [x for x in operations if x.inputs == (goal.file,) * 2 and _gives(x, goal)]
    for mask in _masks(goal):
        for operation in (each for each in usable if _is_bitwise(each) and each.witnesses):
            found = _through_bits(operation, 0, mask[None], goal)
            if found and (found.care != goal.care).any():
                yield LastStep(operation, (None, constant(goal.file, mask)), found)


def _masks(goal: Pattern) -> Iterator[Rows]:
    """A few tests may miss a bit in some lane, so masks that are the same in all lanes go first."""
    found = {}
    for is_or in (False, True):
        varying = np.bitwise_or.reduce((~goal.value if is_or else goal.value) & goal.care)
        periods = (2, 8, len(varying)) if goal.file is File.VECTOR else (len(varying),)
        for period in periods:
            lane = np.bitwise_or.reduce(varying.reshape(-1, period))
            mask = np.tile(~lane if is_or else lane, len(varying) // period)
            mask[len(mask) if goal.file is File.VECTOR else 8 :] = 0
            found[mask.tobytes()] = mask
    yield from found.values()


def with_known(
    operations: Sequence[VectorOp], goal: Pattern, bank: Bank, known: Sequence[int]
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


def _carried(operation: VectorOp, care: Rows) -> Rows:
    """A sum's bits are matched as if all below them mattered too."""
    if _is_bitwise(operation):
        return care
    lanes = as_lanes(care, min(operation.lane, 64)).copy()
    for step in range((8 * lanes.itemsize).bit_length() - 1):
        lanes |= lanes >> (1 << step)
    return lanes.view(np.uint8)


def _is_bitwise(operation: VectorOp) -> bool:
    return operation.lane == BITWISE


def _around(known: Node, hole: int) -> tuple[Node | None, ...]:
    return (known, None) if hole else (None, known)


def _through_bits(operation: VectorOp, hole: int, other: Rows, goal: Pattern) -> Pattern | None:
    extremes = np.zeros((2, *other.shape), np.uint8)
    extremes[1] = 0xFF
    if_clear, if_set = operation(*((other, extremes) if hole else (extremes, other)))
    matters = if_clear ^ if_set
    if ((goal.value ^ if_set) & goal.care & ~matters).any():
        return None
    return goal._replace(value=goal.value ^ if_clear, care=goal.care & matters)


def blending(
    operations: Sequence[VectorOp], goal: Pattern, bank: Bank, known: Sequence[int]
) -> Iterator[LastStep]:
    """Yield the steps in which the top bit of each unknown lane chooses between known values."""
    blends = [x for x in operations if x.inputs == (goal.file,) * 3 and x.output is goal.file]
    if not blends or not known:
        return
    differs = (bank.rows[known] ^ goal.value) & goal.care
    wrong = (differs != 0).reshape(len(differs), -1).astype(np.float32)
    is_wrong = wrong.any(axis=1)
    pairs = np.argwhere((wrong @ wrong.T == 0) & is_wrong & is_wrong[:, None])
    for i, j in pairs[np.argsort(pairs.sum(axis=1), kind="stable")[:_MOST_BLENDED]].tolist():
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
