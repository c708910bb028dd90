"""A straight-line region of a longer program, with what its surroundings allow."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..machine import Isa, Location, Program
from ..machine.liveness import Live
from ..term import TRUE, Term
from .lifter import lift
from .spec import Spec


@dataclass(frozen=True, eq=False)
class Region:
    """`known` and the addresses of `dead_bytes` are terms over the state before the body."""

    isa: Isa
    body: Program
    live_out: Live
    known: Term = TRUE
    # The bytes that later code never reads. None stands for the stack that the body releases.
    dead_bytes: tuple[tuple[Term, int], ...] | None = ()
    frame: frozenset[Location] | None = None  # if given, accesses keep their order: see `lift`
    has_red_zone: bool = True

    @property
    def key(self) -> object:
        """Return a hashable value that is equal for regions that allow the same code."""
        context = self.known, self.dead_bytes, self.frame, self.has_red_zone
        return self.body, frozenset(self.live_out.items()), context

    def spec(self) -> Spec:
        """Return what may stand for the body. Raises `InputError` if it cannot be lifted."""
        spec = lift(self.isa, self.body, pre=self.known, frame=self.frame)
        dead = spec.free_bytes if self.dead_bytes is None else self.dead_bytes
        spec = replace(spec, free_bytes=dead, has_red_zone=self.has_red_zone)
        return spec.with_live_bits(self.live_out)
