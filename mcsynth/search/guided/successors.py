"""The instructions worth trying in a state: actions given registers, copies and exchanges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import product
from operator import or_

from ...machine import Address, Instruction, Location, MemoryKind, Operand
from ...machine.cpu import lower_of
from ...machine.effects import Medium, Port
from ...machine.operands import is_encodable
from ...term import TRUE, Term, const
from .actions import Action
from .estimate import RelaxedPlan
from .modes import AddressMode
from .problem import Problem, State
from .templates import Template


class Successors:
    def __init__(self, problem: Problem, footprint: bool = True) -> None:
        """With `footprint`, a register that must keep its value is never written."""
        self._problem, self._values, self._isa = problem, problem.values, problem.isa
        self._index = {register: index for index, register in enumerate(self._isa.registers)}
        self._shuffles = problem.shuffles()
        wrong, saved = problem.offer(problem.start)[2], problem.grounder.writes
        spare = ~problem.cells.required
        self.writable = {
            register: None
            for register, index in self._index.items()
            if wrong >> index & 1
            or not (footprint and problem.goal_facts[index])
            or any(cell.stores & spare for cell in saved.get(problem.start[0][index], ()))
        }
        self.writable |= dict.fromkeys(problem.free_parts)
        if len(problem.facts.stack_values) > 1:
            self.writable[self._isa.stack_pointer] = None
        fixed = {register for action in problem.actions for _, register in action.fixed}
        widths = problem.wanted.widths
        self._roles = {
            register: register
            if register in fixed or problem.goal_facts[index]
            else sum(part.width in widths for part in self._isa.parts_of(register))
            for register, index in self._index.items()
        }
        self._gains = [
            (action, reduce(or_, (gives for _, gives, _ in action.extras), action.gives))
            for action in problem.actions
        ]

    def of(
        self, state: State, have: int, plan: RelaxedPlan, wide: bool
    ) -> Iterator[tuple[Instruction, State]]:
        """Unless `wide`, only what serves `plan`, and stores only in the spec's order."""
        problem, done, lacking = self._problem, state[2], ~have
        self._look_at(state)
        focus = problem.relevant & lacking if wide else plan.makes
        pending = problem.cells.required & ~done
        later = 0 if wide else pending & (pending - 1)
        for action, gains in self._gains:
            if action.needs & lacking or not gains & focus:
                continue
            if plan.results and not (wide or action.lands in plan.results or action.extras):
                continue
            skips = action.stores & later and not action.stores & pending & ~later
            if not (action.after & ~done or action.before & done or skips):
                yield from self._realise(action, state)
        for template in self._shuffles:
            yield from self._shuffle(template, state, plan, wide)

    def _look_at(self, state: State) -> None:
        problem, values = self._problem, self._values
        self._holders: dict[int, list[Location]] = {}
        self._members: dict[int | None, list[tuple[Location | None, int]]] = {None: [(None, 0)]}
        self._targets: dict[Location, None] = {}
        self._partners: list[Location] = []  # more idle registers, for the loads of two
        idle_roles = []
        for register, index in self._index.items():
            facts, _, parts = problem.contents[index](state[0][index])
            for part, value in parts:
                self._holders.setdefault(value, []).append(part)
                if part is register or part.clears_parent:
                    member = (register, values.first(value))
                    self._members.setdefault(values.family(value), []).append(member)
            if register in self.writable:
                # Scratch registers that hold nothing of use are all alike: one stands for all.
                if not facts & problem.relevant:
                    if self._roles[register] in idle_roles:
                        self._partners.append(register)
                        continue
                    idle_roles.append(self._roles[register])
                self._targets[register] = None

    def _realise(self, action: Action, state: State) -> Iterator[tuple[Instruction, State]]:
        template, step, values = action.template, action.step, self._values
        form = template.forms.get(TRUE)
        operands: list[Operand | None] = [None] * len(template.form.kinds)
        for position, immediate in template.preset:
            operands[position] = immediate
        places: dict[Port, list[Location]] = {}
        if action.pointer and state[0][self._index[action.pointer[0]]] != action.pointer[1]:
            return
        for port, value in zip(template.inputs, step.inputs, strict=True):
            if port.medium is Medium.REGISTER:
                holders = [at for at in self._holders.get(value, ()) if at in port.choices]
                places[port] = holders if port in template.outputs else holders[:1]
            elif port.medium is Medium.IMMEDIATE:
                operands[port.operands[0]] = values.immediate(value)
            elif port.medium is Medium.CONDITION:
                truth, lanes = self._problem.facts.truth, values.lanes[value]
                fitting = (f for c, f in template.forms.items() if truth(state[1], c) == lanes)
                form = next(fitting, None)
        if not form:
            return
        for port in template.outputs:
            if port.medium is Medium.REGISTER and port not in places:
                allowed = self._targets if len(port.choices) > 1 else self.writable
                if template.transfers > 1 and port is template.outputs[-1]:
                    allowed = allowed | dict.fromkeys(self._partners[:1])
                places[port] = [at for at in port.choices if at.whole in allowed or at in allowed]
        bumps = action.bumps
        if action.mode:
            position, kind = next(
                (at, kind) for at, kind in enumerate(form.kinds) if isinstance(kind, MemoryKind)
            )
            members = self._members
            if template.stale:
                stale = template.stale
                members = {k: [m for m in v if m[0] not in stale] for k, v in members.items()}
            bases = kind.bases
            if template.updates:
                bases = tuple(at for at in self.writable if at in bases)
            if action.mode.exact_base is None:
                address = self._problem.grounder.modes.address(action.mode, kind, members, bases)
            else:
                address = self._indexed(action.mode, kind, bases)
            if not address:
                return
            operands[position] = address
            if action.final is not None and address.base:
                bumps = ((address.base, action.final),)
                if template.advance is not None:
                    distance = values.distance(action.final, action.mode.target) or 0
                    operands[template.advance] = const(distance, self._isa.word)
        flags = step.cleared & ~state[1] | step.filled & state[1]
        if step.operation.flags and not self._problem.flags_offer(flags):
            flags = self._problem.facts.flag_goal ^ self._problem.facts.flag_care
        for chosen in product(*places.values()):
            place = dict(zip(places, chosen, strict=True))
            results = zip(template.outputs, step.results, strict=True)
            writes = [*bumps, *((place[p], value) for p, value in results if p in place)]
            registers = self._write(state[0], writes)
            if registers and self._is_safe(action, state[0], registers):
                for port, register in place.items():
                    for position in port.operands:
                        operands[position] = register
                if None not in operands:
                    instruction = Instruction(form, tuple(operands))  # type: ignore[arg-type]
                    is_plain = not (template.updates or any(map(_is_exotic, operands)))
                    is_plain &= sum(isinstance(each, Term) for each in operands) < 2
                    if is_plain or is_encodable(self._isa, (instruction,)):
                        yield instruction, (registers, flags, state[2] | action.stores)

    def _indexed(
        self, mode: AddressMode, kind: MemoryKind, bases: tuple[Location | None, ...]
    ) -> Address | None:
        """The operand of a mode that has no displacement."""
        parts = (mode.exact_base, bases), (mode.exact_index, kind.indexes)
        base, index = (
            next((at for at in self._holders.get(value or 0, ()) if at in choices), None)
            for value, choices in parts
        )
        zero = const(0, self._isa.word)
        address = Address(kind.width, zero, base, index, mode.scale, None, kind.signed_index)
        return address if base and index else None

    def _write(
        self, before: tuple[int, ...], writes: list[tuple[Location, int]]
    ) -> tuple[int, ...] | None:
        after = list(before)
        for number, (location, value) in enumerate(writes):
            register, index = location.whole, self._index[location.whole]
            after[index] = self._values.written(after[index], location, value)
            for earlier, _ in writes[:number]:
                if earlier.whole is register and earlier.mask & location.mask:
                    return None
            may_change = register in self.writable or location in self.writable
            if not may_change and after[index] != before[index]:
                return None
            if register is self._isa.stack_pointer and not self._problem.facts.stack(after[index]):
                return None
        return tuple(after)

    def _is_safe(self, action: Action, before: tuple[int, ...], after: tuple[int, ...]) -> bool:
        if not action.bumps and not action.template.updates:
            return True
        values, index = self._values, self._index[self._isa.stack_pointer]
        level = values.of(lower_of(values.terms[before[index]], values.terms[after[index]]))
        levels = dict.fromkeys((level, before[index], after[index]))
        legal = self._problem.cells.is_legal
        return all(any(legal(cell, at) for at in levels) for cell in action.cells)

    def _shuffle(
        self, template: Template, state: State, plan: RelaxedPlan, wide: bool
    ) -> Iterator[tuple[Instruction, State]]:
        problem, values, registers = self._problem, self._values, state[0]
        first, exchanges = template.inputs[0], len(template.inputs) > 1
        second = template.inputs[1] if exchanges else template.outputs[0]
        useful = problem.relevant if wide else plan.uses
        operands: list[Operand] = [first.choices[0]] * len(template.form.kinds)
        for position, immediate in template.preset:
            operands[position] = immediate
        for value, holders in self._holders.items():
            if values.widths[value] != first.width or not problem.facts.held(value) & useful:
                continue
            sources = [at for at in holders if at in first.choices]
            demanded = [at for facts, at in plan.demands if facts & problem.facts.held(value)]
            for source, target in product(sources if exchanges else sources[:1], second.choices):
                if target.whole not in self._targets or target in holders:
                    continue
                writes = [(target, value)]
                if exchanges:
                    if not wide and target.whole not in demanded:
                        continue
                    other = registers[self._index[target.whole]]
                    writes.append((source, values.part(other, target.low, target.width)))
                if after := self._write(registers, writes):
                    for port, register in ((first, source), (second, target)):
                        for position in port.operands:
                            operands[position] = register
                    yield Instruction(template.form, tuple(operands)), (after, *state[1:])


def _is_exotic(operand: Operand | None) -> bool:
    """Symbols and high parts of registers do not go with every other operand."""
    if isinstance(operand, Location):
        return operand.low > 0
    term = operand.displacement if isinstance(operand, Address) else operand
    return not (term and term.is_const)
