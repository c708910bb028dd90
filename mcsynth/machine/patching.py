"""What patching a linked program needs of a target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .instruction import Code, Instruction, Program
from .location import Location


@dataclass(frozen=True)
class PatchFrame:
    """What a patch's prologue sets up for its body. The epilogue undoes all of it."""

    skipped: int = 0  # bytes of stack, for the red zone
    saved: tuple[Location, ...] = ()
    saves_flags: bool = False
    base: Location | None = None  # it gets the value of `ORIGIN`
    loaded: tuple[tuple[Location, int], ...] = ()  # each gets the word at an address


class Patching(Protocol):
    """A target's code for patches. Addresses count from `ORIGIN`; failure is an `InputError`."""

    counter: Location  # the program counter, as specs name it
    returning: bytes

    def text(self, data: bytes, address: int) -> str:
        """Disassemble one instruction, with a relative target as a hexadecimal address."""

    def is_landing_mark(self, data: bytes) -> bool:
        """Whether the processor may demand this instruction where an indirect jump arrives."""

    def detour(self, address: int, target: int, short: bool = False) -> bytes:
        """Encode a jump whose size does not depend on its distance."""

    def moved(self, data: bytes, old: int, new: int, code_at: Callable[[int, int], bytes]) -> bytes:
        """Return code that does at `new` what the one instruction `data` did at `old`."""

    def depth(self, frame: PatchFrame) -> int:
        """Return the number of bytes by which the prologue lowers the stack pointer."""

    def prologue(self, frame: PatchFrame, address: int) -> Program: ...

    def epilogue(self, frame: PatchFrame) -> Program: ...

    def linked(self, code: Code, address: int) -> bytes:
        """Resolve the one relocation that a prologue may need, and refuse any other."""

    def fetch(self, data: bytes, address: int) -> tuple[int, Instruction | None]:
        """Return the size and meaning of the first instruction; a return has None."""
