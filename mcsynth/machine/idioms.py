"""Finding a target's instruction for a purpose, with no knowledge of its mnemonics."""

from collections.abc import Iterator
from functools import cache
from itertools import chain

from ..term import const
from .effects import effects
from .instruction import Address, Form, Instruction, Operand
from .isa import Isa
from .operands import encoded_size, fitting, is_encodable


def with_operands(
    isa: Isa, like: Instruction, operands: tuple[Operand, ...]
) -> Iterator[Instruction]:
    """Yield the same operation on other operands, in each form that has an encoding."""
    alike = _forms_named(isa).get(like.form.mnemonic) or _vector_forms_like(isa, like.form)
    instructions = fitting(alike, operands)
    return (each for each in instructions if is_encodable(isa, (each,)))


def move(isa: Isa, to: Operand, source: Operand) -> Instruction | None:
    """Return an instruction that only copies a value, or the address of an operand of no width."""
    orders = [(to, source), *[(source, to)] * isinstance(to, Address)]
    found: Iterator[Instruction] = (
        each
        for order in orders
        for each in fitting(_forms_between(isa, *(x.width for x in order)), order)
        if moved_by(isa, each) == (to, source)
    )
    if isinstance(to, Address) and source is const(0, source.width):
        stores = fitting(_forms_between(isa, to.width), (to,))
        found = chain(found, (each for each in stores if moved_by(isa, each) == (to, source)))
    return next(found, None)


def moved_by(isa: Isa, instruction: Instruction) -> tuple[Operand, Operand] | None:
    """Return the destination and the source of an instruction that only copies, or stores 0."""
    found, operands = effects(isa, instruction.form), instruction.operands
    if len(operands) == 2 and found.is_move and (written := found.outputs[0][0].operands):
        return operands[written[0]], operands[1 - written[0]]
    zero = const(0, operands[0].width) if len(operands) == 1 and operands[0].width else None
    is_plain = found.stores and not (found.updates or found.bumps) and found.results == [zero]
    return (operands[0], zero) if zero and is_plain else None


def stack_step(isa: Isa, distance: int) -> Instruction:
    """Return an instruction that moves the stack pointer and leaves the flags alone."""
    pointer = isa.stack_pointer
    step = move(isa, pointer, Address(0, const(distance, isa.word), pointer))
    assert step
    return step


@cache
def short_reach(isa: Isa) -> int:
    """Return how far down a short displacement reaches, or 0 if all are equally long."""
    register, sizes = isa.registers[0], {}
    for distance in (1 << bits for bits in range(25)):
        found = move(isa, register, Address(0, const(-distance, isa.word), register))
        if found and is_encodable(isa, (found,)):
            sizes[distance] = encoded_size(isa, (found,))
    return max((each for each, size in sizes.items() if size < max(sizes.values())), default=0)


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
def _vector_forms_like(isa: Isa, like: Form) -> list[Form]:
    forms = (form for form in isa.vector_forms() if form.mnemonic == like.mnemonic)
    return [form for form in forms if form.feature == like.feature]


@cache
def _forms_named(isa: Isa) -> dict[str, list[Form]]:
    named: dict[str, list[Form]] = {}
    for form in isa.forms:
        named.setdefault(form.mnemonic, []).append(form)
    return named
