import json
from functools import cache

import pytest
import z3

import mcsynth
from mcsynth.budget import Budget
from mcsynth.cli import main
from mcsynth.machine import find_isa
from mcsynth.opt.rules.generalize import generalize
from mcsynth.opt.rules.matching import apply_rule
from mcsynth.opt.rules.text import describe
from mcsynth.proof import Proved, check
from mcsynth.spec import lift, parse_term


@cache
def general_rule(before, after, scratch="", isa="ia32", pre=None):
    target = find_isa(isa)
    example = tuple(target.codec.parse(text, "test").program for text in (before, after))
    spec = lift(target, example[0]).with_scratch(target.named(scratch))
    rule = generalize(spec.assuming(parse_term(target, pre)) if pre else spec, *example)
    return rule, example


def rule_for(*arguments, **options):
    rule, example = general_rule(*arguments, **options)
    return rule and describe(rule, example)


def answer_to(script):
    solver = z3.Solver()
    solver.from_string(script)
    return solver.check()


# The example and what is dead; then the new code of the rule, and some of its conditions.
RULES = [
    ("add eax, 5; add eax, 5", "add eax, 10", "flags edx",
     "add reg1, C1 + C2", ["cf, af and of are dead afterwards"]),
    ("add eax, 3; add eax, 9; add eax, 100", "add eax, 112", "flags",
     "add reg1, (C2 + C3) + C1", []),
    ("shl eax, 8; shr eax, 8", "and eax, 0xffffff", "flags", "and reg1, -1 >>u C1", []),
    ("imul eax, eax, 16", "shl eax, 4", "flags", "shl reg1, C1", []),
    ("and eax, 0xf0; or eax, 0xff", "mov eax, 0xff", "flags", "mov reg1, C2", ["(C1 & ~C2) == 0"]),
    ("and eax, 0xff", "movzx eax, al", "flags", "movzx reg1, reg1.low8", []),
    ("mov ecx, ebx; add ecx, 7; mov eax, ecx", "lea eax, [ebx+7]", "flags ecx",
     "lea reg3, [reg2 + C1]", ["reg1, cf, pf, af, zf, sf and of are dead afterwards"]),
    ("mov eax, [foo+4]; add eax, 3; mov [foo+4], eax", "add dword ptr [foo+4], 3", "eax",
     "add mem32[foo + 4], C1", ["reg1 is dead afterwards"]),
    ("sub esp, 4; mov [esp], ebx", "push ebx", "flags", "push reg1", ["reg1 is not esp"]),
]  # fmt: skip


@pytest.mark.parametrize(("before", "after", "scratch", "general", "conditions"), RULES)
def test_rules(before, after, scratch, general, conditions):
    rule = rule_for(before, after, scratch)
    assert rule.after == (general,)
    assert set(conditions) <= set(rule.conditions)
    assert answer_to(rule.smt) == z3.unsat


def test_a_new_constant_must_fit_its_field():
    rule = rule_for("add rax, 100; add rax, 27", "add rax, 127", "flags", isa="x64")
    assert "(C1 + C2) fits 32 signed bits" in rule.conditions
    assert answer_to(rule.smt) == z3.unsat


def test_a_divisor_that_always_faults_is_no_generalization():
    rule = rule_for("mov edx, 0; mov ecx, 8; div ecx", "shr eax, 3", "ecx edx")
    assert rule.before == ("mov edx, 0", "mov reg1, 1 << C1", "div reg1")
    assert "reg1 is not eax, edx or esp" in rule.conditions


def test_an_assumption_stays_only_if_it_is_needed():
    needed = rule_for("movzx eax, bl", "mov eax, ebx", pre="(bvult EBX #x00000100)")
    assert "beforehand, (bvult reg2 #x00000100)" in needed.conditions
    assert answer_to(needed.smt) == z3.unsat
    idle = rule_for("lea eax, [ebx]", "mov eax, ebx", pre="(bvult EBX #x00000100)")
    assert idle.conditions == ("reg1 and reg2 are not esp",)


def test_the_file_leaves_memory_to_the_solver():
    rule = rule_for("mov [edi+8], eax; mov ebx, [edi+8]", "mov [edi+8], eax; mov ebx, eax")
    assert answer_to(rule.smt) == z3.unsat
    assert answer_to(rule.smt.replace("(_ extract 15 8) v", "(_ extract 7 0) v")) == z3.sat


def test_registers_that_the_new_code_cannot_name_are_ruled_out():
    rule = rule_for("and eax, 0xff", "movzx eax, al", "flags")
    assert "reg1 is not esi, edi or ebp" in rule.conditions
    rule = rule_for("li r4, 8; add r3, r5, r4", "addi r3, r5, 8", "r4", isa="ppc32")
    assert "reg3 is not r0" in rule.conditions


