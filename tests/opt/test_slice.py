import json
import subprocess
import sys

import pytest
from generated import assembly, c_function, compare_with_f, compile_c, states
from processor import run

import mcsynth
from mcsynth.machine import find_isa

BOTH = pytest.mark.parametrize("isa", [find_isa("ia32"), find_isa("x64")], ids=str)
SUM_AND_PRODUCT = """
    xor eax, eax
    mov edx, 1
top:
    add eax, ecx
    imul edx, ebx
    dec ecx
    jnz top
"""


def sliced(code, **options):
    return mcsynth.slice(code, timeout=0, **options)


def test_only_the_stack_pointers_update_is_left_of_a_push():
    result = sliced("imul eax, ebx; add eax, 7; push eax; mov ecx, esp", to="ecx")
    assert (result.size, result.instruction_level_size) == (2, 4)
    assert mcsynth.verify("lea esp, [esp-4]; mov ecx, esp", result.best.data, scratch="flags")


def test_a_loop_stays_only_if_the_result_depends_on_it():
    assert not any("edx" in line for line in sliced(SUM_AND_PRODUCT, to="eax").asm)
    assert sliced(SUM_AND_PRODUCT + "inc ebx", to="ebx").asm == ["inc ebx"]


def test_a_store_stays_if_a_later_load_may_read_it():
    text = "mov [edi], ebx; mov eax, [esi]; mov [edi+4], ecx"
    assert [sliced(text, to=names).size for names in ("eax", "memory", "eax, memory")] == [2, 2, 3]


def test_a_frame_that_is_indexed_keeps_its_stores():
    text = "push ebx; push edx; and ecx, 4; mov eax, [esp+ecx]; add esp, 8"
    assert mcsynth.verify(text, sliced(text, to="eax").best.data, live_out="eax")


@pytest.mark.parametrize(
    ("source", "lines", "size"),
    [("ebx", [6], 4), ("ecx", [5, 6, 7, 8], 6), ("eax", [], 0), ("[esi]", [], 0)],
)
def test_a_forward_slice_follows_values_and_decisions(source, lines, size):
    result = sliced(SUM_AND_PRODUCT, source=source, scratch="flags")
    assert (result.affected, result.size) == (tuple(f"line {n}" for n in lines), size)


def test_a_function_saves_only_the_registers_that_its_slice_changes():
    text = "f: push ebx; push esi; mov ebx, [esp+12]; mov esi, [esp+16]; lea eax, [ebx+1]; "
    result = sliced(text + "mov [esi], eax; pop esi; pop ebx; ret", to="eax")
    assert "pop ebx" in result.asm and not any("esi" in line for line in result.asm)


def test_a_branch_around_steps_of_the_stack_pointer_goes():
    text = "f: push edx; mov eax, [esp+8]; jz 1f; push ebx; push ecx; add esp, 8; 1: pop edx; ret"
    result = sliced(text, to="eax")
    assert result.asm == ["mov eax, dword ptr [esp+4]", "ret"] and result.instruction_level_size > 6


@pytest.mark.parametrize(("abi", "restored"), [("sysv", False), ("win64", True)])
def test_a_function_restores_what_its_abi_preserves(abi, restored):
    text = "f: push rsi; lea esi, [rcx+rdx]; lea eax, [rsi+rsi]; pop rsi; ret"
    assert ("pop rsi" in sliced(text, to="eax", abi=abi).asm) == restored


@BOTH
def test_slices_of_generated_snippets_give_the_same_value_on_the_processor(isa):
    tests = states(isa, 10)
    for seed in range(12):
        text, name = assembly(isa, seed, loops=True), ("EAX", "BL", "ESI")[seed % 3]
        old = isa.codec.encode(isa.codec.parse(text, "in.s").program).data
        result, at = sliced(text, to=name, isa=isa.name), isa.by_name[name]
        assert result.size <= result.instruction_level_size <= result.original_size
        endings = run(isa, [(code, state) for state in tests for code in (old, result.best.data)])
        for wanted, got in zip(endings[::2], endings[1::2], strict=True):
            assert not got.signal and not (got.values[at.whole] ^ wanted.values[at.whole]) & at.mask


@BOTH
@pytest.mark.parametrize(("seed", "flags"), [(8, "-O0"), (5, "-O2")])
def test_slices_of_generated_functions_return_the_same(isa, seed, flags, tmp_path):
    (tmp_path / "f.c").write_text(c_function(seed))
    compile_c(isa, tmp_path, "-c", "f.c", flags)
    result = mcsynth.slice(tmp_path / "f.o", function="f", to="eax", timeout=0)
    compare_with_f(isa, tmp_path, result.best.source_lines(), y="n / 3", memory=False)


def test_a_call_that_is_not_needed_goes_with_its_arguments(tmp_path):
    (tmp_path / "f.c").write_text("""
        unsigned f(unsigned x, unsigned y, unsigned *out) { srand(x * y ^ 5); return x - y; }
    """)
    compile_c(isa := find_isa("ia32"), tmp_path, "-c", "f.c", "-O1", "-fno-pic")
    result = sliced(tmp_path / "f.o", function="f", to="eax")
    assert result.size < result.instruction_level_size and "call srand" not in result.asm
    compare_with_f(isa, tmp_path, result.best.source_lines(), y="n", memory=False)
    assert "call srand" in sliced(tmp_path / "f.o", function="f", source="[esp+8]").asm


@pytest.mark.parametrize(
    ("arguments", "status", "asm"),
    [
        (["slice", "--from", "ecx", "--scratch", "flags"], 0, ["inc ecx"]),
        (["specialize", "--known", "eax=4", "--live-out", "eax"], 0, ["mov eax, 5"]),
        (["slice"], 2, None),
    ],
)
def test_the_commands(arguments, status, asm):
    rest = ["-e", "inc eax; inc ecx", "--json", "--timeout", "0"]
    done = subprocess.run([sys.executable, "-m", "mcsynth", *arguments, *rest], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["asm"]) == (status, asm)
