"""What is known by its address stays there, and names mean what the program means by them."""

import re

import pytest
from program.building import tool

from mcsynth import InputError

COUNT = "inc dword ptr [calls]"
MARKS = {"ia32": bytes.fromhex("f30f1efb"), "x64": bytes.fromhex("f30f1efa")}
both = pytest.mark.parametrize("isa", ["ia32", "x64"])
SMALL = """#include <stdio.h>
int calls;
__attribute__((noinline)) int id(int x) { return x; }
__attribute__((noinline)) int big(int x) { return x * 1000 + 77; }
int (*volatile first)(int) = id, (*volatile second)(int) = big;
int main(void) { int sum = first(4) + second(0); printf("%d %d", sum, calls); }
"""


@both
def test_a_landing_mark_stays_first_in_a_function_shorter_than_a_jump(written, isa):
    program = written(SMALL, isa, "pie", "-fcf-protection=full")
    patched = program.patch(at="id", before=COUNT)
    assert (patched.code("id", 4), patched.run()) == (MARKS[isa], "81 1")


def test_a_landing_mark_does_not_give_way_to_a_jump(assembled):
    program = assembled("x64", "endbr64; 1: dec eax; jnz 1b; ret")
    with pytest.raises(InputError, match="need this mark"):
        program.patch(at="f", before="mov eax, 1")


def test_a_call_that_returns_twice_takes_its_landing_mark_along(assembled):
    program = assembled("x64", "site: call g; endbr64; ret; g: mov eax, 4; ret")
    patched = program.patch(at="site", after="inc eax")
    assert [row.asm.split()[0] for row in patched.result.edits[0].added[:2]] == ["call", "endbr64"]
    assert patched.run() == 5


PROBED = """#include <stdio.h>
#include <sys/sdt.h>
int calls;
__attribute__((noinline)) int f(int x) { x += 3; DTRACE_PROBE1(app, hit, x); return x * x * 7; }
int main(int count, char **words) { printf("result %d", f(count)); }
"""


