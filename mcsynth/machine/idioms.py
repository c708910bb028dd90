"""Finding a target's instruction for a purpose, with no knowledge of its mnemonics."""

from collections.abc import Iterator
from functools import cache

from ..term import const
from .effects import effects
from .instruction import Address, Form, Instruction, Operand
from .isa import Isa
from .operands import fitting, is_encodable


def with_operands(
    isa: Isa, like: Instruction, operands: tuple[Operand, ...]
) -> Iterator[Instruction]:
    """Yield the same operation on other operands, in each form that has an encoding."""
    instructions = fitting(_forms_named(isa)[like.form.mnemonic], operands)
    return (each for each in instructions if is_encodable(isa, (each,)))


def move(isa: Isa, to: Operand, source: Operand) -> Instruction | None:
    """Return an instruction that only copies a value, or the address of an operand of no width."""
    found = fitting(_forms_between(isa, to.width, source.width), (to, source))
    return next((each for each in found if effects(isa, each.form).is_move), None)


def stack_step(isa: Isa, distance: int) -> Instruction:
    """Return an instruction that moves the stack pointer and leaves the flags alone."""
    pointer = isa.stack_pointer
    step = move(isa, pointer, Address(0, const(distance, isa.word), pointer))
    assert step
    return step


def pushes(isa: Isa, source: Operand) -> Iterator[Instruction]:
    return fitting(_stack_forms(isa, -isa.word // 8), (source,))


def pops(isa: Isa, to: Operand) -> Iterator[Instruction]:
    return fitting(_stack_forms(isa, isa.word // 8), (to,))


@cache
def _forms_between(isa: Isa, *widths: int) -> list[Form]:
    """Return the forms that need no feature and whose operands have these widths."""
    return [x for x in isa.forms_with(()) if tuple(kind.width for kind in x.kinds) == widths]


@cache
def _stack_forms(isa: Isa, step: int) -> list[Form]:
    return [x for x in _forms_between(isa, isa.word) if effects(isa, x).stack_step == step]


@cache
def _forms_named(isa: Isa) -> dict[str, list[Form]]:
    named: dict[str, list[Form]] = {}
    for form in isa.forms:
        named.setdefault(form.mnemonic, []).append(form)
    return named
