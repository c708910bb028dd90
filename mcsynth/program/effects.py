"""Liveness of the whole state as one integer, and what each shape of instruction does to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from ..machine import Cpu, Instruction, Isa, Location
from ..machine.flow import Role, Shape
from ..machine.liveness import Live, live_before
from ..spec.spec import dead_bits


class Bits:
    """Gives every bit of every register and flag a place."""

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self._places: dict[Location, int] = {}
        place = 0
        for location in reversed(isa.locations):  # flags first, so that their sets are small
            self._places[location], place = place, place + location.width
        self.everything = self.of(isa.locations)
        self.status = self.of(isa.status_flags)
        self.always = self.everything & ~self.pack(dead_bits(isa, ()))
        self.stack_pointer = self.of([isa.stack_pointer])

    def of(self, locations: Iterable[Location]) -> int:
        return self.pack({location: location.mask for location in locations})

    def pack(self, live: Live) -> int:
        return sum(mask << self._places[location] for location, mask in live.items())

    def unpack(self, bits: int) -> dict[Location, int]:
        masks = ((at, bits >> place & at.mask) for at, place in self._places.items())
        return {location: mask for location, mask in masks if mask}


class Effect(dict[int, int]):
    """Maps the live bits among those `written` to the bits that they need.

    Live before an instruction is `after & effect.kept | effect[after & effect.written]`.
    """

    def __init__(self, kept: int, written: int, needs: Callable[[int], int]) -> None:
        self.kept, self.written, self._needs = kept, written, needs

    def __missing__(self, live: int) -> int:
        needed = self[live] = self._needs(live)
        return needed

    @staticmethod
    def reading(bits: int, kept: int = 0) -> Effect:
        return Effect(kept, 0, lambda _: bits)


class Effects(dict[int, Effect]):
    """By the numbers of shapes. Calls and returns read all here; `Calls` knows better."""

    def __init__(self, isa: Isa, shapes: list[Shape]) -> None:
        self.bits, self._shapes = Bits(isa), shapes

    @cached_property
    def barrier(self) -> Effect:
        return Effect.reading(self.bits.everything)

    def __missing__(self, number: int) -> Effect:
        effect = self[number] = self._effect(self._shapes[number])
        return effect

    def _effect(self, shape: Shape) -> Effect:
        bits, instruction = self.bits, shape.instruction
        if shape.role is Role.JUMP:
            return Effect.reading(0, kept=bits.everything)
        if instruction is None:
            return self.barrier
        if shape.role is Role.BRANCH:
            return Effect.reading(self._needs(instruction, 0), bits.everything)
        written = bits.of(Cpu(bits.isa).run([instruction]).written)
        return Effect(~written, written, lambda live: self._needs(instruction, live))

    def _needs(self, instruction: Instruction, live: int) -> int:
        return self.bits.pack(live_before(self.bits.isa, instruction, self.bits.unpack(live)))
