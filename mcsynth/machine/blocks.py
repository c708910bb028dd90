"""Programs with jumps as basic blocks, and back."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from ..errors import InputError
from .instruction import Form, Instruction, Program
from .isa import Isa
from .jumps import destination, jump

END = -1


@dataclass(frozen=True)
class Block:
    """With a `test` there are two successors, and the second is where that jumps to.

    A block whose body never ends has none.
    """

    body: Program
    successors: tuple[int, ...]
    test: Form | None = None


def blocks_of(isa: Isa, program: Program) -> dict[int, Block]:
    """By the index of their first instruction. A jump out of the program stays in its body."""
    targets = {
        index: target
        for index, instruction in enumerate(program)
        if (target := destination(instruction, index)) is not None
    }
    starts = sorted({0, len(program), *targets.values(), *(index + 1 for index in targets)})
    named = {start: start for start in starts} | {len(program): END}
    blocks = {0: Block((), (END,))}
    for start, end in pairwise(starts):
        if end - 1 not in targets:
            blocks[start] = Block(program[start:end], (named[end],))
            continue
        body, form, target = program[start : end - 1], program[end - 1].form, targets[end - 1]
        if isa.branching and form is isa.branching.always:
            blocks[start] = Block(body, (named[target],))
        else:
            blocks[start] = Block(body, (named[end], named[target]), form)
    return blocks


def laid_out(isa: Isa, blocks: Mapping[int, Block]) -> Program:
    """Block 0 is the entry. Jumps go back only where there is a loop."""
    assert isa.branching
    program = _in_sequence(isa, blocks)
    short = {block.test for block in blocks.values()} - {None, *isa.branching.opposites}
    try:
        if short:
            isa.codec.encode(program)
    except InputError:  # such a test may not reach far, so it gets a plain jump to go by
        return _in_sequence(isa, blocks, short)
    return program


def _in_sequence(
    isa: Isa, blocks: Mapping[int, Block], short: Container[Form | None] = ()
) -> Program:
    assert isa.branching
    always, opposites = isa.branching.always, isa.branching.opposites
    blocks = {name: _shortcut(block, blocks, opposites) for name, block in blocks.items()}
    order = in_flow_order({name: block.successors for name, block in blocks.items()})
    items: list[Instruction | tuple[Form, int]] = []
    starts = {}
    for name, following in pairwise([*order, END]):
        block, starts[name] = blocks[name], len(items)
        items += block.body
        if not block.successors:
            continue
        test, onward, taken = block.test, block.successors[0], block.successors[-1]
        if test and test in opposites and taken == following:
            test, onward, taken = opposites[test], taken, onward
        if test and test in short:
            items += [jump(test, 1), jump(always, 1), (always, taken)]
        elif test:
            items.append((test, taken))
        items += [(always, onward)] if onward != following else []
    starts[END] = len(items)
    return tuple(
        item if isinstance(item, Instruction) else jump(item[0], starts[item[1]] - index - 1)
        for index, item in enumerate(items)
    )


def in_flow_order(successors: Mapping[int, tuple[int, ...]]) -> list[int]:
    """What block 0 leads to, in reverse postorder, with first successors next where they can be."""
    finished, seen, stack = [], {0, END}, [(0, list(successors[0]))]
    while stack:
        name, waiting = stack[-1]
        if not waiting:
            finished.append(stack.pop()[0])
        elif (name := waiting.pop()) not in seen:
            seen.add(name)
            stack.append((name, list(successors[name])))
    return finished[::-1]


def with_forward_jumps(isa: Isa, program: Program) -> Program:
    """Compilers also jump back where there is no loop. Any other program stays as it is."""
    if _goes_back(program) and not _goes_back(forward := laid_out(isa, blocks_of(isa, program))):
        return forward
    return program


def _goes_back(program: Program) -> bool:
    jumps = (pair for pair in enumerate(program) if pair[1].form.jumps)
    targets = ((index, destination(each, index)) for index, each in jumps)
    return any(target is not None and target <= index for index, target in targets)


def _shortcut(block: Block, blocks: Mapping[int, Block], pure: Mapping[Form, Form]) -> Block:
    """Past empty blocks, and without a test that decides nothing."""

    def past_empty(name: int) -> int:
        seen = {END}
        while name not in seen and not blocks[name].body and not blocks[name].test:
            seen.add(name)
            [name] = blocks[name].successors
        return name

    successors = tuple(map(past_empty, block.successors))
    if block.test in pure and len(set(successors)) == 1:
        return Block(block.body, successors[:1])
    return replace(block, successors=successors)
