"""Fitting formulas to each region of a spec, and making code of the best."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from ...budget import Budget
from ...spec import Goal, Spec
from ...term import Samples, Term, insert, resize, substitute, subterms
from ...term.operators import AND
from .. import restate
from ..guided import Pass, guided
from ..guided.facts import goal_term
from ..guided.wanted import Shortcuts
from ..task import Task
from . import bidirectional, fields, lanes, pairs, progressions, tables
from .behaviour import SampledFunction
from .sites import Subfunction, behaviour_of, outputs, regions, states_of
from .toolkit import Toolkit

_MOST_REGIONS, _MOST_LOWERED, _MOST_REFITS = 12, 5, 6
_SLACK = 1.5  # steps by which a formula may exceed the cheapest, and still give shorter code
_LEAST_FOR_BIDIRECTIONAL = 5  # instructions; the enumerator soon finds what beats fewer
_PASSES = (Pass(4, generous=True), Pass(16, True, True))

# Nominal seconds.
_SECONDS_A_BEHAVIOUR, _SECONDS_A_FAMILY = 0.004, 0.002
_LOWERING = 0.12


def fit_sketches(task: Task, budget: Budget, spec: Spec) -> Iterator[None]:
    """Offer programs for `spec`, an explicit spec that implies the task's."""
    isa, fitter = spec.isa, _Fitter(task, budget, spec)
    widths = {isa.word, *(part.width for part in isa.parts if part.clears_parent)}
    toolkits = [Toolkit(isa, task.forms, width, budget) for width in sorted(widths)]
    found, wholes = regions(spec)[:_MOST_REGIONS], outputs(spec)
    for region in found:
        for tools in () if fitter.has_replaced_around(region) else toolkits:
            yield from fitter.fit(region, tools)
    for region in [region for region in found if region.root in wholes][:2]:
        for tools in toolkits:
            is_brief = task.best and len(task.best.program) < _LEAST_FOR_BIDIRECTIONAL
            if is_brief or (yield from fitter.search(region, tools)):
                break


def solve(behaviour: SampledFunction, by_lanes: bool = True) -> list[Term]:
    """The formulas of all families that fit a behaviour, the cheapest first."""
    if len(behaviour.inputs) > 1:
        return _best(behaviour, pairs.formulas(behaviour, solve))
    families = [fields.formulas, tables.formulas, progressions.formulas]
    if by_lanes:
        families.append(partial(lanes.formulas, solve=partial(solve, by_lanes=False)))
    behaviour.tools.budget.spend(len(families) * _SECONDS_A_FAMILY)
    return _best(behaviour, chain.from_iterable(each(behaviour) for each in families))


def _best(behaviour: SampledFunction, formulas: Iterable[Term]) -> list[Term]:
    steps, found = behaviour.tools.steps, list[Term]()
    for formula in sorted(dict.fromkeys(formulas), key=steps):
        is_far_longer = found and steps(formula) > steps(found[0]) + 2 * _SLACK
        if is_far_longer or len(found) > 3 * _MOST_LOWERED:
            break
        if behaviour.matches(formula):
            found.append(_without_idle_masks(behaviour, formula))
    found = sorted(dict.fromkeys(found), key=steps)
    return [each for each in found if steps(each) <= steps(found[0]) + _SLACK][:_MOST_LOWERED]


def _without_idle_masks(behaviour: SampledFunction, formula: Term) -> Term:
    tools = behaviour.tools
    for part in tools.parts(formula):
        if part.op is AND and part.args[1].is_const and not tools.is_count(part):
            plainer = tools.substituted(formula, {part: part.args[0]})
            if plainer is not formula and behaviour.matches(plainer):
                return _without_idle_masks(behaviour, plainer)
    return formula


