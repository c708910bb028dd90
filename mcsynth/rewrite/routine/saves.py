"""Where the values that registers had at a function's entry are: in registers, or saved."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeVar

from ...machine import Instruction, Isa, Location, OpaqueEffect
from ...machine.cpu import BlockCpu
from ...term import Term, offset, var
from .graph import Graph, Node

_Point = TypeVar("_Point", bound=Hashable)

# By register, or by distance from the entry's stack pointer: a register's value at the entry, or
# an address that counts from that stack pointer.
Saves = Mapping[Location | int, Term]


class _SavingCpu(BlockCpu):
    """Compiled code writes a slot that holds a saved register only by its known address."""

    def __init__(self, isa: Isa, saves: Saves, clobbered: Collection[Location]) -> None:
        super().__init__(isa)
        self.slots = {at: value for at, value in saves.items() if isinstance(at, int)}
        self.written = {at: saves.get(at) or var("lost", at.width) for at in isa.registers}
        self._clobbered = clobbered

    def load(self, address: Term, width: int) -> Term:
        place = offset(address, self.isa.stack_pointer.initial)
        saved = self.slots.get(place) if place is not None and width == self.isa.word else None
        return saved or var("lost", width)

    def store(self, address: Term, value: Term) -> None:
        if (place := offset(address, self.isa.stack_pointer.initial)) is not None:
            for at in range(place - self.isa.word // 8 + 1, place + value.width // 8):
                self.slots.pop(at, None)
            self.slots[place] = value

    def call(self, target: Term) -> None:
        self.opaque(OpaqueEffect("call", (), tuple(self._clobbered)))

    def saves(self) -> Saves:
        stack, initial = self.isa.stack_pointer, {at.initial for at in self.isa.registers}
        top = offset(self.peek(stack), stack.initial)
        places: dict[Location | int, Term] = {at: self.peek(at) for at in self.isa.registers}
        places |= {
            at: value
            for at, value in self.slots.items()
            if value.width == self.isa.word and (top is None or at >= top - self.isa.red_zone)
        }
        return {
            at: value
            for at, value in places.items()
            if value in initial or offset(value, stack.initial) is not None
        }


def saves_before(
    isa: Isa,
    entry: _Point,
    code: Callable[[_Point], tuple[Iterable[Instruction], Iterable[_Point]]],
    clobbered: Collection[Location],
) -> dict[_Point, Saves]:
    """`code` gives the instructions and the successors of a point. Calls change `clobbered`."""
    found: dict[_Point, Saves] = {entry: {at: at.initial for at in isa.registers}}
    waiting = {entry: None}
    while waiting:
        point, _ = waiting.popitem()
        (instructions, successors), saves = code(point), found[point]
        for instruction in instructions:
            cpu = _SavingCpu(isa, saves, clobbered)
            cpu.run([instruction])
            saves = cpu.saves()
        for each in successors:
            common = {at: x for at, x in found.get(each, saves).items() if saves.get(at) is x}
            if common != found.get(each):
                found[each], waiting[each] = common, None
    return found


def spared(graph: Graph) -> list[Location]:
    """The registers that the routine's own instructions leave as they were.

    Its callers may rely on them, under another convention or because the compiler saw its code.
    """
    isa = graph.world.isa

    def code(node: Node | None) -> tuple[list[Instruction], list[Node | None]]:
        graph.world.check_clock()
        if node is None or (node.steps and node.steps[-1].is_last):
            return [], []
        return [step.instruction for step in node.steps], node.successors

    entry: Node | None = graph.nodes[0]
    results = [at for at in isa.convention().results if at in isa.registers]
    final = saves_before(isa, entry, code, results).get(None, {})
    return [
        at for at in isa.registers if final.get(at) is at.initial and at is not isa.stack_pointer
    ]
