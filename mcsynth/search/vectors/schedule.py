"""From a graph to a program: a beam search over orders, registers and the copies between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...machine import Location, Program
from .cells import address_of
from .encodings import File, file_of
from .nodes import Node, VersionedCell, leaf, nodes_under
from .problem import LiveOut, VectorProblem
from .selection import Choice, Selector

_MISPLACED = 0.4  # the share of a copy that a value in the wrong register is expected to cost


class _Emitted(NamedTuple):
    choice: Choice
    registers: Mapping[int | None, int]  # by position; the others are that of the result
    earlier: _Emitted | None


class _State(NamedTuple):
    contents: tuple[Node | None, ...]  # of each register
    done: int  # a bit for each job
    weight: float
    last: _Emitted | None = None

    def after(self, choice: Choice, registers: Mapping[int | None, int]) -> _State:
        last = _Emitted(choice, registers, self.last)
        return _State(self.contents, self.done, self.weight + choice.weight, last)

    def holding(self, register: int, node: Node | None) -> _State:
        contents = (*self.contents[:register], node, *self.contents[register + 1 :])
        return _State(contents, self.done, self.weight, self.last)


class _Job(NamedTuple):
    """An operation, a store `into` a cell, or a load that cannot be repeated at will."""

    node: Node
    into: VersionedCell | None = None

    @property
    def cell(self) -> VersionedCell | None:
        return self.node.source if isinstance(self.node.source, VersionedCell) else self.into


class GraphScheduler:
    def __init__(
        self, problem: VectorProblem, selector: Selector, roots: Mapping[LiveOut, Node]
    ) -> None:
        self._problem, self._selector, self.steps = problem, selector, 0
        required = problem.memory.required
        nodes = list(nodes_under(roots.values()))
        nodes += [leaf(File.VECTOR, x) for x in required if all(x != y.source for y in nodes)]
        stores = [
            _Job(x, at.place) for at, x in roots.items() if isinstance(at.place, VersionedCell)
        ]
        loads = [_Job(each) for each in nodes if isinstance(each.source, VersionedCell)]
        pinned = [
            x for x in loads if x.cell in required or any(self._precedes(x, y) for y in stores)
        ]
        computed = [_Job(x) for x in nodes if x.args and x.file is not File.MEMORY]
        self._jobs = jobs = [*pinned, *computed, *stores]
        self._bit = {job.node: 1 << n for n, job in enumerate(jobs) if not job.into}
        self._after = {  # the jobs that must come first
            job: sum(1 << n for n, other in enumerate(jobs) if self._precedes(other, job))
            for job in (*jobs, *loads)
        }
        self._users: dict[Node | None, int] = defaultdict(int)
        for index, job in enumerate(jobs):
            for used in self._reads(job):
                self._users[used] |= 1 << index
        self._place_registers(nodes, roots)

    def _precedes(self, first: _Job, second: _Job) -> bool:
        a, b, memory = first.cell, second.cell, self._problem.memory
        if not a or not b or not (first.into or second.into or memory.is_ordered):
            return False
        is_earlier = (a.version, bool(first.into)) < (b.version, bool(second.into))
        return is_earlier and memory.must_keep_order(a, b)

    def _reads(self, job: _Job) -> Iterator[Node]:
        yield from job.node.args
        repeatable = (_Job(each) for each in job.node.args if each not in self._bit)
        for each in (job, *repeatable):
            yield from self._pointers(each.cell)

    def _pointers(self, cell: VersionedCell | None) -> list[Node]:
        address = cell and address_of(self._problem.isa, cell)
        parts = (address.base, address.index) if address else ()
        return [leaf(File.GENERAL, each) for each in parts if each]

    def _place_registers(self, nodes: Sequence[Node], roots: Mapping[LiveOut, Node]) -> None:
        """Number the registers that take part, and note where each value had best be."""
        wanted = {at.place: x for at, x in roots.items() if not isinstance(at.place, VersionedCell)}
        for node in wanted.values():  # a load that is a result is made last
            for pointer in () if node in self._bit else self._pointers(_Job(node).cell):
                self._users[pointer] |= 1 << len(self._jobs)
        inputs = [x.source for x in (*nodes, *self._users) if x and isinstance(x.source, Location)]
        writable = self._problem.writable
        self._registers = list(dict.fromkeys([*writable, *inputs, None]))
        self._files = [file_of(at) if at else File.FLAGS for at in self._registers]
        self._writable = {
            file: [n for n in range(len(writable)) if self._files[n] is file] for file in File
        }
        self._flags, self._changeable = self._registers.index(None), len(writable)
        self._wanted = {self._registers.index(at): node for at, node in wanted.items()}
        self._results = set(wanted.values())
        self._homes: dict[Node | None, dict[int, None]] = defaultdict(dict)
        for register, node in self._wanted.items():
            self._homes[node][register] = None
        for job in reversed(self._jobs):
            for choice in self._choices(job):
                for position, node in choice.held:
                    if (fixed := choice.fixed(position)) and fixed in self._registers:
                        self._homes[node][self._registers.index(fixed)] = None
                if choice.tied:
                    self._homes[choice.tied] |= self._homes[job.node]
        self._claimed = {register for homes in self._homes.values() for register in homes}

    def _choices(self, job: _Job) -> list[Choice]:
        selector = self._selector
        return (
            selector.computing(job.node, job.into) if job.node.args else selector.fetching(job.node)
        )

    def run(self, width: int) -> Program | None:
        contents = tuple(
            leaf(file, at) for file, at in zip(self._files, self._registers, strict=True)
        )
        beams: list[dict[object, _State]] = [{} for _ in range(len(self._jobs) + 1)]
        beams[0][None] = self._tidied(_State(contents, 0, 0))
        for beam in beams[:-1]:
            for state in sorted(beam.values(), key=self._outlook)[:width]:
                for new in map(self._tidied, self._successors(state)):
                    self.steps += 1
                    rivals, key = beams[new.done.bit_count()], new[:2]
                    if key not in rivals or new.weight < rivals[key].weight:
                        rivals[key] = new
        finished = filter(None, map(self._finished, beams[-1].values()))
        best = min(finished, key=lambda state: state.weight, default=None)
        return None if best is None else self._program(best)

    def _is_live(self, node: Node | None, done: int) -> bool:
        return node in self._results or bool(self._users[node] & ~done)

    def _tidied(self, state: _State) -> _State:
        users, results, left = self._users, self._results, ~state.done
        kept = tuple(x if users[x] & left or x in results else None for x in state.contents)
        return _State(kept, state.done, state.weight, state.last)

    def _outlook(self, state: _State) -> float:
        copy = self._selector.copying(File.VECTOR)
        contents, homes, estimate = state.contents, self._homes, state.weight
        for node in set(contents):
            if homes[node] and all(contents[each] is not node for each in homes[node]):
                estimate += _MISPLACED * (copy.weight if copy else 1)
        left = (job for n, job in enumerate(self._jobs) if not state.done >> n & 1)
        return estimate + sum(
            min((x.weight for x in self._choices(job)), default=0) for job in left
        )

    def _successors(self, state: _State) -> Iterator[_State]:
        for index, job in enumerate(self._jobs):
            if state.done >> index & 1:
                continue
            for choice in self._choices(job):
                done = state.done | 1 << index
                fused = [
                    each for each in choice.folded if each in self._bit and each is not job.node
                ]
                if fused and (self._users[fused[0]] & ~done or fused[0] in self._results):
                    continue
                if fused and state.done & self._bit[fused[0]]:
                    continue
                done |= self._bit[fused[0]] if fused else 0
                if self._is_ready(job, choice, state.done, done):
                    yield from self._executed(state, job.node, choice, done)

    def _is_ready(self, job: _Job, choice: Choice, before: int, done: int) -> bool:
        needed = self._after[job]
        for arg in job.node.args:
            needed |= self._after.get(_Job(arg), 0) if arg.is_fetched else 0
        if any(self._bit.get(node, 0) & ~before for _, node in choice.held):
            return False
        return not needed & ~done

    def _executed(self, state: _State, node: Node, choice: Choice, done: int) -> Iterator[_State]:
        for ready, places in self._with_operands(state, node, choice, done):
            if choice.sets_flags and not self._is_spare(ready, self._flags, done):
                continue
            if choice.result is None or choice.tied:
                targets = [places[choice.result]] if choice.tied else [self._flags]
            else:
                targets = self._spare(ready, node, done)
            for target in targets:
                new = ready.after(choice, {choice.result: target} | places)._replace(done=done)
                new = new.holding(self._flags, None) if choice.sets_flags else new
                yield new if node.file is File.MEMORY else new.holding(target, node)

    def _with_operands(
        self, state: _State, result: Node, choice: Choice, done: int
    ) -> list[tuple[_State, dict[int | None, int]]]:
        """Return the ways to have each input in a register that the instruction can use."""
        ways: list[tuple[_State, dict[int | None, int]]] = [(state, {})]
        for position, node in sorted(choice.held, key=lambda each: not choice.fixed(each[0])):
            earlier, ways = ways, []
            for old, places in earlier:
                if fixed := choice.fixed(position):
                    found = self._in_fixed(old, node, fixed)
                elif position is not None and position == choice.result:
                    found = self._expendable(old, node, result, done, [*places.values()])
                else:
                    found = self._anywhere(old, node, [*places.values()])
                ways += [(new, places | {position: register}) for new, register in found]
        return ways

    def _anywhere(self, state: _State, node: Node, busy: list[int]) -> Iterator[tuple[_State, int]]:
        if node in state.contents:
            yield state, state.contents.index(node)
        else:
            for register in self._spare(state, node, state.done, busy):
                yield from ((new, register) for new in self._brought(state, node, register))

    def _expendable(
        self, state: _State, node: Node, result: Node, done: int, busy: list[int]
    ) -> Iterator[tuple[_State, int]]:
        """Yield the ways to have a value in a register that may be overwritten."""
        for register in self._writable[node.file]:
            if state.contents[register] is not node:
                continue
            if self._is_spare(state, register, done):
                yield state, register
                if not self._homes[result] or register in self._homes[result]:
                    return
            else:
                for refuge in self._spare(state, node, state.done, busy)[
                    : len(self._homes[node]) + 1
                ]:
                    yield from ((new, register) for new in self._brought(state, node, refuge))
        for register in self._spare(state, result, state.done, busy):
            if state.contents[register] is not node:
                yield from ((new, register) for new in self._brought(state, node, register))

    def _in_fixed(self, state: _State, node: Node, fixed: Location) -> Iterator[tuple[_State, int]]:
        register = self._registers.index(fixed) if fixed in self._registers else None
        if register is not None and state.contents[register] is node:
            yield state, register
        elif register is not None and register < self._changeable:
            for cleared in self._vacated(state, register):
                yield from ((new, register) for new in self._brought(cleared, node, register))

    def _vacated(self, state: _State, register: int) -> Iterator[_State]:
        if self._is_spare(state, register, state.done):
            yield state
        elif tenant := state.contents[register]:
            for refuge in self._spare(state, tenant, state.done, [register]):
                yield from self._brought(state, tenant, refuge)

    def _is_spare(self, state: _State, register: int, done: int) -> bool:
        """Whether a register may be overwritten once the jobs in `done` are."""
        node = state.contents[register]
        if register >= self._changeable or not node or not self._is_live(node, done):
            return register < self._changeable
        is_repeatable = node.is_fetched and node not in self._bit
        is_pointer = isinstance(node.source, Location) and node.source is self._registers[register]
        has_twin = state.contents.count(node) > 1 and not (is_pointer and node.file is File.GENERAL)
        return is_repeatable or has_twin

    def _spare(self, state: _State, node: Node, done: int, busy: Sequence[int] = ()) -> list[int]:
        """Return the registers worth trying for a value: its homes, and one other."""
        usable = [x for x in self._writable[node.file] if x not in busy]
        empty = [x for x in usable if not self._is_live(state.contents[x], done)]
        spare = [x for x in usable if x in self._homes[node] and self._is_spare(state, x, done)]
        others = [x for x in empty if x not in self._claimed] or empty
        others = others or [x for x in usable if self._is_spare(state, x, done)]
        return list(dict.fromkeys(spare + others[:1]))

    def _brought(self, state: _State, node: Node, register: int) -> Iterator[_State]:
        """Yield the state in which a value is copied or fetched into a register, if it can be."""
        copy = self._selector.copying(node.file)
        if node in state.contents and copy:
            places = {copy.result: register, copy.held[0][0]: state.contents.index(node)}
            yield state.after(copy, places).holding(register, node)
        elif node.is_fetched and node not in self._bit:
            for choice in self._selector.fetching(node):
                if not choice.sets_flags or self._is_spare(state, self._flags, state.done):
                    yield state.after(choice, {choice.result: register}).holding(register, node)
                    return

    def _finished(self, state: _State) -> _State | None:
        """Move each result to its register. Loads go first, while their pointers are there."""
        for _ in range(2 * len(self._wanted) + 1):
            wrong = [at for at, node in self._wanted.items() if state.contents[at] is not node]
            if not wrong:
                return state
            pending = [self._wanted[at] for at in wrong if self._wanted[at] not in state.contents]
            pointers: list[Node | None] = [x for y in pending for x in self._pointers(_Job(y).cell)]
            free = [
                at
                for at in wrong
                if (x := state.contents[at]) not in self._results or self._is_spare(state, at, -1)
                if pointers.count(x) <= (x in self._pointers(_Job(self._wanted[at]).cell))
            ]
            if free:
                new = next(self._brought(state, self._wanted[free[0]], free[0]), None)
            else:
                new = next(self._vacated(state, wrong[0]), None)
            if new is None:
                return None
            state = new
        return None

    def _program(self, state: _State) -> Program:
        program, last = [], state.last
        while last:
            choice, numbers, last = last
            positions = range(len(choice.form.kinds))
            places = {at: numbers.get(at, numbers.get(choice.result, 0)) for at in positions}
            program.append(choice.instruction({at: self._registers[n] for at, n in places.items()}))
        return tuple(reversed(program))
