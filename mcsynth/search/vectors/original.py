"""A program's values as landmarks, each with the bits of it that later instructions need."""

from __future__ import annotations

import numpy as np

from ...machine import Address, Instruction, Location, Operand, Program
from ...machine.liveness import Live, live_throughout, written_by
from ...machine.pools import constant_at
from ...spec.ordered import OrderedCpu
from ...term import Term
from .encodings import File, Summary, file_of
from .landmarks import Landmark, Landmarks
from .nodes import Node, VersionedCell, applied, constant, leaf
from .operations import OpFamily, VectorOp
from .rows import Rows, rows_of

_Held = tuple[Node, Landmark]


class Tracer:
    """Follows a program. What an instruction outside the catalog writes is unknown from then on."""

    def __init__(self, landmarks: Landmarks) -> None:
        self._landmarks, self._problem = landmarks, landmarks.problem
        self._cpu = self._problem.spec.cpu()
        self.held: dict[Location | None, _Held | None] = {}
        self.stored: list[Landmark] = []
        self.operations: list[VectorOp] = []

    def follow(self, program: Program) -> None:
        isa, spec = self._problem.isa, self._problem.spec
        live = live_throughout(isa, program, spec.live_bits, ())
        for instruction, after in zip(program, live[1:], strict=True):
            family = self._problem.catalog.family_of.get(instruction.form)
            summary = family and family.facts.summary(instruction.form)
            place, found = None, None
            if family and summary:
                position = summary.output.position
                place = None if position is None else instruction.operands[position]
                found = self._result(instruction, family, summary, self._care(place, after))
            self._cpu.run([instruction])
            for at in written_by(isa, instruction):
                self.held[None if at in isa.flags else at] = None
            if found and isinstance(place, Location | None):
                self.held[place and place.whole] = found
            elif found:
                self.stored.append(found[1])

    def _care(self, place: Operand | None, live: Live) -> Rows:
        if isinstance(place, Location):
            return self._row(live.get(place.whole, 0))
        flags = enumerate(self._problem.isa.status_flags)
        packed = sum(bool(live.get(at)) << 8 * n for n, at in flags)
        return self._row((1 << place.width) - 1 if place else packed)

    def _row(self, number: int) -> Rows:
        return np.asarray(rows_of([number], self._problem.size)[0])

    def _result(
        self, instruction: Instruction, family: OpFamily, summary: Summary, care: Rows
    ) -> _Held | None:
        operands = instruction.operands
        control = None if summary.control is None else operands[summary.control]
        if isinstance(control, Term) and not control.is_const:
            return None
        operation = family.at(control.value if isinstance(control, Term) else None)
        named = [None if at is None else operands[at] for at, *_ in summary.inputs]
        if len(named) == 2 and named[0] is named[1] and operation.with_itself:
            return self._plain(leaf(family.output, operation.with_itself))
        is_whole = (
            not isinstance(named[0], Location) or summary.inputs[0].size == self._problem.size
        )
        if summary.copies and is_whole and family.output is not File.MEMORY:
            return self._input(named[0], family.output)
        inputs = [self._input(x, file) for x, file in zip(named, family.inputs, strict=True)]
        if None in inputs:
            return None
        args, parts = zip(*filter(None, inputs), strict=True)
        node = applied(operation, *args)
        if all(each.is_constant for each in args) and node.file in (File.VECTOR, File.GENERAL):
            return self._plain(constant(node.file, self._problem[node][0]))
        self.operations.append(operation)
        return node, self._landmarks.of_node(node, parts, care)

    def _plain(self, node: Node) -> _Held:
        return node, self._landmarks.of_node(node)

    def _input(self, operand: Operand | None, file: File) -> _Held | None:
        if isinstance(operand, Address):
            address = self._cpu.address(operand)
            if not (known := constant_at(self._problem.isa, address, operand.width)):
                return self._loaded(address, operand.width // 8, file)
            operand = known
        if isinstance(operand, Term):
            return (
                self._plain(constant(file, self._row(operand.value))) if operand.is_const else None
            )
        whole = operand and operand.whole
        if whole in self.held:
            return self.held[whole]
        return self._plain(leaf(file_of(whole) if whole else File.FLAGS, whole))

    def _loaded(self, address: Term, size: int, file: File) -> _Held | None:
        memory, cpu = self._problem.memory, self._cpu
        version = len(cpu.events if isinstance(cpu, OrderedCpu) else cpu.stored_values)
        earlier = (VersionedCell(address, size, n) for n in range(version, -1, -1))
        return next((self._plain(leaf(file, x)) for x in earlier if x in memory.loaded), None)
