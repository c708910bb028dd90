"""AArch64 functions and files link in place of the originals, and run alike under qemu."""

from pathlib import Path

import pytest
from unit.test_linking import reprint

import mcsynth
from mcsynth.api.sources import Source

CLANG = "clang --target=aarch64-linux-gnu -w"


def function(statements):
    lines = f".globl f; .type f, @function; f:; {statements}; .size f, .-f".split("; ")
    return Source("f.s", "".join(f"{line}\n" for line in lines).encode())


@pytest.fixture
def output(tool):
    """Links some files, and gives what the program prints."""

    def output(files, compiler=CLANG):
        tool(f"{compiler} {files} -o program")
        return tool("qemu-aarch64 -L /usr/aarch64-linux-gnu program")

    return output


@pytest.mark.parametrize(
    ("flags", "sources", "given"),
    [
        ("-O2 -fPIC -fstack-protector-strong", "features.c driver.c", "old.s"),
        ("-Os -fPIC -mbranch-protection=standard", "aapcs64.c", "old.o"),
    ],
)
def test_printed_functions_run_alike(tool, output, flags, sources, given):
    first, *others = sources.split()
    tool(f"{CLANG} {flags} {'-S' if given == 'old.s' else '-c'} {first} -o {given}")
    reprint(given, "file" if given == "old.s" else "whole")
    assert output(" ".join(["new.s", *others])) == output(" ".join([given, *others]))


def test_exceptions_reach_the_same_handlers(tool, output):
    compiler = CLANG.replace("clang", "clang++")
    tool(f"{compiler} -O2 -mbranch-protection=standard -S throwing.cc -o old.s")
    reprint("old.s")
    assert output("new.s", compiler) == output("old.s", compiler)


def test_opt_keeps_the_calling_convention_and_the_frame_records(tool, output):
    tool(f"{CLANG} -O0 -g -S aapcs64.c -o old.s")
    result = mcsynth.optimize("old.s", cost="size", timeout=0, abi="aapcs64")
    assert sum(each.saving > 0 for each in result.functions) > len(result.functions) / 2
    Path("new.s").write_text(result.best.source_text())
    assert output("new.s") == output("old.s")


def saving_link(body):
    return f"stp x19, x30, [sp, -16]!; {body}; ldp x19, x30, [sp], 16; ret"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mov x8, x0; b g", "b g"),
        ("fmov d7, x0; b g", "b g"),
        ("fmov d3, x0; ret", "ret"),
        ("add x0, x0, 1; ret", "add x18, x0, 1; mov x0, x18; ret"),
        ("add x0, x0, 1; ret", "add x30, x0, 1; mov x0, x30; ret"),
        ("fadd d0, d0, d1; ret", "fadd d8, d0, d1; fmov d0, d8; ret"),
        ("ret", "str x0, [sp, -8]; ldr x0, [sp, -8]; ret"),
        ("ret", "str x0, [sp, -8]!; ldr x0, [sp], 8; ret"),
        ("fmov d0, d1; ret", "str d1, [sp, -8]!; ldr d0, [sp], 8; ret"),
        ("mrs x1, s3_3_c2_c4_0; cset w0, ne; ret", "cset w0, ne; mrs x1, s3_3_c2_c4_0; ret"),
        ("mrs x1, s3_3_c2_c4_1; cset w0, ne; ret", "cset w0, ne; mrs x1, s3_3_c2_c4_1; ret"),
        ("ldar w0, [x0]; ret", "ldr w0, [x0]; ret"),
        ("adrp x0, a; add x0, x0, :lo12:a; ret", "adrp x0, b; add x0, x0, :lo12:a; ret"),
        (saving_link("bl g"), "bl g; ret"),
        (
            saving_link("mov x19, x0; bl g; mov x0, x19"),
            saving_link("mov x16, x0; bl g; mov x0, x16"),
        ),
    ],
)
def test_verify_accepts_no_breach_of_the_convention(old, new):
    result = mcsynth.verify(function(old), function(new), isa="aarch64", callee="g=x0,x8,d7")
    assert result.status in ("refuted", "undecided") and "divide" not in result.message


def test_a_guarded_function_must_leave_through_a_register_that_marks_accept():
    old, new = (function(f"hint 34; mov x16, x1; br {each}") for each in ("x16", "x1"))
    with pytest.raises(mcsynth.InputError, match="X16 or X17"):
        mcsynth.verify(old, new, isa="aarch64")


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("mov w1, w0; add w0, w1, 1; ret; dsb sy; isb", "isb"),
        ("mov eax, 0; ret; int3", "int3"),
        ("ldr x3, [x0]; nop; madd x1, x1, x2, x3; mov x0, x1; mov x1, x3; b g", "nop"),
    ],
)
def test_opt_keeps_what_guards_against_the_processor(code, kept):
    is_x86 = "eax" in code
    given = function(f"{'.intel_syntax noprefix; ' * is_x86}{code}")
    result = mcsynth.optimize(given, isa="x64" if is_x86 else "aarch64", cost="size", timeout=0)
    assert kept in result.best.source_text()
