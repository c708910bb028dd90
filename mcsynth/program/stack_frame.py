"""What one instruction shows about who can reach a function's stack frame."""

from __future__ import annotations

from functools import cache, lru_cache

from ..machine import Address, Cpu, Instruction, Isa, Location
from ..term import Term, offset
from ..term.operators import LOAD


@lru_cache(maxsize=1 << 12)
def copies_of(isa: Isa, instruction: Instruction, register: Location) -> set[Location | None]:
    """Return the registers that get a value computed from `register`, and `None` for memory.

    What is loaded through the register is not computed from it.
    """

    @cache
    def is_derived(value: Term) -> bool:
        return value is register.initial or (
            value.op is not LOAD and any(map(is_derived, value.args))
        )

    cpu = Cpu(isa).run([instruction])
    results: list[tuple[Location | None, Term]] = [(None, value) for value in cpu.stored_values]
    results += [(at, value) for at, value in cpu.written.items() if at in isa.registers]
    return {at for at, value in results if is_derived(value)}


def may_address_below_stack(isa: Isa, instruction: Instruction) -> bool:
    """Whether it names a place that counts down from the stack pointer."""
    return any(
        isinstance(at, Address)
        and at.base is isa.stack_pointer
        and (bool(at.index) or not at.displacement.is_const or at.displacement.signed < 0)
        for at in instruction.operands
    )


def may_read_below_stack(isa: Isa, instruction: Instruction) -> bool:
    """Whether it loads from anywhere but a fixed address or a place above the stack pointer."""
    operands = (at for at in instruction.operands if isinstance(at, Address) and at.width)
    if any(not (at.base or at.index) for at in operands):
        return False
    loads = (each for each in Cpu(isa).run([instruction]).accesses if not each.writes)
    heights = (offset(each.address, isa.stack_pointer.initial) for each in loads)
    return any(height is None or height < 0 for height in heights)
