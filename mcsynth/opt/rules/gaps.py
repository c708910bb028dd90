"""Moving instructions out from between those that a rule matches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from ...machine import Instruction, Isa, Program
from ...machine.dataflow import dataflow
from ...machine.instruction import Control
from ...machine.liveness import Live, live_before, may_fault, written_by
from ...term import Term
from .matching import Frame


class Arrangement(NamedTuple):
    """What runs before the matched instructions and after them, and what is live in between."""

    before: Program
    after: Program
    live: Live


def arrangements(
    isa: Isa, program: Program, matched: Sequence[int], live_out: Live, frame: Frame
) -> Iterator[Arrangement]:
    """Yield the ways to run the `matched` instructions in a row without changing any result."""
    forms = [each.form for each in program]
    if any(each.opaque or each.synchronizes or each.control is not Control.NEXT for each in forms):
        return
    others = [place for place in range(len(program)) if place not in matched]
    wanted = _sources(isa, program, range(len(program)), live_out)
    for count in range(len(others), -1, -1):
        order = [*others[:count], *matched, *others[count:]]
        swapped = ((program[a], program[b]) for a, b in combinations(order, 2) if a > b)
        if all(_may_pass(isa, *pair, frame) for pair in swapped) and wanted == _sources(
            isa, program, order, live_out
        ):
            moved, live = tuple(program[place] for place in others), live_out
            for instruction in reversed(moved[count:]):
                live = live_before(isa, instruction, live)
            yield Arrangement(moved[:count], moved[count:], live)


def _sources(isa: Isa, program: Program, order: Sequence[int], live_out: Live) -> object:
    """Return the instruction from which each input, and each live result, gets its value."""
    writers: dict[Term, int] = {}
    read = {}
    for place in order:
        read[place] = [writers.get(each) for each in dataflow(isa, program[place]).inputs]
        writers |= {at.initial: place for at in written_by(isa, program[place])}
    return read, [writers.get(at.initial) for at, bits in live_out.items() if bits]


def _may_pass(isa: Isa, first: Instruction, second: Instruction, frame: Frame) -> bool:
    """Whether nobody can see from memory, faults or signals that the two changed places."""
    a, b = sorted(_visibility(isa, each, frame) for each in (first, second))
    return a == _NONE or (a == _PRIVATE_LOAD and b != _EFFECT)


_NONE, _PRIVATE_LOAD, _SHARED_LOAD, _EFFECT = range(4)


def _visibility(isa: Isa, instruction: Instruction, frame: Frame) -> int:
    flow = dataflow(isa, instruction)
    if (
        flow.stores
        or may_fault(isa, instruction)
        or isa.stack_pointer in written_by(isa, instruction)
    ):
        return _EFFECT
    private = [((at.initial, 1),) for at in frame or ()]
    is_private = frame is None or all(load.addends in private for load in flow.loads)
    return _NONE if not flow.loads else _PRIVATE_LOAD if is_private else _SHARED_LOAD
