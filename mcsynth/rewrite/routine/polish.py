"""The search for cheaper code for the pieces of a routine's blocks, on one budget."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Cpu, Location, Program
from ...search import Settings, search
from ...search.windows import window_spec
from .facts import World
from .narrow import Kept

GRACE = 0.5  # seconds at the end of a world's clock that are for proofs alone
_LEAST_WORK, _MOST_WORK = 0.02, 1.0  # nominal seconds, for the search of one piece


class Polisher:
    def __init__(
        self, world: World, settings: Settings, untouched: Collection[Location], pieces: int
    ) -> None:
        self.interrupted = False
        self._world, self._settings, self._pieces = world, settings, pieces
        self._untouched = {at: at.mask for at in untouched}
        seconds = world.clock.seconds_left - GRACE if settings.timeout else 0
        self._budget = (
            Budget(settings.work_after_answer)
            if settings.timeout is None
            else Budget(seconds=seconds)
        )
        self._found: dict[object, Program] = {}

    def polished(self, program: Program, piece: Sequence[Kept]) -> Program:
        """`program` is the piece, with the names that its addresses will have."""
        live, dead = {**piece[-1].after.bits, **self._untouched}, self._dead_stores(piece)
        key = program, frozenset(live.items()), tuple(dead)
        if key not in self._found:
            done = self.interrupted or self._budget.exhausted
            self._found[key] = program if done else self._searched(program, live, dead)
        self._pieces -= 1
        return self._found[key]

    def _searched(self, program: Program, live: dict[Location, int], dead: list[bool]) -> Program:
        isa, budget = self._world.isa, self._budget
        try:
            spec = window_spec(isa, program, live)
        except InputError:
            return program
        accesses = zip(Cpu(isa).run(program).accesses, dead, strict=True)
        free = [(access.address, access.size) for access, is_dead in accesses if is_dead]
        spec = replace(spec, free_bytes=tuple(dict.fromkeys(free)))
        work = min(max(budget.work_left / self._pieces, _LEAST_WORK), _MOST_WORK)
        timeout = self._settings.timeout and max(budget.seconds_left, 0) / self._pieces
        settings = replace(self._settings, work_after_answer=work, timeout=timeout)
        outcome = search(spec, settings, program)
        budget.spend(_LEAST_WORK if outcome.optimal else work)
        self.interrupted = outcome.stopped == "interrupted"
        return outcome.answers[0].program if outcome.answers else program

    def _dead_stores(self, piece: Sequence[Kept]) -> list[bool]:
        """For each access, whether it writes bytes of the frame that nothing reads after."""
        return [
            access.writes
            and not cpu.writes_outside
            and piece[-1].after.frame.isdisjoint(cpu.stored)
            for each in piece
            for cpu in [each.effects]
            for access in cpu.accesses
        ]
