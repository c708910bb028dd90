"""Operands for the passes: slots of the frame as registers, and instructions that take them."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from ...machine import Form, Instruction, Isa, Location, Operand, RegisterKind
from ...machine.dataflow import dataflow
from ...machine.effects import effects
from ...machine.idioms import move, moved_by, with_operands
from ...machine.operands import is_encodable, same_part
from ...term import FALSE

_PREFIX = "slot "


@cache
def with_slots(isa: Isa, count: int) -> Isa:
    """Return the target with `count` more registers, which every analysis then follows."""
    slots = [_slot(isa, number) for number in range(count)]
    wholes, parts = (tuple(at for each in slots for at in each[side]) for side in (0, 1))
    return replace(isa, registers=isa.registers + wholes, parts=isa.parts + parts)


@cache
def _slot(isa: Isa, number: int) -> tuple[list[Location], list[Location]]:
    whole = Location(f"{_PREFIX}{number}", isa.word)
    low_parts = (part for part in isa.parts_of(isa.registers[0]) if not part.low)
    return [whole], [replace(x, name=f"{whole.name}.{x.width}", parent=whole) for x in low_parts]


def is_slot(location: Location) -> bool:
    return location.name.startswith(_PREFIX)


def low_part(isa: Isa, whole: Location, width: int) -> Location | None:
    return next((at for at in (whole, *isa.parts_of(whole)) if at.mask == (1 << width) - 1), None)


@lru_cache(1 << 16)
def refitted(isa: Isa, like: Instruction, operands: tuple[Operand, ...]) -> Instruction | None:
    """Return the same operation on other operands, if there is one. A slot counts as a register."""
    if operands == like.operands:
        return like
    if found := _same_operation(isa, like, operands):
        return found
    # Where loads, stores and copies have names of their own, one may become another.
    moved = moved_by(isa, Instruction(like.form, operands)) if not is_fixed(like) else None
    return moved and slot_move(isa, *moved)


def slot_move(isa: Isa, to: Operand, source: Operand) -> Instruction | None:
    """Return a copy that has an encoding. A slot counts as a register."""
    real = _as_register(isa, to), _as_register(isa, source)
    found = move(isa, *real)
    if not found or not is_encodable(isa, (found,)):
        return None
    operands = (to, source) if found.operands[0] is real[0] else (source, to)
    return Instruction(found.form, operands[: len(found.operands)])


def _as_register(isa: Isa, operand: Operand) -> Operand:
    if isinstance(operand, Location) and is_slot(operand):
        return same_part(operand, isa.registers[0], isa)
    return operand


def _same_operation(
    isa: Isa, like: Instruction, operands: tuple[Operand, ...]
) -> Instruction | None:
    if not any(isinstance(each, Location) and is_slot(each) for each in operands):
        return next(with_operands(isa, like, operands), None)
    real = tuple(_as_register(isa, each) for each in operands)
    general = (
        each.form
        for each in with_operands(isa, like, real)
        if not any(
            isinstance(kind, RegisterKind) and len(kind.choices) == 1 and new is not old
            for kind, new, old in zip(each.form.kinds, real, operands, strict=True)
        )
    )
    return next((Instruction(form, operands) for form in general), None)


def is_fixed(instruction: Instruction) -> bool:
    """Whether an instruction must stay as it is, and where it is."""
    return instruction.form.opaque or instruction.form.synchronizes


def is_pure(isa: Isa, instruction: Instruction) -> bool:
    """Whether it only sets registers and flags, so that it may be dropped or run in vain."""
    if is_fixed(instruction) or effects(isa, instruction.form).faults is not FALSE:
        return False
    flow = dataflow(isa, instruction)
    return not flow.loads and not flow.stores


def copy_of(isa: Isa, instruction: Instruction) -> tuple[Location, Location] | None:
    """Return the destination and the source, if all that it does is to copy a register."""
    match instruction.operands:
        case Location(low=0) as to, Location(low=0) as source if not instruction.form.opaque:
            return (to, source) if effects(isa, instruction.form).is_move else None
    return None


@cache
def operand_roles(isa: Isa, form: Form) -> list[tuple[bool, bool]]:
    """Return whether each operand is read, and whether it is written."""
    found = effects(isa, form)
    read = {at for port in found.inputs.values() for at in port.operands}
    written = {at for port, _ in found.outputs for at in port.operands}
    return [(at in read, at in written) for at in range(len(form.kinds))]
