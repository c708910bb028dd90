"""Finding a target's instruction for a purpose, with no knowledge of its mnemonics."""

from collections.abc import Iterator
from functools import cache

from ...machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    MemoryKind,
    Operand,
    RegisterKind,
)
from ...machine.effects import effects
from ...machine.operands import fitting, is_encodable
from ...term import const


def stack_step(isa: Isa, distance: int) -> Instruction:
    """Moves the stack pointer and leaves the flags alone."""
    pointer, form = isa.stack_pointer, movers(isa)[RegisterKind, MemoryKind, isa.word]
    return Instruction(form, (pointer, Address(0, const(distance, isa.word), pointer)))


def with_operands(
    isa: Isa, like: Instruction, operands: tuple[Operand, ...]
) -> Iterator[Instruction]:
    """The same operation on other operands, in each form that has an encoding."""
    instructions = fitting(_forms_named(isa)[like.form.mnemonic], operands)
    return (each for each in instructions if is_encodable(isa, (each,)))


@cache
def _forms_named(isa: Isa) -> dict[str, list[Form]]:
    named: dict[str, list[Form]] = {}
    for form in isa.forms:
        named.setdefault(form.mnemonic, []).append(form)
    return named


@cache
def movers(isa: Isa) -> dict[tuple[type, type, int], Form]:
    """The forms that only put a number or an address in a place, by their kinds and width."""
    found: dict[tuple[type, type, int], Form] = {}
    for form in isa.forms:
        match form.kinds:
            case (place, ImmediateKind() as source) | (place, MemoryKind(width=0) as source):
                key = type(place), type(source), place.width
                if key not in found and effects(isa, form).is_move:
                    found[key] = form
    return found
