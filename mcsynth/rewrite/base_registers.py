"""Holding a base address or a constant in a register, so that later instructions get shorter.

An instruction is added, so a search that takes only steps which make progress misses this.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

from ..machine import Address, Instruction, Isa, Location, Program
from ..machine.dataflow import dataflow
from ..machine.liveness import accesses_of, values_written
from ..machine.operands import registers_of
from ..term import Term, const, leaves, linear_form, offset, resize, substitute, var
from ..term.operators import SYMBOL
from .draft import Draft, Step
from .idioms import Idioms

_MOST_CENTRES = 3  # tried for one run of displacements
_MOST_HOLDERS = 4


Addends = frozenset[tuple[Term, int]]


class _Plan(NamedTuple):
    gain: float
    step: Step


class _Prospect(NamedTuple):
    """Plans that are worked out only if no other gains more than they could."""

    gain: float  # at most
    plans: Iterable[_Plan]


class _Way(NamedTuple):
    """An operand that a register can stand for, by itself or with a `distance` added."""

    position: int
    distance: Term | None = None
    kept_index: Location | None = None


def base_registers(draft: Draft) -> Iterator[Step]:
    """Yield steps that set up a register and use it, the largest gain first."""
    may_shorten = draft.isa.shortest_instruction == 1  # else all are equally long
    if draft.cost.name != "size" or not may_shorten or len(draft.program) < 2:
        return
    found = enumerate(_Planner(draft).plans())
    queue = sorted((-each.gain, number, 0, each) for number, each in found)
    while queue and queue[0][0] < 0:
        _, number, _, best = heappop(queue)
        if isinstance(best, _Plan):
            yield best.step
        else:
            for rank, plan in enumerate(best.plans):
                heappush(queue, (-plan.gain, number, rank, plan))


class _Planner:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._isa, self._idioms = draft, draft.isa, draft.idioms
        self._program = draft.program
        self._outputs = [values_written(self._isa, each) for each in self._program]
        self._states: list[dict[Location, Term]] = [{}]
        self._unknowns: dict[tuple[Term, ...], Term] = {}  # by their formula and its inputs
        # The instructions with a number or a symbol, and those with an address, by its addends.
        self._with_immediates: list[int] = []
        self._with_address: dict[Addends, list[int]] = {}
        for index, instruction in enumerate(self._program):
            self._states.append(self._state_after(index))
            for operand in instruction.operands:
                if isinstance(operand, Address):
                    for taken, _ in _splits(operand):
                        addends = _addends(self._value(index, taken))
                        self._with_address.setdefault(addends, []).append(index)
            if not instruction.form.opaque and self._has_constant(index):
                self._with_immediates.append(index)
        self._ways = cache(self._ways_to_use)
        self._spare = cache(self._dead_registers)

    def plans(self) -> Iterator[_Plan | _Prospect]:
        for index, instruction in enumerate(self._program):
            if all(access.writes for access in accesses_of(self._isa, instruction)):
                for holder, value in self._states[index + 1].items():
                    if holder in self._outputs[index] and self._uses(index + 1, value):
                        yield self._reusing(index, holder)
            for operand in instruction.operands:
                if isinstance(operand, Address):
                    yield from self._for_address(index, operand)
                elif isinstance(operand, Term):
                    yield from self._for_constant(index, operand)

    def _state_after(self, index: int) -> dict[Location, Term]:
        outputs = self._outputs[index].items()
        words = {at: self._result(index, value) for at, value in outputs if at.width > 1}
        return self._states[index] | words

    def _result(self, index: int, formula: Term) -> Term:
        """Return what an instruction computes: a sum, a constant, or else an unknown."""
        if sum_ := _sum_of_registers(self._isa, formula):
            return sum((self._value(index, at) * factor for at, factor in sum_[1]), sum_[0])
        inputs = {at.initial: self._value(index, at) for at in _inputs(self._isa, formula)}
        if all(each.is_const for each in inputs.values()):
            return substitute([formula], inputs)[0]
        unknown = var(f"unknown {len(self._unknowns)}", formula.width)
        return self._unknowns.setdefault((formula, *inputs.values()), unknown)

    def _has_constant(self, index: int) -> bool:
        loads_one = any(at.width > 1 and x.is_const for at, x in self._outputs[index].items())
        return loads_one or any(isinstance(each, Term) for each in self._program[index].operands)

    def _uses(self, start: int, value: Term) -> list[int]:
        """Return the instructions from `start` on that a register with `value` might shorten."""
        found = self._with_address.get(_addends(value), [])
        if _is_immediate(value):
            found = sorted(found + self._with_immediates)
        return found[bisect_left(found, start) :]

    def _reusing(self, index: int, holder: Location) -> _Plan:
        """Plan to use the value that the instruction at `index` leaves in `holder`."""
        first = self._program[index]
        plan = self._holding(index + 1, holder, self._value(index + 1, holder), first)
        return _Plan(plan.gain + self._idioms.size(first), plan.step._replace(start=index))

    def _for_constant(self, index: int, value: Term) -> Iterator[_Prospect]:
        uses = sum(value in each.operands for each in self._program[index:])
        stores = any(access.writes for access in accesses_of(self._isa, self._program[index]))
        if uses > 1 or (stores and value.is_const and not value.value):
            yield _Prospect(self._most_gain(index, value, value), self._loaded(index, value, value))

    def _for_address(self, index: int, address: Address) -> Iterator[_Prospect]:
        reach, number = self._idioms.reach, address.displacement
        if not reach or (number.is_const and -reach <= number.signed < reach):
            return
        whole = replace(address, width=0)
        for centred in dict.fromkeys((replace(whole, index=None, scale=1), whole)):
            value = self._value(index, centred)
            distances = [
                distance
                for later in dict.fromkeys(self._uses(index, value))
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
                    near = replace(centred, displacement=number + centre)
                    most = self._most_gain(index, value + centre, near)
                    yield _Prospect(most, self._from_centre(index, near))

    def _most_gain(self, start: int, value: Term, source: Term | Address) -> float:
        """Return the gain of holding `value` if the target's favourite register were free."""
        size, holder = self._idioms.size, self._isa.registers[0]
        gain = -size(*_loading(self._idioms, holder, source)[:1])
        for index in dict.fromkeys(self._uses(start, value)):
            if new := self._shortest_using(index, holder, value):
                gain += max(size(self._program[index]) - size(new), 0)
        return gain

    def _loaded(self, index: int, value: Term, source: Term | Address) -> Iterator[_Plan]:
        """Plan to load a value from `source`, into each of some dead registers."""
        for holder in self._spare(index):
            for first in self._harmless(index, _loading(self._idioms, holder, source)):
                yield self._holding(index, holder, value, first)

    def _from_centre(self, index: int, centred: Address) -> Iterator[_Plan]:
        value, base = self._value(index, centred), centred.base
        yield from self._loaded(index, value, centred)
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
        size, uses = self._idioms.size, self._uses(start, value)
        gain, written = -size(first), [first]
        best = _Plan(gain, Step(start, start, (first,)))
        for index in range(start, len(self._program) if undo or not uses else uses[-1] + 1):
            old = self._program[index]
            new = self._shortest_using(index, holder, value) if index in uses else None
            if undo and holder.initial in dataflow(self._isa, old).inputs:
                if not new or not _only_as_base(old, holder):
                    break
            elif not new or size(new) >= size(old):
                new = old
            overwritten = holder in self._outputs[index]
            kept: Program = () if not undo and self._reloads(index, holder, value) else (new,)
            gain += 0 if kept == (old,) else size(old) - size(*kept)
            written += kept
            needed = undo and not overwritten and self._draft.live[index + 1].get(holder)
            ending: Program = (undo,) if undo and needed else ()
            if gain > best.gain and gain - size(*ending) > best.gain:
                best = _Plan(gain - size(*ending), Step(start, index + 1, (*written, *ending)))
            if overwritten:
                break
        return best

    def _reloads(self, index: int, holder: Location, value: Term) -> bool:
        """Whether an instruction only gives `holder` the value that it has."""
        is_same = self._value(index + 1, holder) is resize(value, holder.width)
        return is_same and self._outputs[index].keys() == {holder}

    def _shortest_using(self, index: int, holder: Location, value: Term) -> Instruction | None:
        ways = self._ways(index, value)
        return _shortest(self._idioms, self._program[index], ways, holder) if ways else None

    def _ways_to_use(self, index: int, value: Term) -> tuple[_Way, ...]:
        instruction, ways = self._program[index], list[_Way]()
        for position, operand in enumerate(instruction.operands):
            if isinstance(operand, Address) and value.width == self._isa.word:
                for rest, distance in self._distances(index, operand, value):
                    ways.append(_Way(position, const(distance, value.width), rest.index))
            elif 0 < operand.width <= value.width and operand is resize(value, operand.width):
                ways.append(_Way(position))
        if value.is_const and value.width == self._isa.word and self._has_constant(index):
            flow = dataflow(self._isa, instruction)
            if len(flow.outputs) == 1 and not (flow.inputs or flow.loads):
                for position, target in enumerate(instruction.operands):
                    wanted = isinstance(target, Location) and self._value(index + 1, target.whole)
                    if wanted and wanted.is_const:
                        ways.append(_Way(position, wanted - value))
        return tuple(ways)

    def _distances(
        self, index: int, address: Address, value: Term
    ) -> Iterator[tuple[Address, int]]:
        """Yield how far an address is from `value`, with its index register taken up or left."""
        for taken, left in _splits(address):
            if (distance := offset(self._value(index, taken), value)) is not None:
                yield left, distance

    def _value(self, index: int, place: Location | Address) -> Term:
        if isinstance(place, Location):
            return self._states[index].get(place, place.initial)
        total = place.displacement
        if place.index:
            total += self._value(index, place.index) * place.scale
        return total + self._value(index, place.base) if place.base else total

    def _dead_registers(self, index: int) -> list[Location]:
        """Return dead registers: those that stay dead longest, then the target's favourites."""
        dead = [at for at in self._isa.registers if not self._draft.live[index].get(at)]

        def free_until(register: Location) -> int:
            later = range(index, len(self._program))
            return next((i for i in later if register in self._outputs[i]), later.stop)

        longest = sorted(dead, key=free_until, reverse=True)
        return list(dict.fromkeys([*longest[: _MOST_HOLDERS // 2], *dead]))[:_MOST_HOLDERS]

    def _harmless(self, index: int, loads: Program) -> Program:
        """Return the first of the instructions that overwrites nothing live, if any does."""
        live = self._draft.live[index]
        fit = (each for each in loads if not any(map(live.get, values_written(self._isa, each))))
        return tuple(islice(fit, 1))

    def _may_move(self, register: Location) -> bool:
        return (
            register is not self._isa.stack_pointer
            and register.name not in self._draft.window.keeps
        )


@lru_cache(maxsize=1 << 14)
def _shortest(
    idioms: Idioms, instruction: Instruction, ways: tuple[_Way, ...], holder: Location
) -> Instruction | None:
    """Return the shortest instruction that uses `holder` in one of the ways."""
    found: list[Instruction | None] = []
    for position, distance, index in ways:
        operand = instruction.operands[position]
        if distance is None:
            parts = (holder, *(at for at in idioms.isa.parts_of(holder) if not at.low))
            fit = (part for part in parts if part.width == operand.width)
            found += (idioms.with_operand(instruction, position, part) for part in fit)
        elif isinstance(operand, Address):
            scale = operand.scale if index else 1
            near = replace(operand, displacement=distance, base=holder, index=index, scale=scale)
            found.append(idioms.with_operand(instruction, position, near))
        elif isinstance(operand, Location):  # it is loaded with a constant
            found += idioms.loading_address(operand, Address(0, distance, holder))
    return min(filter(None, found), key=idioms.size, default=None)


@lru_cache(maxsize=1 << 12)
def _loading(idioms: Idioms, holder: Location, value: Term | Address) -> Program:
    """Return the ways to put a value in a register, the shortest first."""
    if isinstance(value, Address):
        return tuple(sorted(idioms.loading_address(holder, value), key=idioms.size))
    return tuple(sorted(idioms.loading(holder, value), key=idioms.size))


@lru_cache(maxsize=1 << 12)
def _sum_of_registers(isa: Isa, value: Term) -> tuple[Term, list[tuple[Location, int]]] | None:
    """Split a value into an immediate and multiples of whole registers, if that is all of it."""
    addends, number = linear_form(value)
    immediate, registers = const(number, value.width), []
    for term, factor in addends.items():
        if _is_immediate(term):
            immediate += term * factor
        elif (register := isa.by_name.get(term.name)) and register.initial is term:
            registers.append((register, factor))
        else:
            return None
    return immediate, registers


@lru_cache(maxsize=1 << 12)
def _inputs(isa: Isa, value: Term) -> list[Location]:
    return [isa.by_name[leaf.name] for leaf in leaves([value]) if leaf.name in isa.by_name]


@lru_cache(maxsize=1 << 12)
def _is_immediate(value: Term) -> bool:
    return all(leaf.op is SYMBOL for leaf in leaves([value]))


def _addends(value: Term) -> Addends:
    return frozenset(linear_form(value)[0].items())


def _splits(address: Address) -> tuple[tuple[Address, Address], ...]:
    """Return each part of an address that a register could take up, with the part that is left."""
    if not address.index:
        return ((address, address),)
    bare = replace(address, index=None, scale=1)
    return (address, bare), (bare, address)


def _only_as_base(instruction: Instruction, register: Location) -> bool:
    bases = [each.base for each in instruction.operands if isinstance(each, Address)]
    named = [at.whole for at in registers_of(instruction)]
    return register in bases and named.count(register) == 1