class _Fitter:
    """Regions that gain keep their formulas while the others are tried."""

    def __init__(self, task: Task, budget: Budget, spec: Spec) -> None:
        self._task, self._budget, self._spec = task, budget, spec
        self._kept: dict[Term, tuple[Term, Shortcuts]] = {}  # each root's formula, and its steps
        self._wholes = outputs(spec)
        self._lowered: set[Term] = set()

    def fit(self, region: Subfunction, tools: Toolkit) -> Iterator[None]:
        """A counterexample becomes a sample, and the constants are solved again."""
        for attempt in range(_MOST_REFITS):
            if not (behaviour := self._behaviour(region, tools)):
                return
            formulas = solve(behaviour)
            if formulas and self._task.tests and not attempt:
                self._task.tests += states_of(self._spec, region, behaviour, self._task.tests[0])
            yield
            for formula in formulas:
                yield from self._lower(region, behaviour, formula)
                if not self._holds(region, behaviour, formula):
                    break
            else:
                return

    def _holds(self, region: Subfunction, behaviour: SampledFunction, formula: Term) -> bool:
        """Whether the formula still gives the region's value, now that there may be more tests."""
        samples, placed = Samples(self._task.tests), _placed(region, behaviour, formula)
        return not samples[resize(placed, region.root.width) ^ region.root].any()

    def search(self, region: Subfunction, tools: Toolkit) -> Generator[None, None, bool]:
        """Run the bidirectional search, and return whether the region suits the toolkit."""
        if not (behaviour := self._behaviour(region, tools)):
            return False
        found, least, lowered = list[Term](), tools.steps(behaviour.goal), 0
        for formula in bidirectional.formulas(behaviour):
            if formula:
                found.append(formula)
                continue
            for best in _best(behaviour, found)[:3]:
                if tools.steps(best) < least + (lowered < _MOST_LOWERED):
                    least, lowered = min(least, tools.steps(best)), lowered + 1
                    yield from self._lower(region, behaviour, best)
            found.clear()
            yield
        return True

    def has_replaced_around(self, region: Subfunction) -> bool:
        return any(root is not region.root and _is_within(region.root, root) for root in self._kept)

    def _behaviour(self, region: Subfunction, tools: Toolkit) -> SampledFunction | None:
        self._budget.spend(_SECONDS_A_BEHAVIOUR)
        return behaviour_of(self._spec, region, tools, self._task.tests)

    def _lower(
        self, region: Subfunction, behaviour: SampledFunction, formula: Term
    ) -> Iterator[None]:
        """Search for code along the spec in which the formula stands for the region."""
        task, tools, root = self._task, behaviour.tools, region.root
        most = tools.steps(behaviour.goal)
        if tools.steps(formula) > _SLACK + (
            min(most, task.bound) if task.cost.name == "length" else most
        ):
            return
        formula = _placed(region, behaviour, formula)
        if formula in self._lowered:
            return
        self._lowered.add(formula)
        apart = (old for old in self._kept if not (_is_within(old, root) or _is_within(root, old)))
        chosen = {old: self._kept[old] for old in apart}
        chosen[root] = (
            formula,
            {part: tools.operands.get(part, part.args) for part in tools.parts(formula)},
        )
        spec = _restated(
            self._spec, {old: resize(new, old.width) for old, (new, _) in chosen.items()}
        )
        parts = {part: made_of for _, each in chosen.values() for part, made_of in each.items()}
        shortcuts = {part: made_of for part, made_of in parts.items() if made_of != part.args}
        hints = [
            *parts,
            *restate.logic_in_registers(subterms(outputs(spec), known=shortcuts), spec.isa),
        ]
        hints += [] if shortcuts else restate.hints(spec)
        before, share = (task.best, len(task.undecided)), self._budget.share(_LOWERING)
        yield from guided(task, share, spec, hints.copy, _PASSES, shortcuts)
        # A part may pay only once others are replaced too.
        is_promising = root not in self._wholes and tools.steps(formula) < most - _SLACK
        if (task.best, len(task.undecided)) != before or (is_promising and root not in self._kept):
            self._kept = chosen


def _placed(region: Subfunction, behaviour: SampledFunction, formula: Term) -> Term:
    """The formula over the region's own sources."""
    sources = (resize(source, behaviour.width) for source in region.sources)
    return behaviour.tools.substituted(formula, dict(zip(behaviour.inputs, sources, strict=True)))


def _is_within(inner: Term, outer: Term) -> bool:
    return inner in subterms([outer])


def _restated(spec: Spec, formulas: dict[Term, Term]) -> Spec:
    """The spec with formulas in place of some terms, which may be parts of a register's goal."""
    goals = {}
    for at, goal in spec.goals.items():
        part = goal_term(spec, at)
        if part in formulas and part is not goal.value and not goal.is_free:
            low = (goal.care.value & -goal.care.value).bit_length() - 1
            goals[at] = Goal(insert(at.initial, formulas[part], low - low % 8), goal.care)
        else:
            goals[at] = Goal(substitute([goal.value], formulas)[0], goal.care)
    return replace(spec, goals=goals, memory=substitute([spec.memory], formulas)[0])
