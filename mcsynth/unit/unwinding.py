"""Unwind rows: derived from a function's code, and checked against it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..formats.unwind import SIGNED_RETURN, FrameIndex, Row
from ..ir import Block, Contract, Function, KnownValues, known_values, saved_forms
from ..machine import Control, Location
from ..machine.linkage import Irregular
from .definition import Definition


class FrameRule(NamedTuple):
    """The caller's stack pointer is `base` plus `height`, and `saved` counts from that."""

    base: Location
    height: int
    saved: Mapping[Location, int]
    is_signed: bool = False  # the return address is


class FrameStates:
    """What is known before each instruction of a function, and at the end of each block."""

    def __init__(
        self, function: Function, contract: Contract, old: Definition | None = None
    ) -> None:
        """Rows may lead into the red zone if those of the `old` function do."""
        isa = self.isa = function.isa
        assert isa.flow
        self._flow, self._word = isa.flow(), isa.word // 8
        self._red_zone, self._link = contract.convention.red_zone, contract.convention.link_register
        if old and _describes_popped(old):
            self._red_zone = isa.red_zone
        self._pushed = contract.convention.return_bytes(isa.word)
        self.states = {
            label: list(_through(function.blocks[label], state, contract))
            for label, state in known_values(function, contract).items()
            if label in function.blocks
        }
        every = [state for states in self.states.values() for state in states]
        self._restored = {
            n: at for at, n in self._flow.columns.items() if at in isa.convention().restored
        }
        described = (at for at in isa.convention().restored if at in self._flow.columns)
        self._changed = [at for at in described if not all(_keeps(state, at) for state in every)]
        self.initial = FrameRule(isa.stack_pointer, self._pushed, {})

    def rule(self, state: KnownValues, before: FrameRule) -> FrameRule:
        """Return a rule that is true in a state, and as much like the one `before` as can be."""
        pointer, stack = self._flow.frame_pointer, self.isa.stack_pointer
        has_frame = self._height(state, pointer) == 2 * self._word
        bases = [*[pointer] * has_frame, before.base, stack, *self._changed]
        base = next((at for at in bases if self._height(state, at) is not None), None)
        if base is None:
            raise Irregular("its frame cannot be found from a register and a constant")
        places = ((at, self._slot(state, at, before.saved.get(at))) for at in self._changed)
        saved = {at: place for at, place in places if place is not None}
        is_signed = self._is_signed(state, saved.get(self._link) if self._link else None)
        return FrameRule(base, self._height(state, base) or 0, saved, is_signed)

    def _is_signed(self, state: KnownValues, place: int | None) -> bool:
        """Whether an unwinder finds a signed return address at `place`, or else in its register."""
        if not self._link:
            return False
        found = state.registers.get(self._link) if place is None else state.slots.get(place)
        return found in saved_forms(self._link)[1:]

    def _height(self, state: KnownValues, base: Location) -> int | None:
        level = state.frame_offset(state.registers.get(base))
        return None if level is None or level > 0 else self._pushed - level

    def _slots(self, state: KnownValues, register: Location) -> list[int]:
        """A signal handler may overwrite what lies below the red zone."""
        level = state.stack_level
        held = (at for at, value in state.slots.items() if value in saved_forms(register))
        return [at - self._pushed for at in held if level is None or at >= level - self._red_zone]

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
        if not row or len(row.base) != 1 or max(row.base) >= len(numbered) or row.height is None:
            return False
        claims, columns, restored = dict(row.saved), self._flow.columns, self._restored
        is_signed = self._is_signed(state, claims.get(columns[self._link]) if self._link else None)
        if row.elsewhere != claims.keys() or (SIGNED_RETURN in claims) != is_signed:
            return False
        claims.pop(SIGNED_RETURN, None)
        # A return address that a call pushes has the column after the registers.
        if not self._link and claims.pop(len(numbered), None) != -self._word:
            return False
        if row.height != self._height(state, numbered[max(row.base)]):
            return False
        return all(
            place in self._slots(state, restored[n]) if n in restored else n < len(numbered)
            for n, place in claims.items()
        ) and all(columns[at] in claims or _keeps(state, at) or at in lost for at in self._changed)

    def directives(self, before: FrameRule, after: FrameRule) -> Iterator[str]:
        number = self._flow.columns.__getitem__
        yield from [".cfi_negate_ra_state"] * (after.is_signed != before.is_signed)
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
    columns, convention = isa.flow().columns, isa.convention()
    usual = {columns[at] for at in convention.restored if at in columns}
    usual.add(SIGNED_RETURN if convention.link_register else len(isa.flow().numbered))
    rows = (row for frame in definition.frames for row in frame.rows(isa))
    # Other letters mark a signal's frame, a second key for signing, or a tagged stack.
    is_special = any({*frame.common.augmentation} - {*"zPLR"} for frame in definition.frames)
    return is_special or any(row.elsewhere != row.saved.keys() & usual for row in rows)


def _keeps(state: KnownValues, register: Location) -> bool:
    return state.registers.get(register) in saved_forms(register)


def _describes_popped(old: Definition) -> bool:
    """Whether the row of an exit still gives a place for a register that has been restored."""
    isa, blocks = old.function.isa, old.function.blocks.values()
    assert isa.flow
    saved = {isa.flow().columns.get(at) for at in isa.convention().preserved}
    index = FrameIndex(isa, old.frames)
    rows = (index.row_at(x.addresses[-1]) for x in blocks if x.is_exit and x.addresses)
    return any(row and saved & row.saved.keys() for row in rows)


def _through(block: Block, state: KnownValues, contract: Contract) -> Iterator[KnownValues]:
    for instruction in block.body:
        yield state
        state = state.after(instruction)
    if block.control is Control.CALL and (level := state.stack_level) is not None:
        state = replace(state, slots={at: x for at, x in state.slots.items() if at >= level})
    yield state  # a callee overwrites the red zone
    if block.control is Control.CALL and block.successors:
        yield state.after_block(Block((), (), block.terminator), contract)
    elif block.control is Control.BRANCH and block.terminator:
        yield state.after(block.terminator)
