"""The search for cheaper code for the pieces of a routine's blocks, on one budget."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...machine import Cpu, Location, Program
from ...opt.windows import WindowOptimizer
from ...proof import Proved, check
from ...search import Settings
from ...spec import lift
from ...spec.region import Region
from .code_model import fits_code_model
from .facts import World
from .narrow import Kept
from .source import cell_at

GRACE = 0.5  # seconds at the end of a world's clock that are for proofs alone
_PROOF_WORK = 1.0  # nominal seconds


class Polisher:
    def __init__(
        self, world: World, settings: Settings, untouched: Collection[Location], pieces: int
    ) -> None:
        self._world, self._untouched = world, {at: at.mask for at in untouched}
        timeout = settings.timeout and max(0, world.clock.seconds_left - GRACE)
        self.optimizer = WindowOptimizer(replace(settings, timeout=timeout), pieces)

    def polished(self, program: Program, piece: Sequence[Kept]) -> Program:
        """`program` is the piece, with the names that its addresses will have."""
        isa, live = self._world.isa, {**piece[-1].after.bits, **self._untouched}
        accesses = zip(Cpu(isa).run(program).accesses, self._dead_stores(piece), strict=True)
        dead = tuple({(each.address, each.size): 0 for each, is_dead in accesses if is_dead})
        region = Region(isa, program, live, dead_bytes=dead, has_red_zone=False)
        found = self.optimizer.optimize(region)
        return found if found != program and self._may_replace(program, found, piece) else program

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
        verdict = check(spec, isa.codec.encode(new), world.clock.share(_PROOF_WORK))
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
