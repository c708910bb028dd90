"""Basic block versioning: following a routine with what is known, to unfold its graph.

A program point gets one version for each abstract state. Two versions become one if what both know
is enough to go the same way, so a loop on unknown data stays a loop.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from ...errors import InputError
from ...ir import END, Label, reachable
from ...machine import Control
from ...machine.dataflow import dataflow
from ...term import Term, symbol
from .callee_pops import require_known_frame
from .routine import MemoryCell
from .state import STACK, AbstractState, FoldingContext, Place, unknown
from .stepping import AssumptionBroken, advance
from .unfolding import BlockTrace, TraceStep, Unfolding

_MOST_STEPS = 200_000
_MERGES_TRIED = 3
_LONGEST_COPIED_TAIL = 32  # steps. A longer way to the end is shared by all paths to it.
_MOST_COPIES = 4  # of any other long way, by paths that start at different points
_STEPS_BETWEEN_JOINS = 8  # on such a way, once it is shared
_LONGEST_BLOCK = 1000  # steps, so that no proof grows with the routine

# Where in read-only memory a value came from, and the value that led there.
_Origin = tuple[MemoryCell, ...]


class _Point(NamedTuple):
    """A program point, with the inlined calls that lead to it.

    `steering` is the data that last decided jumps, such as an interpreter's place in its program.
    """

    address: int
    returns: tuple[tuple[MemoryCell, Term], ...] = ()
    steering: tuple[_Origin, ...] = ()


@dataclass(eq=False)
class _Version:
    """A program point in one abstract state. A successor of None is the routine's end."""

    address: int
    state: AbstractState
    steps: list[TraceStep] = field(default_factory=list)
    successors: list[_Version | None] = field(default_factory=list)


class _Path(NamedTuple):
    """The steps from a point up to the next branch that the state does not decide."""

    steps: list[TraceStep]
    points: list[_Point]  # where the steps start
    ends: list[_Point | None]
    state: AbstractState
    rest: _Path | None = None  # that of another version, into which it runs

    @property
    def way(self) -> object:
        addresses, last = [step.address for step in self.steps], self
        while last.rest:
            addresses += (step.address for step in last.rest.steps)
            last = last.rest
        return addresses, last.ends


class _TooLong(Exception):
    """A known loop has too many rounds to be unrolled. The argument is its head."""


def explore(context: FoldingContext, state: AbstractState, unroll: int) -> Unfolding:
    """Unfold a routine from a state. A known loop with more than `unroll` rounds stays a loop."""
    stack = {context.isa.stack_pointer: symbol(STACK, context.isa.word)}
    state = replace(state, registers={**state.registers, **stack})
    given = {cell.base for cell in state.cells} - set(context.routine.addresses.numeric_bases)
    context = replace(context, unaliased=context.unaliased | given, given=frozenset(state.cells))
    explorer = _Explorer(context, unroll)
    while True:
        try:
            require_known_frame(graph := explorer.run(state))
            return graph
        except _TooLong as long:
            explorer.rolled.add(long.args[0])
        except AssumptionBroken as change:
            explorer.context = change.args[0]


