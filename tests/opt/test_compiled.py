"""Ordinary C functions, specialized and sliced, run on the processor beside the originals."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from generated import compile_c

import mcsynth
from mcsynth.machine import find_isa

HERE = Path(__file__).parent
FUNCTIONS = re.findall(r"^(NARROW|WIDE)\((\w+)\)", (HERE / "functions.c").read_text(), re.M)


@pytest.mark.parametrize(
    ("target", "flags", "refused"),
    [
        ("ia32", "-Os -fno-pic", "sliced_foreign_pointer"),
        ("x64", "-O2 -msse2 -fstack-protector-all", "sliced_foreign_pointer"),
        ("ia32", "-O0 -fPIC", "sliced_foreign_pointer"),
        ("x64", "-O2 -fno-pic", "sliced_foreign_pointer"),
    ],
)
def test_they_link_in_place_and_do_the_same(target, flags, refused, tmp_path):
    isa, lines, pairs, refusals = find_isa(target), [], [], []
    compile_c(isa, tmp_path, "-m80387", *flags.split(), "-c", HERE / "functions.c")
    known, given = {"ia32": "[esp+8]=3", "x64": "esi=3"}[target], tmp_path / "functions.o"
    for kind, name in FUNCTIONS:
        results = "rax" if target == "x64" else "eax, edx" if kind == "WIDE" else "eax"
        for label, rebuild, options in [
            (f"special_{name}", mcsynth.specialize, {"known": known}),
            (f"sliced_{name}", mcsynth.slice, {"to": results}),
        ]:
            try:
                result = rebuild(given, function=name, timeout=0, **options)
            except mcsynth.InputError:
                refusals.append(label)
                continue
            syntax = "att" if "to" in options else "intel"
            lines += [".att_syntax", *replace(result.best, label=label).source_lines(syntax)]
            c_type = "unsigned long long" if kind == "WIDE" else "u"
            pairs.append(f"COMPARE({c_type}, {name}, {label}, {int('to' in options)})")
    assert refusals == refused.split()
    (tmp_path / "new.s").write_text("\n".join(lines) + "\n")
    (tmp_path / "pairs.h").write_text("\n".join(pairs))
    strict = "-Wl,--warn-execstack,--fatal-warnings"
    compile_c(
        isa, tmp_path, strict, "-no-pie", "-I.", HERE / "compare.c", given, "new.s", "-o", "compare"
    )
    done = subprocess.run([tmp_path / "compare"], capture_output=True, text=True, timeout=20)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_library_reaches_its_own_symbols_through_its_tables(tmp_path):
    compile_c(find_isa("x64"), tmp_path, "-O1", "-m80387", "-shared", "-fPIC", HERE / "functions.c")
    text = {
        name: "\n".join(mcsynth.specialize(tmp_path / "a.out", function=name, timeout=0).asm)
        for name in ("before_table", "callee_is_kept")
    }
    assert "rip+grid" in text["before_table"] and "call counted" in text["callee_is_kept"]


def test_what_the_loader_copies_from_a_library_is_not_taken_for_zero(tmp_path):
    (tmp_path / "a.c").write_text("""
        #include <netinet/in.h>
        int main(void) { return in6addr_loopback.s6_addr[15]; }
    """)
    compile_c(find_isa("x64"), tmp_path, "-O1", "a.c")
    result = mcsynth.specialize(tmp_path / "a.out", function="main", timeout=0)
    assert "in6addr_loopback+0xf" in result.asm[0]


def test_a_landing_mark_and_a_return_that_pops_stay(tmp_path):
    (tmp_path / "a.c").write_text("__attribute__((stdcall)) int f(int a, int b) { return a * b; }")
    compile_c(find_isa("ia32"), tmp_path, "-O1", "-fcf-protection", "-c", "a.c")
    result = mcsynth.specialize(tmp_path / "a.o", "[esp+8]=3", function="f", timeout=0)
    assert (result.asm[0], result.asm[-1]) == ("endbr32", "ret 8")


def test_a_callee_that_pops_on_one_path_only_is_not_overlooked(tmp_path):
    (tmp_path / "a.s").write_text("""
        .intel_syntax noprefix; .type f, @function
        f:  inc dword ptr [esp+8]; jle 1f
            push 7; call pops_four; add eax, [esp+8]
        1:  ret
    """)
    compile_c(find_isa("ia32"), tmp_path, "-c", "a.s")
    with pytest.raises(mcsynth.InputError, match="a callee pops"):
        mcsynth.slice(tmp_path / "a.o", function="f", to="eax", timeout=0)


def test_a_callee_that_may_pop_before_an_exit_is_not_overlooked(tmp_path):
    text = """
        .intel_syntax noprefix; .type f, @function
        f:  push 7; call {}; push dword ptr [esp+8]; call exit
    """
    for callee in "pops_four", "puts":
        (tmp_path / f"{callee}.s").write_text(text.format(callee))
        compile_c(find_isa("ia32"), tmp_path, "-c", f"{callee}.s")
    with pytest.raises(mcsynth.InputError, match="may have popped"):
        mcsynth.specialize(tmp_path / "pops_four.o", "[esp+4]=3", function="f", timeout=0)
    assert "push 3" in mcsynth.specialize(tmp_path / "puts.o", "[esp+4]=3", function="f").asm


def test_a_symbol_cannot_add_statements_to_the_result(tmp_path):
    (tmp_path / "a.s").write_text('.globl "f;nop"\n.type "f;nop", @function\n"f;nop": ret\n')
    compile_c(find_isa("x64"), tmp_path, "-c", "a.s")
    with pytest.raises(mcsynth.InputError, match="cannot be written"):
        mcsynth.specialize(tmp_path / "a.o", function="f;nop", timeout=0)
