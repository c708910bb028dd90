"""`mcsynth cc` gives a smaller object, and all else is as the compiler makes it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mcsynth.cc.request import expanded

LAUNCHER = [str(Path(sys.executable).with_name("mcsynth")), "cc"]
# Every compiler reaches these fields with long displacements, which a base register shortens.
SOURCE = """
    int printf(const char *, ...);
    struct big { int pad[999]; volatile int field[16]; } big;
    #define FOUR(n) p->field[n] = x; p->field[n + 1] = x; p->field[n + 2] = x; p->field[n + 3] = x;
    struct big *volatile where = &big;
    int main(int x, char **names) {
        struct big *p = where;
        FOUR(0) FOUR(4) FOUR(8) FOUR(12)
        return printf("%d\\n", p->field[15]) < 0;
    }
"""
THROWING = """
    #include <cstdio>
    [[gnu::noinline]] void check(int x) { if (x) throw x + 6; }
    int main(int x, char **) { try { check(x); } catch (int y) { std::printf("%d\\n", y); } }
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    Path("f.c").write_text(SOURCE)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    return done.returncode, done.stdout, done.stderr


def cc(line):
    return run(*LAUNCHER, *line.split())


def size(path):
    return int(run("size", path)[1].split()[6])


def is_improved(program):
    """Whether it runs, and has lost the long displacements."""
    assert run(f"./{program}") == (0, "1\n", "")
    return run("objdump", "-d", program)[1].count(",0xfa") < 4


@pytest.mark.parametrize(
    "command", ["gcc -Os", "gcc -m32 -Os -g -pipe", "clang -Oz -g", "gcc -Os -flto"]
)
def test_a_program_shrinks_and_runs(command):
    assert cc(f"{command} f.c -o new") == run(*command.split(), "f.c", "-o", "old") == (0, "", "")
    assert is_improved("new") and not is_improved("old") and size("new") < size("old")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions_are_still_caught(compiler):
    Path("f.cc").write_text(THROWING)
    assert cc(f"{compiler} -Os f.cc -o new") == (0, "", "") and run("./new")[1] == "7\n"


@pytest.mark.parametrize("compiler", ["gcc -Os", "clang -Oz -g"])
def test_whole_functions_shrink_what_no_window_can(compiler):
    arms = "".join(f"if (x & {1 << n}) p[{999 + n}] = x;" for n in range(12))
    Path("f.c").write_text(f"void g(); void f(volatile int *p, int x) {{ g(1, 2, 3); {arms} }}")
    Path("g.c").write_text(
        "void f(); void g() {} int t[2000]; int main() { f(t, 5); return t[1001] + t[1000]; }"
    )
    assert cc(f"{compiler} -w f.c g.c -o windows") == (0, "", "")
    assert cc(f"--whole-functions {compiler} -w f.c g.c -o whole") == (0, "", "")
    assert size("whole") < size("windows") and run("./whole")[0] == 5


FAR_STORES = "p[80] = 1; p[81] = 2; p[82] = 3; p[83] = 4; p[84] = 5;"


@pytest.mark.parametrize(
    ("compiler", "source"),
    [
        ("gcc -ffixed-rcx", f"void h(void); void f(volatile int *p) {{ h(); {FAR_STORES} }}"),
        ("clang", f"__attribute__((preserve_most)) void f(volatile int *p) {{ {FAR_STORES} }}"),
    ],
)
def test_a_whole_function_takes_no_register_that_it_left_alone(compiler, source):
    Path("f.c").write_text(source)
    assert cc(f"--whole-functions {compiler} -Os -c f.c") == (0, "", "")
    assert not re.search(r"%([re]?[acd]x|[re]?si|r\d)", run("objdump", "-d", "f.o")[1])


def test_a_whole_function_still_wipes_its_registers():
    Path("f.c").write_text("int f(int a, int b, int c) { return a * b + c; }")
    assert cc("--whole-functions gcc -Os -fzero-call-used-regs=used-gpr -c f.c") == (0, "", "")
    assert run("objdump", "-d", "f.o")[1].count("xor") == 3


