"""The constants and ready-made values that the bidirectional search builds from."""

from __future__ import annotations

import numpy as np

from ...term import Term, Vector, subterms
from ...term.operators import ASHR, ITE, LSHR, MUL, SHL
from .behaviour import SampledFunction

_MOST_CONSTANTS, _MOST_COUNTS = 8, 4


class Vocabulary:
    """A goal that treats all lanes alike gets constants that do too."""

    def __init__(self, behaviour: SampledFunction) -> None:
        self._ones, width = behaviour.ones, behaviour.width
        terms = [
            term for term in subterms([behaviour.goal]) if term.args[1:] and term.args[-1].is_const
        ]
        counts = [term.args[1].value for term in terms if term.op in (SHL, LSHR, ASHR)]
        factors = [term.args[1].value for term in terms if term.op is MUL]
        written = [term.args[-1].signed for term in terms if term.op not in (SHL, LSHR, ASHR, MUL)]
        choices = (term.args[1:] for term in subterms([behaviour.goal]) if term.op is ITE)
        arms = [arm.value for pair in choices for arm in pair if arm.is_const and arm.value > 1]
        self._size = size = _lane_size(behaviour)
        self._unit = unit = behaviour.ones // ((1 << size) - 1)
        lanes = [number % (1 << size) * unit for number in written if abs(number) >> size == 0]
        top = unit << size - 1
        constants = [
            unit,
            -unit,
            *([top, top - unit] if size < width else []),
            *lanes,
            *written,
            *arms,
        ]
        self.constants = self._first(constants, _MOST_CONSTANTS)
        counts = [1, size - 1, *([size // 2] if size < width else []), *counts]
        self.counts = self._first([count for count in counts if count < width], _MOST_COUNTS)
        self.factors = self._first(
            [*factors, *arms, *([(1 << size) - 1, unit] if size < width else [])], 2
        )
        self.atoms = _counts_of_bits(behaviour)

    def hull(self, bits: int) -> int:
        """The mask that has, in every lane, the bits that some lane of `bits` has."""
        lane = 0
        while bits:
            lane, bits = lane | bits % (1 << self._size), bits >> self._size
        return lane * self._unit

    def _first(self, numbers: list[int], count: int) -> list[int]:
        return [
            number for number in dict.fromkeys(each & self._ones for each in numbers) if number
        ][:count]


def _lane_size(behaviour: SampledFunction) -> int:
    """The narrowest lanes such that rotating the inputs by one rotates the result."""
    width, points = behaviour.width, behaviour.points[:, behaviour.few]

    def rotated(values: Vector, size: int) -> Vector:
        turned: Vector = values << np.uint64(size) | values >> np.uint64(width - size)
        return turned & np.uint64(behaviour.ones)

    for size in (4, 8, 16):
        results = behaviour.values(behaviour.goal, rotated(points, size))
        if (results == rotated(behaviour.results[behaviour.few], size)).all():
            return size
    return width


def _counts_of_bits(behaviour: SampledFunction) -> list[Term]:
    """A value and a count of its bits, if that count comes close to deciding the result."""
    x, tools, results = behaviour.x, behaviour.tools, behaviour.results
    if len(behaviour.inputs) > 1 or not 2 < len(np.unique(results)) <= 2 * x.width:
        return []
    for does in tools.counters:
        for source in (x, x - 1, ~x, x + 1):
            key = tools.apply(does, source)
            keys = behaviour.values(key)
            if len(np.unique(keys + results * np.uint64(257))) <= len(np.unique(keys)) + 1:
                return [source, key]
    return []
