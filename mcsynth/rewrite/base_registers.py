"""Holding a base address or a constant in a register, so that later instructions get shorter.

An instruction is added, so a search that takes only steps which make progress misses this.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..machine import Address, Instruction, Location, Operand, Program
from ..machine.dataflow import dataflow
from ..machine.operands import registers_of
from ..spec.ordered import OrderedCpu
from ..term import Term, const, offset, resize
from .draft import Draft, Step

_MOST_CENTRES = 3  # tried for one run of displacements
_MOST_HOLDERS = 4


class _Plan(NamedTuple):
    gain: float
    step: Step


def base_registers(draft: Draft) -> Iterator[Step]:
    """Yield steps that set up a register and use it, the largest gain first."""
    if draft.cost.name == "size":
        plans = sorted(_Planner(draft).plans(), key=lambda plan: -plan.gain)
        yield from (plan.step for plan in plans if plan.gain > 0)


class _Planner:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._isa, self._idioms = draft, draft.isa, draft.idioms
        self._program = draft.program
        self._flows = [dataflow(self._isa, each) for each in self._program]
        self._sizes = [self._idioms.size(each) for each in self._program]
        cpu = OrderedCpu(self._isa, self._isa.named(draft.window.frame))
        self._states = [{}, *(dict(cpu.run([each]).written) for each in self._program)]
        self._using = cache(self._shortest_using)

    def plans(self) -> Iterator[_Plan]:
        for index, instruction in enumerate(self._program):
            for holder in self._isa.registers:
                if holder.initial in self._flows[index].outputs and not self._flows[index].loads:
                    yield self._reusing(index, holder)
            for operand in instruction.operands:
                if isinstance(operand, Address):
                    yield from self._for_address(index, operand)
                elif isinstance(operand, Term):
                    yield from self._for_constant(index, operand)

    def _reusing(self, index: int, holder: Location) -> _Plan:
        """Plan to use the value that the instruction at `index` leaves in `holder`."""
        first = self._program[index]
        plan = self._holding(index + 1, holder, self._value(index + 1, holder), first)
        return _Plan(plan.gain + self._sizes[index], plan.step._replace(start=index))

    def _for_constant(self, index: int, value: Term) -> Iterator[_Plan]:
        uses = sum(value in each.operands for each in self._program[index:])
        if uses > 1 or (self._flows[index].stores and value.is_const and not value.value):
            for holder in self._spare(index):
                for first in self._harmless(index, self._idioms.loading(holder, value)):
                    yield self._holding(index, holder, value, first)

    def _for_address(self, index: int, address: Address) -> Iterator[_Plan]:
        reach, number = self._idioms.reach, address.displacement
        if not reach or (number.is_const and -reach <= number.signed < reach):
            return
        whole = replace(address, width=0)
        for centred in dict.fromkeys((replace(whole, index=None, scale=1), whole)):
            value = self._value(index, centred)
            distances = [
                distance
                for later in range(index, len(self._program))
                for operand in self._program[later].operands
                if isinstance(operand, Address)
                for _, distance in self._distances(later, operand, value)
            ]

            def covered(centre: int, distances: list[int] = distances) -> float:
                return sum(1 + (d == centre) / 4 for d in distances if -reach <= d - centre < reach)

            centres = {*distances, *(distance + reach for distance in distances)}
            centres = {centre for centre in centres if -reach <= -centre < reach}
            for centre in sorted(centres, key=covered, reverse=True)[:_MOST_CENTRES]:
                if covered(centre) >= 2:
                    yield from self._from_centre(
                        index, replace(centred, displacement=number + centre)
                    )

    def _from_centre(self, index: int, centred: Address) -> Iterator[_Plan]:
        value, base = self._value(index, centred), centred.base
        for holder in self._spare(index):
            for first in self._harmless(index, self._idioms.loading_address(holder, centred)):
                yield self._holding(index, holder, value, first)
        if base and self._may_move(base) and not centred.index and centred.displacement.is_const:
            back = replace(centred, displacement=-centred.displacement)
            for first, last in zip(
                *(self._idioms.loading_address(base, each) for each in (centred, back)),
                strict=False,
            ):
                yield self._holding(index, base, value, first, last)

    def _holding(
        self,
        start: int,
        holder: Location,
        value: Term,
        first: Instruction,
        undo: Instruction | None = None,
    ) -> _Plan:
        """Plan to use the `value` that `first` puts in `holder`. `undo` restores its old value."""
        size = self._idioms.size
        gain, written = -size(first), [first]
        best = _Plan(gain, Step(start, start, (first,)))
        for index in range(start, len(self._program)):
            old, flow = self._program[index], self._flows[index]
            new = self._using(index, holder, value)
            if undo and holder.initial in flow.inputs:
                if not new or not _only_as_base(old, holder):
                    break
            elif not new or size(new) >= self._sizes[index]:
                new = old
            gain += self._sizes[index] - size(new)
            written.append(new)
            overwritten = holder.initial in flow.outputs
            needed = not overwritten and self._draft.live[index + 1].get(holder)
            ending: Program = (undo,) if undo and needed else ()
            if gain - size(*ending) > best.gain:
                best = _Plan(gain - size(*ending), Step(start, index + 1, (*written, *ending)))
            if overwritten:
                break
        return best

    def _shortest_using(self, index: int, holder: Location, value: Term) -> Instruction | None:
        instruction = self._program[index]
        found = (
            self._idioms.with_operand(instruction, position, other)
            for position, operand in enumerate(instruction.operands)
            for other in self._stand_ins(index, operand, holder, value)
        )
        ways = [*filter(None, found), *self._counting_from(index, holder, value)]
        return min(ways, key=self._idioms.size, default=None)

    def _counting_from(self, index: int, holder: Location, value: Term) -> Iterator[Instruction]:
        """Yield additions to `holder` that give the constant which an instruction loads."""
        flow = self._flows[index]
        if value.is_const and value.width == self._isa.word and not (flow.inputs or flow.loads):
            for target in registers_of(self._program[index]):
                wanted = self._value(index + 1, target.whole)
                if len(flow.outputs) == 1 and wanted.is_const:
                    address = Address(0, wanted - value, holder)
                    yield from self._idioms.loading_address(target, address)

    def _stand_ins(
        self, index: int, operand: Operand, holder: Location, value: Term
    ) -> Iterator[Operand]:
        if isinstance(operand, Address) and value.width == self._isa.word:
            for rest, distance in self._distances(index, operand, value):
                yield replace(rest, base=holder, displacement=const(distance, value.width))
        elif isinstance(operand, Term) and operand.width <= value.width:
            parts = (holder, *(at for at in self._isa.parts_of(holder) if not at.low))
            if resize(value, operand.width) is operand:
                yield from (part for part in parts if part.width == operand.width)

    def _distances(
        self, index: int, address: Address, value: Term
    ) -> Iterator[tuple[Address, int]]:
        """Yield how far an address is from `value`, with its index register taken up or left."""
        bare = replace(address, index=None, scale=1)
        for taken, left in ((address, bare), (bare, address))[: 2 if address.index else 1]:
            if (distance := offset(self._value(index, taken), value)) is not None:
                yield left, distance

    def _value(self, index: int, place: Location | Address) -> Term:
        if isinstance(place, Location):
            return self._states[index].get(place, place.initial)
        parts = (place.base, 1), (place.index, place.scale)
        return sum((self._value(index, at) * n for at, n in parts if at), place.displacement)

    def _spare(self, index: int) -> list[Location]:
        """Return dead registers: those that stay dead longest, then the target's favourites."""
        dead = [at for at in self._isa.registers if not self._draft.live[index].get(at)]

        def free_until(register: Location) -> int:
            later = range(index, len(self._program))
            return next(
                (i for i in later if register.initial in self._flows[i].outputs), later.stop
            )

        longest = sorted(dead, key=free_until, reverse=True)
        return list(dict.fromkeys([*longest[: _MOST_HOLDERS // 2], *dead]))[:_MOST_HOLDERS]

    def _harmless(self, index: int, loads: Iterator[Instruction]) -> list[Instruction]:
        """Return the shortest of the instructions that overwrite nothing live, if any does."""
        live = {at.initial for at, bits in self._draft.live[index].items() if bits}
        fit = (each for each in loads if live.isdisjoint(dataflow(self._isa, each).outputs))
        return sorted(fit, key=self._idioms.size)[:1]

    def _may_move(self, register: Location) -> bool:
        return (
            register is not self._isa.stack_pointer
            and register.name not in self._draft.window.keeps
        )


def _only_as_base(instruction: Instruction, register: Location) -> bool:
    bases = [each.base for each in instruction.operands if isinstance(each, Address)]
    named = [at.whole for at in registers_of(instruction)]
    return register in bases and named.count(register) == 1
