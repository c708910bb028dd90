"""Steps joined with templates, cells and modes: instructions that lack only their registers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from ...machine import (
    Address,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    Location,
    MemoryKind,
    Operand,
)
from ...machine.effects import Medium, Port, port_of
from ...machine.operands import is_encodable
from ...machine.references import links_like
from ...spec import Spec
from ...term import Term, const
from .cells import AccessCell, MemoryCells
from .facts import FactTable
from .linked import takes
from .modes import AddressMode, AddressModes
from .steps import ValueStep
from .templates import Template
from .values import Values
from .wanted import Wanted


@dataclass(eq=False, slots=True)
class Action:
    """`needs` and `gives` are masks of facts; `after` and `before` are as in a cell."""

    template: Template
    step: ValueStep
    needs: int = 0
    gives: int = 0
    after: int = 0
    before: int = 0
    stores: int = 0
    cells: tuple[AccessCell, ...] = ()
    mode: AddressMode | None = None
    final: int | None = None  # the value of an updated base afterwards
    pointer: tuple[Location, int] | None = None  # what an implicit access needs where
    bumps: tuple[tuple[Location, int], ...] = ()
    lands: int = 0  # the facts of the result, in whichever register takes it
    consumes: int = 0  # the fact of the input that this register must hold
    fixed: tuple[tuple[int, Location], ...] = ()  # inputs that only one register can supply
    loads_constant: bool = False
    # Other things that it gives if more is true: further needs, gives, and what it consumes.
    extras: list[tuple[int, int, int]] = field(default_factory=list)


class Grounder:
    def __init__(
        self, spec: Spec, values: Values, cells: MemoryCells, wanted: Wanted, facts: FactTable
    ) -> None:
        self._isa, self._values, self._facts = spec.isa, values, facts
        self._references, self._wanted = spec.references, wanted
        self._left_behind = cells.left_behind
        changed = (goal.value for at, goal in spec.goals.items() if goal.value is not at.initial)
        results = [values.of(term) for term in changed if term.width == spec.isa.word]
        levels = [level for level in cells.stack_references if level != cells.left_behind]
        # What an updated base may become. On the way there, displacements do as well.
        self._finals = dict.fromkeys([*results, *levels])
        self.modes = AddressModes(values, wanted)
        self.reads = self._by_content(cells.reads)
        self.writes = self._by_content(cells.writes)
        for cell in cells.reads + cells.writes:
            if values.of(cell.content) in wanted:
                facts.legal(cell)
        self._merges = self._find_merges(wanted)

    def _by_content(self, cells: list[AccessCell]) -> dict[int, list[AccessCell]]:
        found: dict[int, list[AccessCell]] = {}
        for cell in cells:
            found.setdefault(self._values.of(cell.content), []).append(cell)
        return found

    def _find_merges(self, wanted: Wanted) -> dict[int, list[tuple[int, int, int]]]:
        """Find, for each narrow value, a place in a word where writing it makes a wanted word."""
        values = self._values
        merges: dict[int, list[tuple[int, int, int]]] = {}
        shapes = dict.fromkeys((p.low, p.width) for p in self._isa.parts if not p.clears_parent)
        for (low, width), (whole, words) in product(shapes, wanted.by_width.items()):
            if whole < 2 * width or width not in wanted.widths:
                continue
            outside = ~(((1 << width) - 1 << low) * values.unit)
            alike: dict[int, list[int]] = {}
            for word in words:
                alike.setdefault(values.lanes[word] & outside, []).append(word)
            for group in alike.values():
                for made in (word for word in group[:8] if not values.is_constant(word)):
                    olds = [(low, old, made) for old in group[:8] if old != made]
                    merges.setdefault(values.part(made, low, width), []).extend(olds)
        return merges

    def ground(self, template: Template, step: ValueStep) -> Iterator[Action]:
        accesses: list[list[tuple[Port, AccessCell]]] = []
        target = None
        for port, value in zip(template.inputs, step.inputs, strict=True):
            if port.medium is Medium.IMMEDIATE:
                kind, term = template.form.kinds[port.operands[0]], self._values.immediate(value)
                assert isinstance(kind, ImmediateKind)
                if not term or not takes(kind, term):
                    return
                if kind.knows_symbols and not (term.is_const or self._links(template.form, term)):
                    return
            elif port.medium is Medium.MEMORY:
                if value not in self.reads:
                    return
                accesses.append([(port, cell) for cell in self.reads[value]])
            elif port.medium is Medium.ADDRESS:
                target = (port, value)
            elif value not in self._facts.value:
                return
        for port, value in zip(template.outputs, step.results, strict=True):
            if port.medium is Medium.MEMORY:
                if value not in self.writes:
                    return
                accesses.append([(port, cell) for cell in self.writes[value]])
        for chosen in product(*accesses):
            named = {self._operand_of(port, cell) for port, cell in chosen}
            explicit = [target] if target else [pair for pair in named if pair[0].operands]
            if len(named) > len({port for port, _ in named}):
                continue
            for mode, final in self._modes_of(template, explicit):
                action = Action(template, step, mode=mode, final=final)
                if all(self._add_access(action, *access) for access in chosen):
                    self._add_registers(action)
                    yield action

    def _operand_of(self, port: Port, cell: AccessCell) -> tuple[Port, int]:
        """Return the port and the address. Both accesses of a pair have those of their operand."""
        address = self._values.of(cell.address)
        if not (port.operands and port.offset):
            return port, address
        first = port_of(port.medium, port.width, port.operands)
        return first, self._values.plus(address, -port.offset)

    def _links(self, form: Form, linked: Term) -> bool:
        """Whether a linker could put the term in the form's immediate or displacement."""

        def example(kind: Kind) -> Operand:
            if isinstance(kind, MemoryKind):
                return Address(kind.width, linked, kind.bases[0])
            return linked if isinstance(kind, ImmediateKind) else kind.choices[0]

        code, known = (Instruction(form, tuple(map(example, form.kinds))),), self._references
        return is_encodable(self._isa, code) and (not known or links_like(self._isa, code, known))

    def _modes_of(
        self, template: Template, explicit: list[tuple[Port, int]]
    ) -> list[tuple[AddressMode | None, int | None]]:
        """Each mode, with the value that an updated base is left with."""
        if not explicit:
            return [(None, None)]
        port, address = explicit[0]
        kind = template.form.kinds[port.operands[0]]
        assert isinstance(kind, MemoryKind)
        finals: list[int | None] = [address if template.updates else None]
        if template.advance is not None:
            step, values = template.form.kinds[template.advance], self._values
            pool = self._finals if address in self._wanted else ()
            moved = ((at, values.distance(at, address)) for at in pool)
            finals = [at for at, by in moved if by and step.accepts(const(by, step.width))]
        elif template.updates and address not in self._finals:
            return []
        modes = self.modes.of(address, kind) if finals else []
        if kind.displacement.knows_symbols:
            modes = [x for x in modes if not x.symbol or self._links(template.form, x.linked)]
        return [*product(modes, finals)]

    def _add_access(self, action: Action, port: Port, cell: AccessCell) -> bool:
        values, facts, stack = self._values, self._facts, self._isa.stack_pointer
        action.cells += (cell,)
        action.after |= cell.after & ~action.stores
        action.before |= cell.before
        action.stores |= cell.stores
        action.gives |= cell.stores
        action.needs |= cell.made_by
        lowers_stack = False
        if (final := action.final) is not None:
            action.gives |= facts.held(final) | facts.stack(final)
            lowers_stack = bool(facts.stack(final))
        if port.operands and (lowers_stack or action.template.bumps):
            return not action.after & action.before
        if port.operands:
            legal = facts.legal(cell)
            action.needs |= legal or 0
            return legal is not None and not action.after & action.before
        address = values.of(cell.address)
        pointer, position = port.choices[0], values.plus(address, -port.offset)
        action.pointer = (pointer, position)
        action.bumps = tuple((at, values.plus(address, by)) for at, by in action.template.bumps)
        if position not in facts.value or (pointer is stack and not facts.stack(position)):
            return False
        action.needs |= facts.bit("stack", position) if pointer is stack else facts.value[position]
        for register, value in action.bumps:
            if register is stack and not facts.stack(value):
                return False
            action.gives |= facts.held(value) | (facts.stack(value) if register is stack else 0)
        return not action.after & action.before

    def _add_registers(self, action: Action) -> None:
        values, facts = self._values, self._facts
        template, step = action.template, action.step
        if mode := action.mode:
            if template.advance is not None:
                action.needs |= facts.value[mode.target]
            exact = [at for at in (mode.exact_base, mode.exact_index) if at is not None]
            for value in exact:
                action.needs |= facts.value[value]
                action.loads_constant |= values.is_constant(value)
            for family in () if exact else (mode.base, mode.index):
                action.needs |= 0 if family is None else facts.bit("family", family)
        for port, value in zip(template.inputs, step.inputs, strict=True):
            if port.medium is Medium.CONDITION:
                action.needs |= facts.condition(tuple(template.forms), value)
            elif port.medium is Medium.REGISTER:
                fact = facts.value[value]
                action.needs |= fact
                action.loads_constant |= values.is_constant(value)
                if len(port.choices) == 1:
                    action.fixed += ((fact, port.choices[0].whole),)
                elif port in template.outputs:
                    action.consumes = fact
        for port, value in zip(template.outputs, step.results, strict=True):
            if port.medium is Medium.REGISTER:
                if port.choices[0].clears_parent:
                    value = values.number(values.lanes[value], self._isa.word)
                action.lands |= facts.held(value)
                if self._isa.stack_pointer in port.choices and value != self._left_behind:
                    action.lands |= facts.stack(value)
                for low, old, made in self._merges.get(value, ()):
                    tied = port in template.inputs and step.inputs[template.inputs.index(port)]
                    if tied is False or tied == values.part(old, low, port.width):
                        action.extras.append((facts.value[old], facts.held(made), facts.value[old]))
        action.gives |= action.lands

    def add_flags(self, action: Action) -> None:
        """Add the facts that the action's flags give. All conditions must be known by now."""
        facts, step = self._facts, action.step
        action.gives |= facts.shown(step.cleared) & facts.shown(step.filled)
        for care, fact in facts.flag_stages.items():
            rest = facts.leaves_to_do(step, care)
            if rest == 0:
                action.gives |= fact
            elif rest in facts.flag_stages:
                action.extras.append((facts.flag_stages[rest], fact, 0))
