"""Unwind rows: derived from a function's code, and checked against it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..formats.unwind import FrameIndex, Row
from ..ir import Block, Contract, Function, KnownValues, entry_value, known_values
from ..machine import Control, Location, RegisterClass
from ..machine.linkage import Irregular
from .definition import Definition


class FrameRule(NamedTuple):
    """The caller's stack pointer is `base` plus `height`, and `saved` counts from that."""

    base: Location
    height: int
    saved: Mapping[Location, int]


class FrameStates:
    """What is known before each instruction of a function, and at the end of each block."""

    def __init__(self, function: Function, contract: Contract) -> None:
        isa = self.isa = function.isa
        assert isa.flow
        self._flow, self._word = isa.flow(), isa.word // 8
        self._red_zone = contract.convention.red_zone
        self.states = {
            label: list(_through(function.blocks[label], state, contract))
            for label, state in known_values(function, contract).items()
            if label in function.blocks
        }
        every = [state for states in self.states.values() for state in states]
        preserved = isa.convention().preserved
        general = (at for at in preserved if at.register_class is RegisterClass.GENERAL)
        self._changed = [at for at in general if not all(_keeps(state, at) for state in every)]
        self.initial = FrameRule(isa.stack_pointer, self._word, {})

    def rule(self, state: KnownValues, before: FrameRule) -> FrameRule:
        """Return a rule that is true in a state, and as much like the one `before` as can be."""
        pointer, stack = self._flow.frame_pointer, self.isa.stack_pointer
        has_frame = self._height(state, pointer) == 2 * self._word
        bases = [*[pointer] * has_frame, before.base, stack, *self._changed]
        base = next((at for at in bases if self._height(state, at)), None)
        if base is None:
            raise Irregular("its frame cannot be found from a register and a constant")
        places = ((at, self._slot(state, at, before.saved.get(at))) for at in self._changed)
        saved = {at: place for at, place in places if place is not None}
        return FrameRule(base, self._height(state, base) or 0, saved)

    def _height(self, state: KnownValues, base: Location) -> int | None:
        level = state.frame_offset(state.registers.get(base))
        return None if level is None or level > 0 else self._word - level

    def _slots(self, state: KnownValues, register: Location) -> list[int]:
        """A signal handler may overwrite what lies below the red zone."""
        level = state.stack_level
        held = (at for at, value in state.slots.items() if value is entry_value(register))
        return [at - self._word for at in held if level is None or at >= level - self._red_zone]

    def _slot(self, state: KnownValues, register: Location, before: int | None) -> int | None:
        slots = self._slots(state, register)
        return before if before in slots else max(slots, default=None)

    def lost(self) -> set[Location]:
        """Return the registers whose callers' values are somewhere not to be found."""
        return {at for states in self.states.values() for x in states for at in self.lost_in(x)}

    def lost_in(self, state: KnownValues) -> list[Location]:
        return [at for at in self._changed if not _keeps(state, at) and not self._slots(state, at)]

    def is_true(self, row: Row | None, state: KnownValues, lost: set[Location]) -> bool:
        numbered = self._flow.numbered
        if not row or len(row.base) != 1 or max(row.base) >= len(numbered) or not row.height:
            return False
        claims = dict(row.saved)
        # The return address has the column after the registers.
        if row.elsewhere != claims.keys() or claims.pop(len(numbered), None) != -self._word:
            return False
        if row.height != self._height(state, numbered[max(row.base)]):
            return False
        preserved = self.isa.convention().preserved
        return all(
            number < len(numbered)
            and (numbered[number] not in preserved or place in self._slots(state, numbered[number]))
            for number, place in claims.items()
        ) and all(
            numbered.index(at) in claims or _keeps(state, at) or at in lost for at in self._changed
        )

    def directives(self, before: FrameRule, after: FrameRule) -> Iterator[str]:
        number = self._flow.numbered.index
        if after.base is not before.base:
            is_as_high = after.height == before.height
            height = "" if is_as_high else f", {after.height}"
            yield f".cfi_def_cfa{'_register' * is_as_high} {number(after.base)}{height}"
        elif after.height != before.height:
            yield f".cfi_def_cfa_offset {after.height}"
        for at in self._changed:
            if (place := after.saved.get(at)) != before.saved.get(at):
                yield (
                    f".cfi_offset {number(at)}, {place}" if place else f".cfi_restore {number(at)}"
                )


def untrue_row(
    definition: Definition, states: FrameStates, lost: set[Location], only_calls: bool
) -> int | None:
    """Return the address of an instruction at which the file's row does not describe the code.

    Compilers let their rows lag between calls. `lost` registers need not be described.
    """
    rows, blocks = FrameIndex(states.isa, definition.frames), definition.function.blocks
    for label, known in states.states.items():
        block = blocks[label]
        for address, each, state in zip(block.addresses, block.instructions, known, strict=False):
            is_checked = each.form.control is Control.CALL or not only_calls
            if is_checked and not states.is_true(rows.row_at(address), state, lost):
                return address
        # A jump that only links two blocks is no instruction of the IR.
        index = definition.decoded.indexes.get(block.addresses[-1]) if block.addresses else None
        if index is not None and not only_calls and not block.terminator:
            for address, _, following in definition.decoded.code[index + 1 : index + 2]:
                is_link = following.form.control is Control.JUMP and address not in blocks
                if is_link and not states.is_true(rows.row_at(address), known[-1], lost):
                    return address
    return None


def describes_more(definition: Definition) -> bool:
    """Whether the rows say what derived ones would not, such as where a vector register is."""
    isa = definition.function.isa
    assert isa.flow
    numbered, preserved = isa.flow().numbered, isa.convention().preserved
    usual = {len(numbered), *(numbered.index(at) for at in preserved if at in numbered)}
    rows = (row for frame in definition.frames for row in frame.rows(isa))
    is_signal = any("S" in frame.common.augmentation for frame in definition.frames)
    return is_signal or any(row.elsewhere != row.saved.keys() & usual for row in rows)


def _keeps(state: KnownValues, register: Location) -> bool:
    return state.registers.get(register) is entry_value(register)


def _through(block: Block, state: KnownValues, contract: Contract) -> Iterator[KnownValues]:
    for instruction in block.body:
        yield state
        state = state.after(instruction)
    yield state
    if block.control is Control.CALL and block.successors:
        yield state.after_block(Block((), (), block.terminator), contract)
    elif block.control is Control.BRANCH and block.terminator:
        yield state.after(block.terminator)
