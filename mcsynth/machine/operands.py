"""Changing an instruction's operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache

from ..errors import InputError
from ..term import Term, leaves, substitute
from ..term.operators import SYMBOL
from .instruction import (
    Address,
    Form,
    Instruction,
    Kind,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
)
from .isa import Isa
from .location import Location

Choices = tuple[Location | None, ...]


def fitting(forms: Iterable[Form], operands: tuple[Operand, ...]) -> Iterator[Instruction]:
    for form in forms:
        if form.accepts(operands):
            yield Instruction(form, operands)


def encoded_size(isa: Isa, program: Program) -> int:
    """Return the bytes in a program's encoding. Only a jump's size depends on its neighbours."""
    if any(each.form.jumps for each in program):
        return len(isa.codec.encode(program).data)
    total = 0
    for instruction in program:
        if isinstance(size := _size_or_cause(isa, instruction), str):
            raise InputError(size)
        total += size
    return total


def is_encodable(isa: Isa, program: Program) -> bool:
    try:
        encoded_size(isa, program)
    except InputError:
        return False
    return True


@lru_cache(maxsize=1 << 16)
def _size_or_cause(isa: Isa, instruction: Instruction) -> int | str:
    try:
        return len(isa.codec.encode((instruction,)).data)
    except InputError as error:
        return error.cause


def registers_of(instruction: Instruction) -> Iterator[Location]:
    """The registers that an instruction's operands name."""
    for operand in instruction.operands:
        if isinstance(operand, Address):
            yield from filter(None, (operand.base, operand.index))
        elif isinstance(operand, Location):
            yield operand


def register_choices(kind: Kind, operand: Operand) -> list[tuple[Location, Choices]]:
    """Return each register in an operand, with those that could stand there."""
    if isinstance(kind, RegisterKind) and isinstance(operand, Location):
        return [(operand, kind.choices)]
    if isinstance(kind, MemoryKind) and isinstance(operand, Address):
        parts = (operand.base, kind.bases), (operand.index, kind.indexes)
        return [(part, choices) for part, choices in parts if part]
    return []


def mapped(
    instruction: Instruction,
    register: Callable[[Location], Location] = lambda at: at,
    immediate: Callable[[Term], Term] = lambda term: term,
) -> Instruction:
    """The instruction with its registers and immediates converted; its form may not take them."""

    def convert(operand: Operand) -> Operand:
        if isinstance(operand, Location):
            return register(operand)
        if isinstance(operand, Term):
            return immediate(operand)
        base, index = (part and register(part) for part in (operand.base, operand.index))
        return replace(
            operand, displacement=immediate(operand.displacement), base=base, index=index
        )

    return Instruction(instruction.form, tuple(map(convert, instruction.operands)))


def substituted(instruction: Instruction, values: Mapping[Term, Term]) -> Instruction:
    """Return an instruction with other terms for some in its immediates and displacements."""
    return mapped(instruction, immediate=lambda term: substitute([term], values)[0])


def renaming(isa: Isa, wholes: Mapping[Location, Location]) -> Callable[[Location], Location]:
    """Return a function for `mapped` that renames each part along with its whole register."""
    return lambda part: same_part(part, wholes.get(part.whole, part.whole), isa)


@cache
def same_part(part: Location, whole: Location, isa: Isa) -> Location:
    """Return the part of `whole` with the same bits as `part`, or a made-up one if it has none."""
    if not part.parent:
        return whole
    twins = (p for p in isa.parts_of(whole) if p.mask == part.mask)
    return next(twins, None) or replace(part, name=whole.name, parent=whole)


@cache
def stand_in(number: int, width: int) -> Location:
    """A register that is no particular one."""
    return Location(f"${number}", width)


def terms_of(*instructions: Instruction) -> Iterator[Term]:
    """Yield the immediates and the displacements."""
    for operand in (operand for each in instructions for operand in each.operands):
        if not isinstance(operand, Location):
            yield operand.displacement if isinstance(operand, Address) else operand


def symbols_of(*instructions: Instruction) -> Iterator[Term]:
    terms = [term for term in terms_of(*instructions) if not term.is_const]
    return (leaf for leaf in leaves(terms) if leaf.op is SYMBOL)
