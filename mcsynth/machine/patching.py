"""What patching a linked program needs of a target."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Protocol

from ..term import Term
from .instruction import Code, Instruction, Program, Snippet
from .location import Location


@dataclass(frozen=True)
class PatchFrame:
    """What a patch's prologue sets up for its body. The epilogue undoes all of it."""

    skipped: int = 0  # bytes of stack, for the red zone
    saved: tuple[Location, ...] = ()
    saves_flags: bool = False
    base: Location | None = None  # it gets the value of `ORIGIN`
    loaded: tuple[tuple[Location, int], ...] = ()  # each gets the word at an address


@dataclass(frozen=True)
class CallPlan:
    """A call from a patch. All state but memory and the `results` is the same afterwards."""

    target: int
    stack_arguments: tuple[int, ...] = ()  # the offset of each word from the stack pointer
    results: tuple[Location, ...] = ()


class Patching(Protocol):
    """A target's code for patches. Addresses count from `ORIGIN`; failure is an `InputError`."""

    counter: Location  # the program counter, as specs name it
    returning: bytes
    # The numbers of ELF's relocations: for a slot, for the load address plus a constant, for a call
    # through a stub, and all that an object file may have.
    slot_relocation: int
    base_relocation: int
    call_relocation: int
    linkable_relocations: Container[int]

    def parse_with_calls(self, text: str, file: str) -> Snippet:
        """Read assembly text, which may also hold direct calls."""

    def text(self, data: bytes, address: int) -> str:
        """Disassemble one instruction, with a relative target as a hexadecimal address."""

    def is_landing_mark(self, data: bytes) -> bool:
        """Whether the processor may demand this instruction where an indirect jump arrives."""

    def detour(self, address: int, target: int, short: bool = False) -> bytes:
        """Encode a jump whose size does not depend on its distance."""

    def moved(self, data: bytes, old: int, new: int, code_at: Callable[[int, int], bytes]) -> bytes:
        """Return code that does at `new` what the one instruction `data` did at `old`."""

    def pushing(self, address: int) -> Instruction:
        """Return the meaning of a call to the next instruction, which lies at `address`."""

    def depth(self, frame: PatchFrame) -> int:
        """Return the number of bytes by which the prologue lowers the stack pointer."""

    def prologue(self, frame: PatchFrame, address: int) -> Program: ...

    def epilogue(self, frame: PatchFrame) -> Program: ...

    def update_saved(self, frame: PatchFrame, register: Location, level: int) -> Instruction:
        """Return a store that makes the epilogue restore a register's present value.

        The stack pointer is `level` above where the prologue left it.
        """

    def rewriting(self, register: Location) -> Instruction:
        """Return an instruction that writes a register with its own value."""

    def position_independent(self, instruction: Instruction, address: Term) -> Program:
        """Return code that needs no relocation for an instruction whose immediate is an address."""

    def call_model(self, plan: CallPlan, number: int) -> Program:
        """Return straight-line code that stands for a call in proofs.

        It writes the target and the arguments to a place of their own, loads the results from
        there, and stores a word at an unknown address.
        """

    def call_routine(self, address: int, plan: CallPlan, note: int, table: int) -> bytes:
        """Return a function that carries out a plan. It owns the zeroed word at `note`."""

    def call_routine_unwinding(self, size: int) -> bytes:
        """Return DWARF's call frame instructions for such a function, with words as data steps."""

    def aborting(self, address: int, target: int, table: int) -> bytes:
        """Return code that aligns the stack and calls a function that never returns."""

    def stub(self, address: int, slot: int, table: int | None) -> bytes:
        """Return a jump through a slot. Only position-independent code gives its `table`."""

    def lacks_base(self, code: bytes) -> bool:
        """Whether the displacement that follows `code` is added to no register."""

    def linked(self, code: Code, address: int) -> bytes:
        """Resolve the one relocation that a prologue may need, and refuse any other."""

    def fetch(self, data: bytes, address: int) -> tuple[int, Instruction | None]:
        """Return the size and meaning of the first instruction; a return has None."""
