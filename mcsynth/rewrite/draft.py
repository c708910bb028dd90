"""The edits that make one window cheaper. Each step is proved before it is taken."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..machine import Code, Cost, Isa, Program
from ..machine.liveness import live_throughout
from ..machine.vectors import features_of_code
from ..program.replacement import check_replacement
from ..program.windows import Window, decoded
from ..proof import Proved
from ..search.timing_leaks import divides, exposes_by_division
from ..spec.region import Region
from .idioms import Idioms

_PROOF_WORK = 0.3  # nominal seconds


@dataclass(frozen=True, slots=True)
class Change:
    """`code`, encoded for address 0, may stand for a window's instructions `start` up to `end`."""

    start: int
    end: int
    code: Code
    applies: bool = True  # it is proved, and a gain; otherwise it may only lead to one

    def program(self, isa: Isa) -> Program:
        return decoded(isa, self.code)


class Step(NamedTuple):
    """`replacement` takes the place of the instructions from `start` up to `end`."""

    start: int
    end: int
    replacement: Program

    @property
    def growth(self) -> int:
        return len(self.replacement) - (self.end - self.start)

    def applied(self, program: Program) -> Program:
        return program[: self.start] + self.replacement + program[self.end :]


class Draft:
    """A window with edits. `live[i]` is what is live before instruction i of `program`."""

    def __init__(
        self, window: Window, cost: Cost, in_place: bool, idioms: Idioms, edits: Iterable[Step] = ()
    ) -> None:
        self.window, self.isa, self.cost = window, cost.isa, cost
        self.idioms, self.in_place = idioms, in_place
        self._refused: set[object] = set()
        self.edits = list(edits)  # in order, and in terms of the window's own instructions
        self._old = program = window.program
        self._become(program)
        self._old_live = self.live
        for edit in reversed(self.edits):
            program = edit.applied(program)
        if self.edits:
            self._become(program)

    @property
    def steps(self) -> Iterator[Step]:
        """Yield the edits, each in terms of the program that the earlier ones leave."""
        shift = 0
        for edit in self.edits:
            yield Step(edit.start + shift, edit.end + shift, edit.replacement)
            shift += edit.growth

    def region(self, start: int, end: int) -> Region:
        program = self.program
        return self.window.region_after(program[:start], program[start:end], self.live[end])

    def take(self, step: Step, budget: Budget) -> bool:
        """Take a step if it is a gain and is proved. It may be anything that a cache holds."""
        if not 0 <= step.start < step.end <= len(self.program) or not self._is_gain(step):
            return False
        old = self.program[step.start : step.end]
        new = [x for x in step.replacement if not (x in old or self.idioms.may_emit(x))]
        if new and not {each.form.feature for each in new} <= self.vector_features(old):
            return False
        region = self.region(step.start, step.end)
        claim = region.key, step.replacement
        if claim in self._refused or not self._proves(region, step.replacement, budget):
            self._refused.add(claim)
            return False
        edit, others = self._merged(step)
        self.edits = sorted([edit, *others], key=lambda each: each.start)
        self._become(step.applied(self.program))
        return True

    def vector_features(self, old: Program) -> frozenset[str]:
        """Return the extensions that may stand for `old`: none, unless that is vector code."""
        shown = features_of_code(old)
        return self.isa.implied([*shown, *self.idioms.features]) if shown else shown

    def change(self, edit: Step, budget: Budget) -> Change:
        """Encode an edit, and prove it at one go against the window's own code."""
        is_gain = not self.in_place or self._gains_after_padding(edit)
        region = self.window.part(edit.start, edit.end).region()
        applies = is_gain and self._proves(region, edit.replacement, budget)
        return Change(edit.start, edit.end, _encoded(self.isa, edit.replacement), applies)

    def _proves(self, region: Region, replacement: Program, budget: Budget) -> bool:
        if not self.window.admits(region.body, replacement):
            return False
        allowed = Budget(_PROOF_WORK)
        try:
            has_division = any(divides(self.isa, each) for each in replacement)
            if has_division and exposes_by_division(region.spec(), region.body, replacement):
                return False
            verdict = check_replacement(region, _encoded(self.isa, replacement), allowed)
        except InputError:
            return False
        budget.spend(allowed.spent)
        return isinstance(verdict, Proved)

    def _become(self, program: Program) -> None:
        isa = self.isa
        # A dead stack pointer still guards the frame from signal handlers.
        kept = isa.stack_pointer, *isa.named(self.window.keeps)
        self.program, self.live = program, live_throughout(isa, program, self.window.live, kept)

    def _merged(self, step: Step) -> tuple[Step, list[Step]]:
        """Return the step joined with the edits that it touches or relies on, and the others."""
        start, end, before, within, others = step.start, step.end, 0, 0, []
        for edit in self.edits:
            first = edit.start + before + within
            last = first + len(edit.replacement)
            if last < start:
                before += edit.growth
                others.append(edit)
            elif first <= end or self._lacks(end, end - before - within):
                start, end, within = min(start, first), max(end, last), within + edit.growth
            else:
                others += self.edits[self.edits.index(edit) :]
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
            return spare > sum(self._spare_bytes(each) for each in self.edits if each not in others)
        return self.cost(step.applied(self.program)) < self.cost(self.program)

    def _spare_bytes(self, edit: Step) -> float:
        offsets = self.window.offsets
        room = offsets[edit.end] - offsets[edit.start]
        return room - self.idioms.size(*edit.replacement)

    def _gains_after_padding(self, edit: Step) -> bool:
        padding = decoded(self.isa, Code(self.isa.codec.padding(int(self._spare_bytes(edit)))))
        padded = edit._replace(replacement=padding + edit.replacement)
        return self.cost.name != "size" and self.cost(padded.applied(self._old)) < self.cost(
            self._old
        )


@lru_cache(maxsize=1 << 10)
def _encoded(isa: Isa, program: Program) -> Code:
    return isa.codec.encode(program)
