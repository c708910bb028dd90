"""Straight-line pieces of a program, with all that a replacement must respect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from ..machine import Code, Cpu, Isa, Location, Program, find_isa
from ..machine.liveness import Live, live_before
from ..machine.references import Reference, links_like, references
from ..spec import Spec, lift


@dataclass(frozen=True, slots=True)
class Window:
    """It has no address, so equal windows are searched once.

    An operand that counts from the program counter has a relative relocation: to its symbol in
    an object file, and to `ORIGIN` plus its target in a linked one.
    """

    isa: str
    code: Code
    live_out: tuple[tuple[str, int], ...]  # whole registers and flags, each with its live bits
    frame: tuple[str, ...] = ()  # the registers that point into a private frame at the start
    # The registers that an unwinder reads. Only the last instruction may change them, here and
    # in a replacement, whose padding then goes in front.
    keeps: tuple[str, ...] = ()

    @property
    def target(self) -> Isa:
        return find_isa(self.isa)

    @property
    def program(self) -> Program:
        return self.target.codec.decode(self.code).program

    @property
    def live(self) -> dict[Location, int]:
        return {self.target.by_name[name]: bits for name, bits in self.live_out}

    @property
    def offsets(self) -> list[int]:
        """Where each instruction starts, and where the last one ends."""
        return [*(at for at, _, _ in self.target.codec.sweep(self.code.data)), len(self.code.data)]

    def part(self, start: int, end: int) -> Window:
        """The window of the instructions from `start` up to `end`.

        Changes to parts that do not overlap may be applied together: each leaves a state from
        which the old code would behave as before, whatever the new code after it reads.
        """
        isa, program, offsets = self.target, self.program, self.offsets
        live: Live = self.live
        for instruction in reversed(program[end:]):
            live = live_before(isa, instruction, live)
        kept = {isa.by_name[name]: isa.by_name[name].mask for name in self.keeps}
        first, last = offsets[start], offsets[end]
        relocations = tuple(
            replace(each, offset=each.offset - first)
            for each in self.code.relocations
            if first <= each.offset < last
        )
        moved = _changed(isa, program[:start]) - {isa.stack_pointer.name}
        return Window(
            self.isa,
            Code(self.code.data[first:last], relocations),
            named_bits(isa, {**live, **kept}),
            tuple(name for name in self.frame if name not in moved),
            self.keeps,
        )

    def admits(self, replacement: Program) -> bool:
        """Whether it links, and unwinding works at each of its instructions: no proof says so."""
        known = _references(self.target, self.code)
        links = links_like(self.target, replacement, known)
        return links and not self.disturbs_unwinding(replacement[:-1])

    def disturbs_unwinding(self, program: Program) -> bool:
        return any(not _changed(self.target, (each,)).isdisjoint(self.keeps) for each in program)


@dataclass(frozen=True, slots=True)
class Site:
    """Where a window is. In an object file, `address` less its section's is the offset."""

    section: str
    address: int
    size: int
    symbol: str  # the function's name, if it has one
    window: Window
    instructions: int = 0  # how many


def window_spec(window: Window) -> Spec:
    """What may stand for the window: the one definition for the search and for `check`."""
    isa = window.target
    spec = lift(isa, window.program, frame=[isa.by_name[name] for name in window.frame])
    return spec.with_live_bits(window.live)


def named_bits(isa: Isa, live: Mapping[Location, int]) -> tuple[tuple[str, int], ...]:
    """Liveness as a window holds it."""
    return tuple((at.name, live[at]) for at in isa.locations if live.get(at))


@lru_cache(maxsize=1 << 10)
def _references(isa: Isa, code: Code) -> frozenset[Reference]:
    return references(isa, isa.codec.decode(code).program)


def _changed(isa: Isa, program: Program) -> set[str]:
    written = Cpu(isa).run(program).written
    return {at.name for at, value in written.items() if value is not at.initial}
