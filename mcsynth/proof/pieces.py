"""Proving a long program against a similar one that is proved already, piece by piece.

Each piece must do what its old one does, from any state, in all that the rest of the old program
depends on. It thus leaves a state from which the old program would go on as before, so by induction
the new program meets the spec. Its accesses and stack pointers are held against the old piece's,
which the spec allows. Samples only choose where to cut.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..machine import Cpu, Location, Program
from ..machine.jumps import has_jumps
from ..machine.liveness import live_throughout
from ..machine.vectors import features_of_code
from ..spec import Spec, lift
from ..term import Samples, Valuation, Vector

Meets = Callable[[Spec, Program, Budget], bool]
_Cut = tuple[int, int]  # how many old and new instructions lie before it

# How many cuts to go back, since a piece may rely on what came before, and how far to look ahead.
_ATTEMPTS = ((0, 12), (3, 24), (12, 64))
_CUTS_AN_ATTEMPT = 3
_SAMPLES = 8
_WORK_A_PIECE = 0.3
_SECONDS_AN_INSTRUCTION = 1e-4


def is_proved_in_pieces(
    spec: Spec, old: Program, new: Program, meets: Meets, budget: Budget
) -> bool:
    """Whether `new` is proved piece by piece against `old`, which must meet `spec`."""
    if spec.frame is not None or has_jumps(old) or has_jumps(new):
        return False
    return _Pieces(spec, old, new, meets, budget).run()


class _Pieces:
    def __init__(
        self, spec: Spec, old: Program, new: Program, meets: Meets, budget: Budget
    ) -> None:
        self._isa, self._old, self._new, self._meets = spec.isa, old, new, meets
        has_vectors = spec.has_vectors or bool(features_of_code(old + new))
        spec = spec.with_vectors() if has_vectors else spec
        self._vectors = spec.vectors
        self._old_live, self._new_live = (
            live_throughout(spec.isa, each, spec.live_bits, [spec.isa.stack_pointer])
            for each in (old, new)
        )
        self._budget, self._has_red_zone = budget, spec.has_red_zone

    def run(self) -> bool:
        old, new, cuts = self._old, self._new, [(0, 0)]
        while cuts[-1] != (len(old), len(new)):
            i, j = cuts[-1]
            if old[i : i + 1] == new[j : j + 1]:
                cuts.append((i + 1, j + 1))
            elif not self._advance(cuts):
                return False
        return True

    def _advance(self, cuts: list[_Cut]) -> bool:
        for back, reach in _ATTEMPTS:
            first = max(0, len(cuts) - 1 - back)
            later = self._agreeing(cuts[first], cuts[-1], reach)
            for cut in islice(later, _CUTS_AN_ATTEMPT):
                if self._budget.exhausted:
                    return False
                if self._holds(cuts[first], cut):
                    cuts[first + 1 :] = [cut]
                    return True
        return False

    def _holds(self, start: _Cut, end: _Cut) -> bool:
        try:
            spec = lift(self._isa, self._old[start[0] : end[0]])
        except InputError:
            return False
        # Later pieces may read what this one releases.
        spec = replace(spec, free_bytes=(), has_red_zone=self._has_red_zone)
        spec = spec.with_vectors() if self._vectors else spec
        spec = spec.with_live_bits(self._old_live[end[0]])
        return self._meets(spec, self._new[start[1] : end[1]], self._budget.share(_WORK_A_PIECE))

    def _agreeing(self, start: _Cut, past: _Cut, reach: int) -> Iterator[_Cut]:
        """Yield the cuts beyond `past` at which both programs agree, the nearest first."""
        samples = Samples([Valuation(seed=seed) for seed in range(_SAMPLES)])
        places = self._isa.locations + self._vectors
        olds = _SampledRun(Cpu(self._isa), places, self._old, start[0], samples)
        news = _SampledRun(Cpu(self._isa), places, self._new, start[1], samples)
        for total in range(1, 2 * reach):
            self._budget.spend(_SECONDS_AN_INSTRUCTION)
            for step in range(max(0, total - reach), min(total, reach) + 1):
                i, j = past[0] + step, past[1] + total - step
                if i <= len(self._old) and j <= len(self._new):
                    live = chain(self._old_live[i].items(), self._new_live[j].items())
                    if news[j].may_stand_for(olds[i], live):
                        yield i, j


class _SampledState(NamedTuple):
    """The registers in all samples, and the memory in the first one."""

    values: dict[Location, Vector]
    changed: dict[int, int]  # bytes
    accessed: set[int]

    def may_stand_for(self, old: _SampledState, live: Iterable[tuple[Location, int]]) -> bool:
        return (
            self.changed == old.changed
            and self.accessed <= old.accessed
            and not any(((self.values[at] ^ old.values[at]) & bits).any() for at, bits in live)
        )


class _SampledRun:
    """The state before each instruction, in one run from `start`."""

    def __init__(
        self, cpu: Cpu, places: tuple[Location, ...], program: Program, start: int, samples: Samples
    ) -> None:
        self._cpu, self._program, self._start, self._samples = cpu, program, start, samples
        self._places = places
        self._states = [self._state()]

    def __getitem__(self, index: int) -> _SampledState:
        for instruction in self._program[self._start + len(self._states) - 1 : index]:
            self._cpu.run([instruction])
            self._states.append(self._state())
        return self._states[index - self._start]

    def _state(self) -> _SampledState:
        cpu, samples = self._cpu, self._samples
        stored, initial = samples[cpu.memory][0], samples.states[0]
        return _SampledState(
            {at: samples[cpu.peek(at)] for at in self._places},
            {at: byte for at, byte in stored.items() if byte != initial.byte(at)},
            {
                int(samples[each.address][0]) + at
                for each in cpu.accesses
                for at in range(each.size)
            },
        )
