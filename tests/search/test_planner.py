"""The planner alone: every explicit spec with enough scratch gets a proved program."""

import random

import pytest
from formulas import BINARY, DIVISIONS, Formulas

from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.search.examples import examples
from mcsynth.search.planner import planned
from mcsynth.search.restate import hints, with_word_accesses
from mcsynth.search.task import Task
from mcsynth.spec import lift, read_spec
from mcsynth.term import subterms

SCRATCH = "ecx ebx esi edi ebp"


def plan(spec):
    budget = Budget(60)
    task = Task(spec, spec.isa.forms_with(()), Cost(spec.isa), examples(spec, budget))
    for _ in planned(task, budget, with_word_accesses(spec)):
        pass
    while task.hopefuls() and not budget.exhausted:
        task.try_harder(budget)
    return task.best


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("formulas", "shape"),
    [
        ({}, {"scratch": f"{SCRATCH} flags"}),
        ({"pointers": ["ESP", "EDX"]}, {"stores": 2, "scratch": f"{SCRATCH} flags"}),
        ({"operators": BINARY + DIVISIONS}, {"scratch": f"{SCRATCH} flags"}),
        ({"widths": (64, 40)}, {"scratch": f"{SCRATCH} flags"}),
        ({}, {"scratch": SCRATCH}),
        ({}, {"flags": ["CF", "OF"], "scratch": SCRATCH}),
        ({}, {"scratch": ""}),
    ],
    ids=["plain", "aliasing", "division", "wide", "keeps-flags", "sets-flags", "spills"],
)
def test_random_specs(formulas, shape, seed):
    text = Formulas(random.Random(seed), ["EAX", "EDX"], **formulas).spec(
        3, ["EAX", "EDX"], **shape
    )
    assert plan(read_spec(text).spec.with_stack_scratch(64))


@pytest.mark.parametrize(
    "assertions",
    [
        "(assert (and (= EAX' EBX) (= EBX' ECX) (= ECX' (bvadd EAX EDX)) (= EDX' EAX)))",
        "(assert (and (= ESP' (load32 Mem EBP)) (= Mem' (store32 Mem EAX ESP))))",
        "(assert (= AL' (load8 (store32 Mem EBX ECX) EDX)))",
        "(assert (and DF' (= EAX' (ite OF EBX ECX))))",
        "(assert (= EAX' ((_ extract 63 32)"
        " (bvmul ((_ zero_extend 56) (load8 Mem EBX)) #x00000000cccccccd))))",
    ],
    ids=["cycle", "another-stack", "store-never-made", "flag-input", "byte-in-a-product"],
)
def test_awkward_shapes(assertions):
    assert plan(read_spec(assertions, scratch="esi edi ebp flags").spec)


@pytest.mark.parametrize("assertion", ["(= R4' #x00008000)", "(and (= R3' R4) (= R4' R3))"])
def test_what_powerpc_has_no_instruction_for(assertion):
    assert plan(read_spec(f"(assert {assertion})", isa="ppc32", scratch="flags").spec)


def test_a_wide_division_that_cannot_overflow_is_one_instruction():
    isa = find_isa("ia32")
    code = isa.codec.parse("add edx, [esi]\nxor eax, edi\ndiv ecx\nlea ebx, [eax+edx]", "").program
    answer = plan(lift(isa, code).with_scratch(isa.named("flags")).with_stack_scratch(32))
    assert len(answer.program) < 50


def test_a_chain_of_thousands_of_operations():
    lets = "".join(
        f"(let ((t (bvxor (bvadd t (_ bv{7 * step + 1} 32)) (bvlshr t (_ bv{step % 9 + 1} 32)))))"
        for step in range(400)
    )
    text = f"(assert (= EAX' (let ((t EAX)) {lets} t{')' * 400})))"
    assert len(plan(read_spec(text, scratch="ecx flags").spec).program) >= 1200


def test_hints_stay_few_where_lowering_is_long():
    text = "(assert (= (concat EDX' EAX') (bvudiv (concat EDX EAX) (concat ECX EBX))))"
    assert len(subterms(hints(read_spec(text).spec))) < 200
