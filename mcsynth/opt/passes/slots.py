"""Taking a function's frame apart into slots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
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
from ...machine import Address, Control, Cpu, Instruction, Isa, Location, Operand, Program
from ...machine.cpu import BlockCpu
from ...machine.idioms import move
from ...machine.liveness import inputs_of, written_by
from ...term import Term
from .copies import remove_dead_code
from .frame import NotExpressible, VirtualFrame, frame_address, with_frame
from .operands import low_part, operand_roles, refitted, with_slots

_PAGE = 4096  # bytes. A deeper frame may need probes.
_SLOTS_AT_A_TIME = 8  # so that functions share targets, and with them their caches


class _Use(NamedTuple):
    start: int
    width: int
    is_write: bool
    takes_register: bool


def virtual_frame(function: Function, contract: Contract) -> VirtualFrame | None:
    """Return None unless each use of the frame is an access at a known offset."""
    isa, states = function.isa, known_values(function, contract)
    flattener = _Flattener(isa, contract)
    try:
        blocks = {at: flattener.block(x, states[at]) for at, x in function.blocks.items()}
        passed = _passed(function, contract, states, flattener.saved_bytes)
        frame = _with_slots(_widened(replace(function, blocks=blocks), passed), contract, passed)
    except NotExpressible:
        return None
    pruned = remove_dead_code(frame.function, frame.contract)
    if any(_takes_address(pruned.isa, each) for each in pruned.instructions):
        return None
    return replace(frame, function=pruned)


def _temporary(isa: Isa) -> Location:
    """Return the slot through which a push copies memory. It is the first, and has no bytes."""
    return with_slots(isa, _SLOTS_AT_A_TIME).registers[len(isa.registers)]


class _Flattener:
    """Makes addresses count from the entry's stack pointer, and drops all steps of that."""

    def __init__(self, isa: Isa, contract: Contract) -> None:
        self._isa, self._preserved = isa, {*map(entry_value, contract.convention.restored)}
        self._link = contract.convention.link_register
        self._only_saves: dict[int, bool] = {}

    @property
    def saved_bytes(self) -> set[int]:
        """Return the bytes that hold nothing but a register that is saved for the caller."""
        starts = (start for start, only_saves in self._only_saves.items() if only_saves)
        return {start + byte for start in starts for byte in range(self._isa.word // 8)}

    def block(self, block: Block, state: KnownValues) -> Block:
        body: Program = ()
        for instruction in block.body:
            body += self._flat(instruction, state)
            state = state.after(instruction)
            if state.stack_level is None or state.stack_level < -_PAGE:
                raise NotExpressible
        if block.is_exit and state.stack_level:
            raise NotExpressible
        last = block.terminator and self._rebased(block.terminator, state)
        return replace(block, body=body, terminator=last)

    def _rebased(self, instruction: Instruction, state: KnownValues) -> Instruction:
        def rebased(operand: Operand) -> Operand:
            if not isinstance(operand, Address) or not operand.width:
                return operand
            start = state.frame_offset(state.cpu().address(operand))
            return operand if start is None else frame_address(self._isa, operand.width, start)

        return with_frame(self._isa, instruction, tuple(map(rebased, instruction.operands)))

    def _flat(self, instruction: Instruction, state: KnownValues) -> Program:
        isa, cpu = self._isa, state.cpu().run([instruction])
        stores = (state.frame_offset(each.address) for each in cpu.accesses if each.writes)
        for start, value in zip(stores, cpu.stored_values, strict=True):
            if start is not None:
                is_save = value in self._preserved
                self._only_saves[start] = self._only_saves.get(start, True) and is_save
        starts = [(state.frame_offset(each.address), 8 * each.size) for each in cpu.accesses]
        slots = [frame_address(isa, width, start) for start, width in starts if start is not None]
        if self._link and slots and not instruction.form.opaque:
            return tuple(self._single_accesses(instruction, cpu, slots))
        if self._link and instruction.form.opaque and self._link in written_by(isa, instruction):
            raise NotExpressible  # it signs the return address, or makes a call of its own
        rebased, changed = self._rebased(instruction, state), [*written_by(isa, instruction)]
        if isa.stack_pointer not in changed:
            return (rebased,)
        if not cpu.accesses and not instruction.form.opaque:
            return ()
        # It is a push or a pop, whose own access comes last.
        start = state.frame_offset(cpu.accesses[-1].address) if cpu.accesses else None
        if start is None or instruction.form.opaque or len(changed) > 2:
            raise NotExpressible
        slot = frame_address(isa, 8 * cpu.accesses[-1].size, start)
        if loaded := [at for at in changed if at is not isa.stack_pointer]:
            return (self._move(loaded[0], slot),)
        if state.frame_offset(cpu.peek(isa.stack_pointer)) != start:
            raise NotExpressible
        if isinstance(source := rebased.operands[0], Address):
            return self._move(_temporary(isa), source), self._move(slot, _temporary(isa))
        return (self._move(slot, source),)

    def _single_accesses(
        self, instruction: Instruction, cpu: Cpu, slots: Sequence[Address]
    ) -> Iterator[Instruction]:
        """Split a pair, and leave out any step of the stack and the saving of the link register."""
        isa, alone = self._isa, BlockCpu(self._isa).run([instruction])
        named = [each for each in instruction.operands if isinstance(each, Location)]
        updated = alone.written.keys() - {each.whole for each in named}
        if updated - {isa.stack_pointer} or not (alone.stored_values or len(named) == len(slots)):
            raise NotExpressible
        sources: dict[Term, Operand] = {each.initial: each for each in named}
        data = [sources.get(value, value) for value in alone.stored_values] or named
        values = cpu.stored_values or [cpu.peek(each) for each in named]
        for slot, operand, value in zip(slots, data, values, strict=True):
            if self._link and operand is self._link and value is entry_value(self._link):
                continue
            # Only the final frame shows whether an offset can be encoded.
            near = frame_address(isa, slot.width, 0)
            found = move(isa, near, operand) if alone.stored_values else move(isa, operand, near)
            if not found and len(slots) == 1 and not updated:  # it extends or truncates
                found = refitted(isa, instruction, (*named, near))
            if not found:
                raise NotExpressible
            yield Instruction(found.form, tuple(slot if x == near else x for x in found.operands))

    def _move(self, to: Operand, source: Operand) -> Instruction:
        real = (self._isa.registers[0] if x is _temporary(self._isa) else x for x in (to, source))
        if not (found := move(self._isa, *real)):
            raise NotExpressible
        return Instruction(found.form, (to, source))


def _passed(
    function: Function, contract: Contract, states: Mapping[Label, KnownValues], saved: set[int]
) -> range:
    """Return the bytes that callees may take as arguments, if all calls have them in one place."""
    areas = []
    for label, block in function.blocks.items():
        if not block.terminator or block.control is not Control.CALL:
            continue
        callee = contract.signature(block.terminator)
        level = states[label].after(*block.body).stack_level
        if level is None or callee.pops != 0:
            raise NotExpressible
        if callee.stack_bytes is None:
            end = max({*range(level, 0)} - saved, default=level - 1) + 1
        else:
            end = level + contract.convention.home_area + callee.stack_bytes
        areas += [range(level, end)] * (level < end)
    if len({area.start for area in areas}) > 1:
        raise NotExpressible
    return max(areas, key=len, default=range(0))


def _widened(function: Function, passed: range) -> Function:
    """Give each narrow variable the width of a register, so that it can become a slot."""
    isa = function.isa
    if not isa.flow or not (widened_access := isa.flow().widened_access):
        return function
    uses = {each: use for each in function.instructions for use in _uses(isa, each)}
    spans = {range(use.start, use.start + use.width // 8) for use in uses.values()}
    lowest, places = min((span.start for span in spans), default=0), dict[int, Address]()
    for span in sorted(spans, key=lambda span: span.start):
        is_alone = sum(x.start < span.stop and span.start < x.stop for x in spans) == 1
        if not is_alone or span.start >= 0 or span.start in passed:
            continue
        place = frame_address(isa, 8 * len(span), span.start)
        if not low_part(isa, isa.registers[0], place.width):  # it needs more room, below the rest
            lowest -= isa.word // 8
            place = frame_address(isa, place.width, lowest)
            users = (each for each, use in uses.items() if use.start == span.start)
            if passed or not all(widened_access(each, place) for each in users):
                continue
        places[span.start] = place

    def widened(instruction: Instruction) -> Program:
        place = places.get(uses[instruction].start) if instruction in uses else None
        return (place and widened_access(instruction, place)) or (instruction,)

    bodies = {at: chain(*map(widened, x.body)) for at, x in function.blocks.items()}
    return function.with_blocks(
        {at: replace(function.blocks[at], body=tuple(body)) for at, body in bodies.items()}
    )


def _with_slots(function: Function, contract: Contract, passed: range) -> VirtualFrame:
    isa, starts = function.isa, [-2 * _PAGE, *_regular(function)]
    wide = with_slots(isa, -(-len(starts) // _SLOTS_AT_A_TIME) * _SLOTS_AT_A_TIME)
    slots = dict(zip(starts, wide.registers[len(isa.registers) :], strict=False))

    def operand(old: Operand) -> Operand:
        if not isinstance(old, Address) or old.base is not isa.stack_pointer or old.index:
            return old
        slot = slots.get(old.displacement.signed)
        return (slot and low_part(wide, slot, old.width)) or old

    def virtual(block: Block) -> Block:
        body = (with_frame(wide, x, tuple(map(operand, x.operands))) for x in block.body)
        return replace(block, body=tuple(body))

    def taking_slots(callee: Signature) -> Signature:
        if callee.stack_bytes == 0:
            return callee
        given = tuple(slot for start, slot in slots.items() if start in passed)
        passed_on = tuple(slot for start, slot in slots.items() if start >= 0 and tail_calls)
        arguments = callee.arguments + given + passed_on
        return replace(callee, arguments=arguments, clobbered=callee.clobbered + given)

    blocks = {label: virtual(block) for label, block in function.blocks.items()}
    tail_calls = [block.terminator for block in blocks.values() if block.is_tail_call]
    calls = [block.terminator for block in blocks.values() if block.control is Control.CALL]
    signatures = {
        x.operands[0]: taking_slots(contract.signature(x)) for x in calls + tail_calls if x
    }
    live = {at: x for at, x in contract.live_out.items() if at not in contract.convention.preserved}
    pointer = contract.convention.frame_pointer
    has_record = any(at is pointer for x in function.instructions for at in written_by(isa, x))
    convention = replace(contract.convention, frame_pointer=None)
    return VirtualFrame(
        replace(function, isa=wide, blocks=blocks),
        replace(contract, convention=convention, live_out=live, signatures=signatures),
        isa,
        {slot: start for start, slot in slots.items()},
        passed,
        pointer if has_record else None,
    )


def _regular(function: Function) -> list[int]:
    """Return where each part of the frame starts that is always accessed as a register would be."""
    isa = function.isa
    uses = {use for each in function.instructions for use in _uses(isa, each)}
    widths = {use.start: use.width for use in sorted(uses, key=lambda use: use.width)}
    irregular: set[int] = set()
    for use in uses:
        part = low_part(isa, isa.registers[0], use.width)
        overlapped = [at for at, width in widths.items() if at < use.start < at + width // 8]
        loses_rest = use.is_write and part and part.clears_parent and use.width < widths[use.start]
        if overlapped or loses_rest or not use.takes_register:
            irregular.update(overlapped, [use.start])
    return sorted(widths.keys() - irregular)


def _uses(isa: Isa, instruction: Instruction) -> Iterator[_Use]:
    operands, form = instruction.operands, instruction.form
    is_plain = not form.opaque and not form.synchronizes and form.control is Control.NEXT
    wide = with_slots(isa, _SLOTS_AT_A_TIME)
    for position, operand in enumerate(operands):
        if isinstance(operand, Address) and operand.base is isa.stack_pointer and operand.width:
            slot = low_part(wide, wide.registers[-1], operand.width) if is_plain else None
            before, after = operands[:position], operands[position + 1 :]
            fits = slot and refitted(wide, instruction, (*before, slot, *after))
            is_write = is_plain and operand_roles(isa, form)[position][1]
            yield _Use(operand.displacement.signed, operand.width, is_write, bool(fits))


def _takes_address(isa: Isa, instruction: Instruction) -> bool:
    """Whether it uses the stack pointer for anything but an access at a known offset."""
    stack, operands = isa.stack_pointer, instruction.operands
    in_frame = [each for each in operands if isinstance(each, Address) and each.base is stack]
    if not in_frame and instruction.form.control is Control.NEXT:
        return stack in inputs_of(isa, instruction)
    is_named = any(isinstance(each, Location) and each.whole is stack for each in operands)
    return is_named or any(x.index or not x.width or not x.displacement.is_const for x in in_frame)
