"""Compiling long code anew from its dataflow."""

import os
from importlib import import_module
from pathlib import Path
from random import Random

import pytest
from word_programs import REGISTERS, X64, parsed, random_arithmetic, schoolbook

import mcsynth
from mcsynth.budget import Budget
from mcsynth.ir import Contract, function_of
from mcsynth.machine import Cost
from mcsynth.opt.passes import simple_form
from mcsynth.opt.passes.pipeline import _kept_accesses
from mcsynth.proof import Proved, Refuted, check
from mcsynth.search import Settings, search
from mcsynth.search.resynthesis import Resynthesizer
from mcsynth.search.task import LEAKY, Task
from mcsynth.search.timing_leaks import exposed_inputs
from mcsynth.spec import lift

FEATURES = [(), ("bmi2",), ("bmi2", "adx"), ("adx",)]
SEEDS = 12 * int(os.environ.get("MCSYNTH_TEST_INSTANCES", "2"))


def finalists(spec, features, jobs=1):
    resynthesizer = Resynthesizer(spec, features, Cost(X64, "speed"), jobs)
    for _ in resynthesizer.steps(Budget()):
        if resynthesizer.rounds:
            break
    return resynthesizer.finalists()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_finalist_of_random_code_is_wrong(seed):
    random, features = Random(seed), FEATURES[seed % 4]
    scratch = X64.named([*random.sample(REGISTERS.split(), 4), "flags"])
    spec = lift(X64, random_arithmetic(random, 30)).with_scratch(scratch).with_stack_scratch(512)
    programs = finalists(spec, features)
    assert programs
    for program in programs[:2]:
        assert {each.form.feature for each in program} <= {None, *features}
        assert not isinstance(check(spec, X64.codec.encode(program), Budget(0.05)), Refuted)


@pytest.mark.parametrize("features", FEATURES[:3])
def test_every_grouping_of_a_product_is_proved(features):
    spec = lift(X64, schoolbook(5, by_rows=False)).with_live_out([]).with_stack_scratch(256)
    for program in finalists(spec, features, jobs=2):
        assert isinstance(check(spec, X64.codec.encode(program), Budget(5)), Proved)


def test_a_function_gets_two_chains_of_carries_and_keeps_its_saved_registers():
    saved = ["rbx", "r12", "r13"]
    body = map(X64.codec.format, schoolbook(6, by_rows=True))
    lines = [*(f"push {x}" for x in saved), *body, *(f"pop {x}" for x in saved[::-1]), "ret"]
    options = {"features": "bmi2,adx", "abi": "sysv", "returns": "none", "no_cache": True}
    result = mcsynth.optimize("\n".join(lines), **options)
    assert {"mulx", "adcx", "adox"} <= {each.form.mnemonic for each in result.best.program}
    assert result.best.instructions < 0.75 * len(lines)


