"""Which code, names and options bring vector registers into a spec."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from ..term import base_and_offset, symbol
from ..term.operators import SYMBOL
from .cpu import BlockCpu
from .dataflow import dataflow
from .instruction import Address, Instruction, Operand
from .isa import Isa
from .location import Location
from .pools import PoolEntry


def features_of_code(program: Iterable[Instruction]) -> frozenset[str]:
    """Return the extensions that the vector instructions of some code belong to."""
    return frozenset(str(each.form.feature) for each in program if each.form.vector)


def features_of_names(isa: Isa, named: Iterable[Location]) -> frozenset[str]:
    """Return the extensions that bring the named vector registers."""
    widths, features = {at.width for at in named if at.is_vector}, isa.vector_features
    return frozenset(features.get(width) or features[min(features)] for width in widths)


def vector_extensions(isa: Isa, features: Collection[str]) -> frozenset[str]:
    """Return those of `features` that bring vector registers."""
    basic = set(isa.vector_features.values())
    return frozenset(name for name in features if not basic.isdisjoint(isa.implied([name])))


def must_be_aligned(isa: Isa, instruction: Instruction) -> bool:
    return instruction.form.vector and bool(BlockCpu(isa).run([instruction]).alignments)


def with_pool(
    isa: Isa, instruction: Instruction, entry: Callable[[str, int, int], PoolEntry | None]
) -> Instruction:
    """Make a vector instruction's load of read-only data a load from a constant pool.

    `entry` gives the data, from the name of a symbol, a distance from it and a size.
    """

    def pooled(operand: Operand) -> Operand:
        if not isinstance(operand, Address) or operand.base or operand.index or operand.segment:
            return operand
        base, distance = base_and_offset(operand.displacement)
        if not (base and base.op is SYMBOL and operand.width):
            return operand
        found = entry(base.name, distance, operand.width // 8)
        if not found or (found.alignment < len(found.data) and must_be_aligned(isa, instruction)):
            return operand  # what is then assumed of its address holds of no other copy
        return replace(operand, displacement=symbol(found.name, base.width))

    if not instruction.form.vector:
        return instruction
    operands = tuple(map(pooled, instruction.operands))
    if operands == instruction.operands or dataflow(isa, instruction).stores:
        return instruction
    return Instruction(instruction.form, operands)
