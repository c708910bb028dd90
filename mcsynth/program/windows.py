"""Straight-line pieces of a program, with all that a replacement must respect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from ..machine import Code, Instruction, Isa, Location, Program, find_isa
from ..machine.liveness import Live, accesses_of, live_before, values_written
from ..machine.references import links_like, references
from ..machine.vectors import features_of_code
from ..spec.ordered import in_frame
from ..spec.region import Region


@dataclass(frozen=True, slots=True)
class Window:
    """A straight-line region of a file. It has no address, so equal windows are searched once.

    It is kept and sent as bytes, since a large file has a million, and decoded when first used.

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
        return decoded(self.target, self.code)

    @property
    def live(self) -> dict[Location, int]:
        """A window that names no vector register knows nothing of them, so all are live."""
        isa = self.target
        live = {
            isa.by_name.get(name) or isa.vectors_by_name[name]: bits for name, bits in self.live_out
        }
        if live.keys().isdisjoint(isa.vectors) and features_of_code(self.program):
            live |= {at: at.mask for at in isa.vectors}
        return live

    @property
    def offsets(self) -> tuple[int, ...]:
        """Return where each instruction starts, and where the last one ends."""
        return _offsets(self.target, self.code.data)

    def region(self) -> Region:
        """Return what may stand for the window: one definition for the search and for `check`."""
        return self.region_after((), self.program, self.live)

    def region_after(self, before: Program, body: Program, live_out: Live) -> Region:
        """Return the region of a `body` that runs after the code `before` it in this window."""
        isa = self.target
        moved = {at for each in before for at in _changed(isa, each)} - {isa.stack_pointer}
        # A file does not show whether it has a red zone, so no access may newly rely on one.
        frame = frozenset(isa.named(self.frame)) - moved
        return Region(isa, body, live_out, frame=frame, has_red_zone=False)

    def part(self, start: int, end: int) -> Window:
        """Return the window of the instructions from `start` up to `end`.

        Changes to parts that do not overlap may be applied together: each leaves a state from
        which the old code would behave as before, whatever the new code after it reads.
        """
        isa, program = self.target, self.program
        first, last = self.offsets[start], self.offsets[end]
        live: Live = self.live
        for instruction in reversed(program[end:]):
            live = live_before(isa, instruction, live)
        relocations = tuple(
            replace(each, offset=each.offset - first)
            for each in self.code.relocations
            if first <= each.offset < last
        )
        live = {**live, **{at: at.mask for at in isa.named(self.keeps)}}
        frame = self.region_after(program[:start], (), live).frame or ()
        return Window(
            self.isa,
            Code(self.code.data[first:last], relocations),
            named_bits(isa, live, bool(features_of_code(program[start:end]))),
            tuple(name for name in self.frame if isa.by_name[name] in frame),
            self.keeps,
        )

    def admits(self, old: Program, new: Program) -> bool:
        """Whether `new` links as `old` does, and unwinds at each instruction. No proof says so."""
        links = links_like(self.target, new, references(self.target, old))
        is_paired_alike = _pairings(self.target, old) == _pairings(self.target, new)
        return links and is_paired_alike and not self.disturbs_unwinding(new[:-1])

    def disturbs_unwinding(self, program: Program) -> bool:
        return any(at.name in self.keeps for each in program for at in _changed(self.target, each))


@dataclass(frozen=True, slots=True)
class Site:
    """Where a window is. In an object file, `address` less its section's is the offset."""

    section: str
    address: int
    size: int
    symbol: str  # the function's name, if it has one
    window: Window
    instructions: int = 0  # how many


def named_bits(
    isa: Isa, live: Mapping[Location, int], vectors: bool = False
) -> tuple[tuple[str, int], ...]:
    """Return liveness in the form that a window holds. Only vector code needs the `vectors`."""
    state = isa.locations + isa.vectors if vectors else isa.locations
    return tuple((at.name, live[at]) for at in state if live.get(at))


def _pairings(isa: Isa, program: Program) -> list[tuple[int, bool]]:
    """Return the accesses outside the stack that share an instruction with another of their kind.

    Such an instruction makes them in any order, and a device may not take it at all. Each access
    is given by the number of those before it, and by whether it writes.
    """
    found, count = list[tuple[int, bool]](), 0
    for kinds in (_accesses_outside_stack(isa, each) for each in program):
        found += ((count, writes) for writes in kinds if kinds.count(writes) > 1)
        count += len(kinds)
    return found


@lru_cache(maxsize=1 << 14)
def _accesses_outside_stack(isa: Isa, instruction: Instruction) -> list[bool]:
    accesses = accesses_of(isa, instruction)
    return [each.writes for each in accesses if not in_frame(each.address, [isa.stack_pointer])]


@lru_cache(maxsize=1 << 14)
def decoded(isa: Isa, code: Code) -> Program:
    return isa.codec.decode(code).program


@lru_cache(maxsize=1 << 14)
def _offsets(isa: Isa, data: bytes) -> tuple[int, ...]:
    return (*(at for at, _, _ in isa.codec.sweep(data)), len(data))


@lru_cache(maxsize=1 << 14)
def _changed(isa: Isa, instruction: Instruction) -> frozenset[Location]:
    written = values_written(isa, instruction)
    return frozenset(at for at, value in written.items() if value is not at.initial)
