"""What an instruction does, whichever registers it names: found by running its meaning."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from ...machine import Address, Cpu, Form, ImmediateKind, Instruction, Isa, Location, Operand
from ...machine.effects import effects
from ...term import (
    Term,
    broadcast,
    extract,
    leaves,
    linear_form,
    resize,
    substitute,
    subterms,
    var,
    zext,
)
from ...term.operators import ASHR, CONCAT, EXTRACT, ITE, LSHR, MUL, SHL, UDIV, UNDEFINED, UREM, XOR
from ...term.tape import Array, Tapes
from .shape_cache import shape_cache_of

INPUTS = 64  # room for every name that tapes read
HOLE, NOISE = 0, 1  # the numbers of two of them: the immediate, and any undefined value

# How a last step's immediate follows from its other operands and the goal.
UNSOLVED, BY_SUBTRACTION, BY_XOR, BY_DIVISION = range(4)

# Operations that code seldom needs unless its spec has them too.
MULTIPLIES, SHIFTS_BY_VARIABLE = 1, 2
INTRICATE = MULTIPLIES | SHIFTS_BY_VARIABLE
# The same for operands: a part from the middle of a register, an index times each scale, and a
# constant applied to a part of a register.
INNER_PART, SCALES, NARROW_CONSTANT = 4, {2: 8, 4: 16, 8: 32}, 64

SHIFTS = (SHL, LSHR, ASHR)
_LONGEST_TAPE = 160

# Each array is indexed by the number of an input.
SHAPE = np.dtype(
    [
        ("tapes", np.int32, INPUTS),  # where the tape of its new value starts, or -1
        ("reads", bool, INPUTS),
        ("needs", bool, INPUTS),  # read to no purpose unless it holds something useful
        ("undefines", bool, INPUTS),
        ("rarity", np.int8),
        ("traits", np.int8),
        ("solves", np.int8),
        ("copies", np.int8),  # the number of low bits, if it only copies and extends them
    ]
)


@cache
def tapes_of(isa: Isa) -> Tapes:
    tapes = shape_cache_of(isa).tapes
    tapes.input_number(hole(isa))
    tapes.input_number(_noise(isa))
    return tapes


def hole(isa: Isa) -> Term:
    return var("$hole", isa.word)


def _noise(isa: Isa) -> Term:
    return var("$noise", isa.word)


def traits(terms: Iterable[Term]) -> int:
    found = 0
    for term in terms:
        if term.op in SHIFTS and not term.args[1].is_const:
            found |= SHIFTS_BY_VARIABLE
        elif term.op in (MUL, UDIV, UREM):
            scales = term.args[1].is_const and term.args[1].value.bit_count() == 1
            found |= 0 if scales else MULTIPLIES
    return found


def operand_traits(terms: Iterable[Term], isa: Isa) -> int:
    """The kinds of operand that would suit a formula."""
    found, narrow = 0, {part.width for part in isa.parts if _is_partial(part)}
    for term in terms:
        if term.op is not CONCAT and any(a.is_const and a.width in narrow for a in term.args):
            found |= NARROW_CONSTANT
        if term.op is EXTRACT and term.value == term.width > 1:
            found |= INNER_PART
        elif term.op is SHL and term.args[1].is_const:
            found |= SCALES.get(1 << min(term.args[1].value, term.width), 0)
        elif term.op is MUL and term.args[1].is_const:
            found |= SCALES.get(term.args[1].value & ~1, 0)
    return found


@cache
def count_operands(isa: Isa, form: Form) -> tuple[int, ...]:
    """The immediates that steer a form, and so get a tape for each value: all but one of data."""
    does = effects(isa, form)
    steering = leaves(term.args[1] for term in does.terms if term.op in SHIFTS)
    counts = {at for term in steering if term in does.inputs for at in does.inputs[term].operands}
    immediates = [at for at, kind in enumerate(form.kinds) if isinstance(kind, ImmediateKind)]
    data = [at for at in immediates if at not in counts][-1:]
    return tuple(at for at in immediates if at not in data)


@cache
def _meaning_hash(isa: Isa, form: Form) -> int:
    """A hash of what a form does that is the same in every run."""
    does = effects(isa, form)
    ports = [*does.inputs.values(), *(port for port, _ in does.outputs)]
    places = [port.operands or port.choices for port in ports]
    return zlib.crc32(repr((places, [*does.flags], [term.rank for term in does.results])).encode())


@cache
def shape(isa: Isa, instruction: Instruction) -> bytes:
    """One record of `SHAPE` for an instruction on stand-ins; empty if it is of no use."""
    form, known = instruction.form, shape_cache_of(isa).shapes
    key = form.mnemonic, _meaning_hash(isa, form), *map(_spelling, instruction.operands)
    if key not in known:
        record = _work_out(isa, instruction)
        known[key] = b"" if record is None else record.tobytes()
    return known[key]


def _spelling(operand: Operand | None) -> object:
    if isinstance(operand, Address):
        parts = operand.displacement, operand.base, operand.index
        return operand.width, operand.scale, *map(_spelling, parts)
    if isinstance(operand, Location):
        return operand.whole.name, operand.mask, operand.clears_parent
    return None if operand is None else operand.rank


def _work_out(isa: Isa, instruction: Instruction) -> Array | None:
    cpu, tapes = Cpu(isa).run([instruction]), tapes_of(isa)
    outputs = {p: value for p, value in cpu.written.items() if value is not p.initial}
    if undefined := [leaf for leaf in leaves(outputs.values()) if leaf.op is UNDEFINED]:
        noise = {leaf: extract(_noise(isa), 0, leaf.width) for leaf in undefined}
        outputs = dict(zip(outputs, substitute(outputs.values(), noise), strict=True))
    if not outputs or any(len(tapes[value]) > _LONGEST_TAPE for value in outputs.values()):
        return None
    results = {place: value for place, value in outputs.items() if place.width > 1}
    record = np.zeros(1, SHAPE)
    record["tapes"] = -1
    for place, value in outputs.items():
        number = tapes.input_number(place.initial)
        record["tapes"][0, number] = tapes[value].start
        record["undefines"][0, number] = value is extract(_noise(isa), 0, place.width)
    record["reads"][0, [tapes.input_number(leaf) for leaf in leaves(outputs.values())]] = True
    record["needs"][0, [tapes.input_number(leaf) for leaf in _needed(results or outputs)]] = True
    record["reads"][0, [HOLE, NOISE]] = record["needs"][0, [HOLE, NOISE]] = False
    found = traits(subterms((results or outputs).values()))
    record["traits"] = found | _traits_of_operands(instruction.operands)
    record["rarity"] = sum(_oddities(instruction, results, tapes))
    record["rarity"] += record["undefines"].sum() > 2 and not found
    if len(results) == 1:
        (value,) = results.values()
        record["solves"] = _solution(value, hole(isa))
        for source in instruction.operands if len(outputs) == 1 else ():
            if isinstance(source, Location) and value is zext(source.initial, isa.word):
                record["copies"] = 0 if source.low else source.width
    return record


def _needed(outputs: dict[Location, Term]) -> Iterator[Term]:
    for place, value in outputs.items():
        inputs = leaves([value])
        if place.initial in inputs and len(inputs) > 1 and _fills_a_field(place, value, inputs):
            inputs.remove(place.initial)
        yield from inputs


def _fills_a_field(place: Location, value: Term, inputs: list[Term]) -> bool:
    """Whether some bits of a result vary, and yet owe nothing to what the place held before."""
    noise = dict(zip(inputs, _random_bits(), strict=False))
    values = {leaf: bits & np.uint64(leaf.ones) for leaf, bits in noise.items()}
    old = values[place.initial]
    values[place.initial] = np.stack([old, old ^ np.uint64(value.ones), old[::-1]])
    (new,) = broadcast([value], values)
    inherited = np.bitwise_or.reduce(new ^ new[0], axis=None)
    return bool(np.bitwise_or.reduce(new[0] ^ new[0, 0]) & ~inherited)


@cache
def _random_bits() -> Array:
    return np.random.default_rng(0).integers(0, 1 << 64, (INPUTS, 64), np.uint64)


def _oddities(
    instruction: Instruction, results: dict[Location, Term], tapes: Tapes
) -> Iterator[int]:
    """Reasons to think that an instruction is seldom wanted; each puts it a tier later."""
    registers = [op for op in instruction.operands if isinstance(op, Location)]
    packing = 6 * any(map(_is_partial, registers))
    steps = max((len(tapes[value]) for value in results.values()), default=0) - packing
    yield (steps > 5) + (steps > 40)
    yield len(results) > 1
    yield len(instruction.operands) > 2 and any(
        p.initial in leaves([v]) for p, v in results.items()
    )
    widths = {op.width for op in instruction.operands if not isinstance(op, Term)}
    yield 2 * (len(widths) > 1 and _is_partial(instruction.operands[0]))
    yield steps <= 5 and any(term.op is ITE for term in subterms(results.values()))
    for address in instruction.operands:
        if isinstance(address, Address) and address.index:
            yield not address.displacement.is_const


def _traits_of_operands(operands: tuple[Operand, ...]) -> int:
    found = 0
    for operand in operands:
        if isinstance(operand, Address):
            found |= SCALES.get(operand.scale, 0)
        elif isinstance(operand, Location):
            found |= INNER_PART if operand.low else 0
        elif _is_partial(operands[0]):
            found |= NARROW_CONSTANT
    return found


def _is_partial(operand: Operand) -> bool:
    return isinstance(operand, Location) and bool(operand.parent) and not operand.clears_parent


def _solution(value: Term, hole: Term) -> int:
    if value.op is CONCAT and value.args[0].is_const:
        value = value.args[1]
    if value.op is EXTRACT and not value.value:
        value = value.args[0]
    immediate = resize(hole, value.width)
    if value.op in (XOR, MUL) and immediate in value.args:
        return BY_XOR if value.op is XOR else BY_DIVISION
    addends, _ = linear_form(value)
    alone = hole not in leaves(addend for addend in addends if addend is not immediate)
    return BY_SUBTRACTION if addends.get(immediate) == 1 and alone else UNSOLVED
