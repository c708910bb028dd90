"""Patches that call functions, add data and link object files."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from program.building import MODES, tool

from mcsynth import InputError
from mcsynth.patching.elf import ElfFile

both = pytest.mark.parametrize("isa", ["ia32", "x64"])
all_kinds = pytest.mark.parametrize("kind", ["pie", "fixed"])
STRIPS = ["strip", "llvm-strip", "eu-strip"]


@pytest.fixture
def linked(tmp_path):
    """An object file compiled from the given text."""

    def linked(text, isa="x64", *flags, name="hook.c"):
        (source := tmp_path / name).write_text(text)
        tool("gcc", MODES[isa], "-O2", *flags, "-c", source, "-o", source.with_suffix(".o"))
        return source.with_suffix(".o")

    return linked


def test_one_command_logs_each_open_of_cat(tmp_path):
    (first := tmp_path / "a").write_text("one\n")
    cat, new = shutil.copy("/usr/bin/cat", tmp_path), tmp_path / "logging"
    snippet = "mov rdx, rdi; mov edi, 2; lea rsi, [format]; xor eax, eax; call dprintf"
    words = ["patch", cat, "--match", "call open", "--before", snippet, "-o", new]
    tool(sys.executable, "-m", "mcsynth", *words, "--string", r"format=open\x20%s\n")
    done = subprocess.run([new, first, first], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("one\none\n", f"open {first}\n" * 2)


@both
@all_kinds
def test_a_new_import_is_called_with_a_string_and_a_counter(compiled, isa, kind):
    snippet = {
        "ia32": "push [count]; push offset format; push 1; call dprintf; add esp, 12",
        "x64": "mov edi, 1; mov esi, offset format; mov edx, [count]; mov al, 0; call dprintf",
    }[isa]
    program = compiled(isa, kind).stripped()
    program = program.patch(
        match="call malloc",
        before=f"inc dword ptr [count]; {snippet}",
        data={"count": 4},
        strings={"format": "%d,"},
    )
    for each in program, *map(program.stripped, STRIPS):
        assert each.run(5, 2) == "1,2,3,15 2 1 0"


HOOK = """#include <stdio.h>
#include <string.h>
extern int calls;
static const char *words[] = {"zero", "one", "two"};
int total = 100, zeroed[2000];
void hook(int a, int b) {
    const char *volatile word = words[b % 3];
    total += a + zeroed[1999]++;
    fprintf(stdout, "%s %d %d,", word, (int)strlen(word), total);
    calls++;
}"""


@pytest.mark.parametrize(
    ("isa", "kind", "more", "flag"),
    [
        ("x64", "pie", (), "-fPIC"),
        ("x64", "fixed", (), "-fno-pic"),
        ("ia32", "pie", (), "-fPIC"),
        ("ia32", "fixed", (), "-fPIC"),
        ("ia32", "fixed", ("-static",), "-fno-pic"),
        ("x64", "", ("-static-pie",), "-fPIE"),
    ],
)
def test_a_linked_function_gets_the_arguments_of_the_patched_one(
    compiled, linked, isa, kind, more, flag
):
    text = HOOK.replace("fprintf(stdout, ", "printf(") if flag != "-fPIC" else HOOK
    hook = linked(text, isa, flag)
    program = compiled(isa, kind, *more).patch(at="divide", before="call hook", link=hook)
    assert program.run(5, 2) == program.stripped().run(5, 2) == "two 3 105,15 2 1 1"


def test_a_later_patch_finds_what_an_earlier_one_added(compiled, linked):
    first = compiled("x64").patch(
        at="divide", before="call hook", link=linked(HOOK, "x64", "-fPIC")
    )
    second = first.patch(at="lookup", before="inc dword ptr [total]; mov esi, 1; call hook")
    assert second.run(5, 2) == "one 3 106,two 3 112,15 2 1 2"
    third = second.patch(at="sign", before="inc dword ptr [calls]")
    assert third.stripped().run(5, 2) == "one 3 106,two 3 112,15 2 1 3"


def has_feature(name):
    return name in Path("/proc/cpuinfo").read_text().split()


# Each sets some state before `site`, and returns 7 if it is still there.
KEPT = {
    "flags": "mov eax, 7; stc; std; site: nop dword ptr [eax+eax+9]; pushf; cld; pop $cx; "
    "not ecx; and ecx, 0x401; add eax, ecx",
    "registers": "mov eax, 1; mov ecx, 2; mov edx, 4; site: add eax, ecx; add eax, edx; nop",
    "sse2": "mov eax, 7; movd xmm0, eax; movd xmm7, eax; site: pand xmm0, xmm7; movd eax, xmm0",
    "fpu": "mov dword ptr [$sp-4], 7; "
    + "fild dword ptr [$sp-4]; " * 8
    + "site: fistp dword ptr [$sp-4]; mov eax, [$sp-4]",
    "avx2": "mov eax, 7; vmovd xmm3, eax; vpbroadcastd ymm3, xmm3; "
    "site: vextracti128 xmm0, ymm3, 1; vmovd eax, xmm0",
    "avx512f": "mov eax, 7; vpbroadcastd zmm3, eax; kmovw k1, eax; "
    "site: vextracti32x4 xmm0, zmm3, 3; vmovd eax, xmm0; kmovw ecx, k1; and eax, ecx",
}
SPOILS = {"avx2": "vzeroall", "avx512f": "vzeroall; kxorw k1, k1, k1"}


@both
@pytest.mark.parametrize("state", KEPT)
def test_all_state_is_kept_and_the_stack_is_aligned(assembled, isa, state):
    if state in SPOILS and not has_feature(state):
        pytest.skip(f"this processor has no {state}")
    word = {"ia32": 4, "x64": 8}[isa]
    callee = (
        f"movaps xmm0, [$sp+{word}]; pushf; pop $ax; test ah, 4; jz 1f; ud2; 1: "
        "fld1; fstp st(0); fnstsw ax; test al, 0x40; jz 2f; ud2; 2: "
        f"pxor xmm0, xmm0; pxor xmm7, xmm7; {SPOILS.get(state, 'nop')}; "
        "xor eax, eax; xor ecx, ecx; xor edx, edx; ret"
    )
    body = f"jmp 3f; g: {callee}; 3: {KEPT[state]}; ret".replace("$", "er"[isa == "x64"])
    if isa == "x64":
        body = body.replace("[eax+eax", "[rax+rax")
    program = assembled(isa, body)
    patched = program.patch(at="site", before="call g")
    assert program.run() == patched.run() == 7
    if state not in SPOILS:  # again, as on a processor without XSAVE
        data = bytearray(patched.path.read_bytes())
        [note] = ElfFile(bytes(data), 8 * word).named(".data.mcsynth")
        data[note.offset] = 1
        patched.path.write_bytes(data)
        assert patched.run() == 7


ADDS = "jmp 1f; g: lea eax, [rdi+100]; xor edi, edi; ret; 1: mov eax, 1; mov edi, 2; "
ADDS += "mov qword ptr [rsp-8], 4; site: add eax, edi; add eax, [rsp-8]; ret"


@pytest.mark.parametrize(
    ("snippet", "status"),
    [
        ("mov edi, 9; call g", 7),  # an argument is only borrowed
        ("push rdi; mov edi, 9; call g; pop rdi", 7),
        ("call g; inc edi", 8),
        ("call g; mov eax, eax", 108),
        ("call g; mov edi, eax; call g; mov [rsp-8], eax", 205),
        ("call g; cmp eax, 102; je next; mov eax, 50", 7),
        ("call g; cmp eax, 102; jne 1f; mov eax, 50; 1: inc edi", 57),
        ("cmp edi, 2; jne 1f; mov eax, 33; ret; 1: call g; jmp next", 33),
        ("call g; test eax, eax; jz next; ret", 102),
        ("push 6; lea rdi, [rsp]; call g; pop rdi", 11),
    ],
)
def test_what_is_written_after_the_last_call_stays(assembled, snippet, status):
    assert assembled("x64", ADDS).patch(at="site", before=snippet).run() == status


REPLACED = """#include <stdio.h>
#include <stdlib.h>
#define APART __attribute__((noipa))
APART double sum(int a, int b, int c, int d, int e, int f, int g, double x) { return a + g + x; }
APART double other(int a, int b, int c, int d, int e, int f, int g, double x) { return g * x; }
int main(void) { printf("%.1f", sum(1, 2, 3, 4, 5, 6, 7, 0.5)); }"""


@both
@pytest.mark.parametrize("site", [{"match": "call sum"}, {"at": "sum"}])
def test_a_callee_takes_over_the_arguments_and_results_of_what_it_replaces(written, isa, site):
    assert written(REPLACED, isa).patch(**site, instead="call other").run() == "3.5"


def test_a_snippet_returns_what_its_callee_returns(written):
    assert written(REPLACED).patch(at="sum", before="call other; ret").run() == "3.5"


def test_a_register_that_the_replaced_callee_left_alone_is_kept(assembled):
    body = "mov edx, 40; site: call g; add eax, edx; ret"
    program = assembled("x64", body, g="mov eax, 1; ret", h="xor edx, edx; mov eax, 2; ret")
    assert program.patch(at="site", instead="call h").run() == 42


@both
def test_an_exception_leaves_a_linked_function(compiled, linked, isa):
    hook = linked(
        'extern "C" void hook(int kind) { try { throw 1; } catch (int) {} throw 41 + kind; }',
        isa,
        "-fPIC",
        name="hook.cpp",
    )
    program = compiled(isa, "pie", "-std=c++14", source="throwing.cpp")
    program = program.patch(match="call thrower", before="call hook", link=hook)
    assert program.run() == "cleaned\nint 41\ncleaned\nint 42\ncleaned\nint 43"


@pytest.mark.parametrize(
    ("isa", "kind", "more"),
    [("x64", "pie", ()), ("ia32", "pie", ()), ("ia32", "fixed", ()), ("x64", "", ("-static",))],
)
def test_a_patch_aborts_from_any_stack_level(compiled, isa, kind, more):
    index = {"ia32": "dword ptr [esp+4]", "x64": "edi"}[isa]
    program = compiled(isa, kind, *more).patch(at="lookup", before=f"cmp {index}, 6; je abort")
    assert (program.run(5, 2), program.run(6, 2)) == ("15 2 1 0", -signal.SIGABRT)
    assert compiled(isa, kind, *more).patch(at="run+2", before="jmp abort").run(5, 2) < 0


def test_the_stack_is_aligned_for_abort(assembled):
    body = "push rax; .cfi_def_cfa_offset 16; site: mov eax, 1; pop rcx; .cfi_def_cfa_offset 8; ret"
    program = assembled("x64", body, abort="mov edi, esp; and edi, 15; mov eax, 60; syscall; hlt")
    for site in "f", "site":
        assert program.patch(at=site, before="jmp abort").run() == 8


def test_a_spec_names_added_data_and_abort(compiled):
    spec = """(define-fun seen () (_ BitVec 32) (load32 Mem count))
    (assert (= |Mem'| (store32 Mem count (bvadd seen #x00000001))))
    (assert (= |RIP'| (ite (= seen #x00000002) abort next)))"""
    program = compiled("x64").patch(match="call malloc", before=spec, data="count:4")
    assert program.run(5, 2) == -signal.SIGABRT
    assert program.result.data == {"count": program.address("count")}


def test_a_new_import_has_the_version_that_a_linker_gives_it(compiled):
    """The oldest `realpath` rejects a null buffer."""
    snippet = "lea rdi, [root]; xor esi, esi; call realpath; mov rdi, rax; call puts"
    program = compiled("x64").patch(at="divide", before=snippet, strings={"root": "/./"})
    assert program.run(5, 2) == "/\n15 2 1 0"


def test_an_imported_variable_is_read_through_a_slot(compiled):
    snippet = "mov edi, 0x21; mov rsi, [stdout]; call fputc"
    assert compiled("x64").patch(at="divide", before=snippet).run(5, 2) == "!15 2 1 0"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"before": "call no_such_function"}, "there is no symbol 'no_such_function'"),
        ({"before": "call stdout"}, "no function"),
        ({"before": "call rax"}, "indirect"),
        ({"before": "call 1f; 1: nop"}, "its own labels"),
        ({"before": "call divide+1"}, "no instruction starts"),
        ({"before": "and rsp, -16; call fail"}, "aligns the stack by itself"),
        ({"before": "push rax; call fail"}, "8 bytes less"),
        ({"before": "mov rdi, rsp; call fail"}, "with lea"),
        ({"before": "inc dword ptr [index]"}, "cannot write"),
        ({"data": "calls:4"}, "calls is taken"),
        ({"data": "rax:4"}, "a register"),
        ({"data": "n"}, "give n a size"),
        ({"data": ["n:1", "n:2"]}, "twice"),
        ({"data": {"n": 1 << 40}}, "at most"),
        ({"data": {"n": 4}, "before": "mov [n+4096], eax"}, "cannot write"),
        ({"strings": {"s": "text"}, "before": "inc byte ptr [s]"}, "cannot write"),
        ({"link": __file__}, "takes an object file"),
    ],
)
def test_a_bad_call_or_addition_is_refused(compiled, arguments, reason):
    with pytest.raises(InputError, match=reason):
        compiled("x64").patch(**{"at": "divide", "before": "nop"} | arguments)


