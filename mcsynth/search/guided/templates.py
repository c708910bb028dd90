"""Forms seen as operations on values, apart from where the values are kept.

`add eax, ebx`, `add [esi], 4` and `add eax, [edi]` are three templates of one operation. All of
this is found by running each form's meaning on placeholders.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, cached_property
from itertools import product
from typing import Literal

from ...machine import (
    Address,
    Cpu,
    Form,
    ImmediateKind,
    Isa,
    Location,
    MemoryKind,
    Operand,
    RegisterKind,
)
from ...term import (
    FALSE,
    TRUE,
    Term,
    const,
    ite,
    leaves,
    offset,
    resize,
    substitute,
    subterms,
    var,
)
from ...term.operators import NOT


class Medium(Enum):
    REGISTER = 1
    IMMEDIATE = 2
    MEMORY = 3
    ADDRESS = 4  # the address of a memory operand, as a value
    CONDITION = 5


@dataclass(frozen=True, eq=False)
class Port:
    """Where one input comes from, or one result goes. Equal ports are one object."""

    medium: Medium
    width: int
    operands: tuple[int, ...]  # the positions that name it; none if it is implicit
    choices: tuple[Location, ...]  # of register; for an implicit access, its pointer
    offset: int  # of an implicit access from its pointer


@dataclass(frozen=True, eq=False)
class Operation:
    inputs: tuple[Term, ...]
    results: tuple[Term, ...]
    flags: tuple[tuple[Location, Term], ...]
    faults: Term
    undefined: Term  # when a result is not what `results` say, but arbitrary

    @cached_property
    def main(self) -> tuple[Term, ...]:
        """The widest results that are not copies; narrower ones are side effects."""
        made = [term for term in self.results if term not in self.inputs] or self.results
        return tuple(term for term in made if term.width == max(each.width for each in made))

    @property
    def only_moves(self) -> bool:
        return bool(self.results) and not self.flags and set(self.results) <= set(self.inputs)


@dataclass(frozen=True)
class Template:
    operation: Operation
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    bumps: tuple[tuple[Location, int], ...]  # registers set to the implicit address plus this
    reach: tuple[object, ...]  # what the memory operand may be made of
    updates: bool  # the base register of the memory operand is set to the address
    stale: tuple[Location, ...]  # written before the memory operand's address is taken
    preset: tuple[tuple[int, Term], ...]  # operands that an idiom fixes
    forms: dict[Term, Form] = field(compare=False)  # by the condition that each reads

    @property
    def form(self) -> Form:
        return next(iter(self.forms.values()))

    @cached_property
    def side_effects(self) -> dict[int, Location]:
        """By the index of the result: fixed places that are narrower than what else is written."""
        widest = max((port.width for port in self.outputs), default=0)
        ports = enumerate(self.outputs)
        return {at: p.choices[0] for at, p in ports if p.width < widest and len(p.choices) == 1}


# A way to use a form that makes it simpler: one register twice, or this for its immediate.
Idiom = Literal["twice"] | int | None


def probe(isa: Isa, form: Form, idiom: Idiom = None, flags: bool = True) -> Template | None:
    """Without `flags`, a form that writes a status flag has no template, and is quickly known."""
    try:
        return _Probe(isa, form, idiom, flags).template()
    except _WritesFlags:
        return None


class _WritesFlags(Exception):
    pass


_operation = cache(Operation)
_ports = cache(Port)


def _port(
    medium: Medium,
    width: int,
    operands: tuple[int, ...] = (),
    choices: tuple[Location, ...] = (),
    offset: int = 0,
) -> Port:
    return _ports(medium, width, operands, choices, offset)


class _Probe(Cpu):
    """Runs one form, and notes each place that it reads or writes."""

    def __init__(self, isa: Isa, form: Form, idiom: Idiom, flags: bool) -> None:
        super().__init__(isa)
        self._form, self._flags = form, flags
        self._preset: tuple[tuple[int, Term], ...] = ()
        self._address = var("%address", isa.word)
        self._base = Location("%base", isa.word)
        self._immediates: dict[Term, Port] = {}
        self._registers: dict[Location, Port] = {}
        self._sources: dict[Term, Port | None] = {}
        self._results: dict[Location, Term] = {}
        self._stores: list[tuple[Port | None, Term]] = []
        self._stale: tuple[Location, ...] = ()
        self._memory_operand: tuple[int, ...] = ()
        self._pointer: Term | None = None
        self._undefined_when = FALSE
        form.meaning(self, *self._placeholders(idiom))

    def _placeholders(self, idiom: Idiom) -> Iterator[Operand]:
        kinds = self._form.kinds
        stand_ins: dict[tuple[int, ...], Location] = {}
        for position, kind in enumerate(kinds):
            match kind:
                case RegisterKind(choices):
                    twins = (at for at, other in enumerate(kinds) if _choices(other) == choices)
                    positions = tuple(twins) if idiom == "twice" else (position,)
                    fresh = choices[0] if len(choices) == 1 else Location("%", kind.width)
                    register = stand_ins.setdefault(positions, fresh)
                    self._registers[register] = _port(
                        Medium.REGISTER, kind.width, positions, choices
                    )
                    yield register
                case ImmediateKind() if isinstance(idiom, int):
                    self._preset = ((position, const(idiom, kind.width)),)
                    yield self._preset[0][1]
                case ImmediateKind():
                    immediate = var(f"%immediate{position}", kind.width)
                    self._immediates[immediate] = _port(Medium.IMMEDIATE, kind.width, (position,))
                    yield immediate
                case MemoryKind():
                    self._memory_operand = (position,)
                    yield Address(kind.width, self._address, self._base)

    def __getitem__(self, operand: Operand) -> Term:
        if isinstance(operand, Term) and operand in self._immediates:
            return self._input(self._immediates[operand])
        return super().__getitem__(operand)

    def peek(self, location: Location) -> Term:
        if location in self.isa.flags:
            return super().peek(location)
        return self._results.get(location) or self._input(self._register(location))

    def _set(self, location: Location, value: Term, when: Term, undefined: Term) -> None:
        if not self._flags and location in self.isa.status_flags:
            raise _WritesFlags
        if undefined.value and when is not TRUE and location not in self.isa.flags:
            self._undefined_when |= when
            return
        if when is FALSE and location not in self.isa.flags:
            return
        if when is not TRUE:
            value = ite(when, value, self.peek(location))
        (self.written if location in self.isa.flags else self._results)[location] = value

    def address(self, operand: Address) -> Term:
        self._stale = tuple(self._results)
        return self._address

    def load(self, address: Term, width: int) -> Term:
        return self._input(self._cell(address, width), width)

    def store(self, address: Term, value: Term) -> None:
        self._stores.append((self._cell(address, value.width), value))

    def _register(self, location: Location) -> Port:
        return self._registers.get(location) or _port(
            Medium.REGISTER, location.width, choices=(location,)
        )

    def _input(self, port: Port | None, width: int = 0) -> Term:
        for term, known in self._sources.items():
            if known == port and port:
                return term
        term = var(f"%{len(self._sources)}", port.width if port else width)
        self._sources[term] = port
        return term

    def _cell(self, address: Term, width: int) -> Port | None:
        if address is self._address:
            return _port(Medium.MEMORY, width, self._memory_operand)
        for term, port in self._sources.items():
            distance = offset(address, term) if term.width == address.width else None
            if distance is not None and port and not port.operands:
                self._pointer = address
                return _port(Medium.MEMORY, width, choices=port.choices, offset=distance)
        return None

    def template(self) -> Template | None:
        """`None` for a form that reads several conditions or computes an address of its own."""
        bumps, outputs, kinds = [], list(self._stores), self._form.kinds
        updates = self._results.pop(self._base, None) is self._address
        for location, value in self._results.items():
            pointer = self._pointer
            distance = offset(value, pointer) if pointer and value.width == pointer.width else None
            if distance is None:
                outputs.append((self._register(location), value))
            else:
                bumps.append((location, distance))
        results = [value for _, value in outputs]
        roots = [*results, *self.written.values(), self.faults, self._undefined_when]
        conditions = self._conditions(results)
        sources = dict(self._sources)
        sources |= self._immediates
        sources |= {condition: _port(Medium.CONDITION, 1) for condition in conditions}
        if self._address in (used := subterms(roots)):
            width = results[0].width
            address = _port(Medium.ADDRESS, width, self._memory_operand)
            sources[resize(self._address, width)] = address
        inputs = {term: port for term, port in sources.items() if port and term in used}
        if len(conditions) > 1 or None in (*sources.values(), *(port for port, _ in outputs)):
            return None
        named = {port.operands for port in (*inputs.values(), *(p for p, _ in outputs)) if port}
        if self._memory_operand and self._memory_operand not in named:
            return None  # as in a product with 0: it would read memory to no purpose
        names = {term: var(f"%{index}", term.width) for index, term in enumerate(inputs)}
        *renamed, faults, undefined = substitute(roots, names)
        flags = tuple(zip(self.written, renamed[len(results) :], strict=True))
        order = sorted(range(len(results)), key=lambda index: renamed[index].rank)
        made = tuple(renamed[at] for at in order)
        return Template(
            _operation(tuple(names.values()), made, flags, faults, undefined),
            tuple(inputs.values()),
            tuple(port for at in order if (port := outputs[at][0])),
            tuple(bumps),
            tuple((k.indexes, k.displacement) for k in kinds if isinstance(k, MemoryKind)),
            updates,
            self._stale,
            self._preset,
            {conditions[0] if conditions else TRUE: self._form},
        )

    def _conditions(self, results: list[Term]) -> list[Term]:
        """The largest truth values in `results` that depend on flags alone."""
        flags = {flag.initial for flag in self.isa.status_flags}
        terms = subterms(results)
        for term in terms:
            if term.width == 1 and term.args and flags.issuperset(term.args):
                flags.add(term)
        found = (arg for term in terms if term not in flags for arg in term.args if arg in flags)
        return list(dict.fromkeys(term.args[0] if term.op is NOT else term for term in found))


def _choices(kind: object) -> tuple[Location, ...] | None:
    return kind.choices if isinstance(kind, RegisterKind) else None


@cache
def truth_table(isa: Isa, condition: Term) -> list[list[tuple[int, int]]]:
    """The settings that make a condition true: each flag's index, with its value."""
    read = leaves([condition])
    indexes = [[flag.initial for flag in isa.flags].index(leaf) for leaf in read]
    return [
        list(zip(indexes, setting, strict=True))
        for setting in product((0, 1), repeat=len(read))
        if substitute([condition], {f: const(v, 1) for f, v in zip(read, setting, strict=True)})
        == [TRUE]
    ]
