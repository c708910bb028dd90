"""Which jump table each indirect jump goes through.

A compiler may load a table's address far from the jump, so what derives from it is followed
through registers and stack slots.
"""

from __future__ import annotations

from collections.abc import Collection
from operator import or_

from ..ir import Function, Label, dataflow
from ..machine import Address, Control, Instruction, Isa
from ..machine.dataflow import dataflow as effects_of
from ..machine.linkage import Irregular
from ..machine.operands import symbols_of

# Places that hold something of a table: a register's initial term, or an address.
_Taint = frozenset[tuple[object, str]]
_JUMP, _STORED = "jump", "stored"


def tables_by_jump(function: Function, tables: Collection[str]) -> dict[int, str]:
    """Return the table of each reachable jump that has one, by the jump's address."""
    isa, blocks = function.isa, function.blocks
    clobbered = {at.initial for at in isa.convention().clobbered}

    def transfer(label: Label, taint: _Taint) -> _Taint:
        taint = frozenset(pair for pair in taint if pair[0] is not _JUMP)
        for instruction in blocks[label].instructions:
            taint = _after(isa, instruction, taint, tables)
        if blocks[label].control is Control.CALL:
            # gcc keeps values in registers that it knows a callee to leave alone.
            lost = {name for place, name in taint if place in clobbered}
            taint = frozenset(pair for pair in taint if pair[0] not in clobbered)
            taint |= {(_STORED, name) for name in lost}
        return taint

    found: dict[int, str] = {}
    for label, taint in dataflow(function.edges, {function.entry: _Taint()}, transfer, or_).items():
        if blocks[label].control is Control.INDIRECT_JUMP:
            address, leaving = blocks[label].addresses[-1], transfer(label, taint)
            names = [name for place, name in leaving if place is _JUMP]
            is_in_doubt = any(place is _STORED for place, _ in leaving)
            if len(names) > 1 or (not names and is_in_doubt and _may_be_switch(function, label)):
                raise Irregular("it is not clear which table this jump goes through", address)
            found |= dict.fromkeys([address], names[0]) if names else {}
    return found


def _may_be_switch(function: Function, label: Label) -> bool:
    """A jump through a symbol's slot is a tail call."""
    jump = function.blocks[label].terminator
    return jump is not None and not any(symbols_of(jump))


def _after(isa: Isa, instruction: Instruction, taint: _Taint, tables: Collection[str]) -> _Taint:
    named = (each.name.partition("@")[0] for each in symbols_of(instruction))
    sources = {name for name in named if name in tables}
    if not taint and not sources:
        return taint
    effects, operands = effects_of(isa, instruction), instruction.operands
    slots = [each for each in operands if isinstance(each, Address)]
    is_overwritten = effects.waits_idly and operands[:1] == operands[1:]  # as by xor
    read: set[object] = {*effects.inputs, *slots * bool(effects.loads)}
    sources |= {name for place, name in taint if place in read and not is_overwritten}
    written: set[object] = {*effects.outputs, *slots * bool(effects.stores)}
    written -= {at.initial for at in (*isa.flags, isa.stack_pointer)}
    kept = {pair for pair in taint if pair[0] not in written}
    written |= {_STORED} if effects.stores else set()
    written |= {_JUMP} if instruction.form.control is Control.INDIRECT_JUMP else set()
    return frozenset(kept | {(place, name) for place in written for name in sources})
