"""What two functions must agree on at a call, and their states when it comes back."""

from __future__ import annotations

from collections.abc import Container, Iterator

from ...ir import Signature
from ...machine import Convention, Location
from ...machine.linkage import SIGNATURE
from ...term import Term, insert, ite, load, var
from ..obligations import Obligation, same_bits
from .execution import RegionCpu, State, Undecidable
from .frame import Escapes, PrivateFrame, slots

# Where a tail call returns to. A tail call counts as a call and then a return.
RETURN_ADDRESS = Location("the return address", 64)


class Caller:
    """One function at a call. A tail call has taken its return address off the stack."""

    def __init__(self, cpu: RegionCpu, convention: Convention, state: State, is_tail: bool) -> None:
        self.cpu, self.is_tail, stack, word = cpu, is_tail, cpu.isa.stack_pointer, cpu.isa.word
        self.top, self.state = state(stack), state
        if is_tail and convention.link_register:
            self._return_to(state(convention.link_register))
        elif is_tail:
            self._return_to(
                cpu.held(state.frame, cpu.level(self.top), word // 8)
                if cpu.private
                else load(state.memory, self.top, word)
            )
            self.top += word // 8
        self.level = cpu.level(self.top) if cpu.private else 0

    def _return_to(self, address: Term) -> None:
        held = insert(RETURN_ADDRESS.initial, address, 0)
        self.state = self.state._replace(registers={**self.state.registers, RETURN_ADDRESS: held})

    def stack_bytes(self, start: int, size: int) -> Term:
        return self.cpu.held(self.state.frame, self.level + start, size)


class Call:
    """The same call in the old function and in the new one.

    `name` is for the callee's results. `written` has the registers that the old function writes.
    """

    def __init__(
        self,
        old: Caller,
        new: Caller,
        signature: Signature,
        convention: Convention,
        name: str,
        written: Container[Location],
    ) -> None:
        self._old, self._new, self._name, self._written = old, new, name, written
        self._signature, self._convention = signature, convention
        self._passed, self._overwritten = self._stack_arguments() if old.cpu.private else ([], [])

    def obligations(self) -> Iterator[Obligation]:
        old, new = self._old, self._new
        pairs = [(at.name, old.state(at), new.state(at)) for at in self._arguments()]
        for at, size in self._passed:
            pair = old.stack_bytes(at, size), new.stack_bytes(at, size)
            pairs.append((f"the stack at {at:+}", *pair))
        for name, wanted, got in pairs:
            old.cpu.hand_out(wanted, got)
            yield same_bits(name, wanted, got)
        alignment = self._convention.stack_alignment
        aligned = self._convention.return_bytes(old.cpu.isa.word)
        if not old.cpu.private:
            yield same_bits("the stack pointer", old.top, new.top)
        elif (new.level - old.level) % alignment and (new.level - aligned) % alignment:
            raise Undecidable("the stack is not aligned at a call")

    def _arguments(self) -> tuple[Location, ...]:
        """Arguments that the old code does not put on the stack may be in any registers."""
        old, signature, word = self._old, self._signature, self._old.cpu.isa.word // 8
        starts = range(old.level, old.level + (signature.stack_bytes or 0), word)
        is_visible = (
            old.cpu.private and not old.is_tail and not self._convention.passes_in_registers
        )
        if is_visible and any(at not in old.state.frame.written for at in starts):
            return signature.arguments + Signature.unknown(self._convention).arguments
        return signature.arguments

    def _stack_arguments(self) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        """Return the slots that are passed, and those that the callee may overwrite.

        If their number is not known, any slot may be one but those that save a register.
        """
        old, new, home = self._old, self._new, self._convention.home_area
        frames = [each.state.frame.counted_from(each.level) for each in (old, new)]
        if (size := self._signature.stack_bytes) is not None:
            area = set(range(home + size))
        elif old.is_tail != new.is_tail:
            raise Undecidable("a tail call needs the callee's arguments; name them with --callee")
        elif old.is_tail:
            area = {at for frame in frames for at in frame.written}
        else:
            area = set(range(-old.level)) - self._saves(frames[0])
        for each in old, new:
            end = each.level + max(area, default=-1) + 1
            if size is not None:  # otherwise nothing shows that the old code owns the slots
                each.cpu.top = max(each.cpu.top, end)
                each.cpu.passed_top = max(each.cpu.passed_top, end)
            if end > 0 and not each.is_tail:
                raise Undecidable("a callee may take more from the stack than the frame holds")
        word = old.cpu.isa.word // 8
        if old.is_tail or new.is_tail:  # what is not written is the caller's own argument
            frames.append(_marked(frames[0], range(0, size or 0, word), word))
        order = frames[0].byte_order
        runs = [*slots([PrivateFrame(order, _within(frame, area)) for frame in frames])]
        passed = [run for run in runs if old.is_tail or run[0] in frames[0].written]
        return [run for run in passed if run[0] >= home], runs

    def _saves(self, frame: PrivateFrame) -> set[int]:
        """Return the bytes of the highest slot that holds each register's value from the entry.

        A register that the function never writes needs no saving, so it is pushed to be passed.
        """
        saved = {at.initial for at in self._convention.restored if at.whole in self._written}
        if link := self._convention.link_register:
            saved.add(link.initial + SIGNATURE if link.width == SIGNATURE.width else link.initial)
        highest = {
            value: range(at, at + size)
            for at, size in slots([frame])
            if (value := self._old.cpu.held(frame, at, size)) in saved
        }
        return {at for span in highest.values() for at in span}

    def after(self) -> tuple[State, State]:
        """Return both states once the callee is back, but for what it does to memory."""
        signature, isa = self._signature, self._old.cpu.isa
        results = {at: self._result(at.name, at.width) for at in signature.clobbered}
        overwritten = [(at, self._result(f"stack {at:+}", 8 * n)) for at, n in self._overwritten]
        pops = self._result("popped", isa.word) if signature.pops is None else signature.pops

        def resumed(caller: Caller) -> State:
            state, changed = caller.state, dict(results)
            for at in signature.maybe_clobbered:
                is_kept = self._result(f"{at.name} is kept", 1)
                changed[at] = ite(is_kept, state(at), self._result(at.name, at.width))
            registers = {**state.registers, isa.stack_pointer: caller.top + pops}
            for at, value in changed.items():
                registers[at.whole] = insert(state(at.whole), value, at.low)
            for at in (each for each in self._convention.preserved if each.parent in changed):
                registers[at.whole] = insert(registers[at.whole], state(at), at.low)
            frame = state.frame.above(caller.level)
            frame = frame.stored((caller.level + at, value) for at, value in overwritten)
            return State(registers, frame, state.memory)

        if self._old.cpu.private and signature.pops is None and not self._old.is_tail:
            raise Escapes
        return resumed(self._old), resumed(self._new)

    def _result(self, what: str, width: int) -> Term:
        return var(f"{what} after {self._name}", width)


def _within(frame: PrivateFrame, area: set[int]) -> dict[int, tuple[Term, int]]:
    return {at: held for at, held in frame.written.items() if at in area}


def _marked(like: PrivateFrame, starts: range, size: int) -> PrivateFrame:
    """Return a frame with a slot at each of the offsets."""
    return PrivateFrame(like.byte_order).stored((at, var("slot", 8 * size)) for at in starts)
