"""The search for cheaper code for the pieces of a routine's blocks, on one budget."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Cpu, Location, Program
from ...proof import Proved, check
from ...search import Settings, search
from ...search.windows import window_spec
from ...spec import lift
from .code_model import fits_code_model
from .facts import World
from .narrow import Kept
from .source import cell_at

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
        found = self._found[key]
        return found if found != program and self._may_replace(program, found, piece) else program

    def _searched(self, program: Program, live: dict[Location, int], dead: list[bool]) -> Program:
        isa, budget = self._world.isa, self._budget
        try:
            spec = window_spec(isa, program, live)
        except InputError:
            return program
        accesses = zip(Cpu(isa).run(program).accesses, dead, strict=True)
        free = [(access.address, access.size) for access, is_dead in accesses if is_dead]
        spec = replace(spec, free_bytes=tuple(dict.fromkeys(free)), has_red_zone=False)
        work = min(max(budget.work_left / self._pieces, _LEAST_WORK), _MOST_WORK)
        timeout = self._settings.timeout and max(budget.seconds_left, 0) / self._pieces
        settings = replace(self._settings, work_after_answer=work, timeout=timeout)
        outcome = search(spec, settings, program)
        budget.spend(_LEAST_WORK if outcome.optimal else work)
        self.interrupted = outcome.stopped == "interrupted"
        return outcome.answers[0].program if outcome.answers else program

    def _may_replace(self, old: Program, new: Program, piece: Sequence[Kept]) -> bool:
        """Whether code with the same results also links, and looks the same to other threads."""
        world, isa = self._world, self._world.isa
        if not all(fits_code_model(world.routine.addresses, x) for x in set(new) - set(old)):
            return False
        if any(each.effects.is_pinned for each in piece):
            return False
        if not any(each.effects.shared for each in piece):
            return True
        spec = lift(isa, old, frame=self._frame(piece))
        spec = spec.with_live_bits({**piece[-1].after.bits, **self._untouched})
        verdict = check(spec, isa.codec.encode(new), world.clock.share(_MOST_WORK))
        return isinstance(verdict, Proved)

    def _frame(self, piece: Sequence[Kept]) -> frozenset[Location]:
        """The registers that point into a private frame at the start of the piece."""
        isa = self._world.isa
        assert isa.flow
        facts = piece[0].effects.facts
        return frozenset(
            at
            for at in (isa.stack_pointer, isa.flow().frame_pointer)
            if self._world.is_private(cell_at(facts.value(at) or at.initial))
        )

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
