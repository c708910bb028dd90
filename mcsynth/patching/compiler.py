"""Find code for a patch, the snippet itself or synthesized code, and the frame that it needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..budget import Budget
from ..errors import InputError
from ..machine import ORIGIN, Address, Cpu, Instruction, Location, Operand, Program
from ..machine.jumps import address_of, spliced
from ..machine.liveness import written_by
from ..machine.patching import PatchFrame
from ..proof import Proved
from ..search import Settings
from ..spec import Goal
from ..term import Term, const, offset, substitute
from .additions import Additions
from .behaviour import Behaviour, mapped, slot_content
from .calls import Borrowing
from .code import PatchCode
from .exits import CALLER, choices, next_pc_of, place, stack_levels
from .synthesis import NoCodeFound, Synthesizer

_BORROWED = 3  # registers that the search gets when the dead ones will not do
_FIRST_WORK, _WORK = 0.5, 12.0  # nominal seconds for a search that has no answer yet


class PatchCompiler:
    def __init__(self, additions: Additions, settings: Settings, budget: Budget) -> None:
        self._additions, subject = additions, additions.subject
        self._subject, self._isa, self._patching = subject, subject.isa, subject.patching
        self._synthesizer = Synthesizer(settings, budget)
        self._cost = settings.cost
        self._origin = place(self._isa, ORIGIN)
        self._earlier: list[PatchCode] = []

    def compile(self, required: Behaviour, address: int, room: int) -> tuple[PatchCode, Behaviour]:
        """Return proved code, of at most `room` bytes if possible, and what it was proved for."""
        if required.snippet and required.has_calls:
            return self._with_calls(required, required.snippet, address)
        if required.snippet is not None:
            with suppress(InputError):
                code, reference = self._as_written(required, required.snippet)
                if self._size_if_proved(code, reference, address) is not None:
                    return code, reference
            if self._pushes(required) and self._isa.red_zone:
                cause = "a snippet that pushes may use the stack pointer only in addresses"
                raise self._subject.refusal(address, f"{cause}, and must give no absolute address")
        for code in self._candidates(required):
            if (size := self._size_if_proved(code, required, address)) is not None:
                code = self._fitted(required, address, room) or code if size > room > 0 else code
                self._earlier += [code] * (code not in self._earlier)
                return code, required
        raise NoCodeFound(
            f"found no code for the site at {address:#x}; a longer --timeout may help"
        )

    def _with_calls(
        self, required: Behaviour, snippet: Program, address: int
    ) -> tuple[PatchCode, Behaviour]:
        """Return a snippet as it is written, since no search finds code with calls."""
        try:
            if self._moves_stack(required):
                raise InputError("a snippet that calls must leave the stack as it found it")
            code, reference = self._as_written(required, snippet)
            verdict = code.verdict(reference, code.bytes_at(address), address)
        except InputError as error:
            raise self._subject.refusal(address, error.cause) from None
        if not isinstance(verdict, Proved):
            raise NoCodeFound(f"the code for {address:#x} was not proved: {verdict.reason}")
        return code, reference

    def _size_if_proved(self, code: PatchCode, required: Behaviour, address: int) -> int | None:
        try:
            data = code.bytes_at(address)
        except InputError:
            return None
        return len(data) if isinstance(code.verdict(required, data, address), Proved) else None

    def _fitted(self, required: Behaviour, address: int, room: int) -> PatchCode | None:
        if self._cost == "size" or self._frame(required) != PatchFrame():
            return None
        code = next(self._searched(required, PatchFrame(), _FIRST_WORK, smallest=True), None)
        size = self._size_if_proved(code, required, address) if code else None
        return code if size is not None and size <= room else None

    def _candidates(self, required: Behaviour) -> Iterator[PatchCode]:
        yield from list(self._earlier)
        if self._moves_stack(required):
            yield from self._searched(required, PatchFrame(), _WORK)
            return
        yield from self._searched(required, self._frame(required), _FIRST_WORK)
        yield from self._searched(required, self._frame(required, generous=True), _WORK)
        most = self._frame(required, generous=True, borrowed=len(self._isa.registers))
        yield from self._searched(required, most, _WORK)

    def _frame(
        self, required: Behaviour, generous: bool = False, borrowed: int = _BORROWED
    ) -> PatchFrame:
        """Return the frame for a search. Unless `generous`, it saves only what all code needs."""
        is_far = self._subject.flow.counts_from_table or generous
        tests = len(choices(required.next_pc)) > 1
        saves_flags = self._keeps_flags(required) and (generous or tests)
        return self._frame_saving(required, saves_flags, is_far, borrowed * generous)

    def _frame_saving(
        self, required: Behaviour, flags: bool, base: bool, borrowed: int = 0
    ) -> PatchFrame:
        goals, inputs = required.spec.goals, required.inputs
        touched = Cpu(self._isa).run(required.snippet or ()).written
        idle = [
            at
            for at in self._isa.registers
            if goals[at].value is at.initial and at.initial not in inputs
            if at not in touched and at is not self._isa.stack_pointer
        ]
        idle.sort(key=lambda at: not goals[at].is_free)
        base = base and bool(idle) and self._origin in inputs
        loaded = tuple(zip(idle[base:], required.slots, strict=False))
        saved = tuple(at for at in idle[: base + len(loaded) + borrowed] if not goals[at].is_free)
        return self._past_red_zone(PatchFrame(0, saved, flags, idle[0] if base else None, loaded))

    def _past_red_zone(self, frame: PatchFrame, pushes: bool = False) -> PatchFrame:
        uses_stack = pushes or self._patching.depth(replace(frame, skipped=0))
        return replace(frame, skipped=self._isa.red_zone if uses_stack else 0)

    def _keeps_flags(self, required: Behaviour) -> bool:
        """Whether some flags are live, and none of them is a result of the patch."""
        live = [at for at in self._isa.status_flags if not required.spec.goals[at].is_free]
        return bool(live) and all(required.spec.goals[at].value is at.initial for at in live)

    def _moves_stack(self, required: Behaviour) -> bool:
        stack = self._isa.stack_pointer
        return required.spec.goals[stack].value is not stack.initial

    def _pushes(self, required: Behaviour) -> bool:
        """Whether a snippet uses stack of its own that the old code will not see."""
        returns = choices(required.next_pc) == [place(self._isa, CALLER)]
        pushes = any(each != 0 for each in stack_levels(self._isa, required.snippet or ()))
        return required.has_calls or (pushes and not self._moves_stack(required) and not returns)

    def _as_written(self, required: Behaviour, snippet: Program) -> tuple[PatchCode, Behaviour]:
        isa, written = self._isa, Cpu(self._isa).run(snippet).written
        spoils = any(
            not required.spec.goals[at].is_free for at in isa.status_flags if at in written
        )
        addresses = [at for each in snippet for at in each.operands if isinstance(at, Address)]
        is_far = self._subject.flow.counts_from_table or any(
            (at.base or at.index) and address_of(at.displacement) is not None for at in addresses
        )
        frame = self._frame_saving(required, spoils and self._keeps_flags(required), is_far)
        borrowing, goals = Borrowing(isa, snippet, required.results), required.spec.goals
        borrowed = tuple(at for at in borrowing.registers if not goals[at].is_free)
        frame = replace(frame, saved=frame.saved + borrowed)
        frame = self._past_red_zone(frame, self._pushes(required))
        depth = self._patching.depth(frame)
        if depth and self._pushes(required):
            required = self._lowered(required, snippet, depth)
        body = self._shifted(snippet, depth, frame)
        levels = [*stack_levels(isa, body), None]
        for index, registers in reversed(borrowing.lasting.items()):
            level, kept = levels[index + 1] or 0, (at for at in registers if at in borrowed)
            if updates := [self._patching.update_saved(frame, at, level) for at in kept]:
                body = spliced(body, index, index + 1, (body[index], *updates))
        return PatchCode(self._additions, frame, body), required

    def _lowered(self, required: Behaviour, snippet: Program, depth: int) -> Behaviour:
        """Return the behaviour with the snippet's own pushes placed below the patch's frame."""
        isa, stack = self._isa, self._isa.stack_pointer
        if None in stack_levels(isa, snippet) or any(
            stack in (operand.whole for operand in each.operands if isinstance(operand, Location))
            and stack not in set(written_by(isa, each)) & set(each.operands)
            for each in snippet
        ):
            raise InputError("it copies the stack pointer; take such an address with lea")
        plain = PatchCode(self._additions, PatchFrame(depth), self._shifted(snippet, depth))
        program = plain.program(0)
        spec = Borrowing(isa, program, required.results).lift(required.spec.pre)
        goals = dict(spec.goals)
        for at, goal in required.spec.goals.items():
            if goal.value is at.initial and (goal.is_free or at in isa.flags):
                goals[at] = goal
        next_pc = next_pc_of(Cpu(isa).run(program))
        allowed = (*required.spec.allowed[: len(required.slots)], *spec.allowed)
        return replace(required, spec=replace(spec, goals=goals, allowed=allowed), next_pc=next_pc)

    def _shifted(self, snippet: Program, depth: int, frame: PatchFrame | None = None) -> Program:
        """Adapt addresses to a stack pointer `depth` lower, and to the frame's base registers."""
        bases = self._bases(frame) if frame else {}

        def operand(given: Operand, level: int | None) -> Operand:
            if not isinstance(given, Address):
                return given
            start = given.displacement
            if given.base is self._isa.stack_pointer and depth:
                is_own = start.is_const and 0 <= start.signed < -(level or 0)
                return given if is_own else replace(given, displacement=start + depth)
            for value, base in bases.items() if not (given.base and given.index) else ():
                if (distance := offset(start, value)) is not None:
                    start = const(distance, start.width)
                    return Address(given.width, start, base, given.index or given.base, given.scale)
            return given

        levels = stack_levels(self._isa, snippet)
        return tuple(
            Instruction(each.form, tuple(operand(given, level) for given in each.operands))
            for each, level in zip(snippet, levels, strict=True)
        )

    def _bases(self, frame: PatchFrame) -> dict[Term, Location]:
        """Return the addresses that a frame's prologue puts in registers."""
        bases = {slot_content(self._isa, slot): register for register, slot in frame.loaded}
        return bases | ({self._origin: frame.base} if frame.base else {})

    def _searched(
        self, required: Behaviour, frame: PatchFrame, work: float, smallest: bool = False
    ) -> Iterator[PatchCode]:
        """Search for code. Yield it with only the saves that it needs, and then with all."""
        isa, stack, depth = self._isa, self._isa.stack_pointer, self._patching.depth(frame)
        bases = self._bases(frame)
        inside = {value: register.initial for value, register in bases.items()}
        inside[stack.initial] = stack.initial + depth

        def restated(term: Term) -> Term:
            return substitute([term], inside)[0]

        spec = mapped(required.spec, restated)
        if depth:
            spec = replace(
                spec,
                goals={**spec.goals, stack: Goal.exactly(stack.initial)},
                allowed=tuple(replace(each, level=stack.initial) for each in spec.allowed),
                stack_values=(stack.initial,),
            )
        spec = spec.with_scratch(frame.saved + isa.status_flags * frame.saves_flags)
        body = self._synthesizer.program(spec, required.next_pc, restated, work, smallest)
        if body is None:
            return
        written = {at for each in body for at in written_by(isa, each)} | {*bases.values()}
        saved = tuple(at for at in frame.saved if at in written)
        flags = frame.saves_flags and not written.isdisjoint(isa.status_flags)
        trimmed = self._past_red_zone(replace(frame, saved=saved, saves_flags=flags))
        shifted = self._shifted(body, self._patching.depth(trimmed) - depth)
        yield PatchCode(self._additions, trimmed, shifted)
        yield PatchCode(self._additions, frame, body)
