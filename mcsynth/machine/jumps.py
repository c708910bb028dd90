"""Programs with jumps: where each instruction leads, and their text with labels.

A jump's target is its first operand. A constant counts the instructions that it skips, or goes
back by if negative. Any other target lies outside: a symbol, or `ORIGIN` plus an address.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..term import Term, const, offset, symbol
from .instruction import Form, Instruction, Operand, Program, Syntax
from .isa import ORIGIN, Isa


def popped_bytes(instruction: Instruction) -> int:
    """The bytes of arguments that a return takes off the stack."""
    return sum(each.value for each in instruction.operands if isinstance(each, Term))


def has_jumps(program: Program) -> bool:
    return any(instruction.form.jumps for instruction in program)


def jump(form: Form, target: Term | int, *tested: Operand) -> Instruction:
    place = target if isinstance(target, Term) else const(target, form.kinds[0].width)
    return Instruction(form, (place, *tested))


def retargeted(instruction: Instruction, target: Term | int) -> Instruction:
    """Return a jump with another target. It may have further operands, which it tests."""
    return jump(instruction.form, target, *instruction.operands[1:])


def target_of(instruction: Instruction) -> Term | None:
    """Return the operand of a direct jump or call."""
    target = instruction.operands[0] if instruction.form.jumps else None
    return target if isinstance(target, Term) else None


def destination(instruction: Instruction, index: int) -> int | None:
    """Return the index that the instruction at `index` may jump to, if it is within its program."""
    target = target_of(instruction)
    return index + 1 + target.signed if target and target.is_const else None


def target_address(instruction: Instruction) -> int | None:
    """Return the address that a direct jump or call leads to, if it counts from `ORIGIN`."""
    return address_of(target) if (target := target_of(instruction)) else None


def address_of(term: Term) -> int | None:
    """Return the number in a term that is `ORIGIN` plus a number."""
    return offset(term, symbol(ORIGIN, term.width))


def format_program(
    isa: Isa,
    program: Program,
    syntax: Syntax,
    name: str = "",
    texts: Mapping[int, str] | None = None,
) -> list[str]:
    """Labels carry the `name`; without one they are numbers, which a file may hold twice.

    `texts` stand in place of the instructions at their indexes.
    """
    texts = texts or {}
    targets = [None if at in texts else destination(each, at) for at, each in enumerate(program)]
    places = sorted({target for target in targets if target is not None})
    labels = {at: f".L{name}_{n}" if name else str(n) for n, at in enumerate(places, 1)}
    lines = []
    for index, (instruction, target) in enumerate(zip(program, targets, strict=True)):
        lines += [f"{labels[index]}:"] if index in labels else []
        if target is not None:
            label = labels[target] + ("" if name else "f" if target > index else "b")
            instruction = retargeted(instruction, symbol(label, isa.word))
        lines.append(texts.get(index) or isa.codec.format(instruction, syntax))
    return lines + ([f"{labels[len(program)]}:"] if len(program) in labels else [])


def spliced(program: Program, start: int, end: int, new: Program) -> Program:
    """Replace a range of instructions by straight-line code. A jump into it goes to its start."""

    def moved(index: int) -> int:
        return index + len(new) - (end - start) if index >= end else min(index, start)

    def kept(indexes: range) -> Iterator[Instruction]:
        for index in indexes:
            each, target = program[index], destination(program[index], index)
            yield each if target is None else retargeted(each, moved(target) - moved(index) - 1)

    return (*kept(range(start)), *new, *kept(range(end, len(program))))
