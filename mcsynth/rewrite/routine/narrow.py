"""What is left of one instruction, given what is known before it and what is needed after it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product

from ...errors import InputError
from ...machine import (
    Address,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Isa,
    Location,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
)
from ...machine.liveness import live_before
from ...term import Term, const, extract, insert, offset, var
from .explore import Step
from .facts import AT_ENTRY, STACK, KnowingCpu
from .source import Cell, cell_at


@dataclass(frozen=True)
class Needs:
    """What later code reads: bits of registers, bytes of a private frame, or any other memory."""

    bits: Mapping[Location, int] = field(default_factory=dict)
    frame: frozenset[Cell] = frozenset()
    memory: bool = False

    def __or__(self, other: Needs) -> Needs:
        bits = {at: self.bits.get(at, 0) | mask for at, mask in other.bits.items() if mask}
        return Needs({**self.bits, **bits}, self.frame | other.frame, self.memory or other.memory)

    def before(self, instruction: Instruction, cpu: KnowingCpu) -> Needs:
        """`cpu` has run just that instruction."""
        frame = self.frame
        if cpu.stored or cpu.cells_read:
            frame = frame.difference(cpu.stored).union(filter(cpu.world.is_private, cpu.cells_read))
        stack = cpu.isa.stack_pointer  # it guards the frame from signal handlers
        bits = {**live_before(cpu.isa, instruction, self.bits), stack: stack.mask}
        if cpu.passed:
            bits = {at: mask for at, mask in bits.items() if at not in cpu.assigned}
            bits |= {at: at.mask for at in cpu.arguments}
        return Needs(bits, frame, self.memory or cpu.reads_outside)

    def registers_of(self, cpu: KnowingCpu) -> list[Location]:
        """Those that are needed among the registers and flags that an instruction sets."""
        return [at for at in cpu.assigned if self.bits.get(at)]

    def stores_of(self, cpu: KnowingCpu) -> bool:
        return self.memory if cpu.writes_outside else not self.frame.isdisjoint(cpu.stored)


def narrowed(step: Step, needs: Needs) -> Program:
    """Code for those effects of the step that are needed, other than to jump."""
    registers, stores = needs.registers_of(step.cpu), needs.stores_of(step.cpu)
    if not registers and not stores and not step.is_last:
        return ()
    if step.cpu.passed:
        return (step.instruction,)
    return _narrowed(step, tuple((at, needs.bits[at]) for at in registers), stores)


@lru_cache(1 << 14)
def _narrowed(step: Step, wanted: tuple[tuple[Location, int], ...], stores: bool) -> Program:
    cpu, instruction, stack = step.cpu, step.instruction, step.cpu.isa.stack_pointer
    live = dict(wanted)
    drops = (cpu.stored_values and not stores) or instruction.form.jumps
    drops = drops or any(at.width > 1 and at not in live for at in cpu.assigned)
    results = [cpu.peek(at) for at in live if at is not stack] + cpu.stored_values * stores
    is_address = any(_is_linked(value) and not value.is_const for value in results)
    if drops or is_address or (cpu.world.folds and any(map(_is_partly_known, results))):
        parts = [_setting(step, at, live[at]) for at in sorted(live, key=lambda at: at is stack)]
        parts = [_storing(step), *parts] if stores else parts
        program = tuple(filter(None, parts))
        if None not in parts and _does(program, step, live, stores):
            return program
    if instruction.form.jumps:
        raise cpu.world.routine.refusal(step.address, "what this jump changes cannot be kept")
    variants = (each for each in _with_known_operands(step) if _does((each,), step, live, stores))
    return (next(variants, instruction),)


def _is_partly_known(value: Term) -> bool:
    return bool(cell_at(value)) or (value.width > 8 and extract(value, 0, 8).is_const)


def stack_step(isa: Isa, distance: int) -> Instruction:
    """Moves the stack pointer and leaves the flags alone."""
    pointer, form = isa.stack_pointer, _movers(isa)[RegisterKind, MemoryKind, isa.word]
    return Instruction(form, (pointer, Address(0, const(distance, isa.word), pointer)))


def _does(program: Program, step: Step, live: Mapping[Location, int], stores: bool) -> bool:
    wanted, got = step.cpu, KnowingCpu(step.cpu.world, step.cpu.facts)
    if not _is_encodable(wanted.isa, program):
        return False
    got.run(program)
    return (
        all(_agree(wanted, got, at, bits) for at, bits in live.items())
        and set(got.assigned) <= set(wanted.assigned)
        and (not stores or (got.memory, got.stored) == (wanted.memory, wanted.stored))
    )


def _agree(a: KnowingCpu, b: KnowingCpu, whole: Location, bits: int) -> bool:
    holders = (at for at in (whole, *a.world.parts[whole]) if not bits & ~at.mask)
    return any(a.peek(at) is b.peek(at) for at in holders)


def _setting(step: Step, whole: Location, bits: int) -> Instruction | None:
    """An instruction that leaves flags alone, for a known value or a register plus a number."""
    cpu, movers = step.cpu, _movers(step.cpu.isa)
    value = cpu.peek(whole)
    if value.is_const and whole.width > 1:
        return Instruction(movers[RegisterKind, ImmediateKind, whole.width], (whole, value))
    if whole.width > 1 and (address := _address(step, value, 0)):
        return Instruction(movers[RegisterKind, MemoryKind, whole.width], (whole, address))
    for at in cpu.world.parts[whole]:
        part = cpu.peek(at)
        if part.is_const and (not bits & ~at.mask or insert(whole.initial, part, at.low) is value):
            return Instruction(movers[RegisterKind, ImmediateKind, at.width], (at, part))
    return None


def _storing(step: Step) -> Instruction | None:
    cpu = step.cpu
    [value], [write] = cpu.stored_values, [each for each in cpu.accesses if each.writes]
    written = [each for each in step.instruction.operands if isinstance(each, Address)]
    if not _is_linked(value) or not written or cpu.isa.stack_pointer in cpu.assigned:
        return None
    address = _address(step, write.address, value.width) or written[0]
    return Instruction(_movers(cpu.isa)[MemoryKind, ImmediateKind, value.width], (address, value))


def _address(step: Step, value: Term, width: int) -> Address | None:
    """An operand for a value that is known, or is a register plus a number."""
    isa = step.cpu.isa
    if _is_linked(value):
        return Address(width, value)
    for base in isa.stack_pointer, *isa.registers:
        distance = offset(value, step.cpu.facts.value(base) or base.initial)
        if distance is not None:
            return Address(width, const(distance, isa.word), base)
    return None


def _is_linked(value: Term) -> bool:
    """Whether it can be an operand."""
    cell = cell_at(value)
    return cell is not None and not cell.anchor.startswith(AT_ENTRY)


def _with_known_operands(step: Step) -> Iterator[Instruction]:
    """The same operation with numbers for what is known, those that read the least first."""
    operands = step.instruction.operands
    choices = [[*_restated(step, operand), operand] for operand in operands]
    shapes: list[tuple[Operand, ...]] = list(product(*choices))
    if len(operands) == 2:  # some take a number only as a third operand
        pairs = [*product(*choices), *product(*choices[::-1])]
        shapes += [(operands[0], a, b) for a, b in pairs if isinstance(b, Term)]
    shapes.sort(key=lambda shape: -sum(isinstance(each, Term) for each in shape))
    for shape in shapes:
        yield from with_operands(step.cpu.isa, step.instruction, shape)


def with_operands(
    isa: Isa, like: Instruction, operands: tuple[Operand, ...]
) -> Iterator[Instruction]:
    """The same operation on other operands, in each form that has an encoding."""
    for form in _forms_named(isa)[like.form.mnemonic]:
        if len(form.kinds) == len(operands) and all(map(_admits, form.kinds, operands)):
            instruction = Instruction(form, operands)
            yield from [instruction] * _is_encodable(isa, (instruction,))


def _is_encodable(isa: Isa, program: Program) -> bool:
    try:
        return bool(isa.codec.encode(program))
    except InputError:
        return False


def _restated(step: Step, operand: Operand) -> Iterator[Operand]:
    if isinstance(operand, Term):
        return
    world, facts = step.cpu.world, step.cpu.facts
    before = KnowingCpu(world, facts)
    if (isinstance(operand, Location) or operand.width) and _is_linked(value := before[operand]):
        yield value
    if isinstance(operand, Location):
        return
    total = before.address(operand)
    is_in_frame = (cell := cell_at(total)) and cell.anchor == STACK
    if (_is_linked(total) or (world.folds and is_in_frame)) and (
        whole := _address(step, total, operand.width)
    ):
        yield whole
    if operand.index and (index := facts.value(operand.index)) and index.is_const:
        moved = operand.displacement + index * operand.scale
        yield Address(operand.width, moved, operand.base)
    if operand.base and (base := facts.value(operand.base)) and _is_linked(base):
        yield replace(operand, base=None, displacement=base + operand.displacement)


def _admits(kind: object, operand: Operand) -> bool:
    if isinstance(kind, RegisterKind):
        return operand in kind.choices
    if isinstance(kind, MemoryKind):
        return isinstance(operand, Address) and operand.width == kind.width
    return (
        isinstance(operand, Term)
        and isinstance(kind, ImmediateKind)
        and kind.width == operand.width
    )


@cache
def _forms_named(isa: Isa) -> dict[str, list[Form]]:
    named: dict[str, list[Form]] = {}
    for form in isa.forms:
        named.setdefault(form.mnemonic, []).append(form)
    return named


@cache
def _movers(isa: Isa) -> dict[tuple[type, type, int], Form]:
    """The forms that only put a number or an address in a place, by their kinds and width."""
    found: dict[tuple[type, type, int], Form] = {}
    for form in isa.forms:
        match form.kinds:
            case (RegisterKind() | MemoryKind()) as place, ImmediateKind(width=width):
                source: Operand = (value := var("value", width))
            case RegisterKind() as place, MemoryKind(width=0):
                source = Address(0, value := var("value", isa.word))
            case _:
                continue
        key = type(place), type(form.kinds[1]), place.width
        anywhere = Address(place.width, const(0, isa.word))
        target = place.choices[0] if isinstance(place, RegisterKind) else anywhere
        if key not in found:
            cpu = Cpu(isa).run([Instruction(form, (target, source))])
            if cpu[target] is value and len(cpu.written) + len(cpu.stored_values) == 1:
                found[key] = form
    return found
