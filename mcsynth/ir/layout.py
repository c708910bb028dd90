"""From blocks back to a program: their order, and the jumps between them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from ..machine import Control, Form, Instruction, Isa, Program
from ..machine.jumps import destination, jump, retargeted
from ..machine.operands import is_encodable
from .function import END, Block, Function, Label, function_of

# An instruction, a jump to a label, or the place of a label.
Item = Instruction | tuple[Instruction, Label] | Label


def lay_out(function: Function) -> Program:
    """Return a program whose jumps go back only where there is a loop."""
    return placed(function)[0]


def placed(function: Function) -> tuple[Program, dict[Label, int]]:
    """Return what `lay_out` does, and the index at which each block that is left starts."""
    isa, function = function.isa, without_empty_blocks(function)
    assert isa.branching
    tests = (x.terminator for x in function.blocks.values() if x.control is Control.BRANCH)
    short = {each.form for each in tests if each} - isa.branching.negations.keys()
    program, starts = _resolved([*sequence(function, function.flow_order)])
    if short and not is_encodable(isa, program):  # such a branch may not reach far
        return _resolved([*sequence(function, function.flow_order, short)])
    return program, starts


def in_block_order(function: Function) -> Program:
    """Return a program with the blocks in the order in which the function lists them."""
    return _resolved([*sequence(function, [*function.blocks])])[0]


def sequence(
    function: Function, order: Sequence[Label], short: Container[Form] = ()
) -> Iterator[Item]:
    """Yield the blocks in `order`. The branches in `short` reach their targets by a plain jump."""
    assert function.isa.branching
    always, negations = jump(function.isa.branching.always, 1), function.isa.branching.negations
    for label, following in pairwise([*order, END]):
        block = function.blocks[label]
        onward = () if block.control is Control.INDIRECT_JUMP else block.successors[:1]
        yield label
        if block.terminator and block.control is Control.BRANCH:
            yield from block.body
            test, taken = block.terminator, block.successors[1]
            if test.form in negations and taken == following:
                test, onward, taken = replace(test, form=negations[test.form]), (taken,), onward[0]
            far = retargeted(test, 1), always, (always, taken)
            yield from far if test.form in short else [(test, taken)]
        else:
            yield from block.instructions
        yield from ((always, target) for target in onward if target != following)
    yield END


def without_empty_blocks(function: Function) -> Function:
    """Lead each edge past the empty blocks, and drop each branch that then decides nothing."""
    assert function.isa.branching
    blocks, only_tests = function.blocks, function.isa.branching.negations

    def past_empty(label: Label) -> Label:
        seen = set()
        while label not in seen and (block := blocks.get(label)):
            seen.add(label)
            label = label if block.instructions else next(iter(block.successors), label)
        return label

    def shortened(block: Block) -> Block:
        if block.control is Control.INDIRECT_JUMP:  # its table names the cases too
            return block
        successors = tuple(map(past_empty, block.successors))
        if block.terminator and block.terminator.form in only_tests and len({*successors}) == 1:
            return Block(block.body, successors[:1], addresses=block.addresses[:-1])
        return replace(block, successors=successors)

    return function.with_blocks({label: shortened(block) for label, block in blocks.items()})


def with_forward_jumps(isa: Isa, program: Program) -> Program:
    """Reorder a loop-free program that jumps back, as compilers' code does. Keep any other."""
    if _goes_back(program) and not _goes_back(forward := lay_out(function_of(isa, program))):
        return forward
    return program


def _goes_back(program: Program) -> bool:
    jumps = (pair for pair in enumerate(program) if pair[1].form.jumps)
    targets = ((index, destination(each, index)) for index, each in jumps)
    return any(target is not None and target <= index for index, target in targets)


def _resolved(items: list[Item]) -> tuple[Program, dict[Label, int]]:
    code: list[Instruction | tuple[Instruction, Label]] = []
    starts = {}
    for item in items:
        if isinstance(item, int):
            starts[item] = len(code)
        else:
            code.append(item)
    program = tuple(
        item if isinstance(item, Instruction) else retargeted(item[0], starts[item[1]] - index - 1)
        for index, item in enumerate(code)
    )
    return program, starts
