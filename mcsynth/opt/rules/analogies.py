"""Guessing further examples from one: a proof that fails is much cheaper than a search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from ...machine import Address, Instruction, Isa, Location, Operand, Program
from ...machine.operands import fitting
from ...term import const


def analogies(
    isa: Isa, old: Program, new: Program, mnemonics: Sequence[str]
) -> Iterator[tuple[Program, Program]]:
    """Yield the example at another width, and with one operation replaced by each `mnemonics`."""
    examples = [(old, new)]
    for narrow in {part.width for part in isa.parts if part.clears_parent}:
        for widths in (narrow, isa.word), (isa.word, narrow):
            resized = [_resized(isa, each, *widths) for each in old + new]
            if len(found := tuple(filter(None, resized))) == len(resized) and found != old + new:
                examples.append((found[: len(old)], found[len(old) :]))
    yield from examples[1:]
    for (before, after), mnemonic in product(examples, mnemonics):
        for (i, a), (j, b) in product(enumerate(before), enumerate(after)):
            if a.form.mnemonic == b.form.mnemonic != mnemonic:
                first, second = (_written(isa, mnemonic, each.operands) for each in (a, b))
                if first and second:
                    yield (
                        (*before[:i], first, *before[i + 1 :]),
                        (*after[:j], second, *after[j + 1 :]),
                    )


def _written(isa: Isa, mnemonic: str, operands: tuple[Operand, ...]) -> Instruction | None:
    forms = (form for form in isa.forms if form.mnemonic == mnemonic and not form.synchronizes)
    return next(fitting(forms, operands), None)


def _resized(isa: Isa, instruction: Instruction, old: int, new: int) -> Instruction | None:
    def resized(operand: Operand) -> Operand:
        if operand.width != old:
            return operand
        if isinstance(operand, Location):
            parts = operand.whole, *isa.parts_of(operand.whole)
            return next((part for part in parts if part.width == new), operand)
        if isinstance(operand, Address):
            return replace(operand, width=new)
        return const(operand.signed, new) if operand.is_const else operand

    return _written(isa, instruction.form.mnemonic, tuple(map(resized, instruction.operands)))
