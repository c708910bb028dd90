"""Holding a base address in a spare register across blocks, so that displacements get short."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import and_
from typing import NamedTuple

from ...ir import Contract, Function, Label, Liveness, dataflow, dominators, live_sets
from ...machine import Address, Instruction, Isa, Location
from ...machine.idioms import move, short_reach
from ...machine.operands import encoded_size, is_encodable
from ...term import Term, base_and_offset, const, offset
from .operands import is_fixed, refitted

_LEAST_USES = 3  # fewer cannot pay for the instruction that sets the register
_MOST_STARTS = 200


class _Use(NamedTuple):
    label: Label
    place: int
    address: Address


def with_base_registers(
    function: Function, contract: Contract, registers: Sequence[Location]
) -> Function:
    """Take each set-up that gains, in the order of the code."""
    tried: set[tuple[Label, Address]] = set()
    planner = _Planner(function, contract)
    while len(tried) < _MOST_STARTS:
        start = next((x for x in planner.starts() if (x[0].label, x[0].address) not in tried), None)
        if not start:
            break
        tried.add((start[0].label, start[0].address))
        gain, new = max(
            planner.plans(*start, registers), key=lambda plan: plan[0], default=(0, function)
        )
        if gain > 0:
            planner = _Planner(function := new, contract)
    return function


class _Planner:
    def __init__(self, function: Function, contract: Contract) -> None:
        self._function, self._isa = function, function.isa
        self._sets, self._reach = live_sets(self._isa), short_reach(self._isa)
        self._liveness = Liveness.of(function, contract)
        self._written = {
            at: self._sets.maybe_written(x, contract) for at, x in function.blocks.items()
        }
        self._dominators = dominators(function.edges, function.entry)
        self._far: dict[tuple[Location | None, Term | None], list[_Use]] = defaultdict(list)
        for label in function.flow_order if self._reach else ():
            for place, instruction in enumerate(function.blocks[label].body):
                for each in () if is_fixed(instruction) else instruction.operands:
                    if isinstance(each, Address) and self._is_far(each):
                        key = each.base, base_and_offset(each.displacement)[0]
                        self._far[key].append(_Use(label, place, each))

    def starts(self) -> Iterator[tuple[_Use, list[_Use]]]:
        """Yield places for a set-up, each with the accesses of one base register and symbol."""
        function, above = self._function, self._dominators
        for uses in self._far.values():
            for use in uses[: max(0, len(uses) + 1 - _LEAST_USES)]:
                top = above[use.label]  # from there, it serves the other arms of a branch too
                if top != use.label:
                    yield _Use(top, max(len(function.blocks[top].body) - 1, 0), use.address), uses
                yield use, uses

    def plans(
        self, first: _Use, uses: list[_Use], registers: Sequence[Location]
    ) -> Iterator[tuple[int, Function]]:
        """Yield a gain and a function for each register that is free at the place of `first`."""
        live = self._liveness.throughout(first.label)[first.place]
        for holder in registers:
            if holder is not first.address.base and not live & self._sets.of([holder]):
                served = self._served(first, holder, uses)
                if len(served) >= _LEAST_USES and (plan := self._using(first, holder, served)):
                    yield plan

    def _is_far(self, address: Address) -> bool:
        symbol, number = base_and_offset(address.displacement)
        return not address.segment and bool(symbol or not -self._reach <= number < self._reach)

    def _served(self, first: _Use, holder: Location, uses: list[_Use]) -> list[_Use]:
        """Return the uses that every path reaches from `first`, with both registers unchanged."""
        needed = self._sets.of(filter(None, [holder, first.address.base]))

        def holds(label: Label, on_entry: bool, place: int | None = None) -> bool:
            is_set_here = label == first.label and (place is None or place >= first.place)
            written = self._written.get(label, [])[first.place * is_set_here : place]
            return (on_entry or is_set_here) and not any(each & needed for each in written)

        entering = dataflow(self._function.edges, {self._function.entry: False}, holds, and_)
        return [each for each in uses if holds(each.label, entering[each.label], each.place)]

    def _using(
        self, first: _Use, holder: Location, uses: list[_Use]
    ) -> tuple[int, Function] | None:
        isa, reach, blocks = self._isa, self._reach, self._function.blocks
        origin = first.address.displacement
        distances = [offset(each.address.displacement, origin) or 0 for each in uses]
        centre = max(
            (*distances, *(each + reach for each in distances)),
            key=lambda centre: sum(-reach <= each - centre < reach for each in distances),
        )
        set_up = move(isa, holder, Address(0, origin + centre, first.address.base))
        if not set_up or not is_encodable(isa, (set_up,)):
            return None
        bodies = {at: list(blocks[at].body) for at in (first.label, *(x.label for x in uses))}
        gain = -encoded_size(isa, (set_up,))
        for (label, place, address), distance in zip(uses, distances, strict=True):
            near = replace(address, displacement=const(distance - centre, isa.word), base=holder)
            old = bodies[label][place]
            if (new := _with_address(isa, old, address, near)) and (
                saved := encoded_size(isa, (old,)) - encoded_size(isa, (new,))
            ) > 0:
                bodies[label][place], gain = new, gain + saved
        bodies[first.label].insert(first.place, set_up)
        changed = {at: replace(blocks[at], body=tuple(body)) for at, body in bodies.items()}
        return gain, replace(self._function, blocks={**blocks, **changed})


def _with_address(isa: Isa, like: Instruction, old: Address, new: Address) -> Instruction | None:
    return refitted(isa, like, tuple(new if each is old else each for each in like.operands))
