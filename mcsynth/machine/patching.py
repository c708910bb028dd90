"""What patching a linked program needs of a target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .instruction import Code, Instruction, Program
from .location import Location


@dataclass(frozen=True)
class Shelter:
    """What code around a patch does for it. All is undone before the patch is left."""

    skipped: int = 0  # bytes of stack, for the red zone
    saved: tuple[Location, ...] = ()
    saves_flags: bool = False
    base: Location | None = None  # it gets the value of `ORIGIN`
    loaded: tuple[tuple[Location, int], ...] = ()  # each gets the word at an address


class Patching(Protocol):
    """Addresses count from `ORIGIN`. What cannot be done raises `InputError`."""

    counter: Location  # the program counter, as specs name it
    returning: bytes

    def text(self, data: bytes, address: int) -> str:
        """Of any one instruction, with a relative target as a hexadecimal address."""

    def is_landing_mark(self, data: bytes) -> bool:
        """Whether the processor may demand this instruction where an indirect jump arrives."""

    def detour(self, address: int, target: int, short: bool = False) -> bytes:
        """A jump whose size does not depend on its distance."""

    def moved(self, data: bytes, old: int, new: int, code_at: Callable[[int, int], bytes]) -> bytes:
        """Code that does at `new` what the one instruction `data` did at `old`."""

    def depth(self, shelter: Shelter) -> int:
        """By how many bytes it lowers the stack pointer."""

    def enter(self, shelter: Shelter, address: int) -> Program: ...

    def leave(self, shelter: Shelter) -> Program: ...

    def linked(self, code: Code, address: int) -> bytes:
        """Without the relocation that `enter` may need. No other can be resolved."""

    def fetch(self, data: bytes, address: int) -> tuple[int, Instruction | None]:
        """The size and meaning of the first instruction of linked code; None for a return."""
