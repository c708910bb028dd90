"""Exceptions and backtraces get through code that a patch has moved."""

import pytest

COUNT = "inc dword ptr [calls]"
CAUGHT = "cleaned\nint 41\ncleaned\nchar c\ncleaned\nother {}"


def moving_call(program, **site):
    with pytest.MonkeyPatch.context() as context:
        context.setattr("mcsynth.patching.layout._MOST_NEIGHBOURS", 0)
        patched = program.patch(**site, before=COUNT)
    for edit in patched.result.edits:
        assert [row.asm.split()[0] for row in edit.old] == ["call"]
    return patched


@pytest.mark.parametrize(
    ("isa", "kind", "compiler", "more"),
    [
        ("x64", "pie", "g++", ()),
        ("ia32", "pie", "g++", ()),
        ("ia32", "fixed", "g++", ()),
        ("x64", "fixed", "clang++", ("-fuse-ld=lld", "-Dnoipa=noinline")),
    ],
)
def test_exceptions_get_through_calls_that_moved(compiled, isa, kind, compiler, more):
    program = compiled(isa, kind, "-std=c++14", *more, source="throwing.cpp", compiler=compiler)
    program = moving_call(program, match=["call thrower", "call middle", "call specified"])
    assert program.run() == program.stripped().run() == CAUGHT.format(9)
    calls = [row for edit in program.result.edits for row in edit.added if "call" in row.asm]
    again = moving_call(program, at=[row.address for row in calls if row.hex != "e800000000"])
    assert again.run() == CAUGHT.format(18)


def test_an_exception_still_ends_the_program_in_a_function_that_must_not_throw(written):
    text = """int calls;
    extern "C" __attribute__((noipa)) void thrower() { throw 1; }
    __attribute__((noipa)) int sealed() noexcept { thrower(); return calls; }
    int (*volatile pointer)() = sealed;
    int main() { try { return pointer(); } catch (int) { return 3; } }"""
    program = written(text, suffix=".cpp")
    assert moving_call(program, match="call thrower").run() == program.run() < 0


@pytest.mark.parametrize("isa", ["ia32", "x64"])
def test_a_call_that_moved_adds_no_frame(written, isa):
    """libgcc pops one entry of the shadow stack for each frame that it passes."""
    text = "#include <execinfo.h>\nint calls; int main() { void *f[16]; return backtrace(f, 16); }"
    program = written(text, isa)
    assert moving_call(program, match="call backtrace").run() == program.run() > 2


def test_a_fault_in_a_patch_unwinds_past_what_the_patch_pushed(written):
    text = """#include <execinfo.h>
    #include <signal.h>
    #include <unistd.h>
    void handler(int number) { void *frames[16]; _exit(backtrace(frames, 16)); }
    __attribute__((noipa)) int get(int *p) { return *p + 1000; }
    int main() { signal(SIGSEGV, handler); return get(0) + 1; }"""
    program = written(text)
    patched = program.patch(at="get", before="push rbx; mov ebx, [rdi]; pop rbx")
    assert patched.run() == program.run() > 4
