"""What the proofs of optimality rest on: shapes, known bits, and pruning."""

from itertools import product
from random import Random

import numpy as np
import pytest
from instances import edgy, instance
from numba import njit

from mcsynth.budget import Budget
from mcsynth.machine import Address, Cpu, Instruction, Location, find_isa, targets
from mcsynth.machine.effects import effects
from mcsynth.search.bounds.candidates import Candidates
from mcsynth.search.bounds.counting import capacity
from mcsynth.search.bounds.known_bits import combine
from mcsynth.search.bounds.nodes import _DIRECT, ITE, implied_by
from mcsynth.search.bounds.requirements import members, witnessed_requirements
from mcsynth.search.bounds.shapes import InstructionShape, accessed_kinds, is_open, shape_catalog
from mcsynth.search.examples import examples
from mcsynth.spec import lift
from mcsynth.term import (
    Samples,
    Valuation,
    binary,
    broadcast,
    const,
    eq,
    extract,
    sext,
    substitute,
    var,
)
from mcsynth.term.operators import SDIV


def registers_of(instruction: Instruction, addresses: bool = True) -> tuple[object, ...]:
    """The operands without constants and open addresses."""
    return tuple(
        (each.base, each.index, each.scale) if isinstance(each, Address) else each
        for each in instruction.operands
        if isinstance(each, Location)
        or (isinstance(each, Address) and addresses and not is_open(each))
    )


def bindings_within(shape: InstructionShape, wholes: int) -> list[tuple[int, ...]]:
    choices = product(*(members(mask & wholes) for mask in shape.ranges))
    return [each for each in choices if len(set(each)) == len(each)]


@pytest.mark.parametrize("name", sorted(targets()))
def test_every_instruction_does_what_its_shape_does(name: str) -> None:
    isa, random = find_isa(name), Random(0)
    catalog, samples = shape_catalog(isa), Samples([Valuation(seed=seed) for seed in range(2)])
    leaf_of = {slot: location.initial for slot, location in enumerate(isa.locations)}
    for form in isa.forms:
        instruction = instance(random, form)
        wanted = registers_of(instruction, addresses=not catalog.open_kinds(form))
        parts = [part for each in wanted for part in (each if isinstance(each, tuple) else [each])]
        wholes = sum(
            {1 << catalog.slots[p.whole.initial] for p in parts if isinstance(p, Location)}
        )
        [(shape, binding)] = [
            (shape, binding)
            for shape in catalog.shapes(form)
            for binding in bindings_within(shape, wholes)
            if registers_of(shape.bound(binding)) == wanted
        ]
        written, _, read, stored, loaded = capacity(effects(isa, form))
        registers = catalog.registers | -1 << catalog.first_stand_in
        assert (shape.written & registers).bit_count() <= written
        assert (shape.read & registers).bit_count() <= read
        assert sum(size for _, size, _ in shape.accesses) == stored + loaded
        places = [*range(catalog.first_stand_in), *binding]
        stand_ins = {
            leaf: leaf_of[places[slot]]
            for leaf, slot in catalog.slots.items()
            if catalog.first_stand_in <= slot < len(places)
        }
        results = dict(zip(shape.writes, substitute(shape.writes.values(), stand_ins), strict=True))
        results = {places[slot]: term for slot, term in results.items()}
        real = Cpu(isa).run([instruction]).written
        assert {catalog.slots[at.initial] for at in real if real[at] is not at.initial} <= {
            *results
        }
        cpu = Cpu(isa).run([shape.bound(binding)])
        for slot, location in enumerate(isa.locations):
            got, want = results.get(slot, location.initial), cpu.peek(location)
            if got is not want and location not in cpu.undefined:
                assert (samples[got] == samples[want]).all(), (form, location)
        assert bool(shape.accesses) >= bool(accessed_kinds(form))


@njit
def combined(op: int, width: int, rows: np.ndarray) -> None:
    for row in rows:
        row[0], row[1] = combine(op, width, row[0], row[1], row[2], row[3])


@pytest.mark.parametrize("op", [op for op in _DIRECT if _DIRECT[op] != ITE], ids=lambda op: op.name)
@pytest.mark.parametrize("width", [4, 32, 64])
def test_known_bits_cover_the_true_result(op: object, width: int) -> None:
    random, rows, results = Random(width), [], []
    for _ in range(500):
        a, b = edgy(random, width), edgy(random, width)
        hide_a, hide_b = (random.choice([0, edgy(random, width)]) for _ in range(2))
        rows.append([a & ~hide_a, a | hide_a, b & ~hide_b, b | hide_b])
        results.append((binary(op, const(a, width), b), hide_a == hide_b == 0))
    table = np.array(rows, np.uint64)
    combined(_DIRECT[op], width, table)
    for (low, high, *_), (result, exact) in zip(table.tolist(), results, strict=True):
        assert not (low & ~result.value | result.value & ~high) & result.ones
        assert not exact or not (low ^ high) & result.ones


def test_a_quotient_that_fits_is_not_far_too_big() -> None:
    a, b = var("a", 8), var("b", 4)
    quotient = binary(SDIV, a, sext(b, 8))
    fits = eq(quotient, sext(extract(quotient, 0, 4), 8))
    inputs = {a: np.arange(256, dtype=np.uint64)[:, None], b: np.arange(16, dtype=np.uint64)}
    holds, implied = broadcast([fits, implied_by(fits)], inputs)
    assert (holds <= implied).all() and not implied.all()


@pytest.mark.parametrize(
    ("code", "live", "renamings"),
    [
        ("lea esi, [eax+1]; and eax, esi", "eax", 3),
        ("cmp eax, ebx; adc ecx, edx", "eax ebx ecx edx", 1),
    ],
)
def test_pruning_keeps_one_of_each_renaming(code: str, live: str, renamings: int) -> None:
    isa = find_isa("ia32")
    program = isa.codec.parse(code, "<test>").program
    spec, catalog = lift(isa, program).with_live_out(isa.named(live)), shape_catalog(isa)
    forms = [*(each.form for each in program), isa.codec.parse("inc al", "").program[0].form]
    shapes = [shape for form in forms for shape in catalog.shapes(form)]
    requirements = witnessed_requirements(spec, examples(spec, Budget(1)))
    candidates = Candidates(catalog, shapes, spec, requirements, 2)
    kept = [(first, *rest) for rest, firsts in candidates for first in firsts.tolist()]
    assert len(kept) < len(candidates.table) ** 2 / 10

    def pattern(instructions: tuple[Instruction, ...]) -> list[object]:
        """The same for programs that differ only in which dead registers they use."""
        names: dict[object, object] = {at: at for at in (None, 1, 2, 4, 8, *isa.named(live))}
        return [
            (each.form, names.setdefault(part, len(names)))
            for each in instructions
            for operand in registers_of(each)
            for part in (operand if isinstance(operand, tuple) else [operand])
        ]

    alike = [rows for rows in kept if pattern(candidates.sketch(rows)) == pattern(program)]
    assert len(alike) == renamings