@pytest.mark.parametrize("context", ["p", "*(void **)p"])
def test_an_argument_in_a_saved_register_stays(context):
    callee = "__attribute__((swiftcall)) long g(long a, void *p __attribute__((swift_context)))"
    Path("f.c").write_text(f"{callee}; long f(long a, void *p) {{ return g(a, {context}) + 1; }}")
    Path("g.c").write_text(
        f"{callee} {{ return a + *(char *)p % 2; }} long f(long, void *);"
        "_Alignas(8) void *t = &t; int main() { return f(3, &t); }"
    )
    assert cc("--whole-functions clang -Os -c f.c") == (0, "", "")
    assert re.search(r"mov .*,%r13", run("objdump", "-d", "f.o")[1])
    assert run("clang", "f.o", "g.c", "-o", "new")[0] == 0 and run("./new")[0] == 4


def test_windows_gain_though_whole_functions_cannot_be_loaded():
    Path("inc").mkdir()
    Path("inc/blob").write_text("data")
    Path("f.c").write_text(SOURCE + r'asm(".data; .incbin \"blob\"; .text");')
    assert cc("--whole-functions gcc -Os -Wa,-Iinc f.c -o new") == (0, "", "")
    assert is_improved("new")


def test_the_same_input_gives_the_same_bytes():
    assert cc("gcc -Os -c f.c -o a.o") == (0, "", "")
    assert cc("--no-cache --linger 0 gcc -Os -c f.c -o b.o") == (0, "", "")
    assert Path("a.o").read_bytes() == Path("b.o").read_bytes()


