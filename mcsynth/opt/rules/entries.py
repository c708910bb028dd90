"""A search result as the rule cache stores it: a rule, in the encoding of packs.

Such a rule is a guess that nobody has proved. It is tried only on code with the same key.
"""

from __future__ import annotations

from typing import Any

from ...machine import Address, Program
from ...machine.liveness import written_by
from ...machine.operands import mapped, registers_of, renaming
from ...term import Term
from .constants import Expression, built, number
from .encoding import decode_rule, encode_rule, form_numbers
from .keys import Numbering
from .matching import apply_rule
from .migration import replacement_in_rows
from .pack import VERSION
from .rule import Rule, Slot, with_slots

_LONGEST = 4096  # instructions on either side


def entry_for(numbering: Numbering, new: Program, *, exact: bool = False) -> object:
    """Return the JSON for replacing the numbered code. An `exact` entry keeps all registers."""
    if not all(each.form in form_numbers(numbering.isa) for each in numbering.program + new):
        return _as_text(numbering, new)
    try:
        record = encode_rule(_rule(numbering, new, exact), _LONGEST)
    except ValueError:  # it names a symbol that the old code lacks
        return ""
    return f"{VERSION}:{len(numbering.isa.forms)}:{record:x}"


def replacement_in(numbering: Numbering, entry: Any) -> Program:
    """Return what an entry makes of the numbered code. A bad one raises any of several errors."""
    if isinstance(entry, list):
        return replacement_in_rows(numbering, entry)
    if isinstance(entry, dict):
        return _from_text(numbering, entry)
    version, forms, record = entry.split(":")
    rule = decode_rule(numbering.isa, int(forms), int(record, 16), _LONGEST)
    new = apply_rule(rule, numbering.program, numbering.live)
    if int(version) != VERSION or new is None:
        raise ValueError("the entry is not for this code")
    return new


def _as_text(numbering: Numbering, new: Program) -> dict[str, object]:
    """Vector forms have no numbers, so their code is kept as text, with its registers' names."""
    text = "".join(numbering.isa.codec.format(each) + "\n" for each in new)
    return {"version": VERSION, "text": text, "registers": [at.name for at in numbering.registers]}


def _from_text(numbering: Numbering, entry: dict[str, Any]) -> Program:
    isa, text = numbering.isa, "\n".join([*numbering.isa.toolchain.preamble, entry["text"]])
    if entry["version"] != VERSION:
        raise ValueError("the entry is of another version")
    old = isa.named(entry["registers"], vectors=True)
    register = renaming(isa, dict(zip(old, numbering.registers, strict=False)))
    return tuple(mapped(each, register) for each in isa.codec.parse(text, "").program)


def _rule(numbering: Numbering, new: Program, exact: bool) -> Rule:
    isa, old, slots = numbering.isa, numbering.program, list[Slot]()
    before, after = (with_slots(side, slots, symbols=True) for side in (old, new))
    operands = (x for each in old + new for x in each.operands if _has_slot(x))
    filling: dict[Slot, Expression] = {}
    free: dict[int, Expression] = {}
    for slot, operand in zip(slots, operands, strict=True):
        if not (near := numbering.near(operand)):
            if not slot.example.is_const:
                raise ValueError("the symbol is unknown")
            filling[slot] = number(slot.example)
        else:
            first = free.setdefault(near[0], Expression(slot.variable))
            filling[slot] = built("{} + {}", first, near[1]) if near[1] else first
    named = dict.fromkeys(at.whole for each in old + new for at in registers_of(each))
    written = (at for each in old + new for at in written_by(isa, each))
    symbolic = tuple(at for at in named if at in numbering.registers and not exact)
    return Rule(
        isa,
        before,
        after,
        tuple(slots),
        filling,
        dead={} if exact else {at: at.mask & ~numbering.live.get(at, 0) for at in written},
        registers=symbolic,
        fixed=frozenset({*named, *numbering.pinned}.intersection(isa.registers) - {*symbolic}),
        frame=frozenset(),
        has_red_zone=False,
    )


def _has_slot(operand: object) -> bool:
    if isinstance(operand, Address):
        return not operand.displacement.is_const or bool(operand.displacement.value)
    return isinstance(operand, Term)
