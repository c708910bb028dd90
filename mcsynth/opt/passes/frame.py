"""Taking a function's frame apart into slots, and building one for the slots that are left.

In between, the stack pointer stays as it is at the entry, and no register is saved.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...ir import (
    Block,
    Contract,
    Function,
    KnownValues,
    Label,
    Signature,
    entry_value,
    known_values,
)
from ...machine import Address, Control, Instruction, Isa, Location, Operand, Program
from ...machine.idioms import move, pops, pushes, stack_step
from ...machine.liveness import inputs_of, written_by
from ...term import const
from .branches import merge_blocks
from .copies import remove_dead_code
from .operands import is_slot, low_part, operand_roles, refitted, with_slots

_PAGE = 4096  # bytes. A deeper frame may need probes.


class _Irregular(Exception):
    """The function uses its stack in a way that slots cannot express."""


class _Use(NamedTuple):
    start: int
    width: int
    is_write: bool
    takes_register: bool


@dataclass(frozen=True)
class VirtualFrame:
    """A `function` whose frame is slots, or else addresses that count from the entry's stack."""

    function: Function
    contract: Contract
    isa: Isa  # without slots
    offsets: Mapping[Location, int]  # of each slot
    passed: range  # the bytes that callees may take as arguments, which keep their places

    @property
    def movable(self) -> set[Location]:
        return {x for x, start in self.offsets.items() if start < 0 and start not in self.passed}

    def is_empty_in(self, function: Function) -> bool:
        """Whether a version of the function has left no slot that a register could hold."""
        operands = (x for each in _instructions(function) for x in each.operands)
        return self.movable.isdisjoint(x.whole for x in operands if isinstance(x, Location))

    def materialized(self, function: Function) -> Function | None:
        """Return a version of the function with a real frame, if its instructions allow one."""
        isa, convention, word = self.isa, self.contract.convention, self.isa.word // 8
        written = {at for each in _instructions(function) for at in written_by(function.isa, each)}
        saved = [at for at in isa.registers if at in written and at in convention.preserved]
        places = (self._place(x) for each in _instructions(function) for x in each.operands)
        spans = [self.passed] * bool(self.passed) + [x for x in places if x and x.start < 0]
        calls = any(block.control is Control.CALL for block in function.blocks.values())
        pushed, alignment = -word * len(saved), convention.stack_alignment
        is_aligned = self.passed or any(len(span) > word for span in spans)
        shift = pushed - max((span.stop for span in spans), default=pushed)
        shift -= shift % (alignment if is_aligned else word)
        level = min((span.start + shift for span in spans), default=pushed)
        if self.passed and level != self.passed.start + shift:
            return None
        if not calls:
            level = min(pushed, (level + convention.red_zone) // word * word)
        elif not self.passed:
            level -= (level - word) % alignment

        def real(instruction: Instruction, level: int) -> Instruction:
            operands = tuple(
                _address(isa, x.width, at.start + shift * (at.start < 0) - level)
                if (at := self._place(x))
                else x
                for x in instruction.operands
            )
            return _refitted(isa, instruction, operands)

        opening = (*(next(pushes(isa, at)) for at in saved), *_stepped(isa, level - pushed))
        closing = (*_stepped(isa, pushed - level), *(next(pops(isa, at)) for at in reversed(saved)))
        try:
            blocks = {
                label: replace(
                    block,
                    body=(*(real(each, level) for each in block.body), *closing * block.is_exit),
                    terminator=block.terminator
                    and real(block.terminator, level * (not block.is_exit)),
                )
                for label, block in function.blocks.items()
            }
        except _Irregular:
            return None
        return _with_prologue(replace(function, isa=isa, blocks=blocks), opening)

    def _place(self, operand: Operand) -> range | None:
        if isinstance(operand, Location) and is_slot(operand):
            start = self.offsets[operand.whole]
        elif isinstance(operand, Address) and operand.base is self.isa.stack_pointer:
            start = operand.displacement.signed
        else:
            return None
        return range(start, start + operand.width // 8)


def virtual_frame(function: Function, contract: Contract) -> VirtualFrame | None:
    """Return None unless each use of the frame is an access at a known offset."""
    isa, states = function.isa, known_values(function, contract)
    if contract.convention.link_register:
        return None
    try:
        saves: dict[int, bool] = {}
        blocks = {at: _flat(x, states[at], saves) for at, x in function.blocks.items()}
        saved = {at + byte for at in saves if saves[at] for byte in range(isa.word // 8)}
        passed = _passed(function, contract, states, saved)
        flat = replace(function, blocks=blocks)
        frame = _with_slots(flat, contract, passed)
    except _Irregular:
        return None
    pruned = remove_dead_code(frame.function, frame.contract)
    if any(_takes_address(frame.function.isa, each) for each in _instructions(pruned)):
        return None
    return replace(frame, function=pruned)


def _flat(block: Block, state: KnownValues, saves: dict[int, bool]) -> Block:
    """Return the block with no change to the stack pointer, and note the slots that only save."""
    isa, stack, flat = state.isa, state.isa.stack_pointer, list[Instruction]()
    preserved = {entry_value(at) for at in isa.convention().preserved}
    for instruction in block.instructions:
        cpu, before, state = state.cpu(), state, state.after(instruction)
        operands = tuple(
            _address(isa, x.width, start)
            if isinstance(x, Address)
            and x.width
            and (start := before.frame_offset(cpu.address(x))) is not None
            else x
            for x in instruction.operands
        )
        cpu.run([instruction])
        starts = [before.frame_offset(each.address) for each in cpu.accesses]
        writes = (start for start, each in zip(starts, cpu.accesses, strict=True) if each.writes)
        for start, value in zip(writes, cpu.stored_values, strict=True):
            if start is not None:
                saves[start] = saves.get(start, True) and value in preserved
        level = state.stack_level
        if (
            level is None
            or level < -_PAGE
            or (block.is_exit and instruction is block.terminator and before.stack_level)
        ):
            raise _Irregular
        if instruction is block.terminator or stack not in written_by(isa, instruction):
            flat.append(_refitted(isa, instruction, operands))
        elif instruction.form.opaque or len(starts) > 1:
            raise _Irregular
        elif starts and (start := starts[0]) is not None:
            slot = _address(isa, 8 * cpu.accesses[0].size, start)
            loaded = [at for at in written_by(isa, instruction) if at is not stack]
            flat.append(
                _moved(isa, *(slot, operands[0]) if cpu.stored_values else (loaded[0], slot))
            )
        elif starts:
            raise _Irregular
    terminator = flat.pop() if block.terminator else None
    return replace(block, body=tuple(flat), terminator=terminator)


def _passed(
    function: Function, contract: Contract, states: Mapping[Label, KnownValues], saved: set[int]
) -> range:
    """Return the bytes that callees may take as arguments, if all calls have them in one place."""
    areas = []
    for label, block in function.blocks.items():
        if block.terminator and block.control is Control.CALL:
            callee, level = (
                contract.signature(block.terminator),
                states[label].after(*block.body).stack_level,
            )
            if level is None or callee.pops != 0:
                raise _Irregular
            if callee.stack_bytes is None:
                areas.append(range(level, max({*range(level, 0)} - saved, default=level - 1) + 1))
            else:
                areas.append(
                    range(level, level + contract.convention.home_area + callee.stack_bytes)
                )
    if len(starts := {area.start for area in areas if area}) > 1:
        raise _Irregular
    return range(starts.pop(), max(area.stop for area in areas if area)) if starts else range(0)


def _with_slots(function: Function, contract: Contract, passed: range) -> VirtualFrame:
    """Make a slot of each part of the frame that is always accessed as a register would be."""
    isa, stack = function.isa, function.isa.stack_pointer
    uses = {use for each in _instructions(function) for use in _uses(isa, each)}
    widths = {start: max(x.width for x in uses if x.start == start) for start, *_ in uses}
    for use in uses:
        part = low_part(isa, isa.registers[0], use.width)
        overlapped = [at for at, width in widths.items() if at < use.start < at + width // 8]
        loses_rest = use.is_write and part and part.clears_parent and use.width < widths[use.start]
        if overlapped or loses_rest or not use.takes_register:
            widths |= {at: -abs(widths[at]) for at in (use.start, *overlapped)}
    regular = sorted(start for start, width in widths.items() if width > 0)
    wide = with_slots(isa, -(-len(regular) // 8) * 8)
    slots = dict(zip(regular, wide.registers[len(isa.registers) :], strict=False))

    def virtual(instruction: Instruction) -> Instruction:
        operands = tuple(
            low_part(wide, slots[x.displacement.signed], x.width) or x
            if isinstance(x, Address)
            and x.base is stack
            and x.width
            and not x.index
            and x.displacement.signed in slots
            else x
            for x in instruction.operands
        )
        return _refitted(wide, instruction, operands)

    def taking_slots(callee: Signature) -> Signature:
        has_tail = any(block.is_tail_call for block in function.blocks.values())
        given = [x for at, x in slots.items() if at in passed]
        passed_on = [x for at, x in slots.items() if at > 0 and has_tail]
        return (
            callee
            if callee.stack_bytes == 0
            else replace(
                callee,
                arguments=(*callee.arguments, *given, *passed_on),
                clobbered=(*callee.clobbered, *given),
            )
        )

    blocks = {at: replace(x, body=tuple(map(virtual, x.body))) for at, x in function.blocks.items()}
    calls = (x.terminator for x in blocks.values() if x.control is Control.CALL or x.is_tail_call)
    signatures = {x.operands[0]: taking_slots(contract.signature(x)) for x in calls if x}
    live = {at: x for at, x in contract.live_out.items() if at not in contract.convention.preserved}
    return VirtualFrame(
        replace(function, isa=wide, blocks=blocks),
        replace(contract, live_out=live, signatures=signatures),
        isa,
        {slot: start for start, slot in slots.items()},
        passed,
    )


def _uses(isa: Isa, instruction: Instruction) -> Iterator[_Use]:
    operands, form = instruction.operands, instruction.form
    for position, operand in enumerate(operands):
        if isinstance(operand, Address) and operand.base is isa.stack_pointer and operand.width:
            is_plain = not form.opaque and not form.synchronizes and form.control is Control.NEXT
            wide = with_slots(isa, 8)
            slot = low_part(wide, wide.registers[-1], operand.width) if is_plain else None
            fits = slot and refitted(
                wide, instruction, (*operands[:position], slot, *operands[position + 1 :])
            )
            is_write = is_plain and operand_roles(isa, form)[position][1]
            yield _Use(operand.displacement.signed, operand.width, is_write, bool(fits))


def _takes_address(isa: Isa, instruction: Instruction) -> bool:
    """Whether it uses the stack pointer for anything but an access at a known offset."""
    stack, addresses = (
        isa.stack_pointer,
        [x for x in instruction.operands if isinstance(x, Address)],
    )
    in_frame = [each for each in addresses if each.base is stack]
    if in_frame or instruction.form.control is not Control.NEXT:
        named = any(isinstance(x, Location) and x.whole is stack for x in instruction.operands)
        return named or any(x.index or not x.width or not x.displacement.is_const for x in in_frame)
    return stack in inputs_of(isa, instruction)


def _with_prologue(function: Function, prologue: Program) -> Function:
    """A mark for indirect calls stays first."""
    first, label = function.blocks[function.entry], function.unused_label
    marks = [x for x in first.body[:1] if x.form.mnemonic == function.isa.toolchain.landing_text]
    blocks = {label: Block((*marks, *prologue), (function.entry,)), **function.blocks}
    blocks[function.entry] = replace(first, body=first.body[len(marks) :])
    return merge_blocks(replace(function, blocks=blocks, entry=label))


def _instructions(function: Function) -> Iterator[Instruction]:
    return (each for block in function.blocks.values() for each in block.instructions)


def _address(isa: Isa, width: int, start: int) -> Address:
    return Address(width, const(start, isa.word), isa.stack_pointer)


def _stepped(isa: Isa, distance: int) -> Program:
    return (stack_step(isa, distance),) if distance else ()


def _moved(isa: Isa, to: Operand, source: Operand) -> Instruction:
    if not (found := move(isa, to, source)):
        raise _Irregular
    return found


def _refitted(isa: Isa, like: Instruction, operands: tuple[Operand, ...]) -> Instruction:
    is_fixed = like.form.opaque or like.form.control is not Control.NEXT
    if not (
        found := Instruction(like.form, operands) if is_fixed else refitted(isa, like, operands)
    ):
        raise _Irregular
    return found
