"""The search for one spec: each landmark is derived from those near it, with ever more effort."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from ...budget import Budget
from ...machine import Price, Program
from ...proof import Refuted
from ..task import Task
from .assembly import Assembler
from .bank import Bank
from .constants import guesses
from .derive import Derivation, SearchSize
from .encodings import File
from .gathering import Gathering
from .landmarks import Landmark, Landmarks
from .moves import move_table
from .neighbourhoods import Neighbourhoods
from .nodes import Node, applied, constant, is_feasible, nodes_under
from .operations import SLOW, Catalog
from .original import Tracer
from .problem import LiveOut, VectorProblem
from .reductions import reductions
from .repertoire import BLOCK, OWN_LANE, Repertoire
from .rounds import SKIM, Round
from .rows import numbers_of

_GUIDE_ALONE = 4  # rounds in which a program's values stand in for those of the spec's terms
_ROUNDS_TO_FIT = 6
_MOST_BESIDE_GUIDE = 40  # landmarks

_KEPT = 4  # nodes for a landmark
_KEPT_FOR_TARGETS = 12
_MOST_LANDMARKS = 400
_MOST_REDUCED = 8
_MOST_HARD_TESTS = 24

_RETRIES = 3
_LONGEST = 200  # operations
_A_TERM = 3e-5  # nominal seconds


class VectorSearch:
    def __init__(self, task: Task, catalog: Catalog, budget: Budget, guide: Program = ()) -> None:
        """`guide` is a correct program, whose values are landmarks."""
        self._task, self._catalog, self._budget, self._guide = task, catalog, budget, guide
        self._offered: set[Program] = set()
        self._rounds = 0
        self._start(())

    def _start(self, found: Sequence[Node]) -> None:
        """Take the task's tests as they are now, and keep those nodes found that pass them."""
        self._tests = len(self._task.tests)
        self._problem = problem = VectorProblem(self._task, self._catalog)
        self._budget.spend(0.005 + len(problem.terms) * _A_TERM)
        mnemonics = {each.form.mnemonic for each in self._guide}
        self._assembler = Assembler(problem, mnemonics, self._budget)
        self._landmarks = landmarks = Landmarks(problem)
        for node in problem.inputs:
            landmarks.of_node(node)
        tracer = Tracer(landmarks)
        tracer.follow(self._guide)
        self._repertoire = Repertoire(problem, dict.fromkeys(tracer.operations))
        self._targets: dict[LiveOut, Landmark] = {}
        for target in problem.targets:
            held = tracer.held.get(target.place) if target.file is not File.MEMORY else None  # type: ignore[arg-type]
            known = [held[1]] if held else tracer.stored * (target.file is File.MEMORY)
            self._targets[target] = landmarks.at(problem.pattern(target), problem.lane, known)
        self._neighbourhoods = Neighbourhoods(problem, self._targets)
        self._choice: dict[LiveOut, Node] = {}
        self._tried: set[object] = set()
        self._efforts = defaultdict[object, list[tuple[int, ...]]](list)
        self._assembled: set[object] = set()
        traced = [each[0] for each in tracer.held.values() if each]
        traced += [x for each in tracer.stored for x in each.nodes]
        for node, landmark in product([*traced, *found], self._targets.values()):
            self._accept(landmark, node, is_guess=True)
        self._unexplained = list(self._targets)

    def _explain(self) -> None:
        """Add the landmarks of the spec's terms, which are many, where the guide's will not do."""
        landmarks = self._landmarks
        for target in list(self._unexplained):
            goal, known = self._targets[target], len(landmarks)
            is_guided = bool(goal.nodes)
            if not is_guided or (self._rounds > _GUIDE_ALONE and target.file is File.VECTOR):
                self._unexplained.remove(target)
                most = _MOST_BESIDE_GUIDE if is_guided else _MOST_LANDMARKS
                landmarks.at(goal.pattern, goal.lane, landmarks.of_term(target.goal.value, most))
                self._budget.spend((len(landmarks) - known) * 10 * _A_TERM)

    def steps(self, rounds: Sequence[Round]) -> Iterator[None]:
        for each in rounds:
            self._rounds += 1
            if (
                self._rounds > _ROUNDS_TO_FIT
                and self._assembled
                and not (self._offered or self._task.best)
            ):
                return  # the registers are too few for any graph so far
            for _ in range(_RETRIES + 1):
                yield from self._round(each)
                if self._tests == len(self._task.tests) or self._budget.exhausted:
                    break
                self._start([node for x in self._targets.values() for node in x.nodes])

    def _round(self, settings: Round) -> Iterator[None]:
        goals = list(dict.fromkeys(self._targets.values()))
        for goal in goals:
            if not goal.nodes:
                yield from self._improve(goal, settings, True, from_inputs=True)
        self._offer()
        self._explain()
        inner = {part for each in self._landmarks for cut in each.cuts for part in cut}
        for landmark in self._landmarks:
            if landmark in inner and self._is_useful(landmark) and not self._budget.exhausted:
                yield from self._improve(landmark, settings, landmark in goals)
        for goal in goals:
            yield from self._improve(goal, settings, True)
        self._offer()
        for node in nodes_under(self._choice.values()):  # what was found may itself be improved
            self._landmarks.of_node(node, [self._landmarks.of_node(arg) for arg in node.args])
        yield

    def _is_useful(self, landmark: Landmark) -> bool:
        return bool(landmark.cuts) or not landmark.nodes

    def _improve(
        self, landmark: Landmark, settings: Round, is_goal: bool, from_inputs: bool = False
    ) -> Iterator[None]:
        for operation, parts in landmark.recipes:
            for args in islice(product(*(each.nodes[:2] for each in parts)), 4):
                if is_feasible(node := applied(operation, *args)):
                    self._accept(landmark, node)
        for node in [x for cut in landmark.cuts for part in cut for x in part.nodes]:
            self._accept(landmark, node, is_guess=True)
        if landmark.nodes and landmark.nodes[0].length <= (not is_goal) and not landmark.recipes:
            return
        paid = self._paid(landmark) if is_goal else ()
        if is_goal and settings.near and not from_inputs:
            yield from self._reduce(landmark, settings)
        neighbourhoods = self._neighbourhoods.of(landmark, settings, is_goal, paid)
        for leaves, effort in islice(neighbourhoods, 1 if from_inputs else None):
            if self._budget.exhausted:
                return
            self._gather(landmark, leaves, settings, paid)
            earlier = self._efforts[landmark, frozenset(leaves), paid]
            now = (*effort, settings.reach)
            if not any(all(a >= b for a, b in zip(each, now, strict=True)) for each in earlier):
                earlier.append(now)
                yield from self._derive(landmark, leaves, effort, settings, paid)
                if is_goal:
                    self._offer()
        if not landmark.nodes and settings.breadth > 1 and not from_inputs:
            self._gather(
                landmark,
                [*self._problem.inputs, *self._neighbourhoods.below(landmark)],
                settings,
                paid,
                at_any_length=True,
            )

    def _reduce(self, goal: Landmark, settings: Round) -> Iterator[None]:
        """Lead to a scalar goal through the halves of a vector, if it combines all the lanes."""
        if goal.pattern.file is not File.GENERAL or goal.pattern.is_condition:
            return
        nodes = (x for each in self._landmarks for x in each.nodes[:1] if x.file is File.VECTOR)
        sources = [x for x in nodes if not x.is_constant and (goal, x) not in self._tried]
        self._tried.update((goal, each) for each in sources)
        lane = goal.lane or self._problem.lane
        files = frozenset([File.VECTOR])
        operations = self._repertoire.operations(lane, self._problem.size, OWN_LANE, files)
        sources = sorted(sources, key=lambda each: each.length)[:_MOST_REDUCED]
        self._budget.spend(len(sources) * len(operations) * _A_TERM)
        for found in reductions(self._landmarks, goal.pattern, sources, operations):
            self._landmarks.at(goal.pattern, lane, [found])
            yield from self._derive(goal, found.nodes[:1], SKIM, settings, ())

    def _paid(self, landmark: Landmark) -> tuple[Node, ...]:
        """Return the nodes that the other targets need anyway."""
        return nodes_under(self._others(landmark))

    def _others(self, landmark: Landmark) -> list[Node]:
        layout = next(
            (x for x in self._problem.layouts if landmark in map(self._targets.get, x)), []
        )
        others = (each for each in layout if self._targets[each] is not landmark)
        return [
            self._choice.get(x) or self._targets[x].nodes[0]
            for x in others
            if self._targets[x].nodes
        ]

    def _limit(self, landmark: Landmark, paid: Sequence[Node]) -> int:
        """Return the most operations that a better node could take."""
        task, unit = self._task, self._assembler.unit
        whole = len(task.best.program) + 2 * (task.cost.name != "length") if task.best else _LONGEST
        if not landmark.nodes:
            return whole
        best = landmark.nodes[0]
        own = sum(bool(x.args) and x not in paid for x in nodes_under([best]))
        copies = (
            self._assembler.weight([best]) / unit > best.length + 0.5 and not self._catalog.clears
        )
        return min(whole, own + (copies or task.cost.name != "length"))

    def _gather(
        self,
        landmark: Landmark,
        candidates: Sequence[Node],
        settings: Round,
        paid: Sequence[Node],
        at_any_length: bool = False,
    ) -> None:
        """Try to arrange the landmark's bytes, where some of the candidates hold them all."""
        gathering = Gathering(self._problem, landmark.pattern)
        is_goal = landmark in self._targets.values()
        self._budget.spend(2e-4 + 2e-5 * len(candidates))
        for cover in gathering.covers(candidates) if gathering.applies else ():
            cost = sum(bool(x.args) and x not in paid for x in nodes_under(cover))
            room = min(self._limit(landmark, paid) - cost, settings.moves + len(cover) - 1)
            key = landmark, cover, settings.moves, settings.breadth, at_any_length
            if key in self._tried or room < 0:
                continue
            self._tried.add(key)
            work = settings.breadth * (0.03 * settings.breadth + 0.15 * is_goal) + at_any_length
            share = self._budget.share(work)
            if found := gathering.shuffler(cover, share):
                shuffler, goal = found
                nodes = (
                    [shuffler.piecewise(goal)]
                    if at_any_length
                    else shuffler.solutions(goal, room, settings.breadth)
                )
                for node in filter(None, nodes):
                    self._accept(landmark, node)

    def _derive(
        self,
        landmark: Landmark,
        leaves: Sequence[Node],
        effort: SearchSize,
        settings: Round,
        paid: Sequence[Node],
    ) -> Iterator[None]:
        problem, goal = self._problem, landmark.pattern
        lane = landmark.lane or problem.lane
        varying = [each for each in leaves if not each.is_constant]
        files = {File.VECTOR, goal.file, *(x.file for x in varying if not x.is_fetched)}
        files |= {File.FLAGS, File.GENERAL} if goal.file in (File.GENERAL, File.FLAGS) else set()
        is_narrow = goal.file in (File.VECTOR, File.MEMORY) and not goal.value[:, BLOCK:].any()
        extent = BLOCK if is_narrow else problem.size
        operations = self._repertoire.operations(lane, extent, settings.reach, frozenset(files))
        inner = [x for x in operations if x.output is not File.MEMORY and x.work < SLOW]
        inner = [x for x in inner if x.inputs != (File.GENERAL, File.FLAGS)]
        numbers, lookups = self._numbers(leaves, lane), move_table(self._catalog).lookups
        if effort.constants:
            leaves = [*leaves, *self._likely(leaves, lane or 8, effort.constants)]
        for _ in range(_RETRIES):
            known, limit = len(landmark.hard_tests), self._limit(landmark, paid)
            tests = np.array(
                [*problem.telling_tests(goal, lane), *landmark.hard_tests[-_MOST_HARD_TESTS:]]
            )
            bank = Bank(problem, leaves, tests, paid)
            bank.grow(inner, limit - 1, effort.candidates, self._budget)
            if settings.far and not effort.constants:
                self._gather_from(bank, landmark, settings, paid)
            derivation = Derivation(
                bank,
                operations,
                lookups,
                numbers,
                lambda x: self._accept(landmark, x),
                self._budget,
            )
            slack = int(not self._catalog.clears or self._task.cost.name != "length")
            for _ in derivation.run(goal.on(tests), effort, self._limit(landmark, paid), slack):
                yield
                if len(landmark.hard_tests) > known + _MOST_HARD_TESTS // 2:
                    break
            if len(landmark.hard_tests) <= known + bool(landmark.nodes) or self._budget.exhausted:
                return

    def _gather_from(
        self, bank: Bank, landmark: Landmark, settings: Round, paid: Sequence[Node]
    ) -> None:
        gathering = Gathering(self._problem, landmark.pattern)
        if gathering.applies and (holders := gathering.holders(bank, self._budget)):
            self._gather(landmark, holders, settings, paid)

    def _numbers(self, leaves: Sequence[Node], lane: int) -> list[int]:
        """Return the numbers that the spec has, and those in the first lane of some constants."""
        rows = (self._problem[each][:1, : (lane or 8) // 8] for each in leaves if each.is_constant)
        return list(dict.fromkeys([*self._problem.numbers, *(numbers_of(x)[0] for x in rows)]))

    def _likely(self, leaves: Sequence[Node], lane: int, most: int) -> list[Node]:
        """Return further constants, so many that each varying leaf has its share of `most`."""
        rows = guesses(tuple(self._numbers(leaves, lane)), lane, self._problem.size)
        varying = sum(not each.is_constant for each in leaves)
        nodes = (constant(File.VECTOR, row) for row in rows[: most // max(varying, 1)])
        return [each for each in nodes if each not in leaves]

    def _accept(self, landmark: Landmark, node: Node, is_guess: bool = False) -> bool:
        """Keep a node if it matches on all tests, and else note a test on which it fails."""
        if node.file is not landmark.pattern.file or (
            node.file is File.MEMORY
            and node.operation.family.summary.output.size != landmark.pattern.stored
        ):
            return False
        if node in landmark.nodes:
            return True
        if len(failed := np.flatnonzero(landmark.pattern.misses(self._problem[node]))):
            is_new = not is_guess and not set(failed.tolist()) & set(
                landmark.hard_tests[-_MOST_HARD_TESTS:]
            )
            landmark.hard_tests += [int(failed[0])] * is_new
            return False
        others, weight = self._others(landmark), self._assembler.weight
        if weight([node]) == math.inf:
            return False
        ranked = sorted(
            [*landmark.nodes, node], key=lambda x: (round(weight([*others, x]), 1), x.length)
        )
        is_goal = landmark in self._targets.values()
        landmark.nodes = ranked[: _KEPT_FOR_TARGETS if is_goal else _KEPT]
        return True

    def _offer(self) -> None:
        """Schedule the best choices of a node for each target, and offer the cheapest program."""
        task, ranked = self._task, list[tuple[Price, int, dict[LiveOut, Node]]]()
        for layout in self._problem.layouts:
            if not all(self._targets[each].nodes for each in layout):
                continue
            first = {each: self._targets[each].nodes[0] for each in layout}
            choices = [first | {x: node} for x in layout for node in self._targets[x].nodes]
            for roots in choices or [first]:
                if (key := tuple(roots.items())) not in self._assembled:
                    self._assembled.add(key)
                    if (
                        self._may_gain(roots)
                        and (program := self._assembler.program(roots)) is not None
                    ):
                        ranked.append((task.price(program), len(ranked), roots))
        for _, _, roots in sorted(ranked, key=lambda each: each[:2])[:3]:
            program = self._assembler.program(roots, is_final=True)
            if program is not None and program not in self._offered:
                self._offered.add(program)
                best = task.best
                if isinstance(task.offer(program, self._budget), Refuted):
                    return
                self._choice = roots if task.best is not best or not self._choice else self._choice

    def _may_gain(self, roots: dict[LiveOut, Node]) -> bool:
        length = sum(bool(each.args) for each in nodes_under(roots.values()))
        best = self._task.best
        return not best or self._task.cost.name != "length" or length <= len(best.program)
