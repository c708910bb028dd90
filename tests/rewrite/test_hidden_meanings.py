"""Compilers' output that means more than its instructions show still works once it is rewritten."""

import re
from pathlib import Path

import pytest
from program.building import MODES, Built, assemble, function, tool

import mcsynth
from mcsynth.rewrite import rounds

SOURCES = Path(__file__).with_name("faults")
# For each program, how it is compiled and what it prints.
PROGRAMS = {
    "symbol-low-bits": ("clang", "0 1 4095"),
    "symbol-product": ("gcc", "1"),
    "pie-two-globals": ("gcc", "1"),
    "pie-immediate": ("gcc", ""),
    "volatile-local": ("gcc", "failed at stage 2"),
    "atomic-local": ("gcc -pthread", "torn 0"),
    "wipe": ("gcc -m32", "key words left on stack: 0 0"),
    "valgrind": ("gcc", "on valgrind: 1"),
}


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(rounds, "SEARCHES", rounds.SEARCHES[:4])


@pytest.mark.parametrize("kind", ["assembly", "binary"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_the_same(name, kind, tmp_path, caplog):
    compiler, wanted = PROGRAMS[name]
    link = [*compiler.split(), "-pie", "-Wl,-z,text", "-o"]
    source, old, new = tmp_path / "old.s", tmp_path / "old", tmp_path / "new"
    tool(*compiler.split(), "-O2", "-fPIE", "-S", SOURCES / f"{name}.c", "-o", source)
    tool(*link, old, source)
    if kind == "assembly":
        assert mcsynth.rewrite_file(source, tmp_path / "new.s").ok
        tool(*link, new, tmp_path / "new.s")
    else:
        assert mcsynth.rewrite_file(old, new, certificate=tmp_path / "certificate").ok
        assert mcsynth.check(old, new, tmp_path / "certificate").ok
    runner = ["valgrind", "-q", "--tool=none"] * (name == "valgrind")
    assert tool(*runner, new).strip() == wanted and not caplog.text
    if name == "atomic-local":  # a race need not show in one run
        loads = [re.findall(r"mov +\w+\(%rsp\),", tool("objdump", "-d", at)) for at in (old, new)]
        assert loads[0] == loads[1] != []


@pytest.mark.parametrize(
    "code", ["lea rax, [rip+a]; lea rdx, [rip+b]", "lea rax, [rip+a]; xor eax, edi"]
)
def test_opt_keeps_code_position_independent(code):
    result = mcsynth.optimize(code, isa="x64", scratch="flags", timeout=0.5)
    relocations = result.best.code.relocations
    assert relocations and all(each.relative for each in relocations)


def test_an_address_stays_in_its_section_where_several_share_a_name(tmp_path):
    body = "lea second-4(,%rdi,4), %rcx; mov %rcx, %rax; xor %ecx, %ecx; add $8, %rax; ret"
    data = '.section .data, "aw", @progbits, unique, {0}; {1}:; .quad {0}; '
    text = f".text; .globl f; .type f, @function; f:; {body}; .size f, .-f; "
    old, new, main = tmp_path / "old.s", tmp_path / "new.s", tmp_path / "main.c"
    old.write_text((text + data.format(1, "first") + data.format(2, "second")).replace("; ", "\n"))
    main.write_text("int *f(long); int main() { return f(0)[-1] != 2; }")
    assert mcsynth.rewrite_file(old, new, isa="x64", cost="size").ok
    tool("gcc", "-no-pie", "-o", tmp_path / "new", new, main)
    tool(tmp_path / "new")


PROBED = """#include <sys/sdt.h>
int f(int x, int y) { DTRACE_PROBE1(app, hit, x * 3); return y + 1; }"""


@pytest.mark.parametrize("isa", MODES)
@pytest.mark.parametrize("kind", ["-c", "-shared"])
def test_the_arguments_of_a_probe_are_live(isa, kind, tmp_path):
    (tmp_path / "f.c").write_text(PROBED)
    compiler = "gcc", MODES[isa], "-O2", "-fPIC", "-idirafter", "/usr/include/x86_64-linux-gnu"
    tool(*compiler, kind, tmp_path / "f.c", "-o", tmp_path / "f")
    built = Built(tmp_path / "f")
    [probe], [name] = built.binary.probes, re.findall(r"@%(\w+)", tool("readelf", "-n", built.path))
    [argument] = built.binary.isa.named(name)
    assert built.binary.code_at(probe, 1) == b"\x90"
    assert argument.whole in built.analysis.live_before(probe)


@pytest.mark.parametrize("is_described", [False, True])
def test_a_restartable_sequence_is_in_no_window(is_described, tmp_path):
    body = "start: mov eax, 1; mov eax, 2; mov [rdi], eax; done: ret; "
    body += ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053; failed: jmp start"
    record = f".data; .balign 32; .long 0, 0; .quad start, {'done-start' if is_described else 0}"
    built = assemble(tmp_path, f"{function('f', body)}{record}, failed", "x64")
    assert any("eax, 1" in text for text in built.texts()) != is_described
