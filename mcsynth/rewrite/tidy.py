"""Steps that need no search."""

from collections.abc import Iterator

from ..machine.dataflow import dataflow
from .draft import Draft, Step


def shorter_encodings(draft: Draft) -> Iterator[Step]:
    for index, instruction in enumerate(draft.program):
        yield Step(index, index + 1, (instruction,))


def dead_code(draft: Draft) -> Iterator[Step]:
    for index in reversed(range(len(draft.program))):
        flow = dataflow(draft.isa, draft.program[index])
        live = {at.initial for at, bits in draft.live[index + 1].items() if bits}
        if not flow.stores and live.isdisjoint(written for written in flow.outputs):
            yield Step(index, index + 1, ())
