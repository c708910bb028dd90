"""Constants and stack levels: what registers and the frame are known to hold across a function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..machine import UNLINKED, Control, Convention, Instruction, Isa, Location, OpaqueEffect
from ..machine.cpu import BlockCpu
from ..term import Term, extract, offset, symbol, symbol_plus_number
from .calls import Contract, Signature
from .function import Block, Function, Label
from .graph import dataflow


def entry_value(register: Location) -> Term:
    """Return the symbol for what a register holds at the function's entry."""
    return symbol(UNLINKED + register.name, register.width)


@dataclass(frozen=True)
class KnownValues:
    """An abstract state. A known value is a number, or a symbol or `entry_value` plus a number."""

    isa: Isa
    registers: Mapping[Location, Term]  # whole registers and flags
    slots: Mapping[int, Term] = field(default_factory=dict)  # by their `frame_offset`
    preserved: tuple[Location, ...] = ()  # the registers whose saves no pointer reaches

    @staticmethod
    def at_entry(isa: Isa, convention: Convention | None = None) -> KnownValues:
        preserved = (convention or isa.convention()).preserved
        return KnownValues(isa, {at: entry_value(at) for at in isa.registers}, {}, preserved)

    @property
    def stack_level(self) -> int | None:
        """Return the stack pointer less its value at the entry, if that is known."""
        return self.frame_offset(self.registers.get(self.isa.stack_pointer))

    def frame_offset(self, address: Term | None) -> int | None:
        """Return an address less the stack pointer at the entry, if that is known."""
        return offset(address, entry_value(self.isa.stack_pointer)) if address else None

    def cpu(self) -> BlockCpu:
        """Return a machine in this state. An unknown register holds its `initial` term."""
        return _KnownCpu(self)

    def join(self, other: KnownValues) -> KnownValues:
        registers = {at: x for at, x in self.registers.items() if other.registers.get(at) is x}
        slots = {at: x for at, x in self.slots.items() if other.slots.get(at) is x}
        return replace(self, registers=registers, slots=slots)

    def after(self, *instructions: Instruction) -> KnownValues:
        """Return the state after straight-line code. What a callee does is left out."""
        cpu = _KnownCpu(self)
        cpu.run(instructions)
        registers = {
            at: known
            for at, value in cpu.written.items()
            if (known := value if value is self.registers.get(at) else symbol_plus_number(value))
        }
        return replace(self, registers=registers, slots=cpu.slots)

    def after_call(self, signature: Signature) -> KnownValues:
        isa, lost = self.isa, {at.whole for at in signature.clobbered + signature.maybe_clobbered}
        registers = {at: value for at, value in self.registers.items() if at not in lost}
        if (top := registers.pop(isa.stack_pointer, None)) and signature.pops is not None:
            registers[isa.stack_pointer] = top + signature.pops
        return replace(self, registers=registers, slots=_saves(self, self.slots, self.stack_level))

    def after_block(self, block: Block, contract: Contract | None) -> KnownValues:
        state = self.after(*block.instructions)
        if not block.terminator or block.control is not Control.CALL:
            return state
        unknown = Signature.unknown(self.isa.convention())
        return state.after_call(contract.signature(block.terminator) if contract else unknown)


def known_values(function: Function, contract: Contract | None = None) -> dict[Label, KnownValues]:
    """Return the state at the start of each reachable block, and at `END` if that is reached."""

    def transfer(label: Label, state: KnownValues) -> KnownValues:
        block = function.blocks.get(label)
        return state.after_block(block, contract) if block else state

    start = {
        function.entry: KnownValues.at_entry(
            function.isa, contract.convention if contract else None
        )
    }
    return dataflow(function.edges, start, transfer, KnownValues.join)


class _KnownCpu(BlockCpu):
    def __init__(self, state: KnownValues) -> None:
        super().__init__(state.isa)
        self.written, self.slots, self._state = dict(state.registers), state.slots, state

    def load(self, address: Term, width: int) -> Term:
        loaded, start = super().load(address, width), self._state.frame_offset(address)
        held = None if start is None else self.slots.get(start)
        is_low_part = held and held.width > width and self.isa.byte_order == "little"
        return extract(held, 0, width) if held and (held.width == width or is_low_part) else loaded

    def store(self, address: Term, value: Term) -> None:
        super().store(address, value)
        if (start := self._state.frame_offset(address)) is None:
            self.slots = _saves(self._state, self.slots)
            return
        end, known = start + value.width // 8, symbol_plus_number(value)
        kept = {at: x for at, x in self.slots.items() if at >= end or at + x.width // 8 <= start}
        self.slots = kept | ({start: known} if known else {})

    def opaque(self, effect: OpaqueEffect) -> None:
        super().opaque(effect)
        self.slots = _saves(self._state, self.slots) if effect.any_memory else self.slots


def _saves(
    state: KnownValues, slots: Mapping[int, Term], lowest: int | None = None
) -> dict[int, Term]:
    """Return the slots that save a register for the caller: no pointer of the program has them."""
    saved = {entry_value(at) for at in state.preserved}
    highest = {value: at for at, value in sorted(slots.items()) if value in saved and at < 0}
    return {at: value for value, at in highest.items() if lowest is None or at >= lowest}
