"""The guided search and the planner, each alone, on x86-64 and PowerPC."""

import math
from contextlib import suppress
from random import Random

import pytest
from formulas import Formulas
from instances import instance

from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.search.examples import examples
from mcsynth.search.guided import QUICK, guided
from mcsynth.search.planner import planned
from mcsynth.search.restate import hints
from mcsynth.search.task import GoodEnough, Task
from mcsynth.spec import lift, read_spec, write_spec

PPC, X64 = find_isa("ppc32"), find_isa("x64")


def answer(spec, strategy, most=math.inf):
    budget = Budget(work=1)
    tests = examples(spec, budget)
    task = Task(spec, spec.isa.forms_with(()), Cost(spec.isa), tests, good_enough=most)
    with suppress(GoodEnough):
        for _ in strategy(task, budget):
            pass
    return task.best and task.best.program


def guided_length(isa, program, scratch=""):
    """The spec goes through its text, which has no hint of the instructions."""
    spec = read_spec(write_spec(lift(isa, program)), scratch=scratch).spec

    def strategy(task, budget):
        return guided(task, budget, spec, lambda: hints(spec), QUICK)

    found = answer(spec, strategy, len(program))
    return math.inf if found is None else len(found)


def plain_instance(form):
    """No register is named twice, and the stack pointer not at all."""
    random = Random(form.mnemonic)
    while True:
        instruction = instance(random, form)
        text = PPC.codec.format(instruction).replace("(", " ").replace(")", "").replace(",", "")
        names = [word for word in text.split() if word[0] == "%"]
        if len(set(names)) == len(names) and "%r1" not in names:
            return instruction


def test_every_powerpc_form_is_found_again():
    # It is found only for one field or for all; the idioms below have those.
    forms = [form for form in PPC.forms if form.mnemonic != "mtcrf"]
    assert [form for form in forms if guided_length(PPC, (plain_instance(form),)) > 1] == []


@pytest.mark.parametrize(
    "code",
    [
        "rlwinm 9,9,0,28,26",
        "rlwimi 5,23,10,0,25",
        "rotlw 3,4,5",
        "lwz 7,4(8); srw 10,9,10; cmplw 0,10,7",
        "lbzu 9,1(3); andi. 10,9,0xff",
        "cmpwi 0,3,1; cmplw 7,4,5; cmpw 4,3,5",
        "lwz 12,8(1); mtcrf 8,12",
        "mtcrf 0xff,3",
        "mfcr 10; slwi 10,10,28",
        "subfic 4,4,0; subfe 9,9,9",
        "addic 31,9,-1; subfe 31,31,9",
        "sthbrx 16,0,22",
        "subfic 4,4,0; subfe 9,9,9; rlwinm 9,9,0,27,27; addi 9,9,22",
        "lis 9,x@ha; lwz 3,x@l(9)",
        "lis 9,x@h; ori 3,9,x@l",
        "srwi 7,9,5; clrlwi 9,9,27; and 7,7,6; slwi 7,7,2; add 8,8,7; lwzx 3,8,10; srw 3,3,9",
    ],
)
def test_powerpc_idioms_are_found(code):
    program = PPC.codec.parse(code, "").program
    assert guided_length(PPC, program) <= len(program)


@pytest.mark.parametrize(
    "code",
    [
        "mov eax, offset x+4",
        "mov eax, [table+8+rdi*4]",
        "add rax, offset x",
        "lea rax, [rip+x]; inc dword ptr [rip+x+8]",
    ],
)
def test_symbols_go_into_every_kind_of_x64_field(code):
    program = X64.codec.parse(code, "").program
    assert guided_length(X64, program) <= len(program)


def test_shifts_and_masks_merge():
    program = PPC.codec.parse("srwi 3,3,8; clrlwi 3,3,24; slwi 3,3,2", "").program
    spec = read_spec(write_spec(lift(PPC, program))).spec
    assert len(answer(spec, lambda task, budget: guided(task, budget, passes=QUICK), 1)) == 1


def test_a_quotient_that_may_be_undefined_is_no_way_to_the_sign():
    sign = "(ite (bvslt R3 #x00000000) #xffffffff (ite (= R3 #x00000000) #x00000000 #x00000001))"
    spec = read_spec(f"(assert (= R3' {sign}))", isa="ppc32", scratch="r4 r5 flags").spec
    assert answer(spec, lambda task, budget: guided(task, budget, spec, lambda: hints(spec), QUICK))


def test_a_record_form_serves_where_its_field_is_scratch():
    spec = read_spec("(assert (= R3' (bvand R3 #x00000505)))", isa="ppc32", scratch="cr0").spec
    assert len(answer(spec, lambda task, budget: guided(task, budget, passes=QUICK), 1)) == 1


SCRATCH = {"x64": "rcx rbx rsi rdi rbp r8 r9", "ppc32": "r5 r6 r7 r8 r9 r10 r11"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ppc32", "(assert (= R3' (bvashr R3 #x00000005)))"),  # CA must be kept
        ("ppc32", "(assert (= CA' (bvslt R3 R4)))"),
        ("ppc32", "(assert (= R3' (bvurem R3 R4)))"),
        ("ppc32", "(assert (= R3' (ite (= R3 R4) R12 (ite (bvslt R3 R12) R4 R3))))"),
        ("ppc32", "(assert (= CR' (bvadd CR R3)))"),
        ("ppc32", write_spec(lift(PPC, PPC.codec.parse("cmplw 0,3,4", "").program))),
        ("x64", "(assert (= RDX' (bvsrem RAX RDX)))"),
        ("x64", Formulas(Random(1), ["RAX", "RDX"], 64, ["RSP"]).spec(3, ["RAX"], ["CF"], 1)),
        ("ppc32", Formulas(Random(1), ["R3", "R4"], 32, ["R1"]).spec(3, ["R3"], ["CA"], 1)),
    ],
)
def test_the_planner_answers(name, text):
    spec = read_spec(text, isa=name, scratch=SCRATCH[name]).spec
    assert answer(spec, lambda task, budget: planned(task, budget, spec))
