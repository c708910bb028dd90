"""Constants and stack levels: what registers and the frame are known to hold across a function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from ..machine import UNLINKED, Control, Convention, Instruction, Isa, Location, OpaqueEffect
from ..machine.cpu import BlockCpu
from ..machine.linkage import SIGNATURE
from ..machine.liveness import accesses_of, values_written, written_by
from ..machine.operands import registers_of
from ..term import Term, extract, insert, linear_form, offset, symbol, symbol_plus_number, var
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
    registers: Mapping[Location, Term]  # whole ones, flags, and the preserved parts of vectors
    slots: Mapping[int, Term] = field(default_factory=dict)  # by their `frame_offset`
    preserved: tuple[Location, ...] = ()  # the registers whose saves no pointer reaches

    @staticmethod
    def at_entry(isa: Isa, convention: Convention | None = None) -> KnownValues:
        restored = (convention or isa.convention()).restored
        halves = (at for at in restored if at.parent and at.width <= isa.word)
        registers = {at: entry_value(at) for at in (*isa.registers, *halves)}
        return KnownValues(isa, registers, {}, restored)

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
        for index, instruction in enumerate(instructions):
            if is_vector_arithmetic(self.isa, instruction) and not cpu.names_part(instruction):
                for at in written_by(self.isa, instruction):  # its lanes would take long
                    cpu.written[at] = var(f"{at.name} after {index}", at.width)
            else:
                cpu.run([instruction])
        values = cpu.written | {at: cpu.peek(at) for at in cpu.parts}
        registers = {
            at: known
            for at, value in values.items()
            if (known := value if value is self.registers.get(at) else _known(value))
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


def is_vector_arithmetic(isa: Isa, instruction: Instruction) -> bool:
    """Whether an instruction only computes vector registers from others, and makes no constant."""
    operands = instruction.operands
    if not instruction.form.vector or not operands or accesses_of(isa, instruction):
        return False
    written = values_written(isa, instruction)
    is_inside = all(at.is_vector for at in (*registers_of(instruction), *written))
    return is_inside and not any(extract(x, 0, isa.word).is_const for x in written.values())


class _KnownCpu(BlockCpu):
    def __init__(self, state: KnownValues) -> None:
        super().__init__(state.isa)
        self.written, self.slots, self._state = dict(state.registers), state.slots, state
        self.parts = [at for at in state.preserved if at.parent and at.width <= state.isa.word]
        for at in self.parts:
            if value := self.written.pop(at, None):
                self.written[at.whole] = insert(at.whole.initial, value, at.low)

    def names_part(self, instruction: Instruction) -> bool:
        return any(at.whole is x.whole for at in registers_of(instruction) for x in self.parts)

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
        end, known = start + value.width // 8, _known(value)
        kept = {at: x for at, x in self.slots.items() if at >= end or at + x.width // 8 <= start}
        self.slots = kept | ({start: known} if known else {})

    def opaque(self, effect: OpaqueEffect) -> None:
        super().opaque(effect)
        self.slots = _saves(self._state, self.slots) if effect.any_memory else self.slots


@cache
def saved_forms(register: Location) -> tuple[Term, ...]:
    """Return the values that stand for a register's entry value: itself, and it signed."""
    value = entry_value(register)
    return (value, value + SIGNATURE) if value.width == SIGNATURE.width else (value,)


@cache
def _saved_values(registers: tuple[Location, ...]) -> set[Term]:
    return {value for at in registers for value in saved_forms(at)}


def _known(value: Term) -> Term | None:
    if SIGNATURE in linear_form(value)[0]:
        plain = symbol_plus_number(value - SIGNATURE)
        return plain and plain + SIGNATURE
    return symbol_plus_number(value)


def _saves(
    state: KnownValues, slots: Mapping[int, Term], lowest: int | None = None
) -> dict[int, Term]:
    """Return the slots that save a register for the caller: no pointer of the program has them."""
    saved = _saved_values(state.preserved)
    highest = {value: at for at, value in sorted(slots.items()) if value in saved and at < 0}
    return {at: value for value, at in highest.items() if lowest is None or at >= lowest}
