"""A window on its way to being cheaper. Each step is proved before it is taken."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..machine import Code, Cost, Isa, Program
from ..machine.dataflow import dataflow
from ..machine.liveness import live_throughout
from ..program.windows import Window, named_bits, window_spec
from ..proof import Proved, check
from .idioms import Idioms

_PROOF_WORK = 0.3  # nominal seconds


@dataclass(frozen=True, slots=True)
class Change:
    """`code`, encoded for address 0, may stand for a window's instructions `start` up to `end`."""

    start: int
    end: int
    code: Code

    def program(self, isa: Isa) -> Program:
        return isa.codec.decode(self.code).program


class Step(NamedTuple):
    start: int
    end: int
    replacement: Program

    @property
    def growth(self) -> int:
        return len(self.replacement) - (self.end - self.start)

    def applied(self, program: Program) -> Program:
        return program[: self.start] + self.replacement + program[self.end :]


class Draft:
    """`live[i]` is what matters before instruction i of `program`, as it is now."""

    def __init__(self, window: Window, cost: Cost, idioms: Idioms, in_place: bool) -> None:
        self.window, self.isa, self.cost = window, cost.isa, cost
        self.idioms, self.in_place = idioms, in_place
        self._refused: set[tuple[Window, Program]] = set()
        self.steps: list[Step] = []
        self._edits: list[Step] = []  # in terms of the window's own instructions
        self._old, self._offsets = window.program, window.offsets
        self._become(self._old)
        self._old_live = self.live

    def part(self, start: int, end: int) -> Window:
        written = {t for each in self.program[:start] for t in dataflow(self.isa, each).outputs}
        places = (self.isa.by_name[name] for name in self.window.frame)
        frame = (at for at in places if at is self.isa.stack_pointer or at.initial not in written)
        return replace(
            self.window,
            code=self.isa.codec.encode(self.program[start:end]),
            live_out=named_bits(self.isa, self.live[end]),
            frame=tuple(at.name for at in frame),
        )

    def take(self, step: Step, budget: Budget) -> bool:
        """Whether the step was a gain and was proved. It may be anything that a cache holds."""
        if not 0 <= step.start < step.end <= len(self.program) or not self._is_gain(step):
            return False
        old = self.program[step.start : step.end]
        if not all(each in old or self.idioms.may_emit(each) for each in step.replacement):
            return False
        claim = self.part(step.start, step.end), step.replacement
        if claim in self._refused or not _proved(*claim, budget):
            self._refused.add(claim)
            return False
        self.retake(step)
        return True

    def retake(self, step: Step) -> None:
        """For a step that this run has already proved. `changes` does not rely on that."""
        edit, others = self._merged(step)
        self.steps.append(step)
        self._edits = sorted([edit, *others], key=lambda each: each.start)
        self._become(step.applied(self.program))

    def changes(self, budget: Budget) -> list[Change]:
        """Each is proved at one go, against the window's own code and not the steps between."""
        return [
            Change(edit.start, edit.end, self.isa.codec.encode(edit.replacement))
            for edit in self._edits
            if (not self.in_place or self._gains_after_padding(edit))
            and _proved(self.window.part(edit.start, edit.end), edit.replacement, budget)
        ]

    def _become(self, program: Program) -> None:
        isa = self.isa
        # A dead stack pointer still guards the frame from signal handlers.
        kept = isa.stack_pointer, *isa.named(self.window.keeps)
        self.program, self.live = program, live_throughout(isa, program, self.window.live, kept)

    def _merged(self, step: Step) -> tuple[Step, list[Step]]:
        """The step joined with the edits that it touches or relies on, and the other edits."""
        start, end, before, within, others = step.start, step.end, 0, 0, []
        for edit in self._edits:
            first = edit.start + before + within
            last = first + len(edit.replacement)
            if last < start:
                before += edit.growth
                others.append(edit)
            elif first <= end or self._lacks(end, end - before - within):
                start, end, within = min(start, first), max(end, last), within + edit.growth
            else:
                others += self._edits[self._edits.index(edit) :]
                break
        replacement = step.applied(self.program)[start : end + step.growth]
        return Step(start - before, end - before - within, replacement), others

    def _lacks(self, index: int, old_index: int) -> bool:
        """Whether something is dead here only thanks to a later edit."""
        live = self.live[index]
        return any(bits & ~live.get(at, 0) for at, bits in self._old_live[old_index].items())

    def _is_gain(self, step: Step) -> bool:
        edit, others = self._merged(step)
        spare = self._spare_bytes(edit)
        if spare == -math.inf or (self.in_place and spare < 0):
            return False
        if self.cost.name == "size":  # the window's own bytes need not be the shortest
            return spare > sum(
                self._spare_bytes(each) for each in self._edits if each not in others
            )
        return self.cost(step.applied(self.program)) < self.cost(self.program)

    def _spare_bytes(self, edit: Step) -> float:
        room = self._offsets[edit.end] - self._offsets[edit.start]
        return room - self.idioms.size(*edit.replacement)

    def _gains_after_padding(self, edit: Step) -> bool:
        codec = self.isa.codec
        padding = codec.decode(Code(codec.padding(int(self._spare_bytes(edit))))).program
        padded = edit._replace(replacement=padding + edit.replacement)
        return self.cost.name != "size" and self.cost(padded.applied(self._old)) < self.cost(
            self._old
        )


def _proved(part: Window, replacement: Program, budget: Budget) -> bool:
    try:
        spec, code = window_spec(part), part.target.codec.encode(replacement)
    except InputError:
        return False
    allowed = Budget(_PROOF_WORK)
    proved = part.admits(replacement) and isinstance(check(spec, code, allowed), Proved)
    budget.spend(allowed.spent)
    return proved
