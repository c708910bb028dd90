"""Terms that a linker can put in an instruction."""

from __future__ import annotations

from ...machine import ImmediateKind
from ...term import Term, leaves, linear_form, zext
from ...term.operators import CONCAT, EXTRACT, SEXT, SYMBOL


def _field(term: Term) -> Term:
    """What `term` is the extension of, or itself."""
    extends = term.op is SEXT or (term.op is CONCAT and term is zext(term.args[1], term.width))
    return term.args[-1] if extends else term


def _uncut(term: Term) -> Term:
    return term.args[0] if term.op is EXTRACT and not term.value else term


def is_linked(term: Term) -> bool:
    """Whether a term is a symbol plus a constant, or the low bits of that, perhaps extended."""
    addends = linear_form(_uncut(_field(term)))[0]
    return [(_uncut(addend).op, weight) for addend, weight in addends.items()] == [(SYMBOL, 1)]


def is_link_time(term: Term) -> bool:
    """Whether a term depends on one symbol and on nothing else."""
    return [leaf.op for leaf in leaves([term])] == [SYMBOL]


def takes(kind: ImmediateKind, term: Term) -> bool:
    """Whether an immediate of this kind can hold a constant, or a term that a linker fills in."""
    if term.is_const:
        return kind.fits(term.value)
    if kind.knows_symbols or not is_linked(term):
        return kind.knows_symbols and kind.accepts(term)
    field = _field(term)
    return kind.bits == field.width and (field is term or kind.signed == (term.op is SEXT))
