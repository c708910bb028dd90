"""Compiling the multi-word arithmetic of an unrolled loop anew."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cost, Cpu, Instruction, Isa, Location, Operand, Program
from ...machine.dataflow import dataflow
from ...machine.idioms import move
from ...proof.limbs import has_long_sums
from ...search import Settings
from ...spec.region import Region
from ...term import const, linear_form

_MOST_ROUNDS = 4  # of annealing
_FENCES = 1 << 20  # bytes above the stack pointer

_Indexes = Mapping[Location | None, tuple[Location | None, int]]  # with its scale, for each base


def resynthesized_bodies(
    region: Region, keeps_accesses: bool, cost: Cost, settings: Settings, budget: Budget
) -> list[Program]:
    """Return code that should do the same. The search knows no index, so it is shown none."""
    isa, operands = region.isa, (x for each in region.body for x in each.operands)
    addresses = [each for each in operands if isinstance(each, Address) and each.width]
    indexes = {each.base: (each.index, each.scale) for each in addresses}
    if any(indexes[each.base] != (each.index, each.scale) for each in addresses):
        return []
    body, fences = _indexed(region.body, {}), {}
    if keeps_accesses:
        fences = _fences(isa, body)
        body = tuple(x for at, each in enumerate(body) for x in (fences.get(at), each) if x)
    try:
        spec = replace(region, body=body).spec()
    except InputError:
        return []
    if not has_long_sums([spec.memory, *spec.goal_values], isa.word):
        return []
    from ...search.resynthesis import Resynthesizer

    search = Resynthesizer(spec, settings.features, cost, settings.jobs)
    for _ in search.steps(budget):
        if budget.exhausted or search.rounds >= _MOST_ROUNDS:
            break
    places = {each.operands[0] for each in fences.values() if each}
    found = (tuple(x for x in each if places.isdisjoint(x.operands)) for each in search.finalists())
    bodies, order = [_indexed(each, indexes) for each in found], _accesses(isa, region.body)
    return [each for each in bodies if not keeps_accesses or _accesses(isa, each) == order]


def _indexed(program: Program, indexes: _Indexes) -> Program:
    def changed(operand: Operand) -> Operand:
        if not (isinstance(operand, Address) and operand.width):
            return operand
        index, scale = indexes.get(operand.base, (None, 1))
        return replace(operand, index=index, scale=scale)

    return tuple(replace(each, operands=tuple(map(changed, each.operands))) for each in program)


def _fences(isa: Isa, body: Program) -> dict[int, Instruction | None]:
    """Return a store to put before each load. It may alias anything, so no load moves past it."""
    fences, zero = {}, const(0, isa.word)
    for index in (index for index, each in enumerate(body) if dataflow(isa, each).loads):
        place = Address(isa.word, zero + (_FENCES + index * isa.word // 8), isa.stack_pointer)
        fences[index] = move(isa, place, zero)
    return fences


def _accesses(isa: Isa, body: Program) -> list[object]:
    return [(linear_form(x.address), x.size, x.writes) for x in Cpu(isa).run(body).accesses]
