"""Right and wrong programs, each with its verdict."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from proof.programs import assemble, specify

from mcsynth.budget import Budget
from mcsynth.machine import Code, Instruction
from mcsynth.proof import Proved, Refuted, Undecided, check, portfolio
from mcsynth.term import evaluate

TESTS = Path(__file__).parents[1]
WORK = 10


def listed_cases():
    for path in sorted((TESTS / "proof/cases").glob("*.txt")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line and not line.startswith("#"):
                expected, reference, candidate, *options = line.split(" | ")
                options = dict(option.split("=", 1) for option in options)
                yield pytest.param(
                    expected, reference, candidate, options, id=f"{path.stem}:{number}"
                )


@pytest.fixture
def without_bitwuzla(monkeypatch):
    monkeypatch.setattr(portfolio, "has_bitwuzla", lambda: False)


@pytest.mark.usefixtures("without_bitwuzla")
@pytest.mark.parametrize(("expected", "reference", "candidate", "options"), list(listed_cases()))
def test_listed_case(expected, reference, candidate, options):
    spec = specify(reference, **options)
    verdict = check(spec, assemble(candidate, spec.isa.name), Budget(WORK))
    if expected == "ok":
        assert verdict == Proved()
    else:
        assert isinstance(verdict, Refuted)
        assert expected in verdict.reason
        assert evaluate(spec.pre, verdict.state)


@pytest.mark.usefixtures("without_bitwuzla")
@pytest.mark.parametrize(
    "case",
    [json.loads(line) for line in (TESTS / "cases/verify.jsonl").read_text().splitlines()],
    ids=lambda case: case["why"],
)
def test_verify_case(case):
    spec = specify(case["original"], scratch=case["scratch"])
    verdict = check(spec, assemble(case["candidate"]), Budget(WORK))
    assert isinstance(verdict, {"ok": Proved, "refuted": Refuted}[case["status"]])


def test_a_counterexample_lists_what_it_depends_on():
    spec = specify("cmp dword ptr [ebx], 0x1badcafe; sete al", scratch="flags")
    verdict = check(spec, assemble("mov al, 0"), Budget(WORK))
    pointer = verdict.state.values[spec.isa.by_name["EBX"].initial]
    listed = [verdict.state.memory[(pointer + index) % 2**32] for index in range(4)]
    assert bytes(listed) == bytes.fromhex("fecaad1b")


@pytest.mark.parametrize("data", ["0f", "90c3", "ebfe", "7410"])
def test_bytes_that_do_not_run_through_are_undecided(data):
    assert isinstance(check(specify("nop"), Code(bytes.fromhex(data)), Budget()), Undecided)


def test_a_wrong_meaning_is_caught_by_the_emulator(monkeypatch):
    spec, code = specify("add eax, ebx"), assemble("sub eax, ebx")
    codec = spec.isa.codec
    [add], snippet = codec.parse("add eax, ebx", "<test>").program, codec.decode(code)
    mistaken = replace(snippet.program[0].form, meaning=add.form.meaning)
    snippet = replace(snippet, program=(Instruction(mistaken, add.operands),))
    monkeypatch.setattr(type(codec), "decode", lambda *_: snippet)
    verdict = check(spec, code, Budget())
    assert verdict == Undecided("Unicorn and the model of the instructions disagree on EAX")


def test_a_hard_claim_is_undecided_when_the_work_runs_out():
    spec = specify(
        "imul eax, ebx; xor eax, 0x5a5a5a5a; imul eax, eax; cmp eax, 0x31415926; sete cl",
        scratch="eax,flags",
    )
    assert isinstance(check(spec, assemble("mov cl, 0"), Budget(0.001)), Undecided)


def test_products_of_the_widest_numbers_are_left_undecided():
    wide = "(bvudiv ((_ repeat 128) ECX) ((_ repeat 128) EDX))"
    spec = specify(f"(assert (let ((a {wide})) (= CF' (= (bvmul a a a a a) (_ bv77777 4096)))))")
    assert isinstance(check(spec, assemble("clc"), Budget(0.1)), Undecided)
