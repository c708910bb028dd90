"""Following a routine with what is known, into a graph of the decisions that are left.

A point of the routine gets one version for each state of knowledge. Two versions become one if
what both know is enough to go the same way, so a loop on unknown data stays a loop.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

from ...errors import InputError
from ...machine.dataflow import dataflow
from ...term import Term, symbol
from .drift import require_known_frame
from .facts import STACK, Facts, Place, World, unknown
from .graph import Graph, Node, Step, nodes_from
from .source import Cell
from .stepping import Reconsider, advance

_MOST_STEPS = 200_000
_MERGES_TRIED = 3

# Where in read-only memory a value came from, and the value that led there.
_Origin = tuple[Cell, ...]


class _Point(NamedTuple):
    """`steering` is the data that last decided jumps: an interpreter's place in its program."""

    address: int
    returns: tuple[tuple[Cell, Term], ...] = ()
    steering: tuple[_Origin, ...] = ()


class _Trace(NamedTuple):
    steps: list[Step]
    ends: list[_Point | None]
    facts: Facts
    rest: _Trace | None = None  # another node's, into which it runs

    @property
    def way(self) -> object:
        addresses, last = [step.address for step in self.steps], self
        while last.rest:
            addresses += (step.address for step in last.rest.steps)
            last = last.rest
        return addresses, last.ends


class _TooLong(Exception):
    pass


def explore(world: World, facts: Facts, unroll: int) -> Graph:
    """No loop is unrolled more than `unroll` times: a longer one stays as it is."""
    stack = {world.isa.stack_pointer: symbol(STACK, world.isa.word)}
    facts = replace(facts, registers={**facts.registers, **stack})
    given = {cell.anchor for cell in facts.cells} - set(world.routine.addresses.numeric_anchors)
    world = replace(world, guarded=world.guarded | given, given=frozenset(facts.cells))
    explorer = _Explorer(world, unroll)
    while True:
        try:
            require_known_frame(graph := explorer.run(facts))
            return graph
        except _TooLong as long:
            explorer.rolled.add(long.args[0])
        except Reconsider as change:
            explorer.world = change.args[0]


class _Explorer:
    def __init__(self, world: World, unroll: int) -> None:
        self.world, self._unroll, self._steps = world, unroll, 0
        self.rolled: set[_Point] = set()
        self._versions: dict[_Point, list[Node]] = {}
        self._traces: dict[Node, _Trace] = {}
        self._waiting: deque[Node] = deque()

    def run(self, facts: Facts) -> Graph:
        self._versions, self._traces, self._waiting = {}, {}, deque()
        entry = Node(facts, [], [self._version(_Point(self.world.routine.entry), facts)])
        while self._waiting:
            trace = self._traces[node := self._waiting.popleft()]
            node.steps = list(trace.steps)
            # The target of a jump comes first, so that the code that it skips can run into it.
            ends = reversed(trace.ends)
            node.successors = [end and self._version(end, trace.facts) for end in ends][::-1]
        rolled = sorted({point.address for point in self.rolled})
        return Graph(self.world, nodes_from(entry), rolled)

    def _version(self, point: _Point, facts: Facts) -> Node:
        """A node whose facts follow from these."""
        versions = self._versions.setdefault(point, [])
        if len(self._versions) > self.world.places:
            cause = f"with its calls inlined, the code has more than {self.world.places} places"
            raise self.world.routine.refusal(point.address, cause)
        if same := self._same(point, facts):
            return same
        if versions and self._is_merged(point):
            common = versions[0].facts.meet(facts, self.world)
            if common != versions[0].facts:
                self._start(versions[0], common, self._trace(point, common))
            return versions[0]
        trace = self._trace(point, facts)
        way = trace.way if versions else None
        alike = [node for node in versions if self._traces[node].way == way]
        alike.sort(key=lambda node: _shared(node.facts, facts))
        for node in reversed(alike[-_MERGES_TRIED:]):
            if (common := node.facts.meet(facts, self.world)) == node.facts:
                return node
            if (general := self._trace_if_possible(point, common)) and general.way == way:
                return self._start(node, common, general)
        if len(versions) >= max(self._unroll, 1):
            raise _TooLong(point)
        versions.append(self._start(Node(facts), facts, trace))
        return versions[-1]

    def _same(self, point: _Point, facts: Facts) -> Node | None:
        return next((x for x in self._versions.get(point, ()) if x.facts == facts), None)

    def _start(self, node: Node, facts: Facts, trace: _Trace) -> Node:
        node.facts, self._traces[node] = facts, trace
        self._waiting.append(node)
        return node

    def _is_merged(self, point: _Point) -> bool:
        return not self.world.folds or point in self.rolled

    def _trace_if_possible(self, point: _Point, facts: Facts) -> _Trace | None:
        try:
            return self._trace(point, facts)
        except (InputError, _TooLong, Reconsider):
            return None

    def _trace(self, point: _Point, facts: Facts) -> _Trace:
        """Up to the next jump that the facts do not decide."""
        routine, steps = self.world.routine, list[Step]()
        origins: dict[Term, _Origin] = {}
        rounds: Counter[_Point] = Counter()
        while point.address != routine.end:
            if steps and self._is_merged(point):
                return _Trace(steps, [point], facts)
            if steps and (same := self._same(point, facts)):
                return _Trace(steps, [point], facts, self._traces[same])
            try:
                taken, addresses = self._advance(point.address, facts)
            except InputError as error:
                hint = "; a larger --unroll may help" if self.rolled else ""
                raise routine.refusal(point.address, error.cause + hint) from None
            steps += taken
            if addresses is None:
                break
            if not addresses:
                return _Trace(steps, [], facts)
            step = steps[-1]
            facts, steering = step.cpu.learnt(), _steering(step, origins, point.steering)
            ends: list[_Point | None] = [_Point(at, facts.returns, steering) for at in addresses]
            if len(ends) == 2:
                return _Trace(steps, ends, facts)
            point = _Point(addresses[0], facts.returns, steering)
            if point.address <= step.address:
                rounds[point] += 1
                if rounds[point] > self._unroll and not self._is_merged(point):
                    raise _TooLong(point)
        return _Trace(steps, [None], facts)

    def _advance(self, address: int, facts: Facts) -> tuple[list[Step], list[int] | None]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise InputError(f"{_MOST_STEPS} instructions were followed; lower --unroll")
        self.world.check_clock()
        return advance(self.world, address, facts)


def _steering(
    step: Step, origins: dict[Term, _Origin], before: tuple[_Origin, ...]
) -> tuple[_Origin, ...]:
    """Notes in `origins` what the step derives from read-only memory."""
    cpu = step.cpu
    if not origins and not cpu.constants_read:
        return before
    inputs = *dataflow(cpu.isa, step.instruction).inputs, *map(unknown, cpu.cells_read)
    inherited = next(filter(None, map(origins.get, inputs)), ())
    origin = (*cpu.constants_read, *inherited)[:2]
    outputs: list[Place] = [at for at in cpu.assigned if at is not cpu.isa.stack_pointer]
    origins.update(dict.fromkeys(map(unknown, outputs + list(cpu.stored)), origin))
    steers = step.taken is not None and origin and origin not in before
    return (origin, *before[:1]) if steers else before


def _shared(a: Facts, b: Facts) -> int:
    return len(a.registers.items() & b.registers.items()) + len(a.cells.items() & b.cells.items())
