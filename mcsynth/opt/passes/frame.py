"""A function whose frame has been taken apart into slots, and building a real frame for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...errors import InputError
from ...ir import Block, Contract, Function
from ...machine import Address, Control, Instruction, Isa, Location, Operand, Program
from ...machine.idioms import pops, pushes, stack_step
from ...machine.liveness import written_by
from ...term import const
from .branches import merge_blocks
from .operands import is_slot, refitted


class NotExpressible(Exception):
    """The function uses its stack in a way that slots, or the target's forms, cannot express."""


class _Layout(NamedTuple):
    """Offsets count from the stack pointer at the entry."""

    saved: list[Location]  # pushed first
    shift: int  # by which the function's own bytes move
    level: int  # of the stack pointer, between the prologue and an epilogue


@dataclass(frozen=True)
class VirtualFrame:
    """In `function` the stack pointer stays as it is at the entry, and no register is saved.

    A part of the frame is a slot, which is a register to every pass, or else stays an address.
    """

    function: Function
    contract: Contract
    isa: Isa  # without slots
    offsets: Mapping[Location, int]  # of each slot
    passed: range  # the bytes that callees may take as arguments, which keep their order
    frame_pointer: Location | None  # if the old frame has a record, the new one gets one too

    @property
    def movable(self) -> set[Location]:
        """Return the slots that a register may replace."""
        return {x for x, start in self.offsets.items() if start < 0 and start not in self.passed}

    def is_empty_in(self, function: Function) -> bool:
        """Whether a version of the function has left no slot that a register could hold."""
        operands = (x for each in function.instructions for x in each.operands)
        return self.movable.isdisjoint(x.whole for x in operands if isinstance(x, Location))

    def materialized(self, function: Function) -> Function | None:
        """Return a version of the function with a real frame, if its instructions allow one."""
        isa = self.isa
        try:
            layout = self._layout(function)
            prologue, epilogue = _frame_code(isa, layout)
            blocks = {at: self._block(x, layout, epilogue) for at, x in function.blocks.items()}
        except (NotExpressible, InputError):
            return None
        return _with_prologue(replace(function, isa=isa, blocks=blocks), prologue)

    def _layout(self, function: Function) -> _Layout:
        """What is left of the frame moves as one piece, up to the saved registers."""
        convention, word = self.contract.convention, self.isa.word // 8
        written = {at for each in function.instructions for at in written_by(function.isa, each)}
        saved = [at for at in self.isa.registers if at in written and at in convention.restored]
        calls = any(block.control is Control.CALL for block in function.blocks.values())
        link = convention.link_register
        if link and calls:
            saved = [*dict.fromkeys(filter(None, [self.frame_pointer, link, *saved]))]
        used = (self._span(x) for each in function.instructions for x in each.operands)
        spans = [span for span in (self.passed, *used) if span and span.start < 0]
        pushed, alignment = -word * len(saved), convention.stack_alignment
        pushed -= pushed % alignment if link else 0
        needs_alignment = self.passed or any(len(span) > word for span in spans)
        shift = pushed - max((span.stop for span in spans), default=pushed)
        shift -= shift % (alignment if needs_alignment else word)
        level = min((span.start + shift for span in spans), default=pushed)
        if self.passed and level != self.passed.start + shift:
            raise NotExpressible
        if link:
            level -= level % alignment
        elif not calls:
            level = min(pushed, (level + convention.red_zone) // word * word)
        elif not self.passed:
            level -= (level - word) % alignment
        return _Layout(saved, shift, level)

    def _block(self, block: Block, layout: _Layout, epilogue: Program) -> Block:
        def real(instruction: Instruction, level: int) -> Instruction:
            def operand(old: Operand) -> Operand:
                if not (span := self._span(old)):
                    return old
                start = span.start + (layout.shift if span.start < 0 else 0)
                return frame_address(self.isa, old.width, start - level)

            return with_frame(self.isa, instruction, tuple(map(operand, instruction.operands)))

        body = tuple(real(each, layout.level) for each in block.body)
        last = block.terminator and real(block.terminator, 0 if block.is_exit else layout.level)
        return replace(block, body=body + epilogue if block.is_exit else body, terminator=last)

    def _span(self, operand: Operand) -> range | None:
        """Return the bytes of the frame that an operand stands for."""
        if isinstance(operand, Location) and is_slot(operand):
            start = self.offsets[operand.whole]
        elif isinstance(operand, Address) and operand.base is self.isa.stack_pointer:
            start = operand.displacement.signed
        else:
            return None
        return range(start, start + operand.width // 8)


def frame_address(isa: Isa, width: int, start: int) -> Address:
    return Address(width, const(start, isa.word), isa.stack_pointer)


def with_frame(isa: Isa, like: Instruction, operands: tuple[Operand, ...]) -> Instruction:
    """Return an instruction whose operands in the frame have been replaced."""
    if like.form.opaque or like.form.control is not Control.NEXT:
        return Instruction(like.form, operands)
    if not (found := refitted(isa, like, operands)):
        raise NotExpressible
    return found


def _frame_code(isa: Isa, layout: _Layout) -> tuple[Program, Program]:
    if isa.flow and (frame_code := isa.flow().frame_code):
        return frame_code(layout.saved, -layout.level)
    step = layout.level + isa.word // 8 * len(layout.saved)
    prologue = (*(next(pushes(isa, at)) for at in layout.saved), *_stepped(isa, step))
    return prologue, (*_stepped(isa, -step), *(next(pops(isa, x)) for x in layout.saved[::-1]))


def _stepped(isa: Isa, distance: int) -> Program:
    return (stack_step(isa, distance),) if distance else ()


def _with_prologue(function: Function, prologue: Program) -> Function:
    """A mark for indirect calls stays first."""
    (mark, bare), label = function.without_landing_mark(), function.unused_label
    blocks = {label: Block(mark + prologue, (function.entry,)), **bare.blocks}
    return merge_blocks(replace(function, blocks=blocks, entry=label))