def test_one_worker_serves_a_build_and_is_replaced_if_it_dies(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", str(os.getpid()))  # no other test's worker has this
    Path("as").write_text('#!/bin/sh\ncase "$*" in *-L*) echo $PPID >> ids;; esac; exec as "$@"\n')
    Path("as").chmod(0o700)

    def worker(folder, before=""):
        Path(folder).mkdir()
        line = f"{before} exec {' '.join(LAUNCHER)} --linger 600 gcc -B{Path.cwd()}/ -Os ../f.c"
        assert run("sh", "-c", line, cwd=folder) == (0, "", "") and is_improved(f"{folder}/a.out")
        [process] = set(Path(folder, "ids").read_text().split())
        return int(process)

    first, second, limited = worker("a"), worker("b"), worker("c", "ulimit -n 200;")
    preloaded = worker("e", "LD_BIND_NOW=1")
    for each in {first, second, limited, preloaded}:
        os.kill(each, signal.SIGKILL)
    os.kill(later := worker("d"), signal.SIGKILL)
    assert first == second and len({first, limited, preloaded, later}) == 4


def test_a_worker_that_dies_leaves_the_compilers_object_and_one_warning(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", str(os.getpid() + 1))
    Path("as").write_text('#!/bin/sh\ncase "$*" in *-L*) kill -9 $PPID;; esac; exec as "$@"\n')
    Path("as").chmod(0o700)
    status, _, said = cc("gcc -B./ -Os f.c")
    assert (status, said.count("\n")) == (0, 1) and "its worker ended early" in said
    assert not is_improved("a.out")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "arguments",
    [
        "-E f.c",
        "-M f.c",
        "--version",
        "-print-search-dirs",
        "-c missing.c",
        "-c bad.c",
        "-Wall -MD -c warns.c",
        "-Os -c conftest.c",
        "-c own.s",
    ],
)
def test_messages_status_and_files_are_the_compilers(compiler, arguments):
    sources = {"bad.c": "int x = ;", "warns.c": "static int x;", "conftest.c": SOURCE}
    for name, text in (sources | {"own.s": "f: addl $1, %eax\nret\n"}).items():
        Path(name).write_text(text)

    def outcome(*launcher):
        said = run(*launcher, compiler, *arguments.split())
        made = {path: path.read_bytes() for path in Path().glob("*.[od]")}
        for path in made:
            path.unlink()
        return said, {path: data for path, data in made.items() if path.name != "warns.o"}

    assert outcome(*LAUNCHER) == outcome()


def test_ctrl_c_during_a_rewrite_ends_all_quietly():
    Path("as").write_text('#!/bin/sh\ncase "$*" in *-L*) kill -INT -$GROUP;; esac; exec as "$@"\n')
    Path("as").chmod(0o700)
    line = f"GROUP=$$ exec env --default-signal {' '.join(LAUNCHER)} gcc -B./ -Os -c f.c"
    assert run("sh", "-c", line, process_group=0) == (-signal.SIGINT, "", "")


def test_the_assemblers_side_files_describe_the_object():
    assert cc("gcc -Os -c f.c -Wa,-al=f.lst,-MD,f.dep") == (0, "", "")
    assert run("gcc", "f.o")[0] == 0 and is_improved("a.out")
    assert Path("f.dep").read_text().startswith("f.o:")
    listing = Path("f.lst").read_text()
    assert "main:" in listing and "mcsynth" not in listing and "4056(" not in listing


def test_response_files_are_read_as_compilers_read_them():
    Path("outer").write_bytes(b"\xef\xbb\xbf-c\r\n@inner @outer @missing\r\n")
    Path("inner").write_bytes(b"-Os 'a b.c' -Icaf\xe9 c\\ d")
    inner = ["-Os", "a b.c", os.fsdecode(b"-Icaf\xe9"), "c d"]
    assert expanded(["@outer", "-g"]) == ["-c", *inner, "@outer", "@missing", "-g"]


def test_a_failure_leaves_the_compilers_object_and_one_warning():
    status, _, said = cc("--cpu nonesuch gcc -Os -c f.c -o a.o")
    run("gcc", "-Os", "-c", "f.c", "-o", "b.o")
    assert (status, said.count("\n")) == (0, 1) and "a.o is left as the compiler made it" in said
    assert Path("a.o").read_bytes() == Path("b.o").read_bytes()


def test_code_that_it_cannot_see_is_mentioned_once():
    first, second = (cc("clang -Os -flto -c f.c") for _ in range(2))
    assert first[0] == 0 and "-flto" in first[2] and second == (0, "", "")


def test_a_missing_compiler_is_named():
    status, _, said = cc("no-such-compiler -c f.c")
    assert status == 127 and "no-such-compiler: No such file" in said


def test_passing_through_imports_nothing_heavy():
    said = run(sys.executable, "-X", "importtime", "-m", "mcsynth", "cc", "gcc", "-E", "f.c")[2]
    assert "mcsynth.cc.launcher" in said
    assert not any(name in said for name in ("numpy", "typer", "mcsynth.term"))


def test_ccache_keeps_improved_objects_apart_and_serves_them_again():
    run("ccache", "gcc", "-Os", "-c", "f.c", "-o", "plain.o")
    assert cc("ccache gcc -Os -c f.c -o a.o") == cc("ccache gcc -Os -c f.c -o b.o") == (0, "", "")
    assert size("a.o") == size("b.o") < size("plain.o")
    assert "direct_cache_hit\t1" in run("ccache", "--print-stats")[1]


def test_under_make():
    Path("Makefile").write_text("CFLAGS = -Os\nf: f.o\n")
    assert run("make", f"CC={' '.join(LAUNCHER)} gcc")[::2] == (0, "") and is_improved("f")


def test_under_cmake():
    lines = "cmake_minimum_required(VERSION 3.13)", "project(p C)", "add_executable(f f.c)"
    Path("CMakeLists.txt").write_text("\n".join(lines))
    options = f"-DCMAKE_C_COMPILER_LAUNCHER={';'.join(LAUNCHER)}", "-DCMAKE_BUILD_TYPE=MinSizeRel"
    assert run("cmake", "-B", "build", *options)[0] == run("cmake", "--build", "build")[0] == 0
    assert is_improved("build/f")


def test_under_meson():
    Path("meson.build").write_text("project('p', 'c')\nexecutable('f', 'f.c')")
    environment = os.environ | {"CC": f"{' '.join(LAUNCHER)} gcc"}
    assert run("meson", "setup", "-Doptimization=s", "build", env=environment)[0] == 0
    assert run("ninja", "-C", "build")[0] == 0 and is_improved("build/f")
