"""Which references to symbols new code may hold, judged by those of the code that it replaces.

A proof takes a symbol for any number, but a linker does not: position-independent code cannot hold
an absolute address, and a 32-bit field must reach its target. Code does not state its code model,
so a symbol is only ever referred to in a way in which the old code refers to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from ..term import Term, leaves, linear_form, to_signed
from ..term.operators import AND, SYMBOL
from .instruction import Address, Instruction, Program
from .isa import Isa
from .pools import POOL

_FIELD_BITS = 32  # where addresses are wider, a linker refuses a value that overflows the field
_SLACK = 1 << 16  # every code model leaves this much room around its symbols


class Reference(NamedTuple):
    """An operand that a linker fills in. Those with equal `kind`s get the same relocation type."""

    kind: tuple[object, ...]
    addend: int
    is_unsigned: bool  # the field is narrower than an address, and zero-extended
    is_pooled: bool


def references(isa: Isa, program: Program) -> frozenset[Reference]:
    """Return the references to symbols in all instructions but jumps and calls."""
    return frozenset(found for each in program for found in _references(isa, each))


def has_room_for_pool(isa: Isa, known: frozenset[Reference]) -> bool:
    """On a 32-bit target a pool's address is absolute, and code may be position-independent."""
    return isa.word > _FIELD_BITS or any(each.is_pooled for each in known)


def links_like(
    isa: Isa, program: Program, known: frozenset[Reference], may_pool: bool = False
) -> bool:
    """Whether `program` links wherever code with the `known` references does.

    With `may_pool` it brings its own constant pool along.
    """

    def covers(old: Reference, new: Reference) -> bool:
        if old.kind != new.kind or isa.word <= _FIELD_BITS:
            return old.kind == new.kind
        # An undefined weak symbol is 0.
        underflows = new.is_unsigned and new.addend < min(old.addend, 0)
        return abs(new.addend - old.addend) <= _SLACK and not underflows

    added = (x for x in references(isa, program) - known if not (may_pool and x.is_pooled))
    return all(any(covers(old, new) for old in known) for new in added)


@lru_cache(maxsize=1 << 14)
def _references(isa: Isa, instruction: Instruction) -> tuple[Reference, ...]:
    operands = () if instruction.form.jumps else instruction.operands
    return tuple(found for operand in operands for found in _in_operand(isa, operand))


def _in_operand(isa: Isa, operand: object) -> Iterator[Reference]:
    address = operand if isinstance(operand, Address) else None
    value = address.displacement if address else operand
    if not isinstance(value, Term) or value.is_const:
        return
    addends, number = linear_form(value)
    if any(term.op is AND for term in addends):
        # A page, or an offset in one, which a linker wants aligned to the size of the access.
        yield Reference((value, address and address.width), 0, False, False)
        return
    for term, factor in addends.items():
        names = [leaf.name for leaf in leaves([term]) if leaf.op is SYMBOL]
        # A whole 64-bit address is relative in a memory operand, and absolute in an immediate.
        is_relative = bool(address) and term.op is SYMBOL and term.width > _FIELD_BITS
        kind: tuple[object, ...] = term, factor, is_relative
        if any(name.upper().endswith(_slot_suffixes(isa)) for name in names):
            # Linkers read the instruction around a reference to a symbol's slot.
            kind += number, address and (bool(address.base), bool(address.index))
        if names:
            yield Reference(
                kind,
                to_signed(number, value.width),
                value.width < isa.word,
                names[0].startswith(POOL),
            )


@cache
def _slot_suffixes(isa: Isa) -> tuple[str, ...]:
    kinds = isa.flow().relocations.values() if isa.flow else ()
    return tuple(kind.suffix.upper() for kind in kinds if kind.slot and kind.suffix)
