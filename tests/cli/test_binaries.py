"""Scan, rewrite and check, on programs that then run."""

import json
import subprocess

import pytest
from program.building import MODES, assemble, function

# Each exits with status 6.
PROGRAMS = {
    "ia32": function("f", "mov ecx, 6; inc ebx; neg ebx; mov ebx, ecx; ret")
    + function("_start", "call f; mov eax, 1; int 0x80"),
    "x64": function("f", "inc edi; neg edi; mov edi, [rip + cell]; ret")
    + function("_start", "call f; mov eax, 60; syscall")
    + ".data; cell: .long 6",
}


@pytest.fixture
def library(tmp_path):
    others = "".join(function(name, "call f; cmp rsi, rdi; ret") for name in "gh")
    return assemble(tmp_path, function("f", "add rax, 0; ret") + others, "x64")


@pytest.mark.parametrize("isa", MODES)
def test_a_rewritten_program_runs_and_is_confirmed(run, tmp_path, isa):
    old = assemble(tmp_path, f".globl _start\n{PROGRAMS[isa]}", isa, ["-static"]).path
    old, new = old.rename("old").resolve(), tmp_path / "new"
    old.chmod(0o750)
    before = old.read_bytes()
    options = "--cost", "length", "--certificate", "proof", "--json"
    [record] = run("rewrite", "old", "-o", "new", *options).records
    assert record["findings"][0]["symbol"] == "f" and record["left"]["not modelled"] == 1
    assert old.read_bytes() == before != new.read_bytes()
    assert new.stat().st_mode & 0o777 == 0o750
    assert subprocess.call(new) == subprocess.call(old) == 6
    assert len(json.loads((tmp_path / "proof").read_text())["changes"]) == record["changes"]
    confirmed = run("check", "old", "new", "--certificate", "proof")
    assert (confirmed.status, confirmed.out) == (0, "ok\n")
    assert run("check", "old", "old", "--certificate", "proof").status == 1


def test_scan_lists_the_hottest_first_and_else_the_most_frequent(run, library, tmp_path):
    scan = "scan", library.path, "--cost", "size"
    [record] = run(*scan, "--json").records
    found = [(f["symbol"], f["before"], f["after"], f["saving"]) for f in record["findings"]]
    assert found == [
        ("g", ["cmp rsi, rdi"], [], 3),
        ("h", ["cmp rsi, rdi"], [], 3),
        ("f", ["add rax, 0"], [], 4),
    ]
    (tmp_path / "profile").write_text(f"{library.address('f'):x}\n")
    header, first, *_ = run(*scan, "--profile", "profile").out.splitlines()
    assert "samples" in header
    assert first.split()[:4] == [hex(library.address("f")), "f", "1", "4"]


def test_a_change_of_encoding_alone_shows_its_bytes(run, tmp_path):
    built = assemble(tmp_path, function("f", "{disp32} mov eax, [ecx + 4]; ret"))
    assert "(8b8104000000 => 8b4104)" in run("scan", built.path, "--cost", "size").out


def test_a_repeated_scan_needs_no_analysis(run, library, monkeypatch):
    scan = "scan", library.path, "--cost", "size"
    first = run(*scan).out
    monkeypatch.delattr("mcsynth.api.programs.analyse")
    assert run(*scan).out == first and "add rax, 0" in first


def test_a_program_s_name_stays_text_in_remarks(run, library):
    ran = run("scan", library.path.rename("a\x1b[2J\nb"), "--cost", "size", "--jobs", 1)
    assert ran.err.startswith("a\\x1b[2J\\nb: searching") and "\x1b" not in ran.err


def test_no_time_is_no_answer(run, library, tmp_path):
    assert run("rewrite", library.path, "-o", "new", "--timeout", 0).status == 3
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("rewrite", "code", "-o", "code"), "never changed"),
        (("rewrite", "code", "-o", "link"), "never changed"),
        (("rewrite", "code", "-o", "new", "--certificate", "code"), "never changed"),
        (("rewrite", "code", "-o", "new", "--certificate", "new"), "share a file"),
        (("rewrite", "code", "-o", "nowhere/new"), "cannot write"),
        (("scan", "code", "-o", "code"), "never changed"),
        (("scan", "push.smt2", "--profile", "code", "-o", "code"), "never changed"),
        (("rewrite", "push.smt2", "--profile", "code", "-o", "code"), "never changed"),
        (("check", "code", "push.smt2", "--certificate", "c", "-o", "code"), "never changed"),
        (("check", "a", "b", "--certificate", "code", "-o", "link"), "never changed"),
        (("rewrite", "cut.exe", "-o", "new"), "neither assembly text nor"),
        (("scan", "code", "--isa", "ia32"), "it is for x64"),
        (("scan", "push.smt2"), "not an ELF or PE file"),
        (("check", "code", "code", "--certificate", "push.smt2"), "no certificate"),
    ],
)
def test_refusals(run, library, tmp_path, arguments, cause):
    (tmp_path / "link").symlink_to("code")
    (tmp_path / "cut.exe").write_bytes(b"MZ\x90\0")
    ran = run(*arguments)
    assert ran.status == 2 and cause in ran.err and ran.err.count("\n") == 1
    assert library.path.read_bytes() == library.data