def test_released_stack_is_a_condition():
    conditions = rule_for("push eax; pop ebx", "mov ebx, eax").conditions
    assert "the stack bytes that the old code releases are dead afterwards" in conditions


def test_a_wrong_example_has_no_rule():
    assert rule_for("add eax, 1; add eax, 1", "add eax, 2") is None


def test_the_command_prints_the_proof(capsysbinary):
    command = ["opt", "-e", "mov eax, ebx; add eax, 7", "--live-out", "eax", "--generalize"]
    outputs = []
    for more in ([], ["--json"]):
        with pytest.raises(SystemExit) as stop:
            main([*command, "--cost", "length", "--max-cost", "1", "--no-cache", *more])
        assert stop.value.code == 0
        outputs.append(capsysbinary.readouterr().out.decode())
    rule = json.loads(outputs[1])["rule"]
    assert rule["after"] == ["lea reg1, [reg2 + C1]"]
    assert rule["smt"] == outputs[0]
    assert answer_to(outputs[0]) == z3.unsat


def test_unchanged_code_has_no_rule():
    result = mcsynth.optimize("neg eax", cost="length", max_cost=1, generalize=True)
    assert result.ok and result.rule is None and "no rewrite" in result.message


@pytest.mark.parametrize(
    ("before", "after", "scratch", "isa", "condition"),
    [
        ("shr eax, 11; shl eax, 11", "and eax, -2048", "flags", "ia32", "0 <= C1 < 32"),
        ("mov rax, rbx; add rax, 7", "lea rax, [rbx+7]", "flags", "x64", "C1 fits 32 signed bits"),
        ("div ecx; mov ecx, ecx", "div ecx", "", "ia32", "the old code raises no divide fault"),
        ("mov eax, [esi]; mov eax, [esi+4]; mov eax, 1", "mov eax, 1", "", "ia32",
         "the memory is not volatile, and no other thread uses it"),
        ("push rax; pop rbx", "mov [rsp-8], rax; mov rbx, rax", "", "x64",
         "the 128 bytes below the stack pointer are safe from signal handlers"),
    ],
)  # fmt: skip
def test_each_assumption_of_the_proof_is_a_condition(before, after, scratch, isa, condition):
    rule = rule_for(before, after, scratch, isa)
    assert condition in rule.conditions and f";     {condition}" in rule.smt


def test_a_rule_that_needs_no_red_zone_does_not_ask_for_one():
    rule = rule_for("mov rax, [rbx]; mov rcx, rax", "mov rcx, [rbx]", "rax", "x64")
    assert not [each for each in rule.conditions if "signal" in each or "volatile" in each]


SUM = "mov ecx, ebx; add ecx, 7; mov eax, ecx", "lea eax, [ebx+7]", "flags ecx"
MASK = "shl eax, 8; shr eax, 8", "and eax, 0xffffff", "flags"
BYTE = "and eax, 0xff", "movzx eax, al", "flags"
SWAP = "xchg eax, ebx", "mov ecx, eax; mov eax, ebx; mov ebx, ecx", "ecx"


@pytest.mark.parametrize(
    ("example", "code", "dead", "wanted"),
    [
        (SUM, "mov edx, esi; add edx, 300; mov edi, edx", "flags edx", "lea edi, [esi+0x12c]"),
        (SUM, "mov edx, esi; add edx, 300; mov edi, edx", "flags", None),
        (SUM, "mov edx, esi; add edx, 300; mov edi, edx", "edx", None),
        (SUM, "mov edx, esi; add edx, 300; mov edi, ebx", "flags edx", None),
        (SUM, "mov edx, esi; add edx, 300; mov esp, edx", "flags edx", None),
        (SUM, "mov edx, esi; sub edx, 300; mov edi, edx", "flags edx", None),
        (MASK, "shl esi, 4; shr esi, 4", "flags", "and esi, 0xfffffff"),
        (MASK, "shl esi, 4; shr esi, 5", "flags", None),
        (("imul eax, eax, 16", "shl eax, 4", "flags"), "imul esi, esi, 64", "flags", "shl esi, 6"),
        (BYTE, "and esi, 0xff", "flags", None),
        (SWAP, "xchg esi, edi", "edx", "mov edx, esi; mov esi, edi; mov edi, edx"),
        (SWAP, "xchg esi, edi", "flags", None),
    ],
)
def test_a_rule_applies_where_its_conditions_hold(example, code, dead, wanted):
    isa = find_isa("ia32")
    program = isa.codec.parse(code, "test").program
    spec = lift(isa, program).with_scratch(isa.named(dead))
    got = apply_rule(general_rule(*example)[0], program, spec.live_bits)
    assert wanted == (got and "; ".join(map(isa.codec.format, got)))
    assert not got or isinstance(check(spec, isa.codec.encode(got), Budget(5)), Proved)
