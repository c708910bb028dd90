"""Calling conventions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from .location import Location, RegisterClass


@dataclass(frozen=True, eq=False)
class Convention:
    """How functions call each other. Each list holds the registers of all classes."""

    name: str
    arguments: tuple[Location, ...]  # within each class, in the order in which they are assigned
    results: tuple[Location, ...]  # the first holds a word, and the first two a double word
    clobbered: tuple[Location, ...]  # what a callee may change, the results included
    preserved: tuple[Location, ...]  # what a callee restores, beside the stack pointer
    implicit_arguments: tuple[Location, ...] = ()  # read by some callees, though not declared
    red_zone: int = 0  # bytes below the stack pointer that signal handlers leave alone
    home_area: int = 0  # bytes above the return address that the callee may overwrite
    stack_alignment: int = 1  # of the stack pointer before a call, in bytes
    link_register: Location | None = None  # without one, a call pushes the return address
    # Profilers and sanitizers follow it from record to record, so every call reads it.
    frame_pointer: Location | None = None
    callee_may_pop: bool = False  # a callee may remove its arguments, which a call does not show
    reserved: tuple[Location, ...] = ()  # clobbered on some platforms, and not to be used on others

    @cached_property
    def scratch(self) -> tuple[Location, ...]:
        """The part of a spec's state that a function with a one-word result may clobber."""
        in_specs = (at for at in self.clobbered if at.register_class.is_in_specs)
        return tuple(at for at in in_specs if at not in (self.results[0], *self.reserved))

    def return_bytes(self, word: int) -> int:
        """Return how far a call moves the stack pointer, for a word of so many bits."""
        return 0 if self.link_register else word // 8

    @cached_property
    def restored(self) -> tuple[Location, ...]:
        """What a callee saves before it changes it: `preserved`, and any link register."""
        return (*self.preserved, *filter(None, [self.link_register]))

    @cached_property
    def vector_scratch(self) -> tuple[Location, ...]:
        """The vector registers that a function with one result may clobber, in all their bits."""
        kept = {at.whole for at in self.preserved} | {*self.vector_results[:1]}
        return tuple(at for at in self.clobbered if at.is_vector and at not in kept)

    @cached_property
    def vector_results(self) -> tuple[Location, ...]:
        return tuple(at for at in self.results if at.is_vector)

    @cached_property
    def unused_by_calls(self) -> tuple[Location, ...]:
        """The general registers in which a call neither passes nor keeps anything."""
        general = (at for at in self.clobbered if at.register_class is RegisterClass.GENERAL)
        return tuple(
            at
            for at in general
            if at not in self.arguments + self.implicit_arguments + self.reserved
        )

    @cached_property
    def passes_in_registers(self) -> bool:
        """Whether any integer argument comes in a register."""
        return any(at.register_class is RegisterClass.GENERAL for at in self.arguments)

    def upper_result(self, changes: Callable[[Location], bool]) -> Location | None:
        """The register with the upper word of the result, if the function may return two words.

        Code does not show its type: `x ^ x >> 32` on 64 bits looks like `a ^ b` on 32. So it may
        return two words unless one of them can hold only what the caller left there.
        """
        pair = [at for at in self.results if at.register_class is RegisterClass.GENERAL][:2]
        is_possible = len(pair) == 2 and all(changes(at) or at in self.arguments for at in pair)
        return pair[1] if is_possible else None
