"""What a function may clobber follows from evidence in its code and its file."""

import shutil
import subprocess

import pytest

import mcsynth

LOAD = "mov eax, dword ptr [rcx]\n"
ROTATE = """_TEXT SEGMENT
f PROC
    mov r8d, DWORD PTR [rcx]
    mov r9d, DWORD PTR [rcx+4]
    mov DWORD PTR [rcx], r9d
    mov DWORD PTR [rcx+4], r8d
    ret 0
f ENDP
_TEXT ENDS
"""
FRAME = "sub rsp, 8; mov [rsp], rdi; mov rax, [rsp]; add rsp, 8"
BELOW = "mov [rsp-8], rdi; mov rax, rdi"
CALLED = "f: lea eax, [rdi+1]\n ret\ng: mov ecx, edi\n call f\n add eax, ecx\n ret\n"
THROUGH_ECX = "lea ecx, [rdi+1]; mov eax, ecx; ret"


def build(folder, text, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    (folder / "in.s").write_text(f".intel_syntax noprefix\n{text}")
    subprocess.run(command, cwd=folder, check=True)
    return folder / "out"


def test_a_windows_function_keeps_rsi_and_rdi():
    result = mcsynth.optimize(ROTATE, cost="size", max_cost=12)
    assert result.saving > 0 and "win64" in result.assumed
    assert mcsynth.verify(ROTATE, result, abi="win64")


@pytest.mark.parametrize(
    ("opening", "is_free"),
    [
        ("", False),
        ("push rdi\n mov edi, 1\n mov [rdx], edi\n pop rdi\n", False),
        ("mov r11, rdi\n mov edi, 1\n mov rdi, r11\n", False),
        ("mov [rdx], edi\n", True),
        ("mov [rsp-8], rdi\n", True),
        ("mov edi, 1\n", True),
        (".seh_proc f\n mov [rdx], edi\n", False),
        (".def f; .scl 2; .type 32; .endef\n mov [rdx], edi\n", False),
    ],
)
def test_rsi_is_scratch_only_where_the_code_shows_sysv(opening, is_free):
    old, new = (f"{opening}{LOAD}{more} ret" for more in ("", "mov esi, 0\n"))
    assert mcsynth.verify(old, new).ok == is_free
    assert mcsynth.verify(old, new, abi="sysv")


def test_a_function_of_a_dll_follows_win64(tmp_path):
    text = ".globl f\n.seh_proc f\nf:\n.seh_endprologue\nmov eax, edi\nret\n.seh_endproc\n"
    command = "clang --target=x86_64-windows-msvc -fuse-ld=lld -shared -nostdlib in.s -o out"
    if not shutil.which("lld-link"):
        pytest.skip("needs lld")
    library = build(tmp_path, text, *command.split(), "-Wl,-noentry,-export:f")
    refusal = mcsynth.verify(library, "xchg eax, edi; ret", function="f")
    assert refusal.status == "refuted" and "win64" in refusal.assumed


@pytest.mark.parametrize(
    ("before", "after", "options", "has_red_zone"),
    [
        ("", "", {}, True),
        ("", "", {"abi": "win64"}, False),
        ("", "; ret", {}, False),
        ("", "; ret", {"abi": "sysv"}, True),
        ("mov [rsp-16], rsi; ", "; ret", {}, True),
    ],
)
def test_a_function_gains_no_red_zone(before, after, options, has_red_zone):
    old, new = before + FRAME + after, before + BELOW + after
    options = options | {"scratch": "flags"}
    assert mcsynth.verify(old, new, **options).ok == has_red_zone
    assert mcsynth.verify(mcsynth.lift(old, **options), new).ok == has_red_zone


def test_temporaries_lie_above_the_stack_pointer_on_windows():
    spill = "lea rsp, [rsp-8]; mov [rsp{}], rax; lea rsp, [rsp+8]"
    for abi, distance, other in ("win64", "", "-128"), ("sysv", "-128", ""):
        options = {"isa": "x64", "abi": abi, "stack_scratch": 8}
        assert mcsynth.verify("nop", spill.format(distance), **options)
        assert mcsynth.verify("nop", spill.format(other), **options).status == "refuted"


def test_callers_in_the_same_file_keep_what_the_function_leaves_alone():
    assert mcsynth.verify(CALLED, THROUGH_ECX, function="f").status == "refuted"
    assert mcsynth.verify(CALLED, THROUGH_ECX, function="f", abi="sysv")
    assert mcsynth.verify(CALLED.replace("call f", "call h"), THROUGH_ECX, function="f")


@pytest.mark.parametrize(("callee", "is_free"), [("f", False), (".Lf", False), ("h", True)])
def test_callers_in_an_object_file_count_too(tmp_path, callee, is_free):
    text = CALLED.replace("call f", f"call {callee}").replace("g:", ".size f, .-f\ng:")
    text = f".globl f, g\n.type f, @function\n.type g, @function\n.Lf:\n{text}.size g, .-g\n"
    file = build(tmp_path, text, "as", "--64", "in.s", "-o", "out")
    assert mcsynth.verify(file, THROUGH_ECX, function="f").ok == is_free


def test_a_local_function_may_return_in_any_register():
    thunk = "__x86.get_pc_thunk.cx: mov ecx, [esp]; ret"
    assert mcsynth.optimize(thunk, cost="length", timeout=0.2).instructions == 2


def test_arguments_in_registers_may_pass_through_to_a_wide_result():
    old, new = "xor eax, 1; ret", "mov edx, 1; xor eax, edx; ret"
    assert mcsynth.verify(old, new).status == "refuted"
    assert mcsynth.verify(old, new, abi="cdecl")


@pytest.mark.parametrize(
    ("live_out", "scratch"), [("eax", "eax"), ("eax", "ah"), ("al", "ecx, eax"), ("zf", "flags")]
)
def test_a_result_cannot_be_scratch(live_out, scratch):
    options = {"live_out": live_out, "scratch": scratch}
    for run, given in (
        (mcsynth.optimize, "lea eax, [ebx+1]"),
        (mcsynth.synthesize, "(assert (= EBX' EAX))"),
        (mcsynth.specialize, "lea eax, [ebx+1]"),
    ):
        with pytest.raises(mcsynth.InputError, match="overlap"):
            run(given, **options)
    assert mcsynth.lift("lea eax, [ebx+1]", live_out="al", scratch="ah")


def test_rep_bsf_must_still_work_where_it_runs_as_bsf():
    function = "mov eax, 32; rep bsf eax, edi; ret"
    kept = mcsynth.optimize(function, cost="length", max_cost=1)
    assert kept.status == "undecided" and "--features bmi1" in kept.message
    assert mcsynth.optimize(function, cost="length", max_cost=1, features="bmi1").cost == 1
    assert mcsynth.optimize("nop; rep bsf eax, edi; ret", cost="length", max_cost=1).ok


def test_an_atomic_store_stays_atomic():
    result = mcsynth.optimize("xchg [rdi], esi; ret")
    assert result.ok and not result.saving and "atomic" in result.message
    assert mcsynth.optimize("xchg [rdi], esi; ret", max_cost=1).status == "undecided"


def test_unwind_directives_of_windows_show_x64():
    assert mcsynth.lift(".seh_proc f\nf: mov eax, ecx\nret\n.seh_endproc").isa == "x64"