def test_a_debugger_stops_at_a_probe_beside_a_patch(written):
    patched = written(PROBED).patch(at="f", before=COUNT)
    commands = ["break -probe-stap app:hit", "run", "print $_probe_arg0", "continue"]
    shown = tool("gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), patched.path)
    assert "$1 = 4" in shown and "result 112" in shown


def test_a_probe_is_never_overwritten_and_its_arguments_are_no_scratch(written):
    program = written(PROBED)
    probe = int(re.search(r"Location: (\w+)", tool("readelf", "-n", program.path))[1], 16)
    with pytest.raises(InputError, match="stapsdt"):
        program.patch(at=probe, instead="inc eax")
    patched = program.patch(at=probe, after=COUNT)
    assert (patched.code(probe, 1), patched.run()) == (b"\x90", "result 112")
    assert all(name.endswith("F") for name in patched.result.edits[0].scratch)


@pytest.mark.parametrize(
    ("isa", "kind", "compiler", "flags", "size"),
    [
        ("x64", "pie", "gcc", ["-fpatchable-function-entry=5"], 5),
        ("ia32", "fixed", "gcc", ["-fpatchable-function-entry=5"], 5),
        ("x64", "pie", "clang", ["-fpatchable-function-entry=7,2", "-fuse-ld=lld"], 5),
        ("x64", "pie", "clang", ["-fpatchable-function-entry=7,2", "-fcf-protection"], 9),
        ("x64", "fixed", "gcc", ["-p", "-mfentry", "-mrecord-mcount"], 5),
        ("x64", "fixed", "gcc", ["-p", "-mfentry", "-mrecord-mcount", "-mnop-mcount"], 5),
    ],
)
def test_a_patch_goes_after_a_hook_for_tracers(written, tmp_path, isa, kind, compiler, flags, size):
    program = written(SMALL, isa, kind, *flags, compiler=compiler)
    for change, output in ({"before": COUNT}, "81 1"), ({"instead": "mov eax, 1"}, "5 0"):
        patched = program.patch(at="big", **change)
        assert patched.code("big", size) == program.code("big", size)
        assert patched.run(GMON_OUT_PREFIX=str(tmp_path / "profile")) == output


def test_the_sleds_of_xray_stay(written, tmp_path):
    (source := tmp_path / "traced.c").write_text(SMALL)
    flags = "-O2", "-fPIE", "-fxray-instrument", "-fxray-instruction-threshold=1"
    tool("clang", *flags, "-c", source, "-o", traced := tmp_path / "traced.o")
    program = written("", "x64", "pie", traced)
    old = program.code("big", 40)
    leaving = old.index(b"\xc3")
    for when in "before", "after":
        patched = program.patch(at="big", **{when: COUNT})
        new = patched.code("big", 40)
        assert (new[:11], new[leaving:], patched.run()) == (old[:11], old[leaving:], "81 1")


RESTARTABLE = (
    "outside: mov eax, 1; arming: mov [rip+cell], eax; start: add eax, 0x100; "
    "inside: add eax, 0x101; done: add eax, 0x102; ret; "
    ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053; failed: jmp outside; "
    ".data; .balign 32; .long 0, 0; .quad start, done - start, failed; .text"
)


def test_nothing_in_a_restartable_sequence_moves(assembled):
    program = assembled("x64", RESTARTABLE)
    for site, when in ("arming", "after"), ("start", "before"), ("inside", "instead"):
        with pytest.raises(InputError, match="restartable sequence"):
            program.patch(at=site, **{when: "inc eax"})
    assert program.patch(at="done", before="inc eax").run() == 5


@pytest.mark.parametrize("entry", [".quad site", ".long site - ."])
def test_an_instruction_that_an_unknown_table_lists_stays(assembled, entry):
    body = (
        f'mov eax, 1; site: add eax, 0x102; ret; .section fixups, "aw"; .balign 8; {entry}; .text'
    )
    with pytest.raises(InputError, match="an entry of fixups"):
        assembled("x64", body).patch(at="site", instead="inc eax")


@pytest.mark.parametrize("entry", [".quad back", ".long back - ."])
def test_a_call_whose_return_address_is_in_a_table_does_not_move(assembled, entry):
    """OCaml's frame tables have both forms, and lie among other data."""
    body = f"site: call g; back: ret; g: mov eax, 1; ret; .data; .balign 8; {entry}; .text"
    with pytest.raises(InputError, match="holds its return address"):
        assembled("x64", body).patch(at="site", before="inc ecx")


def test_a_split_stack_still_grows(written):
    text = """#include <stdio.h>
    int calls;
    __attribute__((noipa)) int deep(int n) {
        volatile char room[4000]; room[0] = 1; return n ? deep(n - 1) + room[0] : 0;
    }
    int main(void) { printf("%d", deep(5000)); }"""
    program = written(text, "x64", "fixed", "-fsplit-stack", "-fuse-ld=gold")
    listing = tool("objdump", "--disassemble=deep", program.path)
    [call] = re.findall(r"(\w+):.*call.*<__morestack>", listing)
    for each in program, program.stripped():
        with pytest.raises(InputError, match="returns past its return"):
            each.patch(at=call, after="inc r11")
        assert each.patch(at=call, before="xchg r10, r11; xchg r10, r11").run() == "5000"


COUNTER = "int calls, unused; int get(int x) { return x * 1000 + calls; }"
BUMP = "(assert (= |Mem'| (store32 Mem calls (bvadd (load32 Mem calls) #x00000001))))"


@both
@pytest.mark.parametrize("change", [COUNT, BUMP, "push 1; pop ecx; add [calls], ecx"])
def test_a_library_changes_the_copy_of_its_variable_that_counts(written, tmp_path, isa, change):
    library = written(COUNTER, isa, "", "-shared", "-fPIC", "-Wl,-soname,libcounter.so")
    text = "extern int calls; int get(int); int main() { int x = get(0); return x + 10 * calls; }"
    user = written(text, isa, "fixed", library.path)
    assert "COPY" in tool("readelf", "-r", user.path)
    change = change.replace("pop ecx", "pop rcx") if isa == "x64" else change
    library.patch(at="get", before=change).path.replace(tmp_path / "libcounter.so")
    assert user.run(LD_LIBRARY_PATH=str(tmp_path)) == 11


def test_a_variable_that_the_library_never_uses_gets_a_slot(written, tmp_path):
    library = written(COUNTER, "x64", "", "-shared", "-fPIC", "-Wl,-soname,libcounter.so")
    text = "extern int unused; int get(int); int main() { get(0); return unused; }"
    user = written(text, "x64", "fixed", library.path)
    library.patch(at="get", before="inc dword ptr [unused]").path.replace(
        tmp_path / "libcounter.so"
    )
    assert user.run(LD_LIBRARY_PATH=str(tmp_path)) == 1


def test_another_library_s_abort_needs_a_caller(written):
    library = written("void abort(void) {}", "x64", "", "-shared", "-fPIC", "-fno-builtin")
    text = "void abort(void); int rand(void); int main() { abort(); return rand() & 0; }"
    program = written(text, "x64", "pie", "-fno-builtin", library.path)
    with pytest.raises(InputError, match="a return address on the stack"):
        program.patch(match="call rand", before="push rax; jmp abort")
