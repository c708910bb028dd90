"""From a slice to a program: each block is proved, synthesized anew, and laid out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...budget import Budget
from ...errors import InputError
from ...machine import Address, Cpu, Instruction, Location, Operand, Program
from ...machine.blocks import END, Block, laid_out
from ...proof import Proved
from ...search import Settings, search
from ...search.windows import window_spec
from ...term import Term
from .explore import Graph
from .facts import STACK, World
from .narrow import Needs, narrowed
from .prune import Kept, Narrower, Slice, effects, prune
from .simulation import simulates
from .source import Cell, cell_at
from .tidy import tidied

_PROOF_WORK = 30.0  # nominal seconds, for one block
_LEAST_WORK, _MOST_WORK = 0.02, 1.0  # for the search of one piece
_PIECE = 24  # instructions


class Unproved(Exception):
    pass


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


def sliced(graph: Graph, results: Results, narrow: Narrower = narrowed) -> Slice:
    """A register is saved and restored only if what is kept changes it."""
    isa = graph.world.isa
    bits = {at: mask for at, mask in results.bits.items() if mask}
    bits[isa.stack_pointer] = isa.stack_pointer.mask
    frame = _left_on_stack(graph) if results.memory else frozenset()
    while True:
        found = prune(graph, Needs(bits, frame, results.memory), narrow)
        if not (more := (_changed(found) & set(results.restored)) - bits.keys()):
            return found
        bits = bits | {at: at.mask for at in isa.locations if at in more}


def rebuild(graph: Graph, results: Results, settings: Settings) -> Finished:
    """The `settings` are for all blocks together. Raises `Unproved` if a proof is not found."""
    world, found = graph.world, sliced(graph, results)
    pruned = {node: tidied(world, node, block) for node, block in found.blocks.items()}
    for node, block in pruned.items():
        if node.is_call:
            continue
        verdict = simulates(world, node, block, node in found.deciding, Budget(_PROOF_WORK))
        if not isinstance(verdict, Proved):
            place = world.routine.place(node.steps[0].address) if node.steps else "the entry"
            raise Unproved(f"the block at {place} is not proved: {verdict.reason}")
    pieces = {
        node: [block.kept[at : at + _PIECE] for at in range(0, len(block.kept), _PIECE)]
        for node, block in pruned.items()
    }
    untouched = set(results.restored) - _changed(found)
    polisher = _Polisher(world, settings, untouched, sum(map(len, pieces.values())))
    names = {node: index for index, node in enumerate(graph.nodes)}
    blocks = {}
    for node, name in names.items():
        body = tuple(each for piece in pieces[node] for each in polisher.polished(piece))
        branch = node.branch if node in found.deciding else None
        successors = node.successors if branch else [found.onward.get(node, node)]
        onward = tuple(names[each] if each else END for each in successors)
        blocks[name] = Block(body, onward, branch.instruction.form if branch else None)
    return Finished(laid_out(world.isa, blocks), found.size, polisher.interrupted)


def _changed(found: Slice) -> set[Location]:
    kept = (each for block in found.blocks.values() for each in block.kept)
    return {at for each in kept for at in effects(each.step, each.instruction).assigned}


def _left_on_stack(graph: Graph) -> frozenset[Cell]:
    """The bytes of the frame that a snippet does not release."""
    world, isa = graph.world, graph.world.isa
    if world.routine.returns:
        return frozenset()
    tops = [(top := facts.value(isa.stack_pointer)) and cell_at(top) for facts in graph.final]
    stored = {cell for node in graph.nodes for step in node.steps for cell in step.cpu.stored}
    return frozenset(
        cell
        for cell in filter(world.is_private, stored)
        if not isa.frees_released_stack
        or any(not top or top.anchor != STACK or top <= cell for top in tops)
    )


class _Polisher:
    def __init__(
        self, world: World, settings: Settings, untouched: Collection[Location], pieces: int
    ) -> None:
        self.interrupted = False
        self._world, self._settings, self._pieces = world, settings, pieces
        self._untouched = {at: at.mask for at in untouched}
        timeout = settings.timeout
        self._budget = (
            Budget(settings.work_after_answer) if timeout is None else Budget(seconds=timeout)
        )
        self._found: dict[object, Program] = {}

    def polished(self, piece: Sequence[Kept]) -> Program:
        program = tuple(map(self._linkable, piece))
        live, dead = {**piece[-1].after.bits, **self._untouched}, self._dead_stores(piece)
        key = program, frozenset(live.items()), tuple(dead)
        if key not in self._found:
            done = self.interrupted or self._budget.exhausted
            self._found[key] = program if done else self._searched(program, live, dead)
        self._pieces -= 1
        return self._found[key]

    def _searched(self, program: Program, live: dict[Location, int], dead: list[bool]) -> Program:
        isa, budget = self._world.isa, self._budget
        try:
            spec = window_spec(isa, program, live)
        except InputError:
            return program
        accesses = zip(Cpu(isa).run(program).accesses, dead, strict=True)
        free = [(access.address, access.size) for access, is_dead in accesses if is_dead]
        spec = replace(spec, free_bytes=tuple(dict.fromkeys(free)))
        work = min(max(budget.work_left / self._pieces, _LEAST_WORK), _MOST_WORK)
        timeout = self._settings.timeout and max(budget.seconds_left, 0) / self._pieces
        settings = replace(self._settings, work_after_answer=work, timeout=timeout)
        outcome = search(spec, settings, program)
        budget.spend(_LEAST_WORK if outcome.optimal else work)
        self.interrupted = outcome.stopped == "interrupted"
        return outcome.answers[0].program if outcome.answers else program

    def _dead_stores(self, piece: Sequence[Kept]) -> list[bool]:
        """For each access, whether it writes bytes of the frame that nothing reads after."""
        return [
            access.writes
            and not cpu.writes_outside
            and piece[-1].after.frame.isdisjoint(cpu.stored)
            for each in piece
            for cpu in [effects(each.step, each.instruction)]
            for access in cpu.accesses
        ]

    def _linkable(self, kept: Kept) -> Instruction:
        routine = self._world.routine

        def named(operand: Operand) -> Operand:
            if isinstance(operand, Address):
                return replace(operand, displacement=routine.named(operand.displacement))
            return routine.named(operand) if isinstance(operand, Term) else operand

        try:
            return replace(kept.instruction, operands=tuple(map(named, kept.instruction.operands)))
        except InputError as error:
            raise routine.refusal(kept.step.address, error.cause) from None
