import pickle
import re
import subprocess
import sys
from pathlib import Path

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


@pytest.mark.parametrize(
    "text",
    [
        *("89d840", "89 D8 40\n", r"\x89\xd8\x40", r'b"\x89\xd8\x40"', "{0x89, 0xd8,\n 0x40};"),
        "89 d8 ; mov eax, ebx\n40 ; inc eax",
        "unsigned char f[] = {\n  0x89, 0xd8, 0x40\n};\nunsigned int f_len = 3;",
        'char code[] =\n  "\\x89\\xd8"  /* mov */\n  "\\x40";',
    ],
)
def test_hex_as_people_have_it(text):
    assert mcsynth.verify(b"\x89\xd8\x40", text).candidate.hex == "89d840"


@pytest.mark.parametrize("dump", ["00401000 40 40 40", "00000000: 4040  @@", "000000 40\n000001"])
def test_an_address_in_front_of_hex_is_not_taken_for_code(dump):
    with pytest.raises(mcsynth.InputError, match="may be an address"):
        mcsynth.lift(dump)


def test_hex_may_be_grouped_by_instruction():
    assert mcsynth.verify("8b442404 40 c3", "mov eax, [esp+4]; inc eax; ret")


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


@pytest.mark.parametrize(
    "function",
    [
        "f:\n\tendbr64\n\tmovl %ecx, %eax\n\tmovl %ecx, %eax\n\tret",
        "f: endbr64; mov eax, ecx; mov eax, ecx; ret",
        "0000000000001129 <f>:\n 1129:\tf3 0f 1e fa \tendbr64\n 112d:\t89 c8\tmov %ecx,%eax\n"
        " 112f:\t89 c8\tmov %ecx,%eax\n 1131:\tc3\tret",
    ],
)
def test_a_function_keeps_its_landing_mark(function):
    result = mcsynth.optimize(function, cost="length", max_cost=1, max_bytes=8, pad=True)
    assert (result.hex, result.asm[0], result.best.label) == ("f30f1efa89c890c3", "endbr64", "f")
    assert mcsynth.verify(function, result.best.data)
    with pytest.raises(mcsynth.InputError, match="must start with endbr64"):
        mcsynth.verify(function, "mov eax, ecx; ret")


def test_a_landing_mark_counts_in_offsets_and_stands_only_first():
    [record] = mcsynth.optimize("endbr32; inc dword ptr [calls]", timeout=0).records()
    assert record["relocations"][0]["offset"] == 6
    for code in ("inc eax\nendbr32", "inc eax; endbr32", "f30f1efa 8b0510000000"):
        with pytest.raises(mcsynth.InputError, match="endbr"):
            mcsynth.lift(code, isa="x64" if code[0] == "f" else "ia32")


def test_likely_accidents_are_remarked_on():
    assert "no instruction" in mcsynth.lift("").assumed
    assert "no slip for ebx" in mcsynth.lift("mov eax, [exb+4]").assumed
    assert not mcsynth.lift("mov eax, [table+4]").assumed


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
    first, second = target.wide_result.first.name, target.wide_result.second.name
    for option in {"abi": next(iter(target.abis))}, {"live_out": first}, {"scratch": second}:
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


def test_the_manuals_example_runs():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
