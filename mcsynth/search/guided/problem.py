"""A spec restated as a planning problem: a start, a goal, and the actions between them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import filterfalse, permutations
from operator import or_

from ...machine import Form, Location
from ...machine.effects import Medium
from ...spec import Goal, Spec
from ...term import Term, Valuation
from .actions import Action, Grounder
from .catalog import OperationGroup, catalog
from .cells import MemoryCells, adjacent_cells
from .dominance import without_dominated
from .estimate import relax, relevant_facts
from .facts import FactTable, goal_term
from .steps import StepFinder, ValueStep
from .templates import Operation, Template
from .values import Values
from .wanted import Shortcuts, Wanted

# The values in the registers, the flags, and the stores made.
State = tuple[tuple[int, ...], int, int]


class Problem:
    def __init__(
        self,
        spec: Spec,
        forms: tuple[Form, ...],
        tests: Sequence[Valuation],
        hints: Sequence[Term],
        generous: bool,
        shortcuts: Shortcuts,
        every_store: bool,
    ) -> None:
        """`hints` are more terms worth computing; `generous` keeps actions of unlikely use."""
        self.isa = isa = spec.isa
        self.values = values = Values(tests, spec.pre)
        goals = {at: goal_term(spec, at) for at in isa.registers if not spec.goals[at].is_free}
        flags = [spec.goals[flag] for flag in isa.flags if not spec.goals[flag].is_free]
        self._flag_terms = [goal.value for goal in flags if not goal.value.name]
        roots = [*goals.values(), *self._flag_terms, *hints]
        self.cells = MemoryCells(spec, values, roots, every_store)
        keeps_flags = all(spec.goals[at] == Goal.exactly(at.initial) for at in isa.status_flags)
        self.wanted = Wanted(isa, values, self.cells, roots, not keeps_flags, shortcuts)
        cares = ((part, spec.goals[part.whole].care) for part in isa.parts)
        self.free_parts = [at for at, care in cares if care.is_const and not care.value & at.mask]
        self.facts = facts = FactTable(spec, values, self.cells, self.wanted)
        registers = tuple(values.of(register.initial) for register in isa.registers)
        self.start: State = (registers, facts.initial_flags, 0)
        self._goals = [
            (values.of(spec.goals[at].value), values.of(spec.goals[at].care))
            for at in isa.registers
        ]
        self._parts = [[at, *isa.parts_of(at)] for at in isa.registers]
        self.goal_facts = [
            facts.value[values.of(goals[at])] if at in goals else 0 for at in isa.registers
        ]
        self.flag_fact = facts.flag_stages[facts.flag_care]
        self.goal = reduce(or_, self.goal_facts, self.cells.required | self.flag_fact)
        self.grounder = Grounder(spec, values, self.cells, self.wanted, facts)
        families = catalog(isa, forms, self.wanted.widths | {0, isa.word}, not keeps_flags)
        self.families = {family.operation: family for family in families}
        self._plain = {(op.inputs, op.results, op.flags): f for op, f in self.families.items()}
        self.contents = [cache(lambda v, i=i: self._contents(i, v)) for i in range(len(registers))]
        self.flags_offer = cache(facts.of_flags)
        self._lenient = not all(spec.goals[at].care.is_const for at in isa.registers)
        self.relevant = -1
        self.actions = self._find_actions()
        self.grounded = len(self.actions)
        if isa.has_zero_register:
            self.actions = without_dominated(self.actions, facts)
        self._keep_relevant(generous)

    def _contents(self, index: int, value: int) -> tuple[int, bool, list[tuple[Location, int]]]:
        """A register's facts, whether it meets its goal, and its parts that hold wanted values."""
        values, facts = self.values, self.facts
        parts = [
            (part, values.part(value, part.low, part.width))
            for part in self._parts[index]
            if part.width in self.wanted.by_width
        ]
        parts = [(part, held) for part, held in parts if held in facts.value]
        mask = facts.stack(value) if self._parts[index][0] is self.isa.stack_pointer else 0
        for _, held in parts:
            mask |= facts.itself(held)
        goal, care = self._goals[index]
        return mask, not (values.lanes[value] ^ values.lanes[goal]) & values.lanes[care], parts

    def _find_actions(self) -> list[Action]:
        values, facts = self.values, self.facts
        conditions = [values.terms[value] for value in self.wanted.by_width.get(1, ())]
        finder = StepFinder(
            self.isa, values, self.wanted, self._flag_terms + conditions, self._lenient
        )
        changed = (facts.initial_flags ^ facts.flag_goal) & facts.flag_care
        steps: list[ValueStep] = []
        for family in self.families.values():
            operation = family.operation
            touched = sum(1 << self.isa.flags.index(flag) for flag, _ in operation.flags)
            if operation.only_moves or operation.moves_and_clears:
                steps += finder.steps(operation, self._movable(operation))
            elif (changed or not touched * values.unit & facts.flag_care) and self._fits(family):
                steps += finder.find(family)
        self.tried = finder.tried
        facts.find_flag_stages([step for step in steps if step.operation.flags])
        actions = self._ground([step for step in steps if step.results])
        waiting = [step for step in steps if not step.results]
        while helpful := [step for step in waiting if self._flags_help(step)]:
            actions += self._ground(helpful)  # a guarded comparison asks for another condition
            is_guarded = any(self.families[s.operation].is_guarded_comparison for s in helpful)
            waiting = [*filterfalse(set(helpful).__contains__, waiting)] if is_guarded else []
        for action in actions:
            if action.step.operation.flags:
                self.grounder.add_flags(action)
        return actions

    def _fits(self, family: OperationGroup) -> bool:
        """Whether an operation's side effects may be wanted, or at least do no harm."""
        places = family.first.side_effects.values()
        return all(at.width in self.wanted.widths or at in self.free_parts for at in places)

    def _ground(self, steps: list[ValueStep]) -> list[Action]:
        return [
            action
            for step in steps
            for template in self.families[step.operation].templates
            if not template.side_effects or self._earns_side_effects(template, step)
            for action in self.grounder.ground(template, step)
        ]

    def _earns_side_effects(self, template: Template, step: ValueStep) -> bool:
        """Whether its side effects are wanted, or no other form gives the result without them."""
        if any(step.results[index] in self.wanted for index in template.side_effects):
            return True
        operation = step.operation
        plain = self._plain.get((operation.inputs, operation.main, operation.flags))
        return not plain or all(other.inputs != template.inputs for other in plain.templates)

    def _flags_help(self, step: ValueStep) -> bool:
        facts = self.facts
        staged = any(facts.leaves_to_do(step, care) is not None for care in facts.flag_stages)
        return staged or bool(facts.shown(step.cleared) & facts.shown(step.filled))

    def _movable(self, operation: Operation) -> list[tuple[int, ...]]:
        """Any value can be moved; two only if they are neighbours in memory, or exchanged."""
        values, width = self.values, operation.inputs[0].width
        pool = self.wanted.by_width.get(width, {})
        if len(operation.inputs) == 1:
            return [(value,) for value in pool]
        neighbours = [
            (values.of(low.content), values.of(high.content))
            for cells in (self.cells.reads, self.cells.writes)
            for low, high in adjacent_cells(cells, values, width)
        ]
        return neighbours + [
            pair
            for write in self.cells.writes
            for read in self.cells.reads
            if read.address is write.address and not read.after & write.stores
            for pair in permutations((values.of(read.content), values.of(write.content)))
            if pair[0] in pool and pair[1] in pool
        ]

    def _keep_relevant(self, generous: bool) -> None:
        start = self.offer(self.start)[1]
        relaxed = relax(self.actions, self.facts.flag_care, lambda _: 1)
        self.relevant = relevant = relevant_facts(start, self.goal, relaxed, generous)
        for action in self.actions:
            action.gives &= relevant | start
            action.extras = [extra for extra in action.extras if extra[1] & relevant]
        self.actions = [
            action
            for action in self.actions
            if not action.needs & ~(relevant | start) and (action.gives or action.extras)
        ]
        for action in self.actions:
            self.relevant |= action.needs | action.stores

    def offer(self, state: State) -> tuple[list[int], int, int]:
        """The facts of each register and of the whole state, and which registers are not right."""
        registers, flags, have = state
        offers, wrong = [], 0
        for index, value in enumerate(registers):
            facts, right, _ = self.contents[index](value)
            offers.append(facts)
            have |= facts
            if not right:
                wrong |= 1 << index
        return offers, (have | self.flags_offer(flags)) & self.relevant, wrong

    def shuffles(self) -> list[Template]:
        """The templates that copy or exchange whole registers."""
        return [
            template
            for operation, family in self.families.items()
            if operation.only_moves
            for template in family.templates
            if all(port.medium is Medium.REGISTER for port in template.inputs + template.outputs)
            and all(
                port.choices[0].parent is None or port.choices[0].clears_parent
                for port in template.outputs
            )
        ]