class _Explorer:
    def __init__(self, context: FoldingContext, unroll: int) -> None:
        self.context, self._unroll, self._steps = context, unroll, 0
        self.rolled: set[_Point] = set()
        self._versions: dict[_Point, list[_Version]] = {}
        self._paths: dict[_Version, _Path] = {}
        self._waiting: deque[_Version] = deque()
        self._tails: set[_Point] = set()
        # For a point and the ends of a way through it, the points from which paths went that way.
        self._copiers: dict[object, dict[_Point, None]] = {}

    def run(self, state: AbstractState) -> Unfolding:
        self._versions, self._paths, self._waiting = {}, {}, deque()
        self._tails, self._copiers = set(), {}
        entry = _Version(
            self.context.routine.entry,
            state,
            [],
            [self._version(_Point(self.context.routine.entry), state)],
        )
        while self._waiting:
            path = self._paths[version := self._waiting.popleft()]
            version.steps = list(path.steps)
            # The target of a jump comes first, so that the code that it skips can run into it.
            ends = reversed(path.ends)
            version.successors = [end and self._version(end, path.state) for end in ends][::-1]
        rolled = sorted({point.address for point in self.rolled})
        return Unfolding(self.context, _block_traces(entry), rolled)

    def _version(self, point: _Point, state: AbstractState) -> _Version:
        """Return a version of the point whose state holds wherever `state` does."""
        versions = self._versions.setdefault(point, [])
        if len(self._versions) > self.context.places:
            cause = f"with its calls inlined, the code has more than {self.context.places} places"
            raise self.context.routine.refusal(point.address, cause)
        if same := self._same(point, state):
            return same
        if versions and self._is_merged(point):
            common = versions[0].state.meet(state, self.context)
            if common != versions[0].state:
                self._start(versions[0], common, self._follow(point, common))
            return versions[0]
        path = self._follow(point, state)
        way = path.way if versions else None
        alike = [version for version in versions if self._paths[version].way == way]
        alike.sort(key=lambda version: _shared(version.state, state))
        for version in reversed(alike[-_MERGES_TRIED:]):
            if (common := version.state.meet(state, self.context)) == version.state:
                return version
            if (general := self._follow_if_possible(point, common)) and general.way == way:
                return self._start(version, common, general)
        if len(versions) >= max(self._unroll, 1):
            raise _TooLong(point)
        if self._is_long_tail(path):
            self._tails.add(point)
        versions.append(self._start(_Version(point.address, state), state, path))
        self._share_if_crowded(point, path)
        return versions[-1]

    def _same(self, point: _Point, state: AbstractState) -> _Version | None:
        return next((x for x in self._versions.get(point, ()) if x.state == state), None)

    def _start(self, version: _Version, state: AbstractState, path: _Path) -> _Version:
        version.state, self._paths[version] = state, path
        self._waiting.append(version)
        return version

    def _is_merged(self, point: _Point) -> bool:
        return not self.context.folds or point in self.rolled or point in self._tails

    def _is_long_tail(self, path: _Path) -> bool:
        """Whether a path leads far to the end, and no known value decides its way or a look-up."""
        if any(step.cpu.constants_read or _is_decided(step) for step in path.steps):
            return False
        if path.ends == [None]:
            return len(path.steps) > _LONGEST_COPIED_TAIL
        return len(path.ends) == 1 and path.ends[0] in self._tails

    def _share_if_crowded(self, start: _Point, path: _Path) -> None:
        """Make paths join on a long way that many have copied, or nesting would be quadratic."""
        is_cut = len(path.ends) == 1 and path.ends[0] in self._tails
        far = Counter(path.points[: None if is_cut else -_LONGEST_COPIED_TAIL])
        crowded = []
        for point in (each for each, rounds in far.items() if rounds == 1):
            copiers = self._copiers.setdefault((point, *path.ends), {})
            copiers[start] = None
            crowded += [(point, copiers)] * (len(copiers) > _MOST_COPIES)
        joins = dict(crowded[::_STEPS_BETWEEN_JOINS])
        self._tails.update(joins)
        for point in {each: None for copiers in joins.values() for each in copiers}:
            for version in self._versions[point]:
                self._start(version, version.state, self._follow(point, version.state))

    def _follow_if_possible(self, point: _Point, state: AbstractState) -> _Path | None:
        try:
            return self._follow(point, state)
        except (InputError, _TooLong, AssumptionBroken):
            return None

    def _follow(self, point: _Point, state: AbstractState) -> _Path:
        routine, steps, points = self.context.routine, list[TraceStep](), list[_Point]()
        origins: dict[Term, _Origin] = {}
        rounds: Counter[_Point] = Counter()
        while point.address != routine.end:
            if steps and self._is_merged(point):
                return _Path(steps, points, [point], state)
            if steps and (same := self._same(point, state)):
                return _Path(steps, points, [point], state, self._paths[same])
            try:
                taken, addresses = self._advance(point.address, state)
            except InputError as error:
                hint = "; a larger --unroll may help" if self.rolled else ""
                raise routine.refusal(point.address, error.cause + hint) from None
            steps += taken
            points.append(point)
            if addresses is None:
                break
            if not addresses:
                return _Path(steps, points, [], state)
            step = steps[-1]
            state, steering = step.cpu.final_state(), _steering(step, origins, point.steering)
            ends: list[_Point | None] = [_Point(at, state.returns, steering) for at in addresses]
            if len(ends) == 2:
                return _Path(steps, points, ends, state)
            point = _Point(addresses[0], state.returns, steering)
            if point.address <= step.address:
                rounds[point] += 1
                if rounds[point] > self._unroll and not self._is_merged(point):
                    raise _TooLong(point)
        return _Path(steps, points, [None], state)

    def _advance(
        self, address: int, state: AbstractState
    ) -> tuple[list[TraceStep], list[int] | None]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise InputError(f"{_MOST_STEPS} instructions were followed; lower --unroll")
        self.context.check_clock()
        steps, addresses = advance(self.context, address, state)
        steps[-1:] = [replace(each, onward=tuple(addresses or ())) for each in steps[-1:]]
        return steps, addresses


def _is_decided(step: TraceStep) -> bool:
    """Whether the step is a jump that another state could send elsewhere."""
    form = step.instruction.form
    return step.taken is not None and form.control not in (Control.JUMP, Control.RETURN)


def _steering(
    step: TraceStep, origins: dict[Term, _Origin], before: tuple[_Origin, ...]
) -> tuple[_Origin, ...]:
    """Return the steering after a step. Note in `origins` what it derives from read-only data."""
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


def _shared(a: AbstractState, b: AbstractState) -> int:
    return len(a.registers.items() & b.registers.items()) + len(a.cells.items() & b.cells.items())


def _block_traces(entry: _Version) -> dict[Label, BlockTrace]:
    """Join the versions into blocks that are as long as possible, and cut out each opaque step."""
    versions = _joined(reachable([entry], lambda version: filter(None, version.successors)))
    pieces = [piece for version in versions for piece in _split(version)]
    labels = {None: END} | {piece: label for label, piece in enumerate(pieces)}
    return {
        labels[x]: BlockTrace(
            x.address, x.state, x.steps, tuple(labels[each] for each in x.successors)
        )
        for x in pieces
    }


def _joined(versions: list[_Version]) -> list[_Version]:
    """Append to each version those that only it leads to, if they start from all that it knows."""
    arrivals = Counter(successor for version in versions for successor in version.successors)
    joined: set[_Version] = set()
    for version in versions:
        while version not in joined and len(version.successors) == 1:
            [following] = version.successors
            final = version.steps[-1].cpu.final_state() if version.steps else version.state
            if not following or arrivals[following] > 1 or following.state != final:
                break
            version.steps += following.steps
            version.successors = following.successors
            joined.add(following)
    return [version for version in versions if version not in joined]


def _split(version: _Version) -> list[_Version]:
    steps, successors, pieces = version.steps, version.successors, [version]
    version.steps = steps[:1]
    for before, step in pairwise(steps):
        if before.is_opaque or step.is_opaque or len(pieces[-1].steps) == _LONGEST_BLOCK:
            pieces[-1].successors = [piece := _Version(step.address, step.cpu.state)]
            pieces.append(piece)
        pieces[-1].steps.append(step)
    pieces[-1].successors = successors
    return pieces
