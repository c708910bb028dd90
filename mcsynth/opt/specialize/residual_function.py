"""The residual code as a function of the IR, with the contract that its final bytes must meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count, pairwise

from ...errors import InputError
from ...formats.disassembly import decode_program
from ...ir import END, Block, Contract, Function, Label, Signature, function_of
from ...machine import Code, Instruction, Operand, Program
from ...proof import Verdict, validate
from .code_model import named, through_table
from .residual_graph import Criterion, Residual, ResidualGraph
from .unfolding import TraceStep, Unfolding

_VALIDATION_WORK = 30.0  # nominal seconds
_LONGEST_REGION = 24  # instructions
_DIVISION_SETUP = 3  # instructions before a division, that may set its divisor and its upper half


class ResidualFunction:
    """Each block is one opaque instruction, or a region that is short enough to be searched."""

    def __init__(self, graph: Unfolding, found: ResidualGraph, criterion: Criterion) -> None:
        self.context, self._found, self._criterion = graph.context, found, criterion
        self.regions: dict[Label, list[Residual]] = {}
        self.calls: dict[Label, TraceStep] = {}
        self._fresh = count(END - 1, -1)
        blocks = (pair for label in found.successors for pair in self._blocks(graph, label))
        self.function = Function(graph.context.isa, dict(blocks))
        self.size = found.size

    def _blocks(self, graph: Unfolding, label: Label) -> Iterator[tuple[Label, Block]]:
        trace, pruned = graph.traces[label], self._found.blocks[label]
        kept, branch = pruned.kept, trace.branch if pruned.decides else None
        pieces = [[each] for each in kept] if trace.is_opaque else _regions(kept)
        labels = [label, *(next(self._fresh) for _ in pieces[1:])]
        for here, following, piece in zip(labels, [*labels[1:], None], pieces or [[]], strict=True):
            body = tuple(map(_named, piece))
            successors = self._found.successors[label] if following is None else (following,)
            if piece and not trace.is_opaque:
                self.regions[here] = piece
            if piece and piece[0].effects.calls:
                self.calls[here] = piece[0].step
            if here in self.calls or (piece and not successors and trace.is_opaque):
                yield here, Block((), successors, body[0])
            else:
                ending = branch.instruction if branch and following is None else None
                yield here, Block(body, successors, ending)

    def validate(self, code: Code, cuts: Mapping[Label, int]) -> Verdict:
        """Return whether `code`, and then a function's return, does what the residual code does.

        `cuts` is a hint: the index of the instruction at which each block starts there.
        """
        isa, budget = self.context.isa, self.context.clock.share(_VALIDATION_WORK)
        whole = replace(code, data=code.data + isa.codec.encode(self._ending).data)
        new = function_of(isa, decode_program(isa, whole), cuts.values())
        return validate(self._reference, new, self._contract, budget, cuts=(cuts, {*cuts.values()}))

    def linked(self, function: Function) -> Function:
        """Return a function that reaches other files' symbols through the global offset table."""
        addresses = self.context.routine.addresses
        blocks = {
            label: replace(block, body=tuple(through_table(addresses, x) for x in block.body))
            for label, block in function.blocks.items()
        }
        return replace(function, blocks=blocks)

    @property
    def _ending(self) -> Program:
        """Return the final return of a function, or nothing for a snippet."""
        routine = self.context.routine
        assert routine.isa.branching
        return (routine.isa.branching.returning(routine.pops or 0),) * routine.returns

    @cached_property
    def _reference(self) -> Function:
        """Return what the final code must be equivalent to, its return included."""
        function, last = self.linked(self.function), next(self._fresh)
        blocks = {
            label: replace(x, successors=tuple(last if at == END else at for at in x.successors))
            for label, x in function.blocks.items()
        }
        end = Block((), (), self._ending[0]) if self._ending else Block((), (END,))
        return function.with_blocks(blocks | {last: end})

    @cached_property
    def _contract(self) -> Contract:
        routine, convention = self.context.routine, self.context.isa.convention()
        unknown = Signature.unknown(convention)
        signatures: dict[Operand, Signature] = {}
        for label, step in self.calls.items():
            call = self.function.blocks[label].instructions[0]
            if convention.callee_may_pop and routine.may_pop(call.operands[0], step.address):
                signatures[call.operands[0]] = unknown
        live = {**{at: at.mask for at in self._criterion.restored}, **self._found.results.bits}
        frame = None if routine.returns else {cell.offset for cell in self._found.results.frame}
        return Contract(convention, live, signatures, replace(unknown, pops=0), frame)


def _regions(kept: list[Residual]) -> list[list[Residual]]:
    """Cut code into regions. A division by a constant stands apart, so that it is surely found."""
    cuts = {*range(0, len(kept), _LONGEST_REGION), len(kept)}
    for end in range(2, len(kept) + 1):
        if ends_in_known_division(kept[end - 2 : end]):
            start = max(0, end - 1 - _DIVISION_SETUP)
            cuts = cuts.difference(range(start, end)) | {start, end}
    return [kept[start:end] for start, end in pairwise(sorted(cuts))]


def ends_in_known_division(kept: list[Residual]) -> bool:
    """Whether code ends in the move of a known divisor and the division by it."""
    return len(kept) > 1 and kept[-2].step is kept[-1].step and kept[-1].step.divides


def _named(kept: Residual) -> Instruction:
    routine, branching = kept.effects.context.routine, kept.effects.isa.branching
    try:
        written = named(routine.addresses, kept.instruction)
    except InputError as error:
        raise routine.refusal(kept.step.address, error.cause) from None
    is_tail = kept.step.is_tail and kept.effects.calls
    return replace(written, form=branching.always) if branching and is_tail else written
