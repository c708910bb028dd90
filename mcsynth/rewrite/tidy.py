"""Steps that need no search."""

from collections.abc import Iterator

from ..machine.dataflow import dataflow
from .draft import Draft, Step


def shorter_encodings(draft: Draft) -> Iterator[Step]:
    for index, instruction in enumerate(draft.program):
        yield Step(index, index + 1, (instruction,))


def dead_code(draft: Draft) -> Iterator[Step]:
    isa, program = draft.isa, draft.program
    for index in reversed(range(len(program))):
        flow = dataflow(isa, program[index])
        live = {at.initial for at, bits in draft.live[index + 1].items() if bits}
        is_explicit = program[index].operands or not flow.loads
        if flow.outputs and is_explicit and not flow.stores and live.isdisjoint(flow.outputs):
            yield Step(index, index + 1, ())
