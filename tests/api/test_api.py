import pickle
import subprocess
import sys

import pytest
import z3

import mcsynth

COPY = "(assert (= |EAX'| EBX))"


def test_importing_the_package_loads_no_engine():
    check = "import sys, mcsynth.cli; assert not {'numpy', 'mcsynth.api'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_spec_is_a_path_text_or_a_lifted_one(tmp_path):
    path = tmp_path / "a copy.smt2"
    path.write_bytes(b"\xef\xbb\xbf; caf\xe9\r\n" + COPY.encode())
    for spec in (path, str(path), COPY, mcsynth.lift("mov eax, ebx")):
        result = pickle.loads(pickle.dumps(mcsynth.synthesize(spec, max_cost=1)))
        assert (result.status, result.instructions) == ("ok", 1)
        assert mcsynth.verify(spec, result.best.data)
        assert not mcsynth.verify(spec, "mov ebx, eax")


def test_a_spec_and_a_precondition_in_z3py():
    before, after = mcsynth.variables()
    spec = before.load32(before.Mem, before.ESI) + before.EBX == after.EAX
    assert mcsynth.verify(spec, "mov eax, [esi]", pre=before.EBX == 0)
    assert mcsynth.verify(spec, "mov eax, [esi]").counterexample["EBX"] != 0
    assert mcsynth.synthesize(after.AL == before.BH, max_cost=1).asm == ["mov al, bh"]


def test_the_users_own_cost_chooses_the_program():
    def shuns_mov(program):
        return sum(10 if each.form.mnemonic == "mov" else 1 for each in program)

    result = mcsynth.synthesize(COPY, cost=shuns_mov, max_cost=2)
    assert result.cost == shuns_mov(result.best.program) <= 2


def test_z3py_formulas_keep_their_declarations():
    before, after = mcsynth.variables()
    table, solver = z3.BitVec("table", 32), z3.Solver()
    solver.add(table == after.EAX, after.ECX == before.EBX)
    for spec in (solver, solver.assertions(), list(solver.assertions())):
        assert mcsynth.verify(spec, "mov eax, offset table; mov ecx, ebx")
        assert not mcsynth.verify(spec, "mov eax, offset table")
    assert mcsynth.verify(solver, "xor eax, eax; mov ecx, ebx", pre=table == 0, scratch="flags")
    with pytest.raises(mcsynth.InputError, match="not 16 bits"):
        mcsynth.synthesize(z3.BitVec("EAX'", 16) == z3.BitVec("EBX", 16))


@pytest.mark.parametrize("part", ["R8D", "R10D"])
def test_a_part_of_another_targets_register_is_no_symbol(part):
    before, after = mcsynth.variables("x64")
    spec = z3.Extract(7, 0, getattr(before, part)) == after.AL
    assert mcsynth.verify(spec, f"mov al, {part[:-1]}b").isa == "x64"


def test_a_result_is_code_for_its_own_target():
    result = mcsynth.optimize("mov eax, ebx", isa="x64", timeout=0)
    assert str(result) == "mov eax, ebx"
    assert mcsynth.lift(result).isa == "x64"
    assert mcsynth.verify(result.asm, bytearray(b"\x89\xd8"))


@pytest.mark.parametrize("option", [{"count": 1.5}, {"timeout": "1"}, {"max_bytes": -1}])
def test_a_limit_must_be_a_number(option):
    with pytest.raises(mcsynth.InputError, match="number of at least"):
        mcsynth.synthesize(COPY, **option)


def test_a_cost_function_must_return_a_number():
    with pytest.raises(TypeError, match="must return a number"):
        mcsynth.synthesize(COPY, cost=lambda program: None)


def test_every_public_name_exists():
    assert all(getattr(mcsynth, name).__name__ == name for name in mcsynth.__all__)


def test_a_return_implies_the_usual_abi():
    assert mcsynth.verify("mov ecx, 1; xor eax, eax; ret", "mov eax, 0; ret")
    assert not mcsynth.verify("mov ecx, 1; xor eax, eax", "mov eax, 0; ret")
    assert not mcsynth.verify("mov eax, 1; ret", "mov eax, 1; mov ebx, 1; ret")


@pytest.mark.parametrize(
    ("isa", "function", "one_word"),
    [
        ("ia32", "mov eax, [esp+4]; mul eax; ret", "mov eax, [esp+4]; imul eax, eax; ret"),
        ("ia32", "mov edx, ebx; mov eax, edx; ret", "mov eax, ebx; ret"),
        ("x64", "mov rax, rdi; ret", "mov rdx, rdi; mov rax, rdx; ret"),
        ("ppc32", "xori r4, r4, 1; blr", "blr"),
    ],
)
def test_a_result_of_two_words_is_kept_unless_the_options_free_it(isa, function, one_word):
    refusal = mcsynth.verify(function, one_word, isa=isa)
    assert refusal.status == "refuted" and "may include" in refusal.assumed
    target = refusal.candidate.isa
    first, second = (at.name for at in target.convention().results[:2])
    for option in {"abi": target.convention().name}, {"live_out": first}, {"scratch": second}:
        assert mcsynth.verify(function, one_word, isa=isa, **option)


def test_a_function_that_cannot_return_two_words_may_clobber_the_second():
    assert mcsynth.verify("mov eax, ebx; sar eax, 31; ret", "mov eax, ebx; cdq; mov eax, edx; ret")
    assert mcsynth.verify(
        "mov edx, [esp+4]; inc byte ptr [edx]; ret", "mov ecx, [esp+4]; inc byte ptr [ecx]; ret"
    )


def test_live_out_beside_an_abi_adds_to_what_the_abi_preserves():
    assert not mcsynth.verify("mov edx, 1; ret", "ret", live_out="edx")
    assert not mcsynth.verify("mov ebx, 1; ret", "ret", live_out="edx")
    assert mcsynth.verify("mov ecx, 1; ret", "ret", live_out="edx")


def test_an_abi_drops_no_assertion():
    assert mcsynth.verify(COPY, "mov eax, ebx; xor ecx, ecx", abi="cdecl")
    assert not mcsynth.verify("(assert (= |ECX'| EBX))", "xor ecx, ecx", abi="cdecl")


@pytest.mark.parametrize(
    ("code", "options", "isa"),
    [
        ("inc eax", {}, "ia32"),
        ("lea eax, [rdi+1]", {}, "x64"),
        ("addi r3, r3, 1", {}, "ppc32"),
        ("inc eax", {"abi": "sysv"}, "x64"),
        (b"\xff\xc0", {"live_out": "rax"}, "x64"),
    ],
)
def test_the_target_is_inferred(code, options, isa):
    assert mcsynth.lift(code, **options).isa == isa


def test_the_error_is_that_of_the_target_that_reads_furthest():
    with pytest.raises(mcsynth.InputError) as error:
        mcsynth.lift("inc rax\nfrob rax")
    assert error.value.line == 2


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="did you mean scratch"):
        mcsynth.synthesize(COPY, scrach="flags")
