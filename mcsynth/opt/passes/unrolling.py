"""Unrolling a counted loop of one block. The loop itself stays, for the last few iterations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...ir import Block, Function, Label, Liveness, live_sets
from ...ir.loops import induction_steps
from ...machine import Address, Instruction, Isa, Location, Operand, Program
from ...machine.cpu import BlockCpu
from ...machine.dataflow import dataflow
from ...machine.idioms import move
from ...machine.liveness import written_by
from ...machine.operands import is_encodable
from ...term import Term, const, eq
from .operands import low_part


@dataclass(frozen=True)
class CountedLoop:
    """A loop that runs until its `counter` equals an `end` that does not change."""

    isa: Isa
    block: Block
    counter: Location
    end: Location | Term
    steps: Mapping[Location, int]
    test: int  # the index of the instruction that sets the flags for the branch
    folded: Mapping[int, Location]  # the increments of the registers that only form addresses

    def work(self, factor: int) -> Program:
        """Return the body `factor` times, without the test and with the increments folded."""
        ahead, work = dict.fromkeys(self.folded.values(), 0), []
        for index, instruction in [*enumerate(self.block.body)] * factor:
            if register := self.folded.get(index):
                ahead[register] += self.steps[register]
            elif index != self.test:
                operands = tuple(_displaced(each, ahead) for each in instruction.operands)
                work.append(Instruction(instruction.form, operands))
        return tuple(work)

    def control(self, factor: int) -> Program | None:
        """Return the increments and the test that follow the `work`."""
        code: list[Instruction | None] = []
        for index, register in self.folded.items():
            step, increment = self.steps[register], self.block.body[index]
            is_whole = BlockCpu(self.isa).run([increment])[register] is register.initial + step
            stays = index == self.test or not is_whole  # for its flags, or to clear the upper half
            distance = const(step * (factor - stays), self.isa.word)
            code.append(move(self.isa, register, Address(0, distance, register)))
            code += [increment] * (stays and index != self.test)
        code.append(self.block.body[self.test])
        return None if None in code else tuple(filter(None, code))

    def guard(self, scratch: Location, factor: int) -> tuple[Program, Instruction]:
        """Return code and a branch that is taken if fewer than `factor` iterations are left."""
        step, branching = self.steps[self.counter.whole], self.isa.branching
        part = low_part(self.isa, scratch, self.counter.width)
        assert branching and branching.if_nearer and part
        start, end = (self.counter, self.end) if step > 0 else (self.end, self.counter)
        return branching.if_nearer(part, start, end, abs(step) * factor)


def counted_loop(function: Function, label: Label, liveness: Liveness) -> CountedLoop | None:
    isa, block = function.isa, function.blocks[label]
    if not isa.branching or not isa.branching.if_nearer:
        return None
    body, steps = block.body, induction_steps(isa, block.body)
    if any(x.form.opaque or x.form.synchronizes for x in body) or isa.stack_pointer in steps:
        return None
    writes = [{at.whole for at in written_by(isa, each)} for each in body]
    setters = [index for index, written in enumerate(writes) if written & {*isa.status_flags}]
    if not setters or liveness.live_in(label) & live_sets(isa).status:
        return None
    test, cpu = setters[-1], BlockCpu(isa).run(block.instructions)
    taken = cpu.exits[-1][0]
    ends = ~taken if block.successors[1] == label else taken
    named = [each for each in body[test].operands if isinstance(each, Location | Term)]
    counters = [x for x in named if isinstance(x, Location) and x.whole in steps and x.width >= 32]
    later = [_reads(isa, each) | writes[at] for at, each in enumerate(body) if at > test]
    if len(counters) != 1 or any(counters[0].whole in x for x in writes[test + 1 :]):
        return None
    [counter] = counters
    limits = [*named, const(0, counter.width)]
    fixed = (x for x in limits if isinstance(x, Term) or x.whole not in cpu.written)
    folded = _folded(isa, body, test)
    only_tests = test in folded or writes[test] <= {*isa.status_flags}
    if not only_tests or any(each & {*isa.status_flags} for each in later):
        return None
    for end in fixed:
        if end.width == counter.width and _tests_equality(ends, cpu[counter], cpu[end]):
            return CountedLoop(isa, block, counter, end, steps, test, folded)
    return None


def _tests_equality(condition: Term, a: Term, b: Term) -> bool:
    return condition in (eq(a, b), eq(b, a), eq(a - b, 0), eq(b - a, 0))


def _reads(isa: Isa, instruction: Instruction) -> set[Location]:
    flow = dataflow(isa, instruction)
    read = {*flow.inputs, *(at for each in flow.loads + flow.stores for at in each.registers)}
    return {at for at in isa.locations if at.initial in read}


def _folded(isa: Isa, body: Program, test: int) -> dict[int, Location]:
    folded = {}
    for register, step in induction_steps(isa, body).items():
        first, *later = (at for at, x in enumerate(body) if register in written_by(isa, x))
        others = (x for at, x in enumerate(body) if at not in (first, test))
        users = [each for each in others if register in _reads(isa, each)]
        increment = BlockCpu(isa).run([body[first]])
        is_whole = increment[register] is register.initial + step
        if later or increment.accesses or (users and not is_whole):
            continue
        if all(_addresses(isa, each, register) for each in users):
            folded[first] = register
    return folded


def _addresses(isa: Isa, instruction: Instruction, register: Location) -> bool:
    """Whether an instruction reads a register only as a part of its addresses."""

    def without(operand: Operand) -> Operand:
        if not isinstance(operand, Address):
            return operand
        base, index = (None if at is register else at for at in (operand.base, operand.index))
        return replace(operand, base=base, index=index)

    bare = Instruction(instruction.form, tuple(map(without, instruction.operands)))
    return register not in _reads(isa, bare)


def _displaced(operand: Operand, ahead: Mapping[Location, int]) -> Operand:
    if not isinstance(operand, Address):
        return operand
    parts = (operand.base, 1), (operand.index, operand.scale)
    distance = sum(ahead.get(at, 0) * scale for at, scale in parts if at)
    return replace(operand, displacement=operand.displacement + distance)


def with_wide_block(
    function: Function, label: Label, guard: tuple[Program, Instruction], body: Program
) -> Function | None:
    """Put a guard and an unrolled `body` before the loop at `label`."""
    head, wide, loop = function.unused_label, function.unused_label - 1, function.blocks[label]
    if not is_encodable(function.isa, (*guard[0], *body)):
        return None

    def redirected(block: Block) -> Block:
        return replace(block, successors=tuple(head if x == label else x for x in block.successors))

    blocks = {}
    for at, block in function.blocks.items():
        if at == label:
            blocks[head] = Block(guard[0], (wide, label), guard[1])
            blocks[wide] = redirected(Block(body, loop.successors, loop.terminator))
        blocks[at] = block if at == label else redirected(block)
    return replace(
        function, blocks=blocks, entry=head if function.entry == label else function.entry
    )