@pytest.mark.parametrize(
    ("text", "isa", "flag", "reason"),
    [
        ("int f(void) { return 1; }", "ia32", "-fPIC", "not for x64"),
        ("__thread int n; int f(void) { return n; }", "x64", "-fPIC", "thread-local"),
        ("int n; __attribute__((constructor)) void f() { n++; }", "x64", "-g", "constructors"),
        ("int n; int *f(void) { return &n; }", "x64", "-fno-pic", "compile it with -fPIC"),
        ("extern int opterr; int f(void) { return opterr; }", "x64", "-fPIE", "with -fPIC"),
        ("int missing(void); int f(void) { return missing(); }", "x64", "-fPIC", "'missing'"),
        ("int f(void) { return 1; }", "x64", "-flto", "-flto"),
        ("int sign(void) { return 1; }", "x64", "-fPIC", "sign is taken"),
    ],
)
def test_an_object_that_cannot_be_linked_is_refused(compiled, linked, text, isa, flag, reason):
    with pytest.raises(InputError, match=reason):
        compiled("x64").patch(at="divide", before="nop", link=linked(text, isa, flag))


def test_the_command_links_and_reports_where_data_lies(compiled, linked, tmp_path):
    hook, new = linked("void hook(int *n, int *out) { *out = ++*n + 4; }"), tmp_path / "new"
    words = ["patch", compiled("x64").path, "--at", "divide", "--link", hook, "--data", "n:4"]
    words += ["--before", "lea rdi, [n]; lea rsi, [calls]; call hook", "-o", new, "--json"]
    record = json.loads(tool(sys.executable, "-m", "mcsynth", *words))
    assert tool(new, 5, 2) == "15 2 1 5\n"
    assert f"{record['data']['n']:016x} B n" in tool("nm", new)


@pytest.mark.parametrize("status", ["errno", "0"])
def test_a_call_in_a_program_that_reads_errno_gets_a_caution(written, status):
    text = f"#include <errno.h>\nint close(int); int main() {{ close(-1); return {status}; }}"
    [edit] = written(text).patch(match="call close", after="call getpid").result.edits
    assert any("errno" in each for each in edit.cautions) == (status == "errno")
