"""The quick proof for a function that differs from another only in its layout and its encodings."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

from ...ir import Function, Label
from ...ir.layout import without_empty_blocks
from ...machine import Control, Instruction, Isa, OpaqueEffect
from ...machine.cpu import BlockCpu
from ...term import Term

_Place = tuple[Label, int]  # a block, and an index into its instructions


def runs_in_lockstep(old: Function, new: Function) -> bool:
    """Whether both functions run instructions with the same effects, whichever way they go."""
    if old.constants != new.constants or _table_shapes(old) != _table_shapes(new):
        return False
    switches = (x.control is Control.INDIRECT_JUMP and x.successors for x in old.blocks.values())
    if any(switches) and not old.jump_tables:
        return False
    seen, waiting = set(), [((old.entry, 0), (new.entry, 0))]
    for address, table in old.jump_tables.items():
        cases = zip(table.cases, new.jump_tables[address].cases, strict=True)
        waiting += (((first, 0), (second, 0)) for first, second in cases)
    old, new = without_empty_blocks(old), without_empty_blocks(new)
    while waiting:
        if (pair := waiting.pop()) not in seen:
            seen.add(pair)
            (effect, ways), (other, other_ways) = _step(old, pair[0]), _step(new, pair[1])
            if effect != other or not ways.keys() <= other_ways.keys():
                return False
            waiting += ((place, other_ways[way]) for way, place in ways.items())
    return True


def _table_shapes(function: Function) -> dict[Term, Hashable]:
    return {at: (replace(x, cases=()), len(x.cases)) for at, x in function.jump_tables.items()}


def _step(function: Function, place: _Place) -> tuple[Hashable, dict[Hashable, _Place]]:
    """Return the effect of the next instruction, and where each of its outcomes leads."""
    (label, index), passed = place, set()
    while (block := function.blocks.get(label)) and index == len(block.instructions):
        if label in passed or not block.successors:
            return ("stays", label in passed), {}
        passed |= {label} if not index else set()
        label, index = block.successors[0], 0
    if not block:
        return ("leaves", label), {}
    effect, taken = _effect(function.isa, block.instructions[index])
    if index < len(block.body):
        return effect, {None: (label, index + 1)}
    is_switch = block.control is Control.INDIRECT_JUMP  # the tables pair its cases
    outcomes = () if is_switch else (~taken, taken) if taken else (None,)
    ways: dict[Hashable, _Place] = {
        outcome: (at, 0) for outcome, at in zip(outcomes, block.successors, strict=False)
    }
    if block.landing_pad is not None:
        ways["thrown"] = block.landing_pad, 0
    return (effect, block.landing_pad is None, block.is_exit), ways


class _EffectCpu(BlockCpu):
    def __init__(self, isa: Isa) -> None:
        super().__init__(isa)
        self.unmodelled: list[Term | OpaqueEffect] = []

    def call(self, target: Term) -> None:
        self.unmodelled.append(target)

    def opaque(self, effect: OpaqueEffect) -> None:
        self.unmodelled.append(effect)


@lru_cache(maxsize=1 << 14)
def _effect(isa: Isa, instruction: Instruction) -> tuple[Hashable, Term | None]:
    """Return all that an instruction does, but for where a branch goes, and when that is taken."""
    cpu, form = _EffectCpu(isa), instruction.form
    cpu.run([instruction])
    registers = frozenset(cpu.written.items()), frozenset(cpu.undefined.items())
    effect: tuple[Hashable, ...]
    effect = form.control, form.synchronizes, registers, cpu.memory, cpu.faults, cpu.aligned
    effect += tuple(cpu.accesses)
    if form.control is Control.BRANCH:
        return effect, cpu.exits[0][0]
    if form.control is Control.TRAP:  # each raises its own signal
        return (effect, form.mnemonic), None
    return (*effect, *cpu.unmodelled, *cpu.exits), None
