"""Changing an instruction's operands, and what its form does whatever they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from ..errors import InputError
from ..term import Term, leaves, var
from .cpu import BlockCpu, Cpu
from .instruction import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    MemoryKind,
    Operand,
    Program,
)
from .isa import Isa
from .location import Location


def fitting(forms: Iterable[Form], operands: tuple[Operand, ...]) -> Iterator[Instruction]:
    for form in forms:
        if form.accepts(operands):
            yield Instruction(form, operands)


def is_encodable(isa: Isa, program: Program) -> bool:
    try:
        isa.codec.encode(program)
    except InputError:
        return False
    return True


def registers_of(instruction: Instruction) -> Iterator[Location]:
    """Those that its operands name."""
    for operand in instruction.operands:
        if isinstance(operand, Address):
            yield from filter(None, (operand.base, operand.index))
        elif isinstance(operand, Location):
            yield operand


def mapped(
    instruction: Instruction,
    register: Callable[[Location], Location],
    immediate: Callable[[Term], Term] = lambda term: term,
) -> Instruction:
    """The same form, which need not take the new operands."""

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


def renaming(isa: Isa, wholes: Mapping[Location, Location]) -> Callable[[Location], Location]:
    """For `mapped`: each part goes where its whole register does."""
    return lambda part: same_part(part, wholes.get(part.whole, part.whole), isa)


@cache
def same_part(part: Location, whole: Location, isa: Isa) -> Location:
    """What is to `whole` as `part` is to its own register; a made-up part if it has none."""
    if not part.parent:
        return whole
    twins = (p for p in isa.parts if p.parent is whole and p.mask == part.mask)
    return next(twins, None) or replace(part, name=whole.name, parent=whole)


@cache
def stand_in(number: int, width: int) -> Location:
    """A register that is no particular one."""
    return Location(f"${number}", width)


def blank_run(isa: Isa, form: Form) -> Cpu:
    """The effect of a form on stand-ins for all operands that have a choice."""

    def operand(number: int, kind: Kind) -> Operand:
        if isinstance(kind, ImmediateKind):
            return var(f"#{number}", kind.width)
        if isinstance(kind, MemoryKind):
            width = kind.displacement.width
            return Address(kind.width, var("#", width), stand_in(number, width))
        first = kind.choices[0]
        if len(kind.choices) == 1:
            return first
        return same_part(first, stand_in(number, first.whole.width), isa)

    operands = tuple(operand(*numbered) for numbered in enumerate(form.kinds))
    return BlockCpu(isa).run([Instruction(form, operands)])


@cache
def implicit_registers(isa: Isa, form: Form) -> frozenset[Location]:
    """Those that a form reads or writes whatever its operands are."""
    cpu = blank_run(isa, form)
    effects = [*cpu.written.values(), cpu.memory, cpu.faults, *(a.address for a in cpu.accesses)]
    read = set(leaves(effects))
    return frozenset(at for at in isa.registers if at in cpu.written or at.initial in read)
