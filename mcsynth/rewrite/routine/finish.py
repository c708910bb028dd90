"""From a slice to a program: each block is proved, synthesized anew, and laid out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...deadline import cut_off
from ...errors import InputError
from ...ir import END, Block, Function, lay_out
from ...machine import Instruction, Location, Program
from ...proof import Proved
from ...search import Settings
from ...term import offset, symbol
from .call_frames import Directives, call_frames
from .code_model import named, through_table
from .facts import STACK, Unproved, World
from .graph import Graph, Node
from .narrow import Kept, Needs, narrowed
from .polish import Polisher
from .prune import Narrower, Pruned, Slice, prune
from .simulation import simulates
from .source import Cell, cell_at
from .stack import stepping, with_fewer_stack_steps
from .tidy import tidied

_PROOF_WORK = 30.0  # nominal seconds, for one block
_PIECE = 24  # instructions


@dataclass(frozen=True)
class Results:
    """What a routine must end with."""

    bits: dict[Location, int]
    memory: bool
    restored: Collection[Location] = ()  # the original restores these, as its ABI demands


class Finished(NamedTuple):
    program: Program
    size: int  # of the slice
    interrupted: bool
    call_frames: Directives | None


def sliced(graph: Graph, results: Results, narrow: Narrower = narrowed) -> Slice:
    """A register is saved and restored only if what is kept changes it."""
    isa = graph.world.isa
    bits = {at: mask for at, mask in results.bits.items() if mask}
    bits[isa.stack_pointer] = isa.stack_pointer.mask
    frame = _left_on_stack(graph) if results.memory else frozenset()
    memory, wiped = results.memory, _wiped(graph) if results.memory else frozenset()
    while True:
        found = prune(graph, Needs(bits, frame, memory), narrow)
        changed = _changed(found).intersection(results.restored)
        if not memory and _leaves_debt(graph, found):
            memory = True
            continue
        written = wiped & {cell for each in _kept(found) for cell in each.effects.stored}
        if all(bits.get(at) == at.mask for at in changed) and written <= frame:
            return found
        frame |= written
        bits = bits | {at: at.mask for at in isa.locations if at in changed}


def rebuild(graph: Graph, results: Results, settings: Settings) -> Finished:
    """The `settings` are for all blocks together. Raises `Unproved` if a proof is not found."""
    world = graph.world
    with cut_off(world.clock):
        found = sliced(graph, results)
        pruned = {node: tidied(world, node, block) for node, block in found.blocks.items()}
        onward = _used(graph, found)
        kept = {node: _with_skipped_steps(graph, found, node, pruned[node]) for node in onward}
        bodies = {node: tuple(map(_linkable, each)) for node, each in kept.items()}
        for node, block in pruned.items():
            _prove(world, node, block, node in found.deciding)
    world.check_clock()  # which fails if that was cut off
    pieces = [
        (node, slice(at, at + _PIECE))
        for node in kept
        if not node.is_carried
        for at in reversed(range(0, len(kept[node]), _PIECE))
    ]
    polisher = Polisher(world, settings, set(results.restored) - _changed(found), len(pieces))
    for node, part in pieces:
        body = bodies[node]
        better = polisher.polished(body[part], kept[node][part])
        bodies[node] = body[: part.start] + better + body[part.stop :]
    names = {None: END} | {node: index for index, node in enumerate(onward)}
    blocks = {
        names[node]: Block(
            tuple(through_table(world.routine.addresses, each) for each in bodies[node]),
            tuple(names[each] for each in successors),
            node.steps[-1].instruction if len(successors) == 2 else None,
        )
        for node, successors in onward.items()
    }
    size = sum(len(kept[node]) + (node in found.deciding) for node in kept)
    program = lay_out(Function(world.isa, blocks))
    origins = {id(bodies[x][0]): x.steps[0] for x in kept if x.is_carried and bodies[x]}
    carried = {index: origins[id(x)] for index, x in enumerate(program) if id(x) in origins}
    calls = {index: step for index, step in carried.items() if step.is_call or step.is_last}
    return Finished(
        program, size, polisher.optimizer.interrupted, call_frames(world, program, calls)
    )


def _used(graph: Graph, found: Slice) -> dict[Node, list[Node | None]]:
    """The nodes that the result runs through, the entry first, and what follows each."""
    onward: dict[Node, list[Node | None]] = {}
    waiting: list[Node | None] = [graph.nodes[0]]
    while waiting:
        if (node := waiting.pop()) and node not in onward:
            if node in found.deciding:
                onward[node] = node.successors
            elif any(each.step.is_last or each.step.is_tail for each in found.blocks[node].kept):
                onward[node] = []
            else:
                onward[node] = [found.onward.get(node, node)]
            waiting += onward[node]
    return onward


def _with_skipped_steps(graph: Graph, found: Slice, node: Node, block: Pruned) -> list[Kept]:
    """Each skipped block is proved to move the stack pointer as the facts say."""
    if not found.skips_stack_steps or node in found.deciding or node not in found.onward:
        return block.kept
    stack, following = graph.world.isa.stack_pointer, found.onward[node]
    wanted = following.facts.value(stack) if following else symbol(STACK, stack.width)
    if not (distance := offset(wanted or stack.initial, node.final.value(stack) or stack.initial)):
        return block.kept
    steps = stepping(node.steps[-1] if node.steps else next(graph.steps), block.after, distance)
    return block.kept + steps if node.is_carried else with_fewer_stack_steps(block.kept + steps)


def _prove(world: World, node: Node, block: Pruned, decides: bool) -> None:
    """What is carried through is the same instruction on the same inputs, if it is kept at all."""
    if node.is_carried:
        return
    verdict = simulates(world, node, block, decides, world.clock.share(_PROOF_WORK))
    world.check_clock()
    if not isinstance(verdict, Proved):
        place = world.routine.place(node.steps[0].address) if node.steps else "the entry"
        raise Unproved(f"the block at {place} is not proved: {verdict.reason}")


def _linkable(kept: Kept) -> Instruction:
    routine, branching = kept.effects.world.routine, kept.effects.isa.branching
    try:
        written = named(routine.addresses, kept.instruction)
    except InputError as error:
        raise routine.refusal(kept.step.address, error.cause) from None
    return replace(written, form=branching.always) if branching and kept.step.is_tail else written


def _leaves_debt(graph: Graph, found: Slice) -> bool:
    """Whether unmodelled registers, which count as memory, might not be restored."""
    return any(x.effects.is_opaque for x in _kept(found)) and any(
        step.cpu.is_owed for step in graph.steps
    )


def _changed(found: Slice) -> set[Location]:
    """Not by calls, which spare what they spared in the original."""
    return {at for x in _kept(found) if not x.effects.calls for at in x.effects.assigned}


def _kept(found: Slice) -> Iterator[Kept]:
    return (each for block in found.blocks.values() for each in block.kept)


def _wiped(graph: Graph) -> frozenset[Cell]:
    """The bytes of a function's private frame that it writes last of all, and never reads again.

    A compiler keeps such a store only if it is told to, as for the wipe of a secret.
    """
    world = graph.world
    if not (world.is_ordered and world.private):
        return frozenset()
    reads: dict[Node | None, set[Cell]] = {node: set() for node in (*graph.nodes, None)}
    waiting = dict.fromkeys(graph.nodes)

    def later(node: Node) -> set[Cell]:
        return set().union(*(reads[each] for each in node.successors))

    while waiting:
        world.check_clock()
        node, _ = waiting.popitem()
        if (cells := later(node).union(*(x.cpu.cells_read for x in node.steps))) != reads[node]:
            reads[node] = cells
            waiting |= dict.fromkeys(graph.predecessors[node])
    wiped: set[Cell] = set()
    for node in graph.nodes:
        read = later(node)
        for step in reversed(node.steps):
            wiped |= step.cpu.stored.keys() - read
            read.update(step.cpu.cells_read)
    return frozenset(filter(world.is_private, wiped))


def _left_on_stack(graph: Graph) -> frozenset[Cell]:
    """The bytes of the frame that a snippet does not release."""
    world, isa = graph.world, graph.world.isa
    if world.routine.returns:
        return frozenset()
    ends = (node.final.value(isa.stack_pointer) for node in graph.predecessors[None])
    tops = [top and cell_at(top) for top in ends]
    stored = {cell for step in graph.steps for cell in step.cpu.stored}
    return frozenset(
        cell
        for cell in filter(world.is_private, stored)
        if not isa.frees_released_stack
        or any(not top or top.anchor != STACK or top <= cell for top in tops)
    )
