"""Following a routine with what is known, into a graph of the decisions that are left.

A point of the routine gets one version for each state of knowledge. Two versions become one if
what both know is enough to go the same way, so a loop on unknown data stays a loop.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...errors import InputError
from ...machine import Instruction
from ...machine.dataflow import dataflow
from ...term import TRUE, Term, symbol
from .facts import STACK, Facts, KnowingCpu, Place, World, unknown
from .source import Cell

_MOST_STEPS, _DEEPEST_CALLS = 200_000, 24
_MERGES_TRIED = 3

# Where in read-only memory a value came from, and the value that led there.
_Origin = tuple[Cell, ...]


@dataclass(frozen=True, eq=False)
class Step:
    """An instruction with the facts before it. `taken` is set for a jump that they decide."""

    address: int
    instruction: Instruction
    cpu: KnowingCpu  # after it
    taken: bool | None = None
    is_last: bool = False  # a call that does not return


@dataclass(eq=False)
class Node:
    """With two successors, its last step jumps to the second. None is the routine's end."""

    facts: Facts
    steps: list[Step] = field(default_factory=list)
    successors: list[Node | None] = field(default_factory=list)

    @property
    def branch(self) -> Step | None:
        return self.steps[-1] if len(self.successors) == 2 else None

    @property
    def is_call(self) -> bool:
        """A call to another file is a node by itself."""
        return bool(self.steps and self.steps[0].cpu.passed)


@dataclass(frozen=True)
class Graph:
    world: World
    nodes: list[Node]  # the entry first
    final: list[Facts]  # at each way out
    rolled: list[int]  # the addresses of known loops that were too long to unroll

    @property
    def size(self) -> int:
        """In instructions of the original, once for each call of them, without plain jumps."""
        steps = (step for node in self.nodes for step in node.steps if not _is_goto(step))
        return len({(step.address, step.cpu.facts.returns) for step in steps})


class _Point(NamedTuple):
    """`steering` is the data that last decided jumps: an interpreter's place in its program."""

    address: int
    returns: tuple[tuple[Cell, Term], ...] = ()
    steering: tuple[_Origin, ...] = ()


class _Trace(NamedTuple):
    steps: list[Step]
    ends: list[_Point | None]
    facts: Facts

    @property
    def way(self) -> object:
        return [step.address for step in self.steps], self.ends


class _TooLong(Exception):
    pass


class _FrameExposed(Exception):
    pass


