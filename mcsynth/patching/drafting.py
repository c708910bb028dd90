"""Finding code for a patch: the snippet itself or synthesized code, sheltered as need be."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..budget import Budget
from ..errors import InputError
from ..machine import ORIGIN, Address, Cpu, Instruction, Location, Operand, Program
from ..machine.patching import Shelter
from ..proof import Proved
from ..search import Settings
from ..spec import Goal, lift
from ..term import Term, const, offset, substitute
from .behaviour import Behaviour, mapped, slot_content
from .draft import Draft
from .exits import CALLER, address_of, choices, closed, exits_of, place, stack_heights
from .exits import whereto as whereto_of
from .subject import Subject
from .synthesis import NotFound, Synthesizer

_BORROWED = 3  # registers that the search gets when the dead ones will not do
_FIRST_WORK, _WORK = 0.5, 12.0  # nominal seconds for a search that has no answer yet


class Drafter:
    def __init__(self, subject: Subject, settings: Settings, budget: Budget) -> None:
        self._subject, self._isa, self._patching = subject, subject.isa, subject.patching
        self._synthesizer = Synthesizer(settings, budget)
        self._cost = settings.cost
        self._origin = place(self._isa, ORIGIN)
        self._earlier: list[Draft] = []

    def draft(self, need: Behaviour, address: int, room: int) -> tuple[Draft, Behaviour]:
        """Proved code, which fits `room` bytes if that can be had, and what it was proved for."""
        if need.snippet is not None:
            with suppress(InputError):
                draft, reference = self._as_written(need, need.snippet)
                if self._size_if_proved(draft, reference, address) is not None:
                    return draft, reference
            if self._pushes(need) and self._isa.red_zone:
                cause = "a snippet that pushes may use the stack pointer only in addresses"
                raise self._subject.refusal(address, f"{cause}, and must give no absolute address")
        for draft in self._candidates(need):
            if (size := self._size_if_proved(draft, need, address)) is not None:
                draft = self._fitted(need, address, room) or draft if size > room > 0 else draft
                self._earlier += [draft] * (draft not in self._earlier)
                return draft, need
        raise NotFound(f"found no code for the site at {address:#x}; a longer --timeout may help")

    def _size_if_proved(self, draft: Draft, need: Behaviour, address: int) -> int | None:
        try:
            data = draft.bytes_at(address)
        except InputError:
            return None
        return len(data) if isinstance(draft.verdict(need, data, address), Proved) else None

    def _fitted(self, need: Behaviour, address: int, room: int) -> Draft | None:
        if self._cost == "size" or self._shelter(need) != Shelter():
            return None
        draft = next(self._searched(need, Shelter(), _FIRST_WORK, smallest=True), None)
        size = self._size_if_proved(draft, need, address) if draft else None
        return draft if size is not None and size <= room else None

    def _candidates(self, need: Behaviour) -> Iterator[Draft]:
        yield from list(self._earlier)
        if self._moves_stack(need):
            yield from self._searched(need, Shelter(), _WORK)
            return
        yield from self._searched(need, self._shelter(need), _FIRST_WORK)
        yield from self._searched(need, self._shelter(need, generous=True), _WORK)
        most = self._shelter(need, generous=True, borrowed=len(self._isa.registers))
        yield from self._searched(need, most, _WORK)

    def _shelter(
        self, need: Behaviour, generous: bool = False, borrowed: int = _BORROWED
    ) -> Shelter:
        """By default, only what no code can do without."""
        is_far = self._subject.flow.counts_from_table or generous
        tests = len(choices(need.whereto)) > 1
        saves_flags = self._keeps_flags(need) and (generous or tests)
        return self._sheltering(need, saves_flags, is_far, borrowed * generous)

    def _sheltering(self, need: Behaviour, flags: bool, base: bool, borrowed: int = 0) -> Shelter:
        goals, inputs = need.spec.goals, need.inputs
        touched = Cpu(self._isa).run(need.snippet or ()).written
        idle = [
            at
            for at in self._isa.registers
            if goals[at].value is at.initial and at.initial not in inputs
            if at not in touched and at is not self._isa.stack_pointer
        ]
        idle.sort(key=lambda at: not goals[at].is_free)
        base = base and bool(idle) and self._origin in inputs
        loaded = tuple(zip(idle[base:], need.slots, strict=False))
        saved = tuple(at for at in idle[: base + len(loaded) + borrowed] if not goals[at].is_free)
        return self._past_red_zone(Shelter(0, saved, flags, idle[0] if base else None, loaded))

    def _past_red_zone(self, shelter: Shelter, pushes: bool = False) -> Shelter:
        uses_stack = pushes or self._patching.depth(replace(shelter, skipped=0))
        return replace(shelter, skipped=self._isa.red_zone if uses_stack else 0)

    def _keeps_flags(self, need: Behaviour) -> bool:
        """Whether some are live, and none is a result."""
        live = [at for at in self._isa.status_flags if not need.spec.goals[at].is_free]
        return bool(live) and all(need.spec.goals[at].value is at.initial for at in live)

    def _moves_stack(self, need: Behaviour) -> bool:
        stack = self._isa.stack_pointer
        return need.spec.goals[stack].value is not stack.initial

    def _pushes(self, need: Behaviour) -> bool:
        """Whether a snippet uses stack of its own that the old code will not see."""
        returns = choices(need.whereto) == [place(self._isa, CALLER)]
        heights = stack_heights(self._isa, need.snippet or ())
        return any(each != 0 for each in heights) and not self._moves_stack(need) and not returns

    def _as_written(self, need: Behaviour, snippet: Program) -> tuple[Draft, Behaviour]:
        isa, written = self._isa, Cpu(self._isa).run(snippet).written
        spoils = any(not need.spec.goals[at].is_free for at in isa.status_flags if at in written)
        addresses = [at for each in snippet for at in each.operands if isinstance(at, Address)]
        is_far = self._subject.flow.counts_from_table or any(
            (at.base or at.index) and address_of(at.displacement) is not None for at in addresses
        )
        shelter = self._sheltering(need, spoils and self._keeps_flags(need), is_far)
        shelter = self._past_red_zone(shelter, self._pushes(need))
        depth = self._patching.depth(shelter)
        if depth and self._pushes(need):
            need = self._lowered(need, snippet, depth)
        body = self._shifted(snippet, depth, shelter)
        return Draft(isa, self._patching, shelter, body), need

    def _lowered(self, need: Behaviour, snippet: Program, depth: int) -> Behaviour:
        """A snippet's own pushes go below the shelter, and that is the meaning that is proved."""
        isa, stack = self._isa, self._isa.stack_pointer
        if None in stack_heights(isa, snippet) or any(
            stack in (operand.whole for operand in each.operands if isinstance(operand, Location))
            and stack not in Cpu(isa).run([each]).written.keys() & set(each.operands)
            for each in snippet
        ):
            raise InputError("it copies the stack pointer")
        plain = Draft(isa, self._patching, Shelter(depth), self._shifted(snippet, depth))
        program = plain.program(0)
        spec = lift(isa, closed(isa, program, exits_of(program)), pre=need.spec.pre)
        goals = dict(spec.goals)
        for at, goal in need.spec.goals.items():
            if goal.value is at.initial and (goal.is_free or at in isa.flags):
                goals[at] = goal
        whereto = whereto_of(Cpu(isa).run(program))
        allowed = (*need.spec.allowed[: len(need.slots)], *spec.allowed)
        return replace(need, spec=replace(spec, goals=goals, allowed=allowed), whereto=whereto)

    def _shifted(self, snippet: Program, depth: int, shelter: Shelter | None = None) -> Program:
        """For a stack pointer that is `depth` lower, and with the shelter's base registers."""
        bases = self._bases(shelter) if shelter else {}

        def operand(given: Operand, height: int | None) -> Operand:
            if not isinstance(given, Address):
                return given
            start = given.displacement
            if given.base is self._isa.stack_pointer and depth:
                is_own = start.is_const and 0 <= start.signed < -(height or 0)
                return given if is_own else replace(given, displacement=start + depth)
            for value, base in bases.items() if not (given.base and given.index) else ():
                if (distance := offset(start, value)) is not None:
                    start = const(distance, start.width)
                    return Address(given.width, start, base, given.index or given.base, given.scale)
            return given

        heights = stack_heights(self._isa, snippet)
        return tuple(
            Instruction(each.form, tuple(operand(given, height) for given in each.operands))
            for each, height in zip(snippet, heights, strict=True)
        )

    def _bases(self, shelter: Shelter) -> dict[Term, Location]:
        """The addresses that a shelter puts in registers."""
        bases = {slot_content(self._isa, slot): register for register, slot in shelter.loaded}
        return bases | ({self._origin: shelter.base} if shelter.base else {})

    def _searched(
        self, need: Behaviour, shelter: Shelter, work: float, smallest: bool = False
    ) -> Iterator[Draft]:
        """The same code twice: first without saving what it turned out not to touch."""
        isa, stack, depth = self._isa, self._isa.stack_pointer, self._patching.depth(shelter)
        bases = self._bases(shelter)
        inside = {value: register.initial for value, register in bases.items()}
        inside[stack.initial] = stack.initial + depth

        def restated(term: Term) -> Term:
            return substitute([term], inside)[0]

        spec = mapped(need.spec, restated)
        if depth:
            spec = replace(
                spec,
                goals={**spec.goals, stack: Goal.exactly(stack.initial)},
                allowed=tuple(replace(each, level=stack.initial) for each in spec.allowed),
                stack_values=(stack.initial,),
            )
        spec = spec.with_scratch(shelter.saved + isa.status_flags * shelter.saves_flags)
        body = self._synthesizer.program(spec, need.whereto, restated, work, smallest)
        if body is None:
            return
        written = {at for each in body for at in Cpu(isa).run([each]).written} | {*bases.values()}
        saved = tuple(at for at in shelter.saved if at in written)
        flags = shelter.saves_flags and not written.isdisjoint(isa.status_flags)
        trimmed = self._past_red_zone(replace(shelter, saved=saved, saves_flags=flags))
        shifted = self._shifted(body, self._patching.depth(trimmed) - depth)
        yield Draft(isa, self._patching, trimmed, shifted)
        yield Draft(isa, self._patching, shelter, body)