def test_a_wide_product_is_synthesized_from_its_formula():
    def number(base):
        words = (f"(load64 Mem (bvadd {base} #x{8 * n:016x}))" for n in (2, 1, 0))
        return f"((_ zero_extend 192) (concat {' '.join(words)}))"

    memory = "Mem"
    for n in range(6):
        word = f"((_ extract {64 * n + 63} {64 * n}) product)"
        memory = f"(store64 {memory} (bvadd RDI #x{8 * n:016x}) {word})"
    text = f"""(define-fun product () (_ BitVec 384) (bvmul {number("RSI")} {number("RDX")}))
        (assert (= Mem' {memory}))"""
    options = {"features": "bmi2,adx", "abi": "sysv", "scratch": "rax", "stack_scratch": 64}
    result = mcsynth.synthesize(text, isa="x64", cost="speed", max_cost=40, **options)
    assert [each.form.mnemonic for each in result.best.program].count("mulx") == 9


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("modulus", [2**192 - 2**64 - 1, 2**192 - 0x1234567 * 2**70 - 237])
def test_a_compiled_montgomery_product_by_a_constant_gets_short(compiler, modulus, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    source = import_module("kernel_sources").montgomery(3, modulus)
    text = import_module("kernels").compiled(source, compiler, ["bmi2"])
    program, abi = X64.codec.parse(text, "test", "f").program, X64.convention()
    contract = Contract(abi, {at: at.mask for at in abi.preserved})
    spec, _ = simple_form(function_of(X64, (*program, X64.branching.returning(0))), contract, 256)
    best = finalists(spec, ("bmi2", "adx"))[0]
    assert len(best) < 115
    assert isinstance(check(spec, X64.codec.encode(best), Budget(2)), Proved)


def test_a_load_stays_on_its_side_of_a_store_that_may_alias():
    lines = []
    for n in range(4):
        lines += [f"mov rax, [rsi+{8 * n}]", "mul rcx", "add rax, r8", "adc rdx, 0", "mov r8, rdx"]
        lines += [f"mov [rdi+{8 * n}], rax"]
    spec = lift(X64, parsed(lines)).with_live_out(X64.named("r8"))
    for program in finalists(spec, ("bmi2", "adx")):
        assert isinstance(check(spec, X64.codec.encode(program), Budget(5)), Proved)


@pytest.mark.parametrize(
    ("code", "exposed"),
    [
        ("mov rax, [rsi]; cmp rcx, rdx; cmovb rax, [rdi]", "rsi rdi"),
        ("cmp rcx, rdx; cmovb rsi, rdi; mov rax, [rsi]", "rsi rdi rcx rdx"),
        ("xor edx, edx; div ecx", "rax rcx"),
        ("test rcx, rcx; je 1f; mov rax, rdx; 1:", "rcx"),
        ("push rbx; pop rax", ""),
    ],
)
def test_the_inputs_that_time_depends_on(code, exposed):
    program = parsed([code])
    assert exposed_inputs(lift(X64, program), program) == {x.initial for x in X64.named(exposed)}


@pytest.mark.parametrize(
    "code",
    [
        "mov rax, [rsi]; mov r8, [rdi]; test ecx, ecx; cmovne rax, r8; add rax, [rsi+8]",
        "movzx eax, al; imul ecx, eax, 205; shr ecx, 11; lea edx, [rcx+rcx*4]; add edx, edx;"
        "sub eax, edx; shl eax, 8; or eax, ecx",
    ],
)
def test_no_search_makes_time_depend_on_more_inputs(code):
    """A cost that prefers divisions and one load tempts the search to both."""
    program = parsed([code])
    spec = lift(X64, program).with_live_out(X64.named("rax"))

    def tempting(candidate):
        text = " ".join(map(X64.codec.format, candidate))
        return len(candidate) + 5 * text.count("[") * ("lea" not in text) - 0.9 * ("div" in text)

    [answer] = search(spec, Settings(tempting, work_after_answer=0.5), program).answers
    assert exposed_inputs(spec, answer.program) <= exposed_inputs(spec, program)


@pytest.mark.parametrize("rest", ["", "; test esi, esi; je 1f; inc eax; 1:"])
def test_a_cheaper_program_with_a_division_is_passed_over(rest):
    old = parsed([f"movzx eax, al; imul eax, eax, 205; shr eax, 11; movzx eax, al; nop; nop{rest}"])
    new = parsed([f"movzx eax, al; mov cl, 10; div cl; movzx eax, al{rest}"])
    task = Task.of(lift(X64, old).with_live_out(X64.named("rax")), Settings(), old)
    task.offer(old, Budget())
    assert task.offer(new, Budget()) is None
    assert task.counts[LEAKY] == 1
    task.exposed = None
    assert isinstance(task.offer(new, Budget()), Proved)


def test_march_names_sets_of_features():
    def mnemonics(march):
        result = mcsynth.optimize(
            "lea eax, [rdi-1]; and eax, edi", cost="length", live_out="eax", march=march, isa="x64"
        )
        return [each.form.mnemonic for each in result.best.program]

    assert mnemonics("x86-64-v3") == ["blsr"] != mnemonics("x86-64-v2")
    with pytest.raises(mcsynth.InputError, match="x86-64-v3"):
        mnemonics("x86-64-v9")


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize("is_bred", [False, True])
def test_further_answers_with_a_division_are_passed_over(monkeypatch, is_bred, branches):
    old = parsed(["movzx eax, cl; imul eax, eax, 205; shr eax, 11"])
    new = parsed(["movzx eax, cl; mov dl, 10; div dl; movzx eax, al"])
    spec = lift(X64, old).with_live_out(X64.named("rax"))

    def come_by_it(portfolio):
        portfolio._task.runners_up += [new] * (not is_bred)
        return "work"

    def breed(variety, budget):
        for each in old, *[new] * is_bred:
            variety._admit(each, range(0), Budget())

    monkeypatch.setattr("mcsynth.search.driver._with_jumps", lambda *_: None)
    monkeypatch.setattr("mcsynth.search.portfolio.Portfolio.run", come_by_it)
    monkeypatch.setattr("mcsynth.search.variety._Variety.run", breed)
    answers = search(spec, Settings(count=2, branches=branches), old).answers
    assert (new in [each.program for each in answers]) == branches


def test_kept_accesses_keep_the_order_of_the_saves():
    old, new = (
        function_of(X64, parsed([f"push {a}; push {b}; pop {b}; pop {a}; ret"]))
        for a, b in (("r12", "rbx"), ("rbx", "r12"))
    )
    abi = X64.convention("sysv")
    contract = Contract(abi, {}, keeps_accesses=True)
    loads, stores, saved = _kept_accesses(old, contract)
    assert (loads, stores, [at.name for at in saved]) == (0, 2, ["R12", "RBX"])
    assert _kept_accesses(old, contract) != _kept_accesses(new, contract)