def explore(world: World, facts: Facts, unroll: int) -> Graph:
    """No loop is unrolled more than `unroll` times: a longer one stays as it is."""
    stack = {world.isa.stack_pointer: symbol(STACK, world.isa.word)}
    facts = replace(facts, registers={**facts.registers, **stack})
    explorer = _Explorer(world, unroll)
    while True:
        try:
            return explorer.run(facts)
        except _TooLong as long:
            explorer.rolled.add(long.args[0])
        except _FrameExposed:
            explorer.world = replace(world, private=False)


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
            node.steps = trace.steps
            node.successors = [end and self._version(end, trace.facts) for end in trace.ends]
        final = [
            self._traces[node].facts for node in _reached(entry)[1:] if None in node.successors
        ]
        rolled = sorted({point.address for point in self.rolled})
        return Graph(self.world, _chained(entry), final, rolled)

    def _version(self, point: _Point, facts: Facts) -> Node:
        """A node whose facts follow from these."""
        versions = self._versions.setdefault(point, [])
        if len(self._versions) > self.world.places:
            cause = f"with its calls inlined, the code has more than {self.world.places} places"
            raise self.world.routine.refusal(point.address, cause)
        if same := next((node for node in versions if node.facts == facts), None):
            return same
        if versions and self._is_merged(point):
            common = versions[0].facts.meet(facts)
            if common != versions[0].facts:
                self._start(versions[0], common, self._trace(point, common))
            return versions[0]
        trace = self._trace(point, facts)
        way = trace.way
        alike = [node for node in versions if self._traces[node].way == way]
        alike.sort(key=lambda node: _shared(node.facts, facts))
        for node in reversed(alike[-_MERGES_TRIED:]):
            if (common := node.facts.meet(facts)) == node.facts:
                return node
            if (general := self._trace_if_possible(point, common)) and general.way == way:
                return self._start(node, common, general)
        if len(versions) >= max(self._unroll, 1):
            raise _TooLong(point)
        versions.append(self._start(Node(facts), facts, trace))
        return versions[-1]

    def _start(self, node: Node, facts: Facts, trace: _Trace) -> Node:
        node.facts, self._traces[node] = facts, trace
        self._waiting.append(node)
        return node

    def _is_merged(self, point: _Point) -> bool:
        return not self.world.folds or point in self.rolled

    def _trace_if_possible(self, point: _Point, facts: Facts) -> _Trace | None:
        try:
            return self._trace(point, facts)
        except (InputError, _TooLong, _FrameExposed):
            return None

    def _trace(self, point: _Point, facts: Facts) -> _Trace:
        """Up to the next jump that the facts do not decide."""
        routine, steps = self.world.routine, list[Step]()
        origins: dict[Term, _Origin] = {}
        rounds: Counter[_Point] = Counter()
        while point.address != routine.end:
            if steps and self._is_merged(point):
                return _Trace(steps, [point], facts)
            try:
                step, addresses = self._step(point.address, facts)
            except InputError as error:
                hint = "; a larger --unroll may help" if self.rolled else ""
                raise routine.refusal(point.address, error.cause + hint) from None
            if not step:
                break
            if steps and (step.cpu.passed or steps[0].cpu.passed):
                return _Trace(steps, [point], facts)
            steps.append(step)
            if step.is_last:
                break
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

    def _step(self, address: int, facts: Facts) -> tuple[Step | None, list[int]]:
        """One instruction and where it may lead; nothing for the routine's own return."""
        routine, isa = self.world.routine, self.world.isa
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise InputError(f"{_MOST_STEPS} instructions were followed; lower --unroll")
        following, instruction = routine.fetch(address)
        if instruction.form.jumps and not instruction.operands and not facts.returns:
            if facts.value(isa.stack_pointer) not in (None, symbol(STACK, isa.word)):
                raise InputError("it returns, but not to the caller")
            return None, []
        cpu = KnowingCpu(self.world, facts)
        cpu.run([instruction])
        if cpu.exposes_frame:
            raise _FrameExposed
        if len(cpu.returns) > _DEEPEST_CALLS:
            raise InputError(f"calls nest more than {_DEEPEST_CALLS} deep; is it recursive?")
        if not cpu.exits:
            is_last = bool(cpu.passed) and not routine.comes_back(address)
            return Step(address, instruction, cpu, is_last=is_last), [following]
        [(when, target)] = cpu.exits
        if when.is_const and when is not TRUE:
            return Step(address, instruction, cpu, False), [following]
        destination = routine.destination(target, following)
        if when is TRUE:
            return Step(address, instruction, cpu, True), [destination]
        return Step(address, instruction, cpu), [following, destination]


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


def _is_goto(step: Step) -> bool:
    branching = step.cpu.isa.branching
    return branching is not None and step.instruction.form is branching.always


def _shared(a: Facts, b: Facts) -> int:
    return len(a.registers.items() & b.registers.items()) + len(a.cells.items() & b.cells.items())


def _reached(entry: Node) -> list[Node]:
    nodes, seen = [entry], {entry, None}
    for node in nodes:
        for successor in node.successors:
            if successor and successor not in seen:
                seen.add(successor)
                nodes.append(successor)
    return nodes


def _chained(entry: Node) -> list[Node]:
    """Each node joined with those that only it leads to, if they start from all that it knows."""
    nodes = _reached(entry)
    arrivals = Counter(successor for node in nodes for successor in node.successors)
    joined: set[Node] = set()
    for node in nodes:
        while node not in joined and not node.branch:
            following = node.successors[0]
            if not following or arrivals[following] > 1 or node.is_call or following.is_call:
                break
            if following.facts != (node.steps[-1].cpu.learnt() if node.steps else node.facts):
                break
            node.steps, node.successors = node.steps + following.steps, following.successors
            joined.add(following)
    return [node for node in nodes if node not in joined]
