"""Straight-line windows of real programs: the most frequent ones, or random ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..machine import Code, Isa, Program
from ..spec import Spec, lift
from .packages import PackagedProgram
from .survey import survey_file

_MIX = np.uint64(0x9E3779B97F4A7C15)
_MOST_MISSES = 2000  # in a row: the programs then have no more windows of the kind wanted
_TRIES_PER_LENGTH = 50


@dataclass(frozen=True)
class HarvestedWindow:
    origin: PackagedProgram
    address: int
    data: bytes
    program: Program
    spec: Spec
    position: int  # of its first instruction in the harvest


class Harvest:
    """Some programs' instructions, one program after another."""

    def __init__(self, isa: Isa, origins: Sequence[PackagedProgram]) -> None:
        self.isa, self.origins = isa, origins
        self._surveys = [survey_file(origin.path, isa) for origin in origins]
        self._bounds = np.cumsum([0, *(len(each.shape) for each in self._surveys)])
        self._shapes = np.concatenate([each.shape for each in self._surveys])
        self._room = np.concatenate([each.room for each in self._surveys])
        self._computed = np.cumsum(np.concatenate([[0], *(s.computes for s in self._surveys)]))

    def __len__(self) -> int:
        return len(self._shapes)

    def most_frequent(self, length: int, count: int) -> list[HarvestedWindow]:
        """Return the first occurrence of each of the commonest sequences, ignoring constants."""
        starts = np.flatnonzero(self._room >= length)
        hashes = np.zeros(len(starts), np.uint64)
        for step in range(length):
            hashes = (hashes ^ hashes >> 32) * _MIX + self._shapes[starts + step]
        _, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        ranked = starts[first[np.argsort(-counts, kind="stable")]]
        return list(islice(filter(None, (self._window(int(at), length) for at in ranked)), count))

    def frequency(self, window: HarvestedWindow) -> int:
        """Count the occurrences of a window's sequence, with any constants."""
        length, shapes = len(window.program), self._shapes
        starts = np.flatnonzero(shapes == shapes[window.position])
        starts = starts[self._room[starts] >= length]
        for step in range(1, length):
            starts = starts[shapes[starts + step] == shapes[window.position + step]]
        return len(starts)

    def draw(
        self,
        lengths: Sequence[int],
        random: Random,
        *,
        arithmetic: bool = False,
        unlike: Sequence[HarvestedWindow] = (),
    ) -> Iterator[HarvestedWindow]:
        """Windows that differ in more than their constants, until none is left.

        Each length is as likely as any other, and so is each program, whatever its size. In an
        `arithmetic` window at least half of the instructions compute.
        """
        seen = {self._sequence(each.position, len(each.program)) for each in unlike}
        pools: dict[int, list[NDArray[np.intp]]] = {}
        misses = 0
        while misses < _MOST_MISSES:
            length = random.choice(lengths)
            if length not in pools:
                pools[length] = self._starts_by_program(length, arithmetic)
            misses += _TRIES_PER_LENGTH
            for _ in range(_TRIES_PER_LENGTH if pools[length] else 0):
                pool = random.choice(pools[length])
                start = int(pool[random.randrange(len(pool))])
                if (sequence := self._sequence(start, length)) in seen:
                    continue
                seen.add(sequence)
                if window := self._window(start, length):
                    misses = 0
                    yield window
                    break

    def _starts_by_program(self, length: int, arithmetic: bool) -> list[NDArray[np.intp]]:
        starts = np.flatnonzero(self._room >= length)
        if arithmetic:
            starts = starts[
                2 * (self._computed[starts + length] - self._computed[starts]) >= length
            ]
        return [pool for pool in np.split(starts, starts.searchsorted(self._bounds)) if len(pool)]

    def _sequence(self, start: int, length: int) -> bytes:
        return self._shapes[start : start + length].tobytes()

    def _window(self, position: int, length: int) -> HarvestedWindow | None:
        """Return the window at a position, or None if it cannot be lifted."""
        which = int(self._bounds.searchsorted(position, side="right")) - 1
        survey, start = self._surveys[which], position - int(self._bounds[which])
        address, data = int(survey.address[start]), survey.bytes_of(start, length)
        try:
            program = self.isa.codec.decode(Code(data), address).program
            spec = lift(self.isa, program)
        except InputError:
            return None
        return HarvestedWindow(self.origins[which], address, data, program, spec, position)
