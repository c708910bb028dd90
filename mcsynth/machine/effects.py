"""What a form reads and writes whatever its operands are, found by running its meaning.

Every search and pass that looks for a kind of instruction asks this summary, so none of them
knows a mnemonic. For one instruction with its real operands, see `dataflow` and `liveness`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, cached_property
from typing import Literal

from ..term import FALSE, TRUE, Term, const, ite, leaves, offset, subterms, var
from .cpu import BlockCpu
from .instruction import Address, Form, ImmediateKind, MemoryKind, Operand, RegisterKind
from .isa import Isa
from .location import Location

# A way to use a form that makes it simpler: one register twice, or this number as its immediate.
Idiom = Literal["twice"] | int | None


class Medium(Enum):
    REGISTER = 1
    IMMEDIATE = 2
    MEMORY = 3
    ADDRESS = 4  # the address of a memory operand, as a value
    CONDITION = 5


@dataclass(frozen=True, eq=False)
class Port:
    """Where one input comes from, or one result goes. `port_of` makes equal ports one object."""

    medium: Medium
    width: int
    operands: tuple[int, ...]  # the positions that name it; none if it is implicit
    choices: tuple[Location, ...]  # of register; for an implicit access, its pointer
    offset: int  # of an access from its pointer, or from the address of its operand


_interned = cache(Port)


def port_of(
    medium: Medium,
    width: int,
    operands: tuple[int, ...] = (),
    choices: tuple[Location, ...] = (),
    offset: int = 0,
) -> Port:
    return _interned(medium, width, operands, choices, offset)


@dataclass(eq=False)
class Effects:
    """The results of a form, as terms over a variable for each input and the initial flags.

    A result has the width of its port: writing a part of a register says nothing of the rest.
    """

    isa: Isa
    form: Form
    address: Term  # stands for the address of the memory operand
    inputs: dict[Term, Port] = field(default_factory=dict)
    outputs: list[tuple[Port, Term]] = field(default_factory=list)
    flags: dict[Location, Term] = field(default_factory=dict)
    faults: Term = FALSE
    aligned: bool = False  # the memory operand's address must be a multiple of its size
    undefined: Term = FALSE  # when an output is arbitrary, and not what its term says
    loads: list[Port] = field(default_factory=list)
    bumps: tuple[tuple[Location, int], ...] = ()  # registers set to an implicit address plus this
    updates: bool = False  # the base register of the memory operand is set to the address
    advance: Term | None = None  # the immediate that is then added to it
    stale: tuple[Location, ...] = ()  # written before the memory operand's address is taken
    preset: tuple[tuple[int, Term], ...] = ()  # the operands that an idiom fixes

    @cached_property
    def results(self) -> list[Term]:
        """The values of the outputs, and then those of the flags."""
        return [*(value for _, value in self.outputs), *self.flags.values()]

    @cached_property
    def stores(self) -> list[Port]:
        return [port for port, _ in self.outputs if port.medium is Medium.MEMORY]

    @cached_property
    def implicit(self) -> frozenset[Location]:
        """The whole registers that it uses whatever its operands are."""
        ports = (*self.inputs.values(), *(port for port, _ in self.outputs))
        fixed = {port.choices[0].whole for port in ports if len(port.choices) == 1}
        fixed.update(register.whole for register, _ in self.bumps)
        return frozenset(fixed.intersection(self.isa.registers + self.isa.vectors))

    @cached_property
    def tested(self) -> frozenset[Location]:
        """The flags on which its outputs depend."""
        read = leaves(value for _, value in self.outputs)
        return frozenset(flag for flag in self.isa.flags if flag.initial in read)

    @cached_property
    def terms(self) -> list[Term]:
        """Return all the terms that the form computes."""
        return subterms(self.results)

    @property
    def is_arithmetic(self) -> bool:
        """Whether the form sets registers or flags, and neither touches memory nor can fault."""
        return bool(self.results) and self.faults is FALSE and not (self.loads or self.stores)

    @property
    def is_move(self) -> bool:
        """Whether all that it does is to copy one input, or its address, to one output."""
        if len(self.outputs) != 1 or self.flags or self.bumps or self.updates:
            return False
        return self.results[0] in self.inputs or self.results[0] is self.address

    @property
    def stack_step(self) -> int:
        """How far a push or a pop moves the stack pointer; 0 for other forms."""
        pointer = self.isa.stack_pointer
        offsets = [port.offset for port in self.loads + self.stores if port.choices == (pointer,)]
        return offsets[0] + dict(self.bumps).get(pointer, -offsets[0]) if offsets else 0


def effects(isa: Isa, form: Form, idiom: Idiom = None) -> Effects:
    if (form, idiom) not in _summaries(isa):
        _summaries(isa)[form, idiom] = _Probe(isa, form).summary(idiom)
    return _summaries(isa)[form, idiom]


@cache
def writes_status_flags(isa: Isa, form: Form, idiom: Idiom = None) -> bool:
    """Quicker than `effects` where the answer is yes, because flags are most of the work."""
    try:
        _summaries(isa).setdefault((form, idiom), _FlagProbe(isa, form).summary(idiom))
    except _WritesFlags:
        return True
    return False


@cache
def _summaries(isa: Isa) -> dict[tuple[Form, Idiom], Effects]:
    return {}


class _Probe(BlockCpu):
    """Runs one form on placeholders, and notes each place that it reads or writes."""

    def __init__(self, isa: Isa, form: Form) -> None:
        super().__init__(isa)
        self._found = Effects(isa, form, var("%address", isa.word))
        self._base = Location("%base", isa.word)
        self._immediates: dict[Term, Port] = {}
        self._registers: dict[Location, Port] = {}
        self._results: dict[Location, Term] = {}
        self._memory_operand: tuple[int, ...] = ()
        self._pointer: Term | None = None  # the address of an implicit access

    def summary(self, idiom: Idiom) -> Effects:
        found, results = self._found, self._results
        found.form.meaning(self, *self._placeholders(idiom))
        found.flags, found.faults = self.written, self.faults
        found.aligned = bool(self.alignments)
        found.inputs |= self._immediates
        if base := results.pop(self._base, None):
            found.updates, steps = True, (at for at in found.inputs if at.width == base.width)
            found.advance = next((at for at in steps if base is found.address + at), None)
        for location, value in results.items():
            pointer = self._pointer
            distance = offset(value, pointer) if pointer and value.width == pointer.width else None
            if distance is None:
                found.outputs.append((self._register(location), value))
            else:
                found.bumps += ((location, distance),)
        return found

    def _placeholders(self, idiom: Idiom) -> Iterator[Operand]:
        kinds = self._found.form.kinds
        choices = [kind.choices if isinstance(kind, RegisterKind) else () for kind in kinds]
        stand_ins: dict[tuple[int, ...], Location] = {}
        for position, kind in enumerate(kinds):
            match kind:
                case RegisterKind():
                    twins = (at for at, other in enumerate(choices) if other == kind.choices)
                    positions = tuple(twins) if idiom == "twice" else (position,)
                    fresh = kind.choices[0] if len(kind.choices) == 1 else Location("%", kind.width)
                    register = stand_ins.setdefault(positions, fresh)
                    port = port_of(Medium.REGISTER, kind.width, positions, kind.choices)
                    self._registers[register] = port
                    yield register
                case ImmediateKind() if isinstance(idiom, int):
                    self._found.preset = ((position, const(idiom, kind.width)),)
                    yield const(idiom, kind.width)
                case ImmediateKind():
                    immediate = var(f"%immediate{position}", kind.width)
                    self._immediates[immediate] = port_of(Medium.IMMEDIATE, kind.width, (position,))
                    yield immediate
                case MemoryKind():
                    self._memory_operand = (position,)
                    yield Address(kind.width, self._found.address, self._base)

    def __getitem__(self, operand: Operand) -> Term:
        if isinstance(operand, Term) and operand in self._immediates:
            return self._input(self._immediates[operand])
        return super().__getitem__(operand)

    def peek(self, location: Location) -> Term:
        if location in self.isa.flags:
            return super().peek(location)
        return self._results.get(location) or self._input(self._register(location))

    def _set(self, location: Location, value: Term, when: Term, undefined: Term) -> None:
        if location in self.isa.flags:
            self.written[location] = ite(when, value, self.peek(location))
        elif undefined.value and when is not TRUE:
            self._found.undefined |= when
        elif when is not FALSE:
            old = value if when is TRUE else self.peek(location)
            self._results[location] = ite(when, value, old)

    def address(self, operand: Address) -> Term:
        self._found.stale = tuple(self._results)
        return self._found.address

    def load(self, address: Term, width: int) -> Term:
        self._found.loads.append(port := self._cell(address, width))
        return self._input(port)

    def store(self, address: Term, value: Term) -> None:
        self._found.outputs.append((self._cell(address, value.width), value))

    def _register(self, location: Location) -> Port:
        implicit = port_of(Medium.REGISTER, location.width, choices=(location,))
        return self._registers.get(location, implicit)

    def _input(self, port: Port) -> Term:
        inputs = self._found.inputs
        term = next((term for term, known in inputs.items() if known is port), None)
        term = term or var(f"%{len(inputs)}", port.width)
        inputs[term] = port
        return term

    def _cell(self, address: Term, width: int) -> Port:
        """A port with no operand and no pointer stands for an address of the form's own making."""
        if (distance := offset(address, self._found.address)) is not None:
            return port_of(Medium.MEMORY, width, self._memory_operand, offset=distance)
        for term, port in self._found.inputs.items():
            distance = offset(address, term) if term.width == address.width else None
            if distance is not None and port.medium is Medium.REGISTER and not port.operands:
                self._pointer = address
                return port_of(Medium.MEMORY, width, choices=port.choices, offset=distance)
        return port_of(Medium.MEMORY, width)


class _WritesFlags(Exception):
    pass


class _FlagProbe(_Probe):
    def _set(self, location: Location, value: Term, when: Term, undefined: Term) -> None:
        if location in self.isa.status_flags:
            raise _WritesFlags
        super()._set(location, value, when, undefined)
