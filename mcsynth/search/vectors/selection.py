"""The instructions that can carry out one node: which form, and which operands are folded."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ...machine import Address, Form, Instruction, Location, Operand, RegisterKind
from ...machine.pools import pooled
from ...term import const
from .cells import address_of
from .encodings import CONTROL_BITS, File, KnownForm
from .nodes import Node, VersionedCell
from .problem import VectorProblem
from .rows import Array

_POOL_PENALTY = 0.01  # of two programs that cost the same, the one without a pool is better


class Choice(NamedTuple):
    """An instruction whose registers are still open. `held` has the nodes that need them."""

    form: Form
    given: Mapping[int, Operand]  # by position
    held: tuple[tuple[int | None, Node], ...]  # each with its position; None for the flags
    folded: tuple[Node, ...]
    result: int | None  # the position of the register that it writes
    sets_flags: bool
    weight: float

    @property
    def tied(self) -> Node | None:
        """The input that the result overwrites."""
        return None if self.result is None else dict(self.held).get(self.result)

    def fixed(self, position: int | None) -> Location | None:
        choices = [] if position is None else [*_parts(self.form.kinds[position])]
        return choices[0] if len(choices) == 1 else None

    def instruction(self, registers: Mapping[int | None, Location | None]) -> Instruction:
        operands = (
            self.given[at] if at in self.given else _parts(kind)[registers[at]]
            for at, kind in enumerate(self.form.kinds)
        )
        return Instruction(self.form, tuple(operands))


@cache
def _parts(kind: RegisterKind) -> dict[Location | None, Location]:
    return {each.whole: each for each in kind.choices}


class Selector:
    """Among forms that weigh the same, those with a `preferred` mnemonic are taken."""

    def __init__(self, problem: VectorProblem, preferred: Collection[str], pools: bool) -> None:
        self._problem, self._catalog, self._preferred = problem, problem.catalog, preferred
        self.pools = pools
        self.computing = cache(self._computing)
        self.fetching = cache(self._fetching)
        self.copying = cache(self._copying)

    def _computing(self, node: Node, into: VersionedCell | None = None) -> list[Choice]:
        """Return the best choice for each way to fold and order the arguments."""
        operation = node.operation
        orders = dict.fromkeys([node.args, node.args[::-1] if operation.commutes else node.args])
        options = (
            self._choice(encoding, args, operation.control, into)
            for args in orders
            for encoding in operation.family.encodings
        )
        best: dict[object, Choice] = {}
        for each in sorted(filter(None, options), key=self._rank):
            fixed = tuple(each.fixed(position) for position, _ in each.held)
            best.setdefault((each.tied, each.folded, fixed), each)
        return list(best.values())

    def _fetching(self, node: Node) -> list[Choice]:
        """Return the ways to put a load or a constant in a register, the best first."""
        options = sorted(filter(None, self._fetches(node)), key=self._rank)
        plain = [each for each in options if not each.sets_flags]
        return list({id(each): each for each in options[:1] + plain[:1]}.values())

    def _fetches(self, node: Node) -> Iterator[Choice | None]:
        if isinstance(node.source, VersionedCell):
            for encoding in self._catalog.copies(File.MEMORY, node.file, node.source.size):
                yield self._choice(encoding, (node,))
            return
        assert isinstance(node.source, bytes)
        needed = len(node.source.rstrip(b"\0"))
        source = File.MEMORY if node.file is File.VECTOR else None
        for size in (4, 8, 16, 32):
            if needed <= size:
                copies = self._catalog.copies(source, node.file, size)
                yield from (self._choice(encoding, (node,)) for encoding in copies)
        for family in self._catalog.families:
            is_binary = family.inputs == (node.file,) * 2 == (family.output,) * 2
            if is_binary and not family.has_control and not family.summary.unknowns:
                if family.at().with_itself == node.source:
                    yield from map(self._from_nothing, family.encodings)
            elif (*family.inputs, family.output) == (node.file,) * 2 and not family.has_control:
                yield from self._expanded(node, family.encodings, family.selections.get(None))

    def _expanded(
        self, node: Node, encodings: Sequence[KnownForm], sources: Array | None
    ) -> Iterator[Choice | None]:
        """Yield loads that repeat or spread a shorter pool entry, which saves bytes."""
        if (
            sources is None
            or node.file is not File.VECTOR
            or self._problem.task.cost.name != "size"
        ):
            return
        assert isinstance(node.source, bytes)
        wanted, short = np.frombuffer(node.source, np.uint8), np.zeros(len(sources) + 1, np.uint8)
        short[sources] = wanted
        if not short[-1] and (short[sources] == wanted).all():
            entry = replace(node, source=short[:-1].tobytes())
            for encoding in encodings:
                if (choice := self._choice(encoding, (entry,))) and choice.folded:
                    yield choice._replace(folded=(node,))

    def _from_nothing(self, encoding: KnownForm) -> Choice | None:
        """Return an instruction that takes its own destination for all inputs."""
        form, summary = encoding
        if not all(isinstance(kind, RegisterKind) for kind in form.kinds):
            return None
        choice = Choice(form, {}, (), (), summary.output.position, summary.sets_flags, 0)
        return self._weighed(choice)

    def _copying(self, file: File) -> Choice | None:
        size = self._problem.size if file is File.VECTOR else self._problem.isa.word // 8
        any_value = Node(file, None)
        options = (
            self._choice(each, (any_value,)) for each in self._catalog.copies(file, file, size)
        )
        return min(filter(None, options), key=self._rank, default=None)

    def _choice(
        self,
        encoding: KnownForm,
        args: Sequence[Node],
        control: int | None = None,
        into: VersionedCell | None = None,
    ) -> Choice | None:
        form, summary = encoding
        given: dict[int, Operand | None] = {}
        held, folded = list[tuple[int | None, Node]](), list[Node]()
        for (position, file, size), arg in zip(summary.inputs, args, strict=True):
            if position is not None and file in (None, File.MEMORY):
                given[position] = self._operand(arg, file, size, summary.aligned)
                folded.append(arg)
            else:
                held.append((position, arg))
        if summary.control is not None:
            given[summary.control] = const(control or 0, CONTROL_BITS)
        result = summary.output.position
        if into and result is not None:
            given[result], result = self._address(into, into.size, summary.aligned), None
        operands = {at: x for at, x in given.items() if x and form.kinds[at].accepts(x)}
        if len(operands) < len(given):
            return None
        choice = Choice(form, operands, tuple(held), tuple(folded), result, summary.sets_flags, 0)
        return self._weighed(choice)

    def _operand(self, arg: Node, file: File | None, size: int, aligned: bool) -> Operand | None:
        if isinstance(arg.source, bytes):
            if file is None:
                return const(int.from_bytes(arg.source[:size], "little"), 8 * size)
            is_pooled = self.pools and arg.file is File.VECTOR
            return (
                Address(8 * size, pooled(self._problem.isa, arg.source[:size]))
                if is_pooled
                else None
            )
        if not isinstance(arg.source, VersionedCell) or file is None or size > arg.source.size:
            return None
        if self._problem.memory.is_ordered and size != arg.source.size:
            return None
        return self._address(arg.source, size, aligned)

    def _address(self, cell: VersionedCell, size: int, aligned: bool) -> Address | None:
        if aligned and not self._problem.is_aligned(cell.address, size):
            return None
        return address_of(self._problem.isa, cell._replace(size=size))

    def _weighed(self, choice: Choice) -> Choice | None:
        kinds = enumerate(choice.form.kinds)
        opened = [(at, [*_parts(kind)]) for at, kind in kinds if at not in choice.given]
        # Distinct registers, unless it reads none: one given twice may be cheaper.
        sample: dict[int | None, Location | None] = {
            at: wholes[at * bool(choice.held) % len(wholes)] for at, wholes in opened
        }
        weight = self._problem.task.cost.weight(choice.instruction(sample))
        weight += _POOL_PENALTY * any(
            x.is_constant and x.file is File.VECTOR for x in choice.folded
        )
        return choice._replace(weight=weight) if weight < math.inf else None

    def _rank(self, choice: Choice) -> tuple[float, ...]:
        """A byte less is no reason to mix forms for integers with those for floating point."""
        is_pooled = any(each.is_constant and each.file is File.VECTOR for each in choice.folded)
        return round(choice.weight, 1), is_pooled, choice.form.mnemonic not in self._preferred
