"""Copy propagation and the removal of dead code, across blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...ir import Block, Contract, Function, Label, Liveness, dataflow, live_sets
from ...machine import Address, Control, Instruction, Isa, Location, Operand
from ...machine.liveness import written_by
from ...machine.operands import same_part
from .operands import copy_of, is_pure, is_slot, operand_roles, refitted

# Each pair is a copy that still holds: its destination, and its source.
_Copies = frozenset[tuple[Location, Location]]


def remove_dead_code(function: Function, contract: Contract) -> Function:
    """Remove what changes nothing that is live. Every access and every possible fault stays."""
    isa, sets, liveness = function.isa, live_sets(function.isa), Liveness.of(function, contract)

    def is_needed(instruction: Instruction, live: int) -> bool:
        copy = copy_of(isa, instruction)
        kept = sets.of(copy[:1]) if copy and copy[0] is copy[1] else 0
        changes = sets.transfer(instruction).written & ~kept & live
        return bool(changes) or not is_pure(isa, instruction)

    def pruned(label: Label, block: Block) -> Block:
        pairs = zip(block.body, liveness.throughout(label)[1:], strict=False)
        return replace(block, body=tuple(each for each, live in pairs if is_needed(each, live)))

    return function.with_blocks({at: pruned(at, block) for at, block in function.blocks.items()})


def propagate_copies(function: Function, contract: Contract) -> Function:
    """Read each value from the register that it was copied from, and not from a slot.

    Where slots stand for the frame, this forwards stores to loads.
    """
    isa, changed = function.isa, dict[Label, Block]()

    def through(label: Label, copies: _Copies) -> _Copies:
        if not (block := function.blocks.get(label)):
            return copies
        body = []
        for original in block.body:
            instruction = _reading_sources(isa, original, copies)
            body.append(instruction)
            # The facts come from the original too, so that fewer on entry never mean more here.
            made = {x for each in (original, instruction) if (x := copy_of(isa, each))}
            copies = _surviving(copies, written_by(isa, original))
            copies |= {pair for pair in made if pair[0].whole is not pair[1].whole}
        changed[label] = replace(block, body=tuple(body))
        if block.terminator:
            copies = _surviving(copies, written_by(isa, block.terminator))
        if block.terminator and block.control is Control.CALL:
            callee = contract.signature(block.terminator)
            copies = _surviving(copies, callee.clobbered + callee.maybe_clobbered)
        return copies

    dataflow(function.edges, {function.entry: _Copies()}, through, frozenset.intersection)
    return function.with_blocks(changed)


def _surviving(copies: _Copies, written: Iterable[Location]) -> _Copies:
    lost = {at.whole for at in written}
    return frozenset(x for x in copies if x[0].whole not in lost and x[1].whole not in lost)


def _reading_sources(isa: Isa, instruction: Instruction, copies: _Copies) -> Instruction:
    if instruction.form.opaque or not copies:
        return instruction
    for position, (_, is_written) in enumerate(operand_roles(isa, instruction.form)):
        operands = instruction.operands
        for other in _equals(isa, operands[position], copies, is_written):
            changed = (*operands[:position], other, *operands[position + 1 :])
            if fitted := refitted(isa, instruction, changed):
                instruction = fitted
                break
    return instruction


def _equals(isa: Isa, operand: Operand, copies: _Copies, is_written: bool) -> Iterator[Operand]:
    """Yield better operands with the same value."""
    if isinstance(operand, Address):
        base, index = (
            next(_sources(isa, part, copies), part) if part else None
            for part in (operand.base, operand.index)
        )
        if (base, index) != (operand.base, operand.index):
            yield replace(operand, base=base, index=index)
    elif isinstance(operand, Location) and not is_written:
        yield from _sources(isa, operand, copies)


def _sources(isa: Isa, read: Location, copies: _Copies) -> Iterator[Location]:
    for pair in sorted(copies, key=repr):
        for copy, source in (pair, pair[::-1]) if is_slot(read) else (pair,):
            is_covered = read.whole is copy.whole and not read.mask & ~copy.mask
            if is_covered and not is_slot(source) and source.whole is not isa.stack_pointer:
                yield same_part(read, source.whole, isa)
