"""Whether two functions have the same instructions on every path, however they are laid out."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import Function, Label, reachable
from ..machine import Control, Instruction

# A block, and an index into its instructions.
_Point = tuple[Label, int]


def is_same_code(old: Function, new: Function) -> bool:
    assert old.isa.branching
    opposites = old.isa.branching.opposites
    is_same = old.jump_tables.keys() == new.jump_tables.keys()

    def onward(pair: tuple[_Point, _Point]) -> Iterator[tuple[_Point, _Point]]:
        nonlocal is_same
        (first, next_old), (second, next_new) = _step(old, pair[0]), _step(new, pair[1])
        if first and second and opposites.get(first.form) is second.form:
            next_new.reverse()
        elif first and second and first.form.control is Control.BRANCH:
            is_same &= first.form is second.form
        else:
            is_same &= first == second
        is_same &= [*map(bool, next_old)] == [*map(bool, next_new)]
        yield from ((a, b) for a, b in zip(next_old, next_new, strict=False) if a and b and is_same)

    roots = [((old.entry, 0), (new.entry, 0))]
    for address, table in old.jump_tables.items() if is_same else ():
        other = new.jump_tables[address]
        is_same &= (table.size, table.base, len(table.cases)) == (
            other.size,
            other.base,
            len(other.cases),
        )
        roots += [((a, 0), (b, 0)) for a, b in zip(table.cases, other.cases, strict=False)]
    reachable(roots, onward)
    return is_same


def _step(function: Function, point: _Point) -> tuple[Instruction | None, list[_Point | None]]:
    """Return the next instruction from a point, if there is one, and the points after that."""
    (label, index), seen = point, set()
    while index == len((block := function.blocks[label]).instructions):
        if not block.successors or label in seen:
            return None, [None] * len(block.successors)
        seen.add(label)
        label, index = block.successors[0], 0
    if index < len(block.body):
        return block.body[index], [(label, index + 1)]
    pad = None if block.landing_pad is None else (block.landing_pad, 0)
    successors = [(at, 0) for at in block.successors]
    if block.control is Control.INDIRECT_JUMP:  # the tables' cases are compared by themselves
        return block.terminator, [None] * bool(successors)
    return block.terminator, [*successors, *[pad] * (block.control is Control.CALL)]
